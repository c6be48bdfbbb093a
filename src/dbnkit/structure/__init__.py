"""Arcs, constraints on them, and equivalence classes."""
