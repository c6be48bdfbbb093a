"""Model, lexicon and annotation formats, each read and written in a file of its own."""
