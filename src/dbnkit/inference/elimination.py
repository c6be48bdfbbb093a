"""The order in which to sum variables out, so that the tables between them stay small."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set

from dbnkit.runtime.errors import DbnkitError
from dbnkit.structure.node import Node

Neighbours = dict[Node, set[Node]]
Cost = Callable[[Node, Neighbours, Mapping[str, int]], tuple[int, int]]

# An order whose tables have fewer cells than this is not worth improving.
GOOD_ENOUGH = 20_000
# Summing some variables before the others are maximised may add this many cells, or this factor.
MOST_EXTRA_CELLS = 2**22
MOST_GROWTH = 10


def elimination_order(
    scopes: Sequence[Sequence[Node]], nodes: Set[Node], early: Set[str], sizes: Mapping[str, int]
) -> list[Node]:
    """An order for `nodes`, with those named in `early` first."""
    cells, order = _best(scopes, nodes, early, sizes)
    costly = early and cells > MOST_EXTRA_CELLS
    if costly and cells > MOST_GROWTH * _best(scopes, nodes, set(), sizes)[0]:
        raise DbnkitError(
            f"Summing the other variables out of the best path needs tables of {cells:,} cells; "
            f"the limit is {MOST_EXTRA_CELLS:,}. Name fewer variables; or maximise over all, by "
            "naming none or with `summed=()`."
        )
    return order


def _best(
    scopes: Sequence[Sequence[Node]], nodes: Set[Node], early: Set[str], sizes: Mapping[str, int]
) -> tuple[int, list[Node]]:
    """The best of a few greedy orders, after the cells of its tables."""
    attempts = []
    for cost in (_fill, _weighted_fill, _weight):
        attempts.append(_greedy(scopes, nodes, early, sizes, cost))
        if attempts[-1][0] < GOOD_ENOUGH:
            break
    return min(attempts)


def _greedy(
    scopes: Sequence[Sequence[Node]],
    nodes: Set[Node],
    early: Set[str],
    sizes: Mapping[str, int],
    cost: Cost,
) -> tuple[int, list[Node]]:
    neighbours: Neighbours = {}
    for scope in scopes:
        _join(neighbours, scope)

    def rank(node: Node) -> tuple[bool, tuple[int, int], Node]:
        return node.name not in early, cost(node, neighbours, sizes), node

    ranks = {node: rank(node) for node in nodes}
    cells, order = 0, []
    while ranks:
        node = min(ranks.values())[-1]
        around = neighbours.pop(node)
        for other in around:
            neighbours[other].remove(node)
        filled = [other for other in around if len(around - neighbours[other]) > 1]
        _join(neighbours, around)
        del ranks[node]
        for other in around.union(*(neighbours[each] for each in filled)) & ranks.keys():
            ranks[other] = rank(other)
        cells += _cells([node, *around], sizes)
        order.append(node)
    return cells, order


def _join(neighbours: Neighbours, clique: Iterable[Node]) -> None:
    nodes = set(clique)
    for node in nodes:
        neighbours.setdefault(node, set()).update(nodes - {node})


def _cells(nodes: Iterable[Node], sizes: Mapping[str, int]) -> int:
    return math.prod(sizes[node.name] for node in nodes)


def _weight(node: Node, neighbours: Neighbours, sizes: Mapping[str, int]) -> tuple[int, int]:
    return _cells(neighbours[node], sizes), 0


def _fill(node: Node, neighbours: Neighbours, sizes: Mapping[str, int]) -> tuple[int, int]:
    around = neighbours[node]
    return sum(len(around - neighbours[other]) - 1 for other in around), _cells(around, sizes)


def _weighted_fill(node: Node, neighbours: Neighbours, sizes: Mapping[str, int]) -> tuple[int, int]:
    around = neighbours[node]
    pairs = ((a, b) for a in around for b in around - neighbours[a] if a != b)
    return sum(sizes[a.name] * sizes[b.name] for a, b in pairs), _cells(around, sizes)
