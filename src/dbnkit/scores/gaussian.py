"""The likelihood of a conditional Gaussian family, and its BIC."""

import math

import numpy as np

from dbnkit.runtime.arrays import Floats
from dbnkit.scores.regression import Regressions, RegressionScore
from dbnkit.structure.candidates import Parents


class GaussianLikelihood(RegressionScore):
    """Least squares with the unbiased variance, as in bnlearn, less a `price` per parameter.

    A configuration with too few cases for a variance gains nothing over the pooled regression.
    """

    def price(self, cases: int) -> float:
        return 0.0

    def scores(self, families: Regressions) -> Floats:
        configurations = math.prod([self.columns.sizes[n] for n in families.discrete], start=1.0)
        parameters = configurations * int(families.coefficients.sum() + families.dimensions)
        penalty = parameters * self.price(families.moments.cases)
        return _log_likelihood(families) + (families.rescaling - penalty)

    def ceiling(self, child: int, parents: Parents, others: Parents) -> float:
        """No regression fits better than the fullest one, and each pays for one more weight."""
        fullest = self._regressions(child, parents + others)
        cases = fullest.moments.cases
        same_cases = self.columns.level(child, parents + others) == self.columns.level(child)
        if fullest.discrete or not same_cases or cases <= fullest.rows.size:
            return math.inf
        squares = fullest.solve()[1][0, 0, -fullest.dimensions :]
        best = -cases / 2 * float(np.log(2 * math.pi * math.e * squares / cases).sum())
        fewest = int((self._regressions(child, parents).coefficients + 2).sum())
        return best + fullest.rescaling - fewest * self.price(cases)


class GaussianBic(GaussianLikelihood):
    def price(self, cases: int) -> float:
        return math.log(max(cases, 1)) / 2


def _log_likelihood(families: Regressions) -> Floats:
    """In standard units, in which a child that cannot be regressed is a standard normal."""
    cases, squares = families.solve()
    freedom = cases[..., None] - families.coefficients
    enough = freedom[..., -1] > 0
    variances = squares[..., -families.dimensions :] / np.maximum(freedom, 1)
    terms = cases[..., None] * np.log(2 * math.pi * variances) + freedom
    total: Floats = -(terms.sum(axis=2) * enough).sum(axis=1) / 2
    if not (scarce := (cases * ~enough).sum(axis=1)).any():
        return total
    if families.discrete:
        pooled = _log_likelihood(families._replace(discrete=()))
        return np.asarray(total + scarce * pooled / families.moments.cases)
    return np.asarray(-scarce * families.dimensions * math.log(2 * math.pi * math.e) / 2)
