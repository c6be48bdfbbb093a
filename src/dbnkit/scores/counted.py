"""Scores that are a table's likelihood, or its Dirichlet evidence, less a penalty."""

import math
from typing import TypeVar

import numpy as np

from dbnkit.counting.columns import Columns
from dbnkit.counting.evidence import N_LOG_N, neighbouring_evidence, reduced_evidence, summed_terms
from dbnkit.counting.packed import MAX_PACKED_STATES, Packed
from dbnkit.runtime.arrays import Floats, Integers, Mask
from dbnkit.scores.base import FamilyScore
from dbnkit.structure.candidates import Level, Parents

Numbers = TypeVar("Numbers", float, Floats)


class CountScore(FamilyScore):
    """A subclass writes `pseudo_count` or `penalty`, for one family or an array of them."""

    def __init__(self, columns: Columns) -> None:
        super().__init__(columns)
        self._packed: dict[Level, Packed] = {}

    def pseudo_count(self, configurations: Numbers, states: int) -> Numbers:
        """The Dirichlet prior's count in each cell. Zero gives the maximised likelihood."""
        return 0.0 * configurations

    def penalty(
        self, configurations: Numbers, states: int, cases: int, parent_count: Numbers
    ) -> Numbers:
        """What is taken from the likelihood or evidence."""
        return 0.0 * configurations

    def compute(self, child: int, parents: Parents) -> float:
        columns, level = self.columns, self.columns.level(child, parents)
        states, configurations = columns.sizes[child], self._configurations(parents)
        prior = self.pseudo_count(configurations, states)
        if found := self._members(child, parents, level):
            table = found[0].count(found[1], extended=False)
            evidence = reduced_evidence(table, len(table), 1, states, prior, N_LOG_N)
        else:
            sparse = columns.sparse_counts(child, parents)
            evidence = summed_terms(sparse.counts, prior, N_LOG_N)
            evidence -= summed_terms(sparse.totals, prior * states, N_LOG_N)
        cases = columns.case_count(level)
        return evidence - self.penalty(configurations, states, cases, float(len(parents)))

    def neighbours(self, child: int, parents: Parents, wanted: Mask) -> Floats:
        level = self.columns.level(child, parents)
        found = self._members(child, parents, level)
        if not found or level != self.columns.level(child):
            return super().neighbours(child, parents, wanted)
        packed, members = found
        states, own = self.columns.sizes[child], self._configurations(parents)
        configurations = own * packed.sizes
        parent_count = np.full(len(configurations), len(parents) + 1.0)
        configurations[members], parent_count[members] = (
            own / packed.sizes[members],
            len(parents) - 1,
        )
        configurations[members[-1]], parent_count[members[-1]] = own, len(parents)
        priors = self.pseudo_count(configurations, states)
        table = packed.count(members, extended=True)
        scores = neighbouring_evidence(table, members, packed.sizes, packed.slots, priors, N_LOG_N)
        scores -= self.penalty(configurations, states, self.columns.case_count(level), parent_count)
        self.remember(child, parents, float(scores[members[-1]]))
        if len(scores) == len(wanted):
            return scores
        unpacked = wanted.copy()
        unpacked[packed.nodes] = False
        every = super().neighbours(child, parents, unpacked)
        every[packed.nodes] = scores
        return every

    def ceiling(self, child: int, parents: Parents, others: Parents) -> float:
        columns, level = self.columns, self.columns.level(child, parents)
        states = columns.sizes[child]
        if level != columns.level(child, others + parents):
            return math.inf
        fullest = columns.sparse_counts(child, parents + others)
        best = summed_terms(fullest.counts, 0.0, N_LOG_N) - summed_terms(
            fullest.totals, 0.0, N_LOG_N
        )
        least = self._configurations(parents) * min(columns.sizes[other] for other in others)
        if self.pseudo_count(least, states):
            # A cell's first case has at most an even chance, and more parents only add cells.
            best = min(best, -len(columns.sparse_counts(child, parents).counts) * math.log(states))
        return best - self.penalty(least, states, columns.case_count(level), len(parents) + 1.0)

    def _configurations(self, parents: Parents) -> float:
        return math.prod([self.columns.sizes[parent] for parent in parents], start=1.0)

    def _members(
        self, child: int, parents: Parents, level: Level
    ) -> tuple[Packed, Integers] | None:
        if self.columns.sizes[child] > MAX_PACKED_STATES:
            return None
        if level not in self._packed:
            self._packed[level] = Packed(self.columns, level)
        members = self._packed[level].members((*parents, child))
        return None if members is None else (self._packed[level], members)
