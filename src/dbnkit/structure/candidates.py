"""The nodes that a search chooses parents from, and the integers that stand for them."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from functools import cached_property

import attrs

from dbnkit.runtime.errors import DbnkitError, unknown_name
from dbnkit.structure.node import Arc, Node, as_node
from dbnkit.structure.structure import Families

Parents = tuple[int, ...]
"""Numbers of nodes, in rising order."""
Graph = tuple[Parents, ...]
"""Each variable's parents."""


class Level(IntEnum):
    """How often a variable takes a new value."""

    GROUP = 0
    SEQUENCE = 1
    STEP = 2


@attrs.frozen(eq=False, kw_only=True, slots=False)
class Candidates:
    """Node `i` is variable `i` at the present step. The earlier steps follow, lag by lag."""

    names: tuple[str, ...]
    levels: tuple[Level, ...]
    static: frozenset[str] = frozenset()
    continuous: frozenset[str] = frozenset()
    lags: int = 0
    word: str | None = None
    """The variable that holds a text's words, if there is one."""
    inputs: frozenset[str] = frozenset()
    """Variables derived from the word, whose earlier values may be its parents."""
    summaries: frozenset[str] = frozenset()
    """The inputs that hold only what came before, so that their present value is the parent."""

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        temporal = [name for name in self.names if name not in self.static]
        earlier = (Node(name, lag) for lag in range(1, self.lags + 1) for name in temporal)
        return (*map(Node, self.names), *earlier)

    @cached_property
    def numbers(self) -> Mapping[Node, int]:
        return {node: number for number, node in enumerate(self.nodes)}

    @cached_property
    def variable_of(self) -> tuple[int, ...]:
        """The variable that each node is a step of."""
        numbers = {name: number for number, name in enumerate(self.names)}
        return tuple([numbers[node.name] for node in self.nodes])

    @cached_property
    def node_levels(self) -> tuple[Level, ...]:
        return tuple(map(self.levels.__getitem__, self.variable_of)) if self.lags else self.levels

    def number(self, spelling: str | Node) -> int:
        """The number of a node that the user named."""
        node = as_node(spelling)
        if (number := self.numbers.get(node)) is not None:
            return number
        if node.name not in self.names:
            raise unknown_name("variable", node.name, self.names, "the data")
        if node.name in self.static:
            raise DbnkitError(
                f"'{node.name}' is static, so it has no earlier value. Write it without a lag."
            )
        raise DbnkitError(
            f"'{node}' looks further back than the search does (lags: {self.lags}). Raise the lags."
        )

    def parents(self, nodes: Iterable[str | Node]) -> Parents:
        return tuple(sorted(map(self.number, nodes)))

    def graph(self, families: Families) -> Graph:
        return tuple(self.parents(families.get(name, ())) for name in self.names)

    def family(self, child: int, parents: Parents) -> tuple[Node, ...]:
        """The parents as nodes: the child's own past first, then the others by their number."""
        if self.lags:
            parents = tuple(sorted(parents, key=lambda parent: self.variable_of[parent] != child))
        return tuple(map(self.nodes.__getitem__, parents))

    def families(self, graph: Graph) -> Families:
        return {name: self.family(child, graph[child]) for child, name in enumerate(self.names)}

    def arc(self, parent: int, child: int) -> Arc:
        return str(self.nodes[parent]), self.names[child]


def toggled(parents: Parents, node: int) -> Parents:
    """`parents` without `node` if it is among them, else with it."""
    if node in parents:
        place = parents.index(node)
        return parents[:place] + parents[place + 1 :]
    return tuple(sorted((*parents, node)))
