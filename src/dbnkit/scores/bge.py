"""The Bayesian Gaussian equivalent score, as Kuipers, Moffa and Heckerman (2014) correct it."""

import math

import numpy as np
from scipy.special import gammaln

from dbnkit.counting.columns import Columns
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.errors import DbnkitError
from dbnkit.scores.regression import Regressions, RegressionScore


class Bge(RegressionScore):
    """The evidence under a normal-Wishart prior in which the variables are independent.

    The prior has `mean_ess` imaginary cases for the means, which lie at `prior_mean` (by default
    the data's own), and `wishart_ess` for the precision (by default two more than the dimensions).
    It is stated in the data's units, or with `standardise` in each column's standard deviations.
    """

    def __init__(
        self,
        columns: Columns,
        *,
        mean_ess: float = 1.0,
        wishart_ess: float | None = None,
        prior_mean: float | None = None,
        standardise: bool = False,
    ) -> None:
        super().__init__(columns)
        variables = [columns.given.variables[node.name] for node in self.candidates.nodes]
        dimensions = sum(variable.dimensions for variable in variables if not variable.discrete)
        self.excess = 2.0 if wishart_ess is None else wishart_ess - dimensions
        if not 0 < mean_ess < math.inf:
            raise DbnkitError(f"mean_ess must be above zero, not {mean_ess}.")
        if not 1 < self.excess < math.inf:
            raise DbnkitError(
                f"wishart_ess must be above {dimensions + 1}, which is one more than the "
                f"continuous dimensions, not {wishart_ess}."
            )
        if not math.isfinite(prior_mean or 0):
            raise DbnkitError(f"prior_mean must be a finite number, not {prior_mean}.")
        self.mean_ess, self.prior_mean, self.standardise = mean_ess, prior_mean, standardise

    def scores(self, families: Regressions) -> Floats:
        spread, prior = self._prior(families)
        cases, squares = families.solve(prior)
        cases, ranks = cases[..., None], np.arange(1, families.rows.shape[1])
        before = np.log(spread[:, None, 1:]).cumsum(axis=2)
        after = np.log(squares[..., 1:]).cumsum(axis=2)
        # The evidence of the first dimension alone, the first two together, and so on.
        freedom = self.excess + ranks
        evidence = (
            ranks
            * (np.log(self.mean_ess / (cases + self.mean_ess)) - cases * math.log(math.pi))
            / 2
            + (gammaln((cases + freedom) / 2) - gammaln(freedom / 2)).cumsum(axis=2)
            + (freedom * before - (cases + freedom) * after) / 2
        )
        evidence = (evidence * (cases > 0)).sum(axis=1)
        of_parents = (
            evidence[:, -1 - families.dimensions] if len(ranks) > families.dimensions else 0
        )
        return np.asarray(evidence[:, -1] - of_parents + families.rescaling)

    def _prior(self, families: Regressions) -> tuple[Floats, Floats]:
        """The Wishart's diagonal, and the products of the imaginary cases, in standard units."""
        means, scales = (
            families.moments.means[families.rows],
            families.moments.scales[families.rows],
        )
        spread = self.mean_ess * (self.excess - 1) / (self.mean_ess + 1) * np.ones_like(scales)
        if not self.standardise:
            spread /= scales**2
        centre = 0 * means if self.prior_mean is None else (self.prior_mean - means) / scales
        spread[:, 0], centre[:, 0] = 0, 1
        products = self.mean_ess * centre[:, :, None] * centre[:, None, :]
        return spread, (products + spread[:, None] * np.eye(spread.shape[1]))[:, None]
