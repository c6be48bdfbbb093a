"""What a search is given: a score, a prior, rules and a start."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from dbnkit.runtime.arrays import Floats, Mask
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.runtime.kernels import lean_kernel
from dbnkit.scores.base import FamilyScore
from dbnkit.structure.candidates import Graph, Parents, toggled
from dbnkit.structure.constraints import Constraints, Rules, child_number, rules_for
from dbnkit.structure.structure import topological_order

ROUNDING = 1e-11
"""Scores that differ by less than this share of their size are tied."""
_CACHED_GAINS = 2**25


class Problem:
    """Variables are numbered below `size`; only arcs among those can form a cycle."""

    def __init__(self, score: FamilyScore, constraints: Constraints | None = None) -> None:
        self.score, self.columns, self.candidates = score, score.columns, score.candidates
        self.constraints = constraints or Constraints()
        self.size = len(self.candidates.names)
        self.rules: Rules = rules_for(self.candidates, self.constraints)
        self.log_odds = self._log_odds()
        self.structures_scored = 0
        """Counted by `total` and `gains`. A search that sums families itself adds to it."""
        self.out_of_time = False
        """Whether the search starts with its time up, and so gets only one iteration."""
        self._gains: dict[tuple[int, Parents, bool], Floats] = {}

    def family(self, child: int, parents: Parents) -> float:
        """The score and log prior of a family; minus infinity if the rules forbid it."""
        if not self.rules.admits(child, parents):
            return -math.inf
        return self.value(child, parents)

    def value(self, child: int, parents: Parents) -> float:
        """The score and log prior of a family, whatever the rules say."""
        if self.log_odds is None:
            return self.score(child, parents)
        return self.score(child, parents) + math.fsum(self.log_odds[child, p] for p in parents)

    def total(self, graph: Sequence[Parents]) -> float:
        self.structures_scored += 1
        return math.fsum(self.family(child, parents) for child, parents in enumerate(graph))

    def gains(self, child: int, parents: Parents, *, frugal: bool = False) -> Floats:
        """The gain from adding each node to the parents or, if it is one, from taking it away.

        It is minus infinity where the rules forbid that, or where a `frugal` search should not
        ask. Cycles are not looked for. The array is shared: do not change it.
        """
        key = child, parents, frugal
        if (gains := self._gains.get(key)) is None:
            wanted = (
                self._frugally(child, parents) if frugal else self.rules.changeable(child, parents)
            )
            if len(self._gains) * len(wanted) > _CACHED_GAINS:
                self._gains.clear()
            gains = self._gains[key] = self._compute_gains(child, parents, wanted)
        return gains

    def frugal_gains(self, child: int, parents: Parents) -> Floats:
        return self.gains(child, parents, frugal=True)

    def gains_among(self, child: int, parents: Parents, nodes: Mask) -> Floats:
        """The frugal `gains` of only the parents and these nodes. They are not kept."""
        wanted = nodes.copy()
        wanted[list(parents)] = True
        return self._compute_gains(child, parents, wanted & self._frugally(child, parents))

    @cached_property
    def costly(self) -> Mask:
        """The arcs that make a family slow to score."""
        return np.array([self.score.costly(child) for child in range(self.size)])

    def is_costly(self, child: int, parents: Parents) -> bool:
        return any(self.costly[child, parent] for parent in parents)

    @cached_property
    def tolerance(self) -> float:
        """Gains that differ by less than this are tied."""
        cases = max(self.columns.case_count(level) for level in set(self.candidates.levels))
        return ROUNDING * (1 + cases) * math.log(2 + cases)

    @cached_property
    def start(self) -> Graph:
        """The required arcs and the user's starting ones, and what else the rules demand."""
        graph = list(self.rules.required)
        for arc in self.constraints.start:
            child, parent = child_number(self.candidates, arc[1]), self.candidates.number(arc[0])
            graph[child] = tuple(sorted({*graph[child], parent}))
            if not self.rules.allowed[child, parent] or len(graph[child]) > self.rules.max_parents:
                raise DbnkitError(
                    f"The starting structure has the arc '{arc[0]} -> {arc[1]}', which is "
                    "forbidden or one parent too many. Remove the arc or the constraint."
                )
        if self.constraints.start:
            topological_order(self.candidates.families(tuple(graph)))
        for completed in self._completions(graph):
            return completed
        children = listing(name for name, _ in self.constraints.one_of)
        raise DbnkitError(
            f"No structure gives {children} the parents demanded, without a cycle and within the "
            "most parents allowed. Drop one of the constraints."
        )

    def without_constants(self, graph: Graph) -> Graph:
        """An arc of a variable with one state gains and costs nothing, so a search may leave it."""
        sizes, kept = self.columns.sizes, list(graph)
        for child, parents in enumerate(graph if 1 in sizes else ()):
            for parent in parents:
                if 1 in (sizes[child], sizes[parent]):
                    fewer = toggled(kept[child], parent)
                    loss = self.family(child, kept[child]) - self.family(child, fewer)
                    if loss <= self.tolerance:
                        kept[child] = fewer
        return tuple(kept)

    def _completions(self, graph: list[Parents]) -> Iterator[Graph]:
        """The ways to give each child a parent from each of its sets, the better ones first."""
        for child, choices in enumerate(self.rules.one_of):
            parents = graph[child]
            for choice in choices:
                if choice.isdisjoint(parents):
                    options = [toggled(parents, node) for node in sorted(choice)]
                    options.sort(key=lambda option: -self.value(child, option))
                    for option in options if len(parents) < self.rules.max_parents else ():
                        changed = [*graph[:child], option, *graph[child + 1 :]]
                        if child not in ancestors(changed, child):
                            yield from self._completions(changed)
                    return
        yield tuple(graph)

    def _frugally(self, child: int, parents: Parents) -> Mask:
        cheap: Mask = ~self.costly[child] & (not self.is_costly(child, parents))
        return self.rules.changeable(child, parents) & cheap

    def _compute_gains(self, child: int, parents: Parents, wanted: Mask) -> Floats:
        gains = np.empty(len(wanted))
        if True not in wanted.tobytes():  # Far quicker than `any`.
            gains[:] = -np.inf
            return gains
        scores = self.score.neighbours(child, parents, wanted)
        self.structures_scored += fill_gains(scores, self.score(child, parents), wanted, gains)
        if self.log_odds is not None:
            gains += self.log_odds[child]
            for parent in parents:
                gains[parent] -= 2 * self.log_odds[child, parent]
        return gains

    def _log_odds(self) -> Floats | None:
        own = [self.score.arc_log_odds(child) for child in range(self.size)]
        if not (any(own) or self.constraints.log_odds or self.constraints.other_log_odds):
            return None
        log_odds = np.full(self.rules.allowed.shape, self.constraints.other_log_odds, np.float64)
        for (parent, child), odds in self.constraints.log_odds.items():
            log_odds[child_number(self.candidates, child), self.candidates.number(parent)] = odds
        return np.asarray(log_odds + np.array(own)[:, None])


@lean_kernel
def fill_gains(scores: Floats, own: float, wanted: Mask, gains: Floats) -> int:
    """Fill in the gains, and count the wanted ones. An impossible family never gains."""
    count = 0
    for node in range(len(gains)):
        count += wanted[node]
        gains[node] = scores[node] - own if wanted[node] and scores[node] > -np.inf else -np.inf
    return count


def ancestors(graph: Sequence[Parents], variable: int) -> set[int]:
    """The variables with a path to this one within a step."""
    found: set[int] = set()
    waiting = [variable]
    while waiting:
        for parent in graph[waiting.pop()]:
            if parent < len(graph) and parent not in found:
                found.add(parent)
                waiting.append(parent)
    return found
