"""The distinct cases of some columns and how often each occurs, in a form that adds up."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np

from dbnkit.counting.counts import LARGEST_KEY, distinct_keys, joint_keys
from dbnkit.runtime.arrays import Array, Integers, greatest, least
from dbnkit.runtime.spread import Spread, Value
from dbnkit.runtime.workers import is_cluster


def _widened(counts: Array) -> Integers:
    return counts.astype(np.int64, copy=False)


@attrs.frozen(eq=False)
class Tally:
    """Distinct rows of codes, in rising order. Codes may be negative."""

    columns: Sequence[Array]
    counts: Integers = attrs.field(converter=_widened)

    @classmethod
    def of(cls, columns: Sequence[Array], counts: Integers | None = None) -> "Tally":
        """Of rows that each stand for one case, or else for their `counts`."""
        if not len(columns[0]):
            return cls(columns, np.zeros(0))
        lows = [min(0, least(column)) for column in columns]
        sizes = [greatest(column) + 1 - low for column, low in zip(columns, lows, strict=True)]
        keys, span = joint_keys(columns, sizes), math.prod(sizes)
        if counts is None and span <= LARGEST_KEY:
            if any(lows):
                keys -= joint_keys(list(np.array(lows)[:, None]), sizes)
            distinct, counts = distinct_keys(keys, span)
            rows = zip(np.unravel_index(distinct, sizes), lows, columns, strict=True)
            return cls([(codes + low).astype(given.dtype) for codes, low, given in rows], counts)
        order = np.argsort(keys, kind="stable")  # This merges sorted runs in linear time.
        firsts = np.flatnonzero(np.diff(keys[order], prepend=keys[order[0]] - 1))
        weights = np.ones(len(keys), np.int64) if counts is None else counts[order]
        return cls([column[order[firsts]] for column in columns], np.add.reduceat(weights, firsts))

    def __add__(self, other: "Tally") -> "Tally":
        columns = [np.concatenate(pair) for pair in zip(self.columns, other.columns, strict=True)]
        return Tally.of(columns, np.concatenate([self.counts, other.counts]))

    def __reduce__(self) -> tuple[Any, ...]:
        """Most counts are small, so they travel in as few bytes as hold them."""
        narrow = np.min_scalar_type(self.counts.max(initial=0))
        return Tally, (self.columns, self.counts.astype(narrow))


def tally(parts: Spread[Value], columns: Callable[[Value], Sequence[Array]]) -> Tally:
    """Of the columns that a task takes from each part."""
    return parts.total(partial(_tally, columns))


def weighted_rows(
    parts: Spread[Value], columns: Callable[[Value], Sequence[Array]]
) -> tuple[Sequence[Array], Integers | None]:
    """As `tally`, for a caller that sorts the rows anyway: those that lie here come uncounted."""
    if len(parts) == 1 and not is_cluster(parts.workers):
        return next(parts.map(columns)), None
    found = tally(parts, columns)
    return found.columns, found.counts


def _tally(columns: Callable[[Value], Sequence[Array]], part: Value) -> Tally:
    return Tally.of(columns(part))
