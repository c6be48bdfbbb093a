"""Speech recognition and alignment, built from networks."""
