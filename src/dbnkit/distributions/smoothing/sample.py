"""Some of the cases, fetched column by column from wherever the data lies."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data, entry_bounds, parts_of
from dbnkit.distributions.base import spans
from dbnkit.distributions.smoothing.training import case_column, narrowed
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.structure.node import Node


class Sample:
    """Lists of entries of a child's column, each in rising order, whose values are brought here."""

    def __init__(self, data: Data, child: str, lists: Sequence[Integers]) -> None:
        tasks = [
            partial(_Share, child, [_runs(between(each, first, stop)) for each in lists])
            for first, stop in pairwise(entry_bounds(data, child))
        ]
        self._shares = parts_of(data).keep_each(tasks)

    def columns(self, node: Node) -> list[Array]:
        """The node's values beside each list's entries."""
        shares = self._shares.map(partial(_Share.columns, node=node))
        return [np.concatenate(pieces) for pieces in zip(*shares, strict=True)]

    def sequences(self) -> list[Integers]:
        """In each part, the sequences in which the first list has a step."""
        return list(self._shares.map(_Share.sequences))


class _Share:
    """A part of the data, and its share of a sample."""

    def __init__(self, child: str, runs: Sequence[tuple[Array, Array]], data: Dataset) -> None:
        self.child, self.data = child, data
        self.lists = [spans(starts, stops)[1] for starts, stops in runs]

    def columns(self, node: Node) -> list[Array]:
        column, variable = case_column(self.data, self.child, node), self.data.variable(node.name)
        return [narrowed(column[entries], variable) for entries in self.lists]

    def sequences(self) -> Integers:
        return np.unique(self.data.offsets.searchsorted(self.lists[0], "right") - 1)


def between(entries: Integers, first: int, stop: int) -> Integers:
    """Those from `first` up to `stop`, counted from the first."""
    return entries[slice(*entries.searchsorted([first, stop]))] - first


def _runs(entries: Integers) -> tuple[Integers, Integers]:
    """The starts and stops of the runs of adjacent entries, which are far fewer to send."""
    breaks = np.flatnonzero(np.diff(entries, prepend=-2, append=-2) != 1)
    return entries[breaks[:-1]], entries[breaks[1:] - 1] + 1
