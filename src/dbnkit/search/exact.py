"""The proven optimum, by dynamic programming over sets of variables."""

import math
from collections.abc import Iterator

import numpy as np

from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.kernels import kernel
from dbnkit.search.base import Run
from dbnkit.search.hc import climb
from dbnkit.search.moves import Walk
from dbnkit.search.problem import Problem
from dbnkit.structure.candidates import Graph, Parents, toggled

MAX_VARIABLES = 25
MAX_FAMILIES = 2**22  # Of one child, where the score offers no bound that rules some out.
_FAMILIES_PER_ITERATION = 500


def search(problem: Problem, run: Run) -> Iterator[Graph]:
    """List each variable's families that no subset beats, then find their best acyclic choice."""
    _check_size(problem)
    # Something worth keeping, should the search be stopped.
    yield from climb(Walk(problem, run.best))
    listed = run.memory.setdefault("families", [])
    for child in range(len(listed), problem.size):
        families = _Families(problem, child)
        for count, _ in enumerate(families.explore(), start=1):
            if count % _FAMILIES_PER_ITERATION == 0:
                yield run.best
        listed.append(families.best_first())
        yield run.best
    yield _best_choice(problem, [[tuple(parents) for parents in each] for each in listed])


class _Families:
    """One child's families, by branch and bound. Sets of nodes are held as bits."""

    def __init__(self, problem: Problem, child: int) -> None:
        self.problem, self.child = problem, child
        self.kept: dict[int, tuple[float, Parents]] = {}
        self.present = (1 << problem.size) - 1
        odds = problem.log_odds
        self.odds = np.zeros(len(problem.candidates.nodes)) if odds is None else odds[child]

    def explore(self) -> Iterator[None]:
        problem, required = self.problem, self.problem.rules.required[self.child]
        gains = problem.gains(self.child, required)
        free = [node for node in np.argsort(gains, kind="stable").tolist() if gains[node] > -np.inf]
        self._offer(required, problem.value(self.child, required))
        yield from self._extend(required, tuple(free))

    def best_first(self) -> list[Parents]:
        return [parents for _, parents in sorted(self.kept.values(), reverse=True)]

    def _extend(self, parents: Parents, others: Parents) -> Iterator[None]:
        """Visit the families of `parents` and some `others`, of which the strongest come last."""
        problem, child = self.problem, self.child
        if not others or len(parents) >= problem.rules.max_parents:
            return
        odds = self.odds[list(parents)].sum()
        most_odds = odds + np.maximum(self.odds[list(others)], 0).sum()
        if problem.score.ceiling(child, parents, others) + most_odds <= self._best_within(parents):
            return
        wanted = np.zeros(len(self.odds), dtype=np.bool_)
        wanted[list(others)] = True
        values = problem.score.neighbours(child, parents, wanted) + odds + self.odds
        problem.structures_scored += len(others)
        yield
        for node in others:
            self._offer(toggled(parents, node), float(values[node]))
        for index in reversed(range(len(others))):
            yield from self._extend(toggled(parents, others[index]), others[:index])

    def _offer(self, parents: Parents, value: float) -> None:
        if value > self._best_within(parents) and self.problem.rules.admits(self.child, parents):
            self.kept[self._bits(parents)] = value, parents

    def _best_within(self, parents: Parents) -> float:
        """The best score so far of the families that can stand wherever this one can."""
        outside = ~self._bits(parents)
        return max(
            (value for bits, (value, _) in self.kept.items() if not bits & outside),
            default=-math.inf,
        )

    def _bits(self, parents: Parents) -> int:
        return sum(1 << parent for parent in parents) & self.present


def _check_size(problem: Problem) -> None:
    if problem.size > MAX_VARIABLES:
        raise DbnkitError(
            f"The exact search takes at most {MAX_VARIABLES} variables, and there are "
            f"{problem.size}. Ignore some columns, or use the search 'auto'."
        )
    for child, allowed in enumerate(problem.rules.allowed):
        nodes = tuple(np.flatnonzero(allowed).tolist())
        most = min(len(nodes), problem.rules.max_parents)
        count = sum(math.comb(len(nodes), size) for size in range(most + 1))
        if count > MAX_FAMILIES and problem.score.ceiling(child, (), nodes) == math.inf:
            raise DbnkitError(
                f"The exact search would score {count:,} families of "
                f"'{problem.candidates.names[child]}'. Limit the parents, or use the search 'auto'."
            )


def _best_choice(problem: Problem, listed: list[list[Parents]]) -> Graph:
    families = [(child, parents) for child, each in enumerate(listed) for parents in each]
    needs = [sum(1 << node for node in parents if node < problem.size) for _, parents in families]
    values = np.array([problem.family(*family) for family in families])
    last = _last_families(np.array(needs), values, np.cumsum([0, *map(len, listed)]))
    graph: dict[int, Parents] = {}
    remaining = len(last) - 1
    while remaining:
        child, graph[child] = families[last[remaining]]
        remaining ^= 1 << child
    return tuple(graph[child] for child in range(problem.size))


@kernel
def _last_families(needs: Integers, values: Floats, starts: Integers) -> Integers:
    """For each set of variables, the family of the one that comes last in its best network."""
    size = len(starts) - 1
    best, last = np.empty(1 << size), np.empty(1 << size, np.int32)
    best[0] = 0.0
    for members in range(1, 1 << size):
        best[members] = -np.inf
        for child in range(size):
            if members >> child & 1:
                rest = members ^ (1 << child)
                for family in range(starts[child], starts[child + 1]):
                    if best[rest] + values[family] <= best[members]:
                        break
                    if not needs[family] & ~rest:
                        best[members], last[members] = best[rest] + values[family], family
                        break
    return last
