"""Geiger and Heckerman's score for networks of discrete and continuous variables."""

from dbnkit.counting.columns import Columns
from dbnkit.scores.bde import Bde
from dbnkit.scores.bge import Bge
from dbnkit.scores.regression import MixedScore


class Bcge(MixedScore):
    """BDe for a discrete child, and for a continuous one BGe in each discrete configuration."""

    def __init__(
        self,
        columns: Columns,
        *,
        ess: float = 1.0,
        mean_ess: float = 1.0,
        wishart_ess: float | None = None,
        prior_mean: float | None = None,
        standardise: bool = False,
    ) -> None:
        gaussian = Bge(
            columns,
            mean_ess=mean_ess,
            wishart_ess=wishart_ess,
            prior_mean=prior_mean,
            standardise=standardise,
        )
        super().__init__(Bde(columns, ess=ess), gaussian)
