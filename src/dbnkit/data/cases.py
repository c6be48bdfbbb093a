"""The occasions on which a family of variables takes values."""

from functools import cached_property, partial

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data, gathered, parts_of
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.spread import Spread
from dbnkit.structure.node import Node


@attrs.frozen(eq=False)
class Cases:
    """A child and its parents side by side: once per sequence if it is static, else per step.

    `first` and `stop` bound the positions within each sequence that count. Those of shards are
    reached through `parts`.
    """

    data: Data
    child: str
    nodes: tuple[Node, ...]
    first: int = 0
    stop: int | None = None

    @property
    def parts(self) -> Spread["Cases"]:
        same = partial(Cases, child=self.child, nodes=self.nodes, first=self.first, stop=self.stop)
        return parts_of(self.data).keep(same)

    @cached_property
    def dataset(self) -> Dataset:
        return gathered(self.data)

    @cached_property
    def where(self) -> slice | Integers:
        """Which entries of the child's column these cases are."""
        if self.data.variable(self.child).static or (self.first == 0 and self.stop is None):
            return slice(None)
        inside = self.dataset.positions >= self.first
        if self.stop is not None:
            inside &= self.dataset.positions < self.stop
        return np.flatnonzero(inside)

    @cached_property
    def values(self) -> Array:
        return self.dataset.columns[self.child][self.where]

    @cached_property
    def parents(self) -> tuple[Array, ...]:
        if self.data.variable(self.child).static:
            return tuple(self.dataset.columns[node.name] for node in self.nodes)
        return tuple(self.dataset.aligned(node)[self.where] for node in self.nodes)
