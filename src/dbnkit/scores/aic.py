"""Akaike's information criterion."""

from dbnkit.counting.columns import Columns
from dbnkit.scores.counted import CountScore, Numbers
from dbnkit.scores.gaussian import GaussianLikelihood
from dbnkit.scores.regression import MixedScore


class Aic(MixedScore):
    """The maximised log-likelihood, less one for each free parameter."""

    def __init__(self, columns: Columns) -> None:
        super().__init__(_DiscreteAic(columns), _GaussianAic(columns))


class _DiscreteAic(CountScore):
    def penalty(
        self, configurations: Numbers, states: int, cases: int, parent_count: Numbers
    ) -> Numbers:
        return configurations * (states - 1)


class _GaussianAic(GaussianLikelihood):
    def price(self, cases: int) -> float:
        return 1.0
