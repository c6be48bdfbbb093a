"""Counts of a family of columns."""
