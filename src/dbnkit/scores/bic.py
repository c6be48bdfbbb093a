"""The Bayesian information criterion."""

import math
from functools import cached_property

from dbnkit.distributions.base import Distribution
from dbnkit.runtime.arrays import Floats, Mask
from dbnkit.scores.base import FamilyScore
from dbnkit.scores.counted import CountScore, Numbers
from dbnkit.structure.candidates import Parents


class Bic(CountScore):
    """The maximised log-likelihood, less half the log of the cases for each free parameter."""

    continuous = True

    def penalty(
        self, configurations: Numbers, states: int, cases: int, parent_count: Numbers
    ) -> Numbers:
        return configurations * ((states - 1) * math.log(max(cases, 1)) / 2)

    def compute(self, child: int, parents: Parents) -> float:
        if self.columns.sizes[child]:
            return super().compute(child, parents)
        return self._gaussian(child, parents)

    def neighbours(self, child: int, parents: Parents, wanted: Mask) -> Floats:
        if self.columns.sizes[child]:
            return super().neighbours(child, parents, wanted)
        return self._gaussian.neighbours(child, parents, wanted)

    def ceiling(self, child: int, parents: Parents, others: Parents) -> float:
        if self.columns.sizes[child]:
            return super().ceiling(child, parents, others)
        return self._gaussian.ceiling(child, parents, others)

    def of_tables(self) -> CountScore | None:
        """The methods above differ from a `CountScore`'s only for a continuous child."""
        return self

    def distribution(self, child: int, parents: Parents) -> Distribution | None:
        return None if self.columns.sizes[child] else self._gaussian.distribution(child, parents)

    @cached_property
    def _gaussian(self) -> FamilyScore:
        from dbnkit.scores.gaussian import GaussianBic

        return GaussianBic(self.columns)
