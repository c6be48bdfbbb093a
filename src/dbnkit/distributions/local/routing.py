"""The tests of a tree as arrays, which take many cases to their leaves at once."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from dbnkit.data.variable import START
from dbnkit.distributions.local.growth import Split
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.errors import DbnkitError

LEAF = -1
_CODES = 2**32


def _as_integers(values: ArrayLike) -> Integers:
    return np.array(values, dtype=np.int64)


@attrs.frozen(eq=False)
class Routing:
    """Node 0 is the root. A node tests a parent, or is a LEAF, and leads only to later nodes."""

    tests: Integers = attrs.field(converter=_as_integers)
    branches: Integers = attrs.field(converter=_as_integers)
    """Rows of a node, a code of its parent and the next node, in rising order."""
    otherwise: Integers = attrs.field(converter=_as_integers)
    """Where each node sends the codes that have no branch."""

    def __attrs_post_init__(self) -> None:
        count = self.tests.size
        if not (
            self.tests.shape == self.otherwise.shape == (count or -1,)
            and self.branches.shape[1:] == (3,)
            and self.tests.min() >= LEAF
            and ((self.otherwise > np.arange(count)) | (self.tests == LEAF)).all()
            and (self.branches[:, 2] > self.branches[:, 0]).all()
            and self.branches[:, 0].min(initial=0) >= 0
            and max(self.otherwise.max(), self.branches[:, 2].max(initial=0)) < count
            and (np.diff(self._keys) > 0).all()
        ):
            raise DbnkitError("A tree's nodes must each lead to later ones, in order.")

    @classmethod
    def of(
        cls, root: Split | None, *, one_default: bool = False, starts: Sequence[int] = ()
    ) -> Self:
        """Number a grown tree, in which each parent's code in `starts` stands for START."""
        nodes, branches, otherwise = [root], [], []
        for number, node in enumerate(nodes):
            if node is not None:
                for state, below in node.branches.items():
                    code = START if state == starts[node.parent] else state
                    branches.append((number, code, len(nodes)))
                    nodes.append(below)
            otherwise.append(len(nodes) if node and not one_default else LEAF)
            if node and not one_default:
                nodes.append(node.otherwise)
        tests = [LEAF if node is None else node.parent for node in nodes]
        if one_default:
            tests, otherwise = [*tests, LEAF], [len(tests)] * (len(tests) + 1)
        return cls(tests, np.reshape(sorted(branches), (-1, 3)), otherwise)

    def leaves(self, parents: Sequence[Array], count: int) -> Integers:
        """The leaf that each of `count` cases reaches."""
        nodes = np.zeros(count, dtype=np.int64)
        targets = np.append(self.branches[:, 2], LEAF)
        while (self.tests[nodes] != LEAF).any():
            for parent, column in enumerate(parents):
                cases = np.flatnonzero(self.tests[nodes] == parent)
                branches = find(self._keys, nodes[cases] * _CODES + column[cases])
                default = self.otherwise[nodes[cases]]
                nodes[cases] = np.where(branches >= 0, targets[branches], default)
        return nodes

    @cached_property
    def _keys(self) -> Integers:
        return self.branches[:, 0] * _CODES + self.branches[:, 1]


def find(keys: Integers, wanted: Integers) -> Integers:
    """Each wanted key's place among the sorted keys, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, places, -1)
