"""Scores that are a table's likelihood, or its Dirichlet evidence, less a penalty."""

import math
from typing import NamedTuple, TypeVar

import numpy as np

from dbnkit.counting.columns import Columns
from dbnkit.counting.evidence import N_LOG_N, neighbouring_scores, reduced_evidence, summed_terms
from dbnkit.counting.kernels import WORD_BITS
from dbnkit.counting.packed import MAX_PACKED_STATES, Packed, first_bits
from dbnkit.counting.sharded import ShardedColumns, packed_of
from dbnkit.runtime.arrays import Floats, Integers, Mask
from dbnkit.scores.base import FamilyScore
from dbnkit.structure.candidates import Level, Parents

Numbers = TypeVar("Numbers", float, Floats)

NARROWING = 4
"""Wanted nodes are counted apart from the rest if there are this many times fewer of them."""

# The families whose terms are tabulated: up to 512 configurations of up to 6 parents.
_CONFIGURATIONS, _PARENT_COUNTS = np.meshgrid(np.arange(1.0, 513), np.arange(7.0))


class Terms(NamedTuple):
    """The pseudo-counts and penalties of small families."""

    pseudo_counts: Floats
    """By the child's place, and the configurations less one."""
    penalties: Floats
    """By the child's place, the number of parents, and the configurations less one."""
    places: Integers
    """Each child's place, which it shares with those that have as many states."""


class CountScore(FamilyScore):
    """A subclass writes `pseudo_count` or `penalty`, for one family or an array of them."""

    def __init__(self, columns: Columns) -> None:
        super().__init__(columns)
        self._packed: dict[Level, Packed] = {}
        self._changes: dict[Level, tuple[Floats, Floats]] = {}
        self._terms: dict[tuple[Level, float, int, int], Floats] = {}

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
        # A parent that changes more often than the child is not packed at the child's level.
        level, states = self.candidates.levels[child], self.columns.sizes[child]
        found = self._members(child, parents, level)
        if not found:
            return super().neighbours(child, parents, wanted)
        packed, members = found
        key = level, self._configurations(parents), states, len(parents)
        if (terms := self._terms.get(key)) is None:
            terms = self._terms[key] = self._neighbouring_terms(*key)
        scores = _extension_scores(packed, members, wanted, terms)
        self.remember(child, parents, lambda node: scores.item(packed.rows[node]))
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

    def of_tables(self) -> "CountScore | None":
        return self

    @np.errstate(all="ignore")  # A formula may have a pole at a family that is never met.
    def tabulated(self, most_words: int) -> tuple[Packed, Terms] | None:
        """All that a kernel needs to score small families, if every node is packed here."""
        columns, level, sizes = self.columns, self.candidates.levels[0], self.columns.sizes
        alike = len(set(self.candidates.levels)) == 1 and 0 not in sizes
        if not alike or max(sizes) > MAX_PACKED_STATES or isinstance(columns, ShardedColumns):
            return None
        if (packed := self._packed_at(level)).bits.size > most_words:
            return None
        cases, kinds = columns.case_count(level), list(set(sizes))
        penalties = np.empty((len(kinds), *_CONFIGURATIONS.shape))
        pseudo_counts = np.empty((len(kinds), _CONFIGURATIONS.shape[1]))
        for place, states in enumerate(kinds):
            pseudo_counts[place] = self.pseudo_count(_CONFIGURATIONS[0], states)
            penalties[place] = self.penalty(_CONFIGURATIONS, states, cases, _PARENT_COUNTS)
        return packed, Terms(pseudo_counts, penalties, np.array(list(map(kinds.index, sizes))))

    def _packed_at(self, level: Level) -> Packed:
        if level not in self._packed:
            self._packed[level] = packed_of(self.columns, level)
        return self._packed[level]

    def _neighbouring_terms(self, level: Level, own: float, states: int, count: int) -> Floats:
        """Pseudo-counts and penalties: without each node, as the family is, and with each."""
        if level not in self._changes:
            steps = np.array([[-1.0], [0.0], [1.0]]).repeat(len(self._packed[level].sizes), axis=1)
            self._changes[level] = steps, self._packed[level].sizes ** steps
        steps, factors = self._changes[level]
        configurations, cases = own * factors, self.columns.case_count(level)
        terms = np.empty((2, *steps.shape))
        terms[0] = self.pseudo_count(configurations, states)
        terms[1] = self.penalty(configurations, states, cases, count + steps)
        return terms

    def _configurations(self, parents: Parents) -> float:
        configurations = 1.0
        for parent in parents:
            configurations *= self.columns.sizes[parent]
        return configurations

    def _members(
        self, child: int, parents: Parents, level: Level
    ) -> tuple[Packed, Integers] | None:
        if self.columns.sizes[child] > MAX_PACKED_STATES:
            return None
        packed = self._packed_at(level)
        members = packed.members((*parents, child))
        return None if members is None else (packed, members)


def _extension_scores(packed: Packed, members: Integers, wanted: Mask, terms: Floats) -> Floats:
    """By row of `packed`, for the members and at least the wanted nodes."""
    if len(packed.totals) < NARROWING * WORD_BITS or NARROWING * np.count_nonzero(wanted) > len(
        packed.nodes
    ):
        table = packed.count(members, extended=True)
        return neighbouring_scores(table, members, packed.sizes, packed.slots, terms, N_LOG_N)
    chosen = wanted[packed.nodes]
    chosen[members] = True
    rows, scores = np.flatnonzero(chosen), np.zeros(len(chosen))
    table, sizes = packed.count(members, extended=True, among=rows), packed.sizes[rows]
    slots, terms = first_bits(sizes.tolist()), terms.take(rows, axis=2)
    scores[rows] = neighbouring_scores(
        table, rows.searchsorted(members), sizes, slots, terms, N_LOG_N
    )
    return scores
