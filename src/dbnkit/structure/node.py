"""A variable at a time: `word` now, `word[-1]` a step earlier."""

import re
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.limits import MAX_LAG

_LAGGED = re.compile(r"(?P<name>.+)\[(?P<sign>[-+])(?P<lag>[0-9]{1,9})\]", re.DOTALL)
_LAG = attrgetter("lag")

Arc = tuple[str, str]
"""A parent and its child, as users write them: `("word[-1]", "word")`."""


class Node(NamedTuple):
    """A variable, `lag` steps before the present."""

    name: str
    lag: int = 0

    def __str__(self) -> str:
        return f"{self.name}[-{self.lag}]" if self.lag else self.name


def as_node(node: "str | Node") -> Node:
    """The node that a user's spelling stands for."""
    if isinstance(node, Node):
        return node
    if not isinstance(node, str):
        raise DbnkitError(f"A variable is named by text, such as 'state[-1]', not by {node!r}.")
    match = _LAGGED.fullmatch(node)
    if match is None:
        return Node(node)
    name, lag = match["name"], int(match["lag"])
    if match["sign"] == "+" and lag:
        raise DbnkitError(f"'{node}' lies in the future. An earlier step is '{name}[-{lag}]'.")
    if lag > MAX_LAG:
        raise DbnkitError(f"'{node}' looks back further than the limit of {MAX_LAG} steps.")
    return Node(name, lag)


def as_nodes(nodes: Iterable[str | Node]) -> tuple[Node, ...]:
    """Several nodes; a lone string is one node, not its letters."""
    return tuple(map(as_node, [nodes] if isinstance(nodes, (str, Node)) else nodes))


def longest_lag(nodes: Iterable[Node]) -> int:
    return max([0, *map(_LAG, nodes)])
