"""Language models: derived word variables, prediction and rescoring."""
