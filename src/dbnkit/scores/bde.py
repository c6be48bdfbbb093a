"""The Bayesian Dirichlet equivalent score."""

import math

from dbnkit.counting.columns import Columns
from dbnkit.runtime.errors import DbnkitError
from dbnkit.scores.counted import CountScore, Numbers


class Bde(CountScore):
    """The evidence under a prior of `ess` imaginary cases, spread evenly over each table (BDeu)."""

    def __init__(self, columns: Columns, *, ess: float = 1.0) -> None:
        super().__init__(columns)
        if not 0 < ess < math.inf:
            raise DbnkitError(f"The equivalent sample size must be above zero, not {ess}.")
        self.ess = ess

    def pseudo_count(self, configurations: Numbers, states: int) -> Numbers:
        return self.ess / states / configurations
