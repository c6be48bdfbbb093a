"""Finding which pairs of variables some set of others makes independent."""

import math
from collections.abc import Iterator
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np

from dbnkit.runtime.arrays import Floats, Integers, Mask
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
        memory.setdefault("doubts", np.full(self.possible.shape, -np.inf))  # The highest log p.
        for log_p, variable, other, given in memory.setdefault("separations", []):
            self._separate(Separation(log_p, variable, other, tuple(given)))

    def thin(self, most_given: int, most_sets: int, pool: Mask | None = None) -> Iterator[None]:
        """Try ever larger sets, from each variable's row of `pool` or else its possible parents.

        Arcs go only once a size is done, so the order of the variables has no effect.
        """
        while (size := self.memory["size"]) <= most_given:
            sources = self.possible if pool is None else pool
            if sources.sum(axis=1).max() <= size:
                return
            doubts = np.array(self.memory["doubts"])
            found: list[Separation] = []
            for variable, row in enumerate(sources):
                nodes = _strongest(np.flatnonzero(row), doubts[variable], size, most_sets)
                yield from self._test(variable, combinations(nodes, size), doubts[variable], found)
            for separation in sorted(found):
                self._separate(separation)
            separations = list(self.separations.values())
            self.memory |= {"size": size + 1, "doubts": doubts, "separations": separations}

    def _test(
        self, variable: int, waiting: Iterator[Parents], doubts: Floats, found: list[Separation]
    ) -> Iterator[None]:
        others = np.flatnonzero(self.possible[variable] & ~self._kept[variable])
        while len(others) and (sets := list(islice(waiting, _SETS_PER_PAUSE))):
            log_p = self.tests.log_p_values(variable, others, sets)
            self.problem.structures_scored += log_p.size
            best, rows = log_p.max(axis=0), log_p.argmax(axis=0)
            doubts[others] = np.maximum(doubts[others], best)
            found += [
                Separation(float(best[place]), variable, int(others[place]), sets[rows[place]])
                for place in np.flatnonzero(best > self.log_alpha)
            ]
            yield

    def _separate(self, separation: Separation) -> None:
        _, variable, other, _ = separation
        self.separations[min(variable, other), max(variable, other)] = separation
        self.possible[variable, other] = False
        if other < self.problem.size:
            self.possible[other, variable] = False


def _strongest(nodes: Integers, doubts: Floats, size: int, most_sets: int) -> list[int]:
    """As many of the nodes, the least doubted first, as make at most `most_sets` sets."""
    count = len(nodes)
    while size > 1 and math.comb(count, size) > most_sets:
        count -= 1
    return sorted(nodes[np.argsort(doubts[nodes], kind="stable")[:count]].tolist())
