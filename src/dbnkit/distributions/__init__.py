"""Conditional distributions: probability, sampling, statistics and updates."""
