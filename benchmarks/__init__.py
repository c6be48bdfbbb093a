"""Speed, memory and accuracy beside other tools. Run `python -m benchmarks`."""
