"""Partly directed graphs, and Meek's rules for the directions that follow from others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import Generic, TypeVar

from dbnkit.structure.node import Node

Vertex = TypeVar("Vertex", Node, str)


class Pattern(Generic[Vertex]):
    """A graph whose edges start undirected and are given directions one at a time."""

    def __init__(self, edges: Iterable[tuple[Vertex, Vertex]]) -> None:
        self.parents: defaultdict[Vertex, set[Vertex]] = defaultdict(set)
        self.children: defaultdict[Vertex, set[Vertex]] = defaultdict(set)
        self.neighbours: defaultdict[Vertex, set[Vertex]] = defaultdict(set)
        for one, other in edges:
            self.neighbours[one].add(other)
            self.neighbours[other].add(one)
        self.undirected: defaultdict[Vertex, set[Vertex]] = defaultdict(
            set, {vertex: links.copy() for vertex, links in self.neighbours.items()}
        )

    def direct(self, parent: Vertex, child: Vertex) -> bool:
        """Give an edge this direction, unless it has one already."""
        if child not in self.undirected[parent]:
            return False
        self.undirected[parent].remove(child)
        self.undirected[child].remove(parent)
        self.parents[child].add(parent)
        self.children[parent].add(child)
        return True

    def open_edges(self) -> list[tuple[Vertex, Vertex]]:
        """The undirected edges, each both ways, in a fixed order."""
        return sorted([(one, other) for one, links in self.undirected.items() for other in links])

    def unshielded_triples(self) -> Iterator[tuple[Vertex, Vertex, Vertex]]:
        """Each path of two edges whose ends are not adjacent."""
        for middle, neighbours in sorted(self.neighbours.items()):
            for one, other in combinations(sorted(neighbours), 2):
                if other not in self.neighbours[one]:
                    yield one, middle, other

    def reaches(self, source: Vertex, target: Vertex) -> bool:
        """Whether a directed path leads from `source` to `target`."""
        seen, frontier = {source}, [source]
        while frontier:
            fresh = self.children[frontier.pop()] - seen
            seen |= fresh
            frontier.extend(fresh)
        return target in seen

    def propagate(self) -> None:
        """Direct every edge whose other direction would make a cycle or a new collider."""
        edges, parents, changed = self.open_edges(), self.parents, True
        while changed:
            changed = False
            for parent, child in edges:
                # Each rule needs an arc into one end of the edge.
                headed = parents.get(parent) or parents.get(child)
                if not (headed and child in self.undirected[parent]):
                    continue
                # A pattern from fallible tests can imply a cycle; such an edge is left open.
                if self._implied(parent, child) and not self.reaches(child, parent):
                    changed |= self.direct(parent, child)

    def _implied(self, parent: Vertex, child: Vertex) -> bool:
        """Meek's four rules, in order."""
        parents, adjacent = self.parents[child], self.neighbours[child]
        if not self.parents[parent] <= adjacent:
            return True
        if not parents:  # The other rules need an arc into the child.
            return False
        if self.children[parent] & parents:
            return True
        beside = parents & self.undirected[parent]
        for between in beside:
            if beside - self.neighbours[between] != {between}:
                return True
            if (self.parents[between] & self.neighbours[parent]) - adjacent:
                return True
        return False
