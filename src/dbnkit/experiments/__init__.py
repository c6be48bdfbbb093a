"""The experiments of Harahap (2010) and of Zweig and Russell (1997)."""
