"""Finding which pairs of variables some set of others makes independent."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from dbnkit.runtime.arrays import Mask
from dbnkit.runtime.errors import DbnkitError
from dbnkit.scores.independence import IndependenceTests
from dbnkit.search.problem import Problem
from dbnkit.search.repair import Link, links_of
from dbnkit.structure.candidates import Parents

_SETS_PER_PAUSE = 500


class Separation(NamedTuple):
    """The set given which `variable` and `other` look most independent."""

    log_p: float
    variable: int
    other: int
    given: Parents


class Skeleton:
    """The arcs that no test has ruled out. `memory` holds the sizes of set that are done."""

    def __init__(self, problem: Problem, alpha: float, memory: dict[str, Any]) -> None:
        if not 0 < alpha < 1:
            raise DbnkitError(f"The tests' level alpha must lie between 0 and 1, not {alpha}.")
        self.problem, self.log_alpha, self.memory = problem, math.log(alpha), memory
        self.tests = IndependenceTests(problem.columns)
        self.possible: Mask = problem.rules.allowed.copy()
        """Whether each node (column) may still be a parent of each variable (row)."""
        self.separations: dict[Link, Separation] = {}
        self._kept = np.zeros_like(self.possible)
        for parent, child in links_of(problem.start):
            self._kept[child, parent] = True
            if parent < problem.size:
                self.possible[parent, child] = False
        memory.setdefault("size", 0)
        for log_p, variable, other, given in memory.setdefault("separations", []):
            self._separate(Separation(log_p, variable, other, tuple(given)))

    def thin(self, most_given: int, pool: Mask | None = None) -> Iterator[None]:
        """Try ever larger sets, from each variable's row of `pool` or else its possible parents.

        Arcs go only once a size is done, so the order of the variables has no effect.
        """
        while (size := self.memory["size"]) <= most_given:
            sources = self.possible if pool is None else pool
            if sources.sum(axis=1).max() <= size:
                return
            found = []
            for variable, row in enumerate(sources):
                yield from self._test(variable, np.flatnonzero(row).tolist(), size, found)
            for separation in sorted(found):
                self._separate(separation)
            self.memory |= {"size": size + 1, "separations": list(self.separations.values())}

    def _test(
        self, variable: int, pool: list[int], size: int, found: list[Separation]
    ) -> Iterator[None]:
        doubtful = self.possible[variable] & ~self._kept[variable]
        best, sets = np.full(len(doubtful), self.log_alpha), {}
        for count, given in enumerate(combinations(pool, size) if doubtful.any() else ()):
            others = doubtful.copy()
            others[list(given)] = False
            nodes = np.flatnonzero(others)
            if len(nodes):
                log_p = self.tests.log_p_values(variable, given, others)
                better = log_p > best[nodes]
                best[nodes[better]] = log_p[better]
                sets |= dict.fromkeys(nodes[better].tolist(), given)
                self.problem.structures_scored += len(nodes)
            if count % _SETS_PER_PAUSE == 0:
                yield
        found += [Separation(float(best[node]), variable, node, sets[node]) for node in sets]

    def _separate(self, separation: Separation) -> None:
        _, variable, other, _ = separation
        self.separations[min(variable, other), max(variable, other)] = separation
        self.possible[variable, other] = False
        if other < self.problem.size:
            self.possible[other, variable] = False
