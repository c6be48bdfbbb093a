"""The Bayesian Dirichlet equivalent score."""

import math
from typing import TYPE_CHECKING

from dbnkit.counting.columns import Columns
from dbnkit.runtime.arrays import Floats, Mask
from dbnkit.runtime.errors import DbnkitError
from dbnkit.scores.base import FamilyScore
from dbnkit.scores.counted import CountScore, Numbers
from dbnkit.structure.candidates import Parents

if TYPE_CHECKING:
    from dbnkit.scores.marginals import PriorNetwork


class Bde(FamilyScore):
    """The evidence under a prior of `ess` imaginary cases.

    They are spread as the `prior_network` predicts, or else evenly over each table (BDeu).
    """

    def __init__(
        self, columns: Columns, *, ess: float = 1.0, prior_network: "PriorNetwork | None" = None
    ) -> None:
        super().__init__(columns)
        if not 0 < ess < math.inf:
            raise DbnkitError(f"The equivalent sample size must be above zero, not {ess}.")
        if prior_network is None:
            self._score: FamilyScore = _Uniform(columns, ess)
        else:
            from dbnkit.scores.informed_bde import InformedBde

            self._score = InformedBde(columns, ess, prior_network)

    def compute(self, child: int, parents: Parents) -> float:
        return self._score(child, parents)

    def neighbours(self, child: int, parents: Parents, wanted: Mask) -> Floats:
        return self._score.neighbours(child, parents, wanted)

    def ceiling(self, child: int, parents: Parents, others: Parents) -> float:
        return self._score.ceiling(child, parents, others)

    def of_tables(self) -> CountScore | None:
        return self._score.of_tables()


class _Uniform(CountScore):
    def __init__(self, columns: Columns, ess: float) -> None:
        super().__init__(columns)
        self.ess = ess

    def pseudo_count(self, configurations: Numbers, states: int) -> Numbers:
        return self.ess / states / configurations
