"""Variables that have one value for a whole sequence."""

import numpy as np

from dbnkit.runtime.arrays import Array, Integers, Mask


def per_sequence(column: Array, offsets: Integers) -> tuple[Array, int | None]:
    """Each sequence's value, skipping missing cells, and the first step that contradicts it."""
    largest = np.maximum if column.ndim == 1 else np.fmax
    values = largest.reduceat(column, offsets[:-1], axis=0)
    differs = (column != np.repeat(values, np.diff(offsets), axis=0)) & observed(column)
    steps = differs if column.ndim == 1 else differs.any(axis=1)
    return values, int(steps.argmax()) if steps.any() else None


def looks_static(column: Array, offsets: Integers) -> bool:
    """Whether the data shows that the column never changes within a sequence.

    One sequence cannot show that, nor can sequences that each have one value at most, unless
    that is always on the first of several rows.
    """
    sequence_count = len(offsets) - 1
    if sequence_count in (1, len(column)):
        return False
    for count in (min(sequence_count, 50), sequence_count):  # Most columns change early on.
        if per_sequence(column[: offsets[count]], offsets[: count + 1])[1] is not None:
            return False
    seen = np.asarray(observed(column).reshape(len(column), -1).any(axis=1))
    counts = np.add.reduceat(seen, offsets[:-1], dtype=np.int64)
    return bool(counts.max() > 1 or counts.sum() == seen[offsets[:-1]].sum())


def observed(column: Array) -> Mask:
    """Where a column holds a state or a number."""
    return np.asarray(column >= 0 if column.ndim == 1 else ~np.isnan(column))
