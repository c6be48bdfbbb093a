"""Passes over every node of a graph at every step, for graphs whose nodes are all in use anyway."""
