"""Learning parameters and structure from data."""
