"""Lists of combinations of codes: checking them, ordering them and looking them up."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from dbnkit.data.variable import Label, Variable
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.errors import DbnkitError, unknown_name

# A list that fills at least this share of all combinations is indexed directly, not searched.
DIRECT_SHARE = 1 / 16


def as_entries(values: ArrayLike | None) -> Integers | None:
    if values is None:
        return None
    entries = np.asarray(values)
    if entries.ndim != 2 or not entries.size or entries.dtype.kind not in "iu":
        raise DbnkitError("A table's entries must be whole numbers, in rows of one length.")
    if entries.min() < 0 or entries.max() > np.iinfo(np.int32).max:
        raise DbnkitError("A table's entries must be codes: positions among a variable's states.")
    return entries.astype(np.int32, copy=False)


def coded(rows: Sequence[Sequence[Label]], variables: Sequence[Variable]) -> Integers:
    """Rows of labels as rows of codes. The last variable is the one whose table it is."""
    entries = np.empty((len(rows), len(variables)), dtype=np.int32)
    for axis, variable in enumerate(variables):
        codes = variable.codes
        try:
            entries[:, axis] = [codes[str(row[axis])] for row in rows]
        except KeyError as error:
            place = f"'{variable.name}' (named in the distribution of '{variables[-1].name}')"
            raise unknown_name("state", error.args[0], codes, place) from None
    return entries


def check_entries(entries: Integers, variables: Sequence[Variable]) -> None:
    for column, variable in zip(entries.T, variables, strict=True):
        if column.max() >= variable.size:
            raise DbnkitError(
                f"The table of '{variables[-1].name}' has the code {column.max()} for "
                f"'{variable.name}', which has {variable.size} states."
            )


def in_order(entries: Integers) -> Integers | slice:
    """The order that sorts the entries. None may be listed twice."""
    keys = _keys(list(entries.T), _extent(entries), len(entries))
    if (np.diff(keys) > 0).all():
        return slice(None)
    order = np.argsort(keys, kind="stable")
    if (twice := np.flatnonzero(np.diff(keys[order]) == 0)).size:
        raise DbnkitError(f"A table lists the entry {entries[order[twice[0]]].tolist()} twice.")
    return order


class RowIndex(NamedTuple):
    """Finds the rows of a sorted list: its runs of equal combinations."""

    extent: tuple[int, ...]
    keys: Integers
    starts: Integers
    """Where each row starts, and lastly the length of the list."""
    direct: Integers | None

    @classmethod
    def of(cls, combinations: Integers) -> Self:
        extent = _extent(combinations)
        keys = _keys(list(combinations.T), extent, len(combinations))
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        direct = None
        if len(starts) + 4096 >= DIRECT_SHARE * math.prod(extent):
            # The spare cell answers for -1, the key of a combination that is out of range.
            direct = np.full(math.prod(extent) + 1, -1, dtype=np.int32)
            direct[keys[starts]] = np.arange(len(starts))
        return cls(extent, keys[starts], np.append(starts, len(keys)), direct)

    @property
    def row_count(self) -> int:
        return len(self.keys)

    @property
    def row_of_entry(self) -> Integers:
        return np.repeat(np.arange(self.row_count), np.diff(self.starts))

    def find(self, columns: Sequence[Array], count: int) -> Integers:
        """Each case's row, or -1."""
        keys = _keys(columns, self.extent, count)
        if self.direct is not None:
            return self.direct[keys]
        rows = np.minimum(self.keys.searchsorted(keys), self.row_count - 1)
        return np.where(self.keys[rows] == keys, rows, -1)

    def bounds(self, columns: Sequence[Array], count: int) -> tuple[Integers, Integers]:
        """Where each case's row starts and stops in the list; it is empty if there is none."""
        rows = self.find(columns, count)
        return self.starts[np.maximum(rows, 0)], self.starts[rows + 1]


def _extent(combinations: Integers) -> tuple[int, ...]:
    extent = tuple(int(column.max()) + 1 for column in combinations.T)
    if math.prod(extent) > np.iinfo(np.int64).max:
        raise DbnkitError(
            "A sparse table has more than 2^63 combinations. Split it with a variable in between."
        )
    return extent


def _keys(columns: Sequence[Array], extent: Sequence[int], count: int) -> Integers:
    """A number for each combination, in their order; -1 for one that lies outside `extent`."""
    if not columns:
        return np.zeros(count, dtype=np.int64)
    try:
        return np.asarray(np.ravel_multi_index(tuple(columns), tuple(extent)))
    except ValueError:
        pairs = zip(columns, extent, strict=True)
        inside = np.logical_and.reduce([(codes >= 0) & (codes < size) for codes, size in pairs])
        return np.where(inside, np.ravel_multi_index(tuple(columns), tuple(extent), "clip"), -1)
