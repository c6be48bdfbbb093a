"""Datasets with the same variables, laid end to end."""

from collections.abc import Sequence

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import UNKNOWN_CODE, UNKNOWN_WORD
from dbnkit.data.written import WrittenDataset
from dbnkit.runtime.arrays import Array, Integers, Mask


def joined(parts: Sequence[Dataset], source: str, *, renumber_rows: bool) -> Dataset:
    """With `renumber_rows`, each part's table is taken to follow that of the part before."""
    first = parts[0]

    def arrays(field: str) -> Array | None:
        each = [getattr(part, field) for part in parts]
        return None if each[0] is None else np.concatenate(each)

    groups = [part.groups for part in parts if part.groups is not None]
    written = [part for part in parts if isinstance(part, WrittenDataset)]
    blanks = {name for part in written for name in part.blanks}
    rare = {name for part in written for name in part.rare}
    return WrittenDataset(
        first.variables,
        {name: np.concatenate([part.columns[name] for part in parts]) for name in first.variables},
        np.concatenate([[0], *(part.lengths for part in parts)]).cumsum(),
        layout=first.layout,
        groups=_counted_on(groups) if groups else None,
        soft={name: np.concatenate([part.soft[name] for part in parts]) for name in first.soft},
        sequence_names=arrays("sequence_names"),
        group_names=arrays("group_names"),
        times=arrays("times"),
        rows=_rows(parts) if renumber_rows else None,
        source=source,
        rare={
            name: np.concatenate([_rare(part, name) for part in parts])
            for name in rare & first.variables.keys()
        },
        blanks={
            name: np.concatenate([_blanks(part, name) for part in parts])
            for name in blanks & first.variables.keys()
        },
    )


def _counted_on(numbers: Sequence[Integers]) -> Integers:
    """Numbers that start from zero in each part, made to go on from the part before."""
    starts = np.cumsum([0, *(each.max() + 1 for each in numbers)])
    return np.concatenate([each + start for each, start in zip(numbers, starts, strict=False)])


def _rows(parts: Sequence[Dataset]) -> Integers | None:
    if all(part.rows is None for part in parts):
        return None
    by_sentence = parts[0].layout.shape == "sentences"
    counts = (part.sequence_count if by_sentence else part.step_count for part in parts)
    rows = (part.rows for part in parts)
    return _counted_on(
        [np.arange(n) if r is None else r for r, n in zip(rows, counts, strict=True)]
    )


def _rare(part: Dataset, name: str) -> Array:
    if isinstance(part, WrittenDataset) and name in part.rare:
        return part.rare[name]
    return np.full(np.count_nonzero(part.columns[name] == UNKNOWN_CODE), UNKNOWN_WORD, object)


def _blanks(part: Dataset, name: str) -> Mask:
    """In the column's shape, though it may have been read as labels at first."""
    blanks = np.zeros((part.step_count, *part.columns[name].shape[1:]), dtype=np.bool_)
    if isinstance(part, WrittenDataset) and name in part.blanks:
        blanks[part.blanks[name]] = True
    return blanks
