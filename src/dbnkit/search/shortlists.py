"""The few nodes that are worth trying as each variable's parents, where there are very many."""

import numpy as np

from dbnkit.runtime.arrays import Floats, Mask
from dbnkit.search.problem import Problem
from dbnkit.structure.candidates import Graph, Parents

MANY_NODES = 1000
"""Up to here every node is tried, which is slower but finds better structures."""
BEST_ALONE, BEST_BESIDE = 24, 8


class Shortlists:
    """At first, the nodes that gain most alone. Where the nodes are few, all are listed."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._listed = problem, None
        if len(problem.candidates.nodes) > MANY_NODES:
            self._listed = self._best(problem.start, BEST_ALONE)

    def gains(self, child: int, parents: Parents) -> Floats:
        """As `Problem.frugal_gains`, but minus infinity for the nodes that are not listed."""
        if self._listed is None:
            return self.problem.frugal_gains(child, parents)
        return self.problem.gains_among(child, parents, self._listed[child])

    def widen(self, graph: Graph) -> list[int]:
        """Add each variable's Markov blanket and its near misses; say whose lists grew."""
        if self._listed is None:
            return []
        found = self._best(graph, BEST_BESIDE)
        for child, parents in enumerate(graph):
            family = [child, *parents]
            found[np.ix_([member for member in family if member < len(graph)], family)] = True
        grown = np.flatnonzero((found > self._listed).any(axis=1))
        self._listed |= found
        return list(grown.tolist())

    def _best(self, graph: Graph, count: int) -> Mask:
        best = np.zeros_like(self.problem.rules.allowed)
        for child, parents in enumerate(graph):
            gains = self.problem.frugal_gains(child, parents)
            best[child] = gains >= np.partition(gains, -count)[-count]
        return best
