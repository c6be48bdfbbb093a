"""The default score: BIC for small families, held-out likelihood for large ones."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dbnkit.counting.columns import Columns
from dbnkit.data.shards import entry_bounds
from dbnkit.runtime.arrays import Floats, Mask
from dbnkit.scores.base import FamilyScore
from dbnkit.scores.bic import Bic
from dbnkit.scores.clustering import likeness_in_groups
from dbnkit.structure.candidates import Level, Parents

if TYPE_CHECKING:
    from dbnkit.scores.backoff import BackoffScore

FEW_STATES = 32
CASES_PER_CELL = 100


class Auto(Bic):
    """A family is large if it is the word's, or has a member with many states.

    It scores the BIC of its small part, plus what the rest gains on held-out data in the back-off
    model that will be fitted. Both are code lengths, so all families lie on one scale.
    """

    def __init__(self, columns: Columns, *, seed: int = 0) -> None:
        super().__init__(columns)
        self.seed = seed
        self._held_out: dict[int, BackoffScore] = {}
        self._none = np.zeros(len(self.candidates.nodes), dtype=np.bool_)

    def compute(self, child: int, parents: Parents) -> float:
        costly = self.costly(child)
        small = tuple(parent for parent in parents if not costly[parent])
        if small == parents:
            return super().compute(child, parents) - self._repetition_penalty(child, parents)
        held_out, family = self.held_out(child), self.candidates.family
        gain = held_out(family(child, parents)) - held_out(family(child, small))
        entries = int(entry_bounds(self.columns.given, self.candidates.names[child])[-1])
        counted = self.columns.case_count(self.columns.level(child, parents))
        return self(child, small) + gain * counted / entries

    def neighbours(self, child: int, parents: Parents, wanted: Mask) -> Floats:
        costly = self.costly(child)
        if self._likeness[child] or costly[child] or any(costly[parent] for parent in parents):
            return FamilyScore.neighbours(self, child, parents, wanted)
        scores = super().neighbours(child, parents, wanted & ~costly)
        if (large := wanted & costly).any():
            scores[large] = FamilyScore.neighbours(self, child, parents, large)[large]
        return scores

    def ceiling(self, child: int, parents: Parents, others: Parents) -> float:
        if self.costly(child)[list(parents + others)].any():
            return math.inf
        return super().ceiling(child, parents, others)

    def arc_log_odds(self, child: int) -> float:
        """An arc pays for naming its parent, or among many candidates some would win by chance."""
        return -math.log(max(1, len(self.candidates.nodes) - 1))

    def costly(self, child: int) -> Mask:
        if not self.columns.sizes[child]:
            return self._none
        return ~self._none if self._wide[child] else self._wide

    def held_out(self, child: int) -> "BackoffScore":
        """What prices the child's large families. Fitting reuses its counts."""
        from dbnkit.scores.backoff import BackoffScore

        if child not in self._held_out:
            data, name = self.columns.given, self.candidates.names[child]
            self._held_out[child] = BackoffScore(data, name, self.seed, self.columns.workers)
        return self._held_out[child]

    @cached_property
    def _gaussian(self) -> FamilyScore:
        from dbnkit.scores.gaussian import WaryGaussianBic

        return WaryGaussianBic(self.columns)

    @cached_property
    def _wide(self) -> Mask:
        """The nodes with too many states for the cases to fill a table of two of them."""
        data, candidates = self.columns.given, self.candidates
        if self.columns.stop is not None:  # The first steps' own distributions are tables.
            return self._none
        wide = {candidates.word}
        for name, variable in data.variables.items():
            enough = math.sqrt(
                (data.sequence_count if variable.static else data.step_count) / CASES_PER_CELL
            )
            if variable.discrete and variable.size > max(FEW_STATES, enough):
                wide.add(name)
        return np.array([node.name in wide for node in candidates.nodes])

    @cached_property
    def _likeness(self) -> list[float]:
        """How alike each variable is within a group, where that makes its cases count for less."""
        levels = self.candidates.levels
        return [
            likeness_in_groups(self.columns, variable) if level == Level.SEQUENCE else 0.0
            for variable, level in enumerate(levels)
        ]

    def _repetition_penalty(self, child: int, parents: Parents) -> float:
        """Where child and parent both repeat within groups, chance gains grow by Kish's design
        effect, and so must the penalty."""
        columns, levels = self.columns, self.candidates.levels
        if not (parents and self._likeness[child]) or columns.level(child, parents) == Level.STEP:
            return 0.0
        likeness = max(
            1.0 if levels[parent] == Level.GROUP else self._likeness[parent]
            for parent in (self.candidates.variable_of[node] for node in parents)
        )
        cases = columns.case_count(Level.SEQUENCE)
        effect = (
            1 + (cases / columns.case_count(Level.GROUP) - 1) * likeness * self._likeness[child]
        )
        added = (math.prod(columns.sizes[parent] for parent in parents) - 1) * (
            columns.sizes[child] - 1
        )
        return added * max(0, effect * math.log(cases / effect) - math.log(cases)) / 2
