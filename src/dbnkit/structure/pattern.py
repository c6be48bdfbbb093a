"""Partly directed graphs, and Meek's rules for the directions that follow from others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

from dbnkit.structure.node import Node

Edge = tuple[Node, Node]


class Pattern:
    """A graph whose edges start undirected and are given directions one at a time."""

    def __init__(self, edges: Iterable[Edge]) -> None:
        self.parents: defaultdict[Node, set[Node]] = defaultdict(set)
        self.children: defaultdict[Node, set[Node]] = defaultdict(set)
        self.undirected: defaultdict[Node, set[Node]] = defaultdict(set)
        self.neighbours: defaultdict[Node, set[Node]] = defaultdict(set)
        for one, other in edges:
            for links in (self.undirected, self.neighbours):
                links[one].add(other)
                links[other].add(one)

    def direct(self, parent: Node, child: Node) -> bool:
        """Give an edge this direction, unless it has one already."""
        if child not in self.undirected[parent]:
            return False
        self.undirected[parent].remove(child)
        self.undirected[child].remove(parent)
        self.parents[child].add(parent)
        self.children[parent].add(child)
        return True

    def open_edges(self) -> list[Edge]:
        """The undirected edges, each both ways, in a fixed order."""
        return sorted((one, other) for one, links in self.undirected.items() for other in links)

    def unshielded_triples(self) -> Iterator[tuple[Node, Node, Node]]:
        """Each path of two edges whose ends are not adjacent."""
        for middle, neighbours in sorted(self.neighbours.items()):
            for one, other in combinations(sorted(neighbours), 2):
                if other not in self.neighbours[one]:
                    yield one, middle, other

    def reaches(self, source: Node, target: Node) -> bool:
        """Whether a directed path leads from `source` to `target`."""
        seen, frontier = {source}, [source]
        while frontier:
            fresh = self.children[frontier.pop()] - seen
            seen |= fresh
            frontier.extend(fresh)
        return target in seen

    def propagate(self) -> None:
        """Direct every edge whose other direction would make a cycle or a new collider."""
        changed = True
        while changed:
            changed = False
            for parent, child in self.open_edges():
                # A pattern from fallible tests can imply a cycle; such an edge is left open.
                if self._implied(parent, child) and not self.reaches(child, parent):
                    changed |= self.direct(parent, child)

    def _implied(self, parent: Node, child: Node) -> bool:
        """Meek's four rules, in order."""
        parents, adjacent = self.parents[child], self.neighbours[child]
        if self.parents[parent] - adjacent or self.children[parent] & parents:
            return True
        beside = parents & self.undirected[parent]
        for between in beside:
            if beside - self.neighbours[between] != {between}:
                return True
            if (self.parents[between] & self.neighbours[parent]) - adjacent:
                return True
        return False
