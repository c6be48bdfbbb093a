"""The network as a value: composition, sampling and likelihood of complete data."""
