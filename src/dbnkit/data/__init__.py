"""Variables and integer columns, read from tables."""
