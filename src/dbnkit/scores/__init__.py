"""Family scores, a file each."""
