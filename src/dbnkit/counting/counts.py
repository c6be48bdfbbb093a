"""Counts of one family, as a whole table or as only the cells that occur."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbnkit.runtime.arrays import Array, Integers

LARGEST_KEY = 2**62


class SparseCounts(NamedTuple):
    """The cells that occur, those of one parent configuration adjacent."""

    counts: Integers
    states: Integers
    """The child's state in each cell."""
    starts: Integers
    """The first cell of each parent configuration."""

    @classmethod
    def of(cls, cells: Integers, counts: Integers, state_count: int) -> "SparseCounts":
        """From the cells' keys, in rising order."""
        configurations, states = np.divmod(cells, state_count)
        return cls(counts, states, np.flatnonzero(np.diff(configurations, prepend=-1)))

    @property
    def totals(self) -> Integers:
        """The count of each parent configuration."""
        return np.add.reduceat(self.counts, self.starts)


def joint_keys(columns: Sequence[Array], sizes: Sequence[int]) -> Integers:
    """A number for each case, ordered and equal as the cases' codes are."""
    keys, span = columns[0].astype(np.int64), int(sizes[0])
    for column, size in zip(columns[1:], map(int, sizes[1:]), strict=True):
        if span * size > LARGEST_KEY:
            distinct, keys = np.unique(keys, return_inverse=True)
            span = len(distinct)
        keys *= size
        keys += column
        span *= size
    return keys


def dense_counts(columns: Sequence[Array], sizes: Sequence[int]) -> Integers:
    """A table with an axis for each column."""
    return np.bincount(joint_keys(columns, sizes), minlength=math.prod(sizes)).reshape(sizes)


def sparse_counts(columns: Sequence[Array], sizes: Sequence[int]) -> SparseCounts:
    """Counts in memory that grows with the cases alone. The child is the last column."""
    return SparseCounts.of(*distinct_keys(joint_keys(columns, sizes), math.prod(sizes)), sizes[-1])


def distinct_keys(keys: Integers, span: int) -> tuple[Integers, Integers]:
    """Those that occur, all from zero up to `span`, and how often."""
    if span > len(keys):
        return np.unique(keys, return_counts=True)
    table = np.bincount(keys)
    cells = np.flatnonzero(table)
    return cells, table[cells]
