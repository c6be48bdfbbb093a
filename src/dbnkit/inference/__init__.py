"""Exact inference: the slice compiler and its kernels."""
