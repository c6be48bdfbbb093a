"""Variables that have one value for a whole sequence."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dbnkit.runtime.arrays import Array, Integers, Mask, least


def per_sequence(column: Array, offsets: Integers) -> tuple[Array, int | None]:
    """Each sequence's value, skipping missing cells, and the first step that contradicts it."""
    largest = np.maximum if column.ndim == 1 else np.fmax
    values = largest.reduceat(column, offsets[:-1], axis=0)
    differs = (column != np.repeat(values, np.diff(offsets), axis=0)) & observed(column)
    steps = differs if column.ndim == 1 else differs.any(axis=1)
    return values, int(steps.argmax()) if steps.any() else None


class Constancy(NamedTuple):
    """What some sequences show of a column."""

    constant: bool
    """No sequence has two different values."""
    repeated: bool
    """Some sequence has its value twice."""
    leading: bool
    """Values stand only at first steps."""


def constancy(column: Array, offsets: Integers) -> Constancy:
    sequence_count = len(offsets) - 1
    for count in (min(sequence_count, 50), sequence_count):  # Most columns change early on.
        if per_sequence(column[: offsets[count]], offsets[: count + 1])[1] is not None:
            return Constancy(constant=False, repeated=False, leading=False)
    seen = np.asarray(observed(column).reshape(len(column), -1).any(axis=1))
    counts = np.add.reduceat(seen, offsets[:-1], dtype=np.int64)
    return Constancy(True, bool(counts.max() > 1), bool(counts.sum() == seen[offsets[:-1]].sum()))


def shows_static(findings: Iterable[Constancy], sequence_count: int, step_count: int) -> bool:
    """Whether the data, in one or more parts, shows that a column never changes in a sequence.

    One sequence cannot show that, nor can sequences that each have one value at most, unless
    that is always on the first of several rows.
    """
    if sequence_count in (1, step_count):
        return False
    constant, repeated, leading = zip(*findings, strict=True)
    return all(constant) and (any(repeated) or all(leading))


def looks_static(column: Array, offsets: Integers) -> bool:
    return shows_static(map(constancy, [column], [offsets]), len(offsets) - 1, len(column))


def observed(column: Array) -> Mask:
    """Where a column holds a state or a number."""
    return np.asarray(column >= 0 if column.ndim == 1 else ~np.isnan(column))


def has_gaps(column: Array) -> bool:
    """Whether a cell holds no state or number. The least of any numbers and NaN is NaN."""
    if not column.size:
        return False
    return bool(least(column) < 0 if column.ndim == 1 else np.isnan(least(column)))
