"""A network's families, sorted by what the data leaves unknown in them."""

import math
from collections.abc import Iterator, Mapping, Set
from functools import cached_property

import attrs

from dbnkit.distributions.base import Distribution, Tabular
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.sparse import Deterministic, Listed
from dbnkit.distributions.table import Table
from dbnkit.network.network import Network
from dbnkit.structure.node import Node


@attrs.frozen(eq=False)
class Factor:
    """One stage of a variable's distribution or, without a `distribution`, its soft evidence.

    It applies from position `first` up to `stop`. Of its discrete members, `unknown` are summed
    over and `given` are read from the data.
    """

    name: str
    stage: int
    distribution: Distribution | None
    first: int
    stop: int | None
    unknown: tuple[Node, ...]
    given: tuple[Node, ...] = ()

    @property
    def child(self) -> Node:
        return Node(self.name)

    @cached_property
    def leaves(self) -> tuple[Distribution, ...]:
        return () if self.distribution is None else self.distribution.leaves()

    @cached_property
    def scored(self) -> bool:
        """Whether its values change with the data at each step, so that no arc can hold them."""
        return all(isinstance(leaf, Gaussian) for leaf in self.leaves)

    @cached_property
    def deterministic(self) -> bool:
        return not self.scored and all(isinstance(leaf, Deterministic) for leaf in self.leaves)

    @cached_property
    def fan_out(self) -> float:
        """The most values that the child can take, given its parents."""
        rows = (leaf.widest_row if isinstance(leaf, Tabular) else math.inf for leaf in self.leaves)
        return max(rows, default=math.inf)

    @cached_property
    def sparse_within_step(self) -> bool:
        listed = all(isinstance(leaf, Listed) for leaf in self.leaves)
        return listed and not any(node.lag for node in self.unknown)

    @cached_property
    def dense(self) -> bool:
        """Whether every state of the child is possible, whatever its parents."""
        return not self.scored and all(
            leaf.cells.all() if isinstance(leaf, Table) else not isinstance(leaf, Tabular)
            for leaf in self.leaves
        )

    def applies(self, position: int) -> bool:
        return self.first <= position and (self.stop is None or position < self.stop)

    def leaves_in(self, network: Network) -> tuple[Distribution, ...]:
        """The holders of this factor's parameters in another network of the same structure."""
        return () if self.distribution is None else network[self.name].at(self.first).leaves()


def factors_of(network: Network, name: str, unknown: Set[str]) -> Iterator[Factor]:
    """A factor for each stage of a variable's distribution."""
    static = network.variables[name].static
    for stage, (distribution, first, stop) in enumerate(network[name].stages()):
        members = (*distribution.parents, Node(name))
        discrete = [node for node in members if network.variables[node.name].discrete]
        yield Factor(
            name,
            stage,
            distribution,
            first,
            1 if static else stop,
            tuple(node for node in discrete if node.name in unknown),
            tuple(node for node in discrete if node.name not in unknown),
        )


def soft_factor(network: Network, name: str) -> Factor:
    return Factor(name, 0, None, 0, 1 if network.variables[name].static else None, (Node(name),))


def members(distribution: Distribution, name: str) -> set[str]:
    """The variable and its parents at any stage."""
    stages = distribution.stages()
    return {name, *(node.name for stage in stages for node in stage.distribution.parents)}


def summable(network: Network, factors: list[Factor]) -> set[str]:
    """The unknown variables that a best path can sum out: no other step depends on them."""
    lasting = set(network.final)
    parents: dict[str, set[str]] = {}
    for factor in factors:
        parents.setdefault(factor.name, set()).update(node.name for node in factor.unknown)
        static = network[factor.name].static
        lasting.update(n.name for n in factor.unknown if n.lag or network[n.name].static != static)
    while above := set().union(*(parents.get(name, ()) for name in lasting)) - lasting:
        lasting |= above
    return set().union(*parents.values()) - lasting


def independent_parts(factors: list[Factor]) -> list[list[Factor]]:
    """The factors, in groups that share no unknown variable."""
    leader: dict[str, str] = {}
    for factor in factors:
        for node in factor.unknown:
            leader[_root(leader, node.name)] = _root(leader, factor.name)
    parts: dict[str, list[Factor]] = {}
    for factor in factors:
        parts.setdefault(_root(leader, factor.name), []).append(factor)
    return list(parts.values())


def _root(leader: Mapping[str, str], name: str) -> str:
    while leader.get(name, name) != name:
        name = leader[name]
    return name
