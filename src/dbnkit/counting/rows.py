"""Sorting rows of codes, several times as fast as np.lexsort and np.unique do."""

from collections.abc import Iterator

import numpy as np

from dbnkit.runtime.arrays import Array, Integers, Mask


def row_order(columns: Array) -> Integers:
    """The stable order of the rows of `columns` (columns, rows); the first column counts most.

    Plain numbers sort fastest, so as many columns as fit are packed above each row's position.
    """
    count = columns.shape[1]
    low, high = int(columns.min(initial=0)), int(columns.max(initial=0))
    place_bits, code_bits = count.bit_length(), (high - low + 1).bit_length()
    at_once, order = (63 - place_bits) // code_bits, np.arange(count)
    for stop in range(len(columns), 0, -at_once):
        keys = np.zeros(count, dtype=np.int64)
        for column in columns[max(stop - at_once, 0) : stop]:
            keys <<= code_bits
            keys += column  # A negative code borrows from the column before, which keeps the order.
        keys = keys if stop == len(columns) else keys[order]
        keys <<= place_bits
        keys += np.arange(count)
        keys.sort()
        keys &= (1 << place_bits) - 1
        order = keys if stop == len(columns) else order[keys]
    return order


def run_starts(columns: Array) -> Mask:
    """Which rows of `columns` (columns, rows) differ from the one before."""
    new = np.ones(columns.shape[1], dtype=bool)
    new[1:] = (columns[:, 1:] != columns[:, :-1]).any(axis=0)
    return new


def distinct_rows(rows: Array) -> tuple[Array, Integers]:
    """The distinct rows in order, and which of them each row is."""
    order = row_order(rows.T)
    new = run_starts(rows.T.take(order, axis=1))
    which = np.empty(len(rows), dtype=np.int64)
    which[order] = np.cumsum(new) - 1
    return rows[order[new]], which


def places_by_key(keys: Integers) -> Iterator[tuple[int, Integers]]:
    """Each key that occurs, and where."""
    order = np.argsort(keys, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if members.size:
            yield int(keys[members[0]]), members
