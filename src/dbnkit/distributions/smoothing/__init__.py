"""The parts of a back-off distribution: paths, the cache, and the gate that mixes them."""
