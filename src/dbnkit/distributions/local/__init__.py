"""Local structure: which contexts of a variable share one distribution."""
