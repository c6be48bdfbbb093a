"""A Dataset that remembers what reading smoothed over, for a network that needs it as written."""

from collections.abc import Iterable, Mapping
from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import MISSING, UNKNOWN_CODE, Variable
from dbnkit.runtime.arrays import Array, Integers, Mask
from dbnkit.structure.node import Node


@attrs.frozen(eq=False, repr=False, kw_only=True)
class WrittenDataset(Dataset):
    """A network may know a word that is rare here, or let a column vary that is constant here."""

    rare: Mapping[str, Array] = attrs.field(factory=dict)
    """For each open vocabulary, the labels that its `<unk>` stand for, in order."""
    blanks: Mapping[str, Mask] = attrs.field(factory=dict)
    """For each column that was found static, the steps at which its cell was empty."""

    def take(self, sequences: ArrayLike) -> Self:
        sequences, rare = self._numbered(sequences), {}
        for name, labels in self.rare.items():
            if (steps := self._unknown_steps(name)) is not None:
                before = np.searchsorted(steps, self.offsets)
                counts = np.diff(before)[sequences]
                shifts = before[sequences] - (np.cumsum(counts) - counts)
                rare[name] = labels[np.repeat(shifts, counts) + np.arange(counts.sum())]
        blanks = self.blanks and Dataset({}, self.blanks, self.offsets).take(sequences).columns
        return attrs.evolve(super().take(sequences), rare=rare, blanks=blanks)

    def as_written(self, name: str) -> Self:
        """A copy in which this variable has its rare labels and its empty cells back."""
        variable = self.variable(name)
        if name in self.blanks and variable.static:
            column = self.aligned(Node(name))
            column[self.blanks[name]] = MISSING if variable.discrete else np.nan
            return self.with_column(attrs.evolve(variable, static=False), column)
        if name in self.rare and (steps := self._unknown_steps(name)) is not None:
            position = {label: code for code, label in enumerate(variable.labels)}
            column = self.columns[name].astype(np.int32)
            column[steps] = [position.setdefault(word, len(position)) for word in self.rare[name]]
            rest = {other: labels for other, labels in self.rare.items() if other != name}
            return attrs.evolve(
                self.with_column(Variable(name, tuple(position)), column), rare=rest
            )
        return self

    def _unknown_steps(self, name: str) -> Integers | None:
        """None if the column has since been replaced or left out."""
        steps = np.flatnonzero(self.columns.get(name, np.ones(0)) == UNKNOWN_CODE)
        return steps if len(steps) == len(self.rare[name]) > 0 else None


def as_written(data: Dataset, names: Iterable[str]) -> Dataset:
    """`data` with these variables as its table had them, if it was read from one."""
    if isinstance(data, WrittenDataset):
        for name in names:
            data = data.as_written(name)
    return data
