"""Sparse counts of a variable in ever shorter contexts, by sorting packed integer keys."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbnkit.data.variable import START
from dbnkit.runtime.arrays import Array, Integers

# In a key a parent's code is raised by this much, so that zero can end a context early.
_RAISE = 1 - START
_KEY_BITS = 63


class Level(NamedTuple):
    """The contexts of one length that occur, in order, and the values seen in each."""

    shorter: Integers
    """For each context, the one of the level below that lacks its last parent."""
    labels: Integers
    """Each context's last parent."""
    entries: Integers
    """Where each context's values start, and lastly their number."""
    values: Integers
    counts: Integers


class _Field(NamedTuple):
    """A parent's place in a key. `prefixes` undoes the renumbering of the parents before it."""

    bits: int
    prefixes: Integers | None

    def drop(self, contexts: Integers) -> Integers:
        shorter = contexts >> self.bits
        return shorter if self.prefixes is None else self.prefixes[shorter]

    def read(self, contexts: Integers) -> Integers:
        return contexts & ((1 << self.bits) - 1)


def count_levels(
    values: Array, columns: Sequence[Array], size: int, *, continuations: bool
) -> list[Level]:
    """The counts given no column, the first, the first two and so on. Level 0 lists every value.

    A case's context ends before its first MISSING or UNSEEN parent. With `continuations`, a
    count is the number of longer contexts that hold the value, plus the cases that end there.
    """
    value_bits = size.bit_length()
    keys, fields = _pack(columns, len(values), _KEY_BITS - value_bits)
    keys <<= value_bits
    keys |= values
    levels, contexts_by_level = [], []
    for field in reversed(fields):
        keys.sort()
        ends_earlier = field.read(keys >> value_bits) == 0
        ended, keys = keys[ends_earlier], keys[~ends_earlier]
        distinct, counts = _runs(keys)
        contexts, widths = _runs(distinct >> value_bits)
        levels.append(
            Level(
                shorter=field.drop(contexts),
                labels=field.read(contexts).astype(np.int32) - _RAISE,
                entries=np.concatenate([[0], np.cumsum(widths)], dtype=np.int32),
                values=(distinct & ((1 << value_bits) - 1)).astype(np.int32),
                counts=counts,
            )
        )
        contexts_by_level.append(contexts)
        keys = np.concatenate([distinct if continuations else keys, ended])
        keys = field.drop(keys >> value_bits) << value_bits | keys & ((1 << value_bits) - 1)
    root = np.zeros(1, dtype=np.int32)
    everything = np.arange(size, dtype=np.int32)
    span = np.array([0, size], dtype=np.int32)
    return [Level(root, root, span, everything, np.bincount(keys, minlength=size))] + [
        level._replace(shorter=np.searchsorted(below, level.shorter).astype(np.int32))
        for level, below in zip(levels[::-1], [root, *contexts_by_level[::-1]], strict=False)
    ]


def _pack(columns: Sequence[Array], count: int, room: int) -> tuple[Integers, list[_Field]]:
    """Each case's context in `room` bits. Where those run out, the parents so far are numbered."""
    keys: Integers = np.zeros(count, dtype=np.int64)
    known = np.ones(count, dtype=bool)
    fields, used = [], 0
    for column in columns:
        bits, prefixes = (int(column.max(initial=0)) + _RAISE).bit_length(), None
        if used + bits > room:
            prefixes, keys = np.unique(keys, return_inverse=True)
            used = len(prefixes).bit_length()
        known &= (column >= 0) | (column == START)
        keys <<= bits
        keys |= np.add(column, _RAISE, dtype=np.int32) * known
        fields.append(_Field(bits, prefixes))
        used += bits
    return keys, fields


def _runs(ordered: Integers) -> tuple[Integers, Integers]:
    """The distinct entries of a sorted array, and how often each occurs."""
    is_edge = np.ones(len(ordered) + 1, dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
    edges = np.flatnonzero(is_edge)
    return ordered[edges[:-1]], np.diff(edges).astype(np.int32)
