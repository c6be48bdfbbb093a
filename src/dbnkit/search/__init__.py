"""Searches for a high-scoring structure, a file each."""
