"""The joint probabilities of a few nodes under a prior network, by variable elimination."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from dbnkit.data.variable import Variable
from dbnkit.distributions.base import Distribution
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.runtime.limits import MAX_TABLE_CELLS
from dbnkit.structure.node import Node

_einsum: Callable[..., Floats] = np.einsum  # NumPy's stubs lack its form with lists of axes.


@runtime_checkable
class PriorNetwork(Protocol):
    """A network, as far as a score needs one."""

    @property
    def distributions(self) -> Mapping[str, Distribution]: ...

    @property
    def variables(self) -> Mapping[str, Variable]: ...


class Factor(NamedTuple):
    nodes: tuple[Node, ...]
    values: Floats


class Marginals:
    """The network unrolled so that the present is the step at `position` of a sequence."""

    def __init__(self, network: PriorNetwork, position: int) -> None:
        self.network, self.position = network, position
        self._tables: dict[Node, Factor] = {}

    def joint(self, nodes: Sequence[Node]) -> Floats:
        """The probabilities, with an axis for each node."""
        wanted = tuple(map(self._unrolled, nodes))
        factors = self._ancestral(wanted)
        holding = {
            node: [factor for factor in factors if node in factor.nodes]
            for node in {node for factor in factors for node in factor.nodes} - {*wanted}
        }
        while holding:
            node = min(holding, key=lambda node: (self._cells(_scope(holding[node])), node))
            used = holding.pop(node)
            merged = self._product(used, tuple(n for n in _scope(used) if n != node))
            gone = set(map(id, used))
            for others in (factors, *(holding[n] for n in merged.nodes if n in holding)):
                others[:] = [*(factor for factor in others if id(factor) not in gone), merged]
        return self._product(factors, wanted).values

    def _unrolled(self, node: Node) -> Node:
        return Node(node.name) if self.network.variables[node.name].static else node

    def _ancestral(self, nodes: tuple[Node, ...]) -> list[Factor]:
        found: dict[Node, Factor] = {}
        waiting = list(nodes)
        while waiting:
            if (node := waiting.pop()) not in found:
                found[node] = self._table(node)
                waiting += found[node].nodes
        return list(found.values())

    def _table(self, node: Node) -> Factor:
        if node not in self._tables:
            distribution = self.network.distributions[node.name].at(self.position - node.lag)
            parents = (Node(name, lag + node.lag) for name, lag in distribution.parents)
            family = (*map(self._unrolled, parents), node)
            if any(member.lag > self.position for member in family):
                raise DbnkitError(
                    f"In a prior network '{node.name}' needs an initial distribution."
                )
            shape = self._shape(family)
            *given, values = np.indices(shape, dtype=np.int32).reshape(len(shape), -1)
            table = np.exp(distribution.log_prob(values, given)).reshape(shape)
            self._tables[node] = Factor(family, table)
        return self._tables[node]

    def _product(self, factors: list[Factor], kept: tuple[Node, ...]) -> Factor:
        scope = _scope(factors)
        product = np.ones(self._shape(scope))
        everything = list(range(len(scope)))
        for nodes, values in factors:
            product = _einsum(product, everything, values, [*map(scope.index, nodes)], everything)
        return Factor(kept, _einsum(product, everything, [*map(scope.index, kept)]))

    def _cells(self, nodes: tuple[Node, ...]) -> int:
        return math.prod(self.network.variables[node.name].size for node in nodes)

    def _shape(self, nodes: tuple[Node, ...]) -> tuple[int, ...]:
        if self._cells(nodes) > MAX_TABLE_CELLS:
            raise DbnkitError(
                f"The prior network needs a table of {self._cells(nodes):,} cells, over "
                f"{listing(nodes)}. Allow fewer parents, or give a sparser prior network."
            )
        return tuple(self.network.variables[node.name].size for node in nodes)


def _scope(factors: list[Factor]) -> tuple[Node, ...]:
    return tuple(dict.fromkeys(node for factor in factors for node in factor.nodes))
