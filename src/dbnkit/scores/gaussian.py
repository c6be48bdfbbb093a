"""The likelihood of a conditional Gaussian family, and its BIC."""

import math

import numpy as np

from dbnkit.runtime.arrays import Floats
from dbnkit.scores.regression import Regressions, RegressionScore
from dbnkit.structure.candidates import Parents

LEAST_FREEDOM = 8


class GaussianLikelihood(RegressionScore):
    """Least squares with the unbiased variance, as in bnlearn, less a `price` per parameter.

    A configuration with too few cases for a variance gains nothing over the pooled regression.
    """

    def price(self, cases: int) -> float:
        return 0.0

    def scores(self, families: Regressions) -> Floats:
        configurations = math.prod([self.columns.sizes[n] for n in families.splitting], start=1.0)
        parameters = configurations * int(families.coefficients.sum() + families.dimensions)
        penalty = parameters * self.price(families.moments.cases)
        return self._log_likelihood(families) + (families.rescaling - penalty)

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

    def deviances(self, families: Regressions, cases: Floats, squares: Floats) -> Floats:
        """Minus twice the log-likelihood, by family, configuration and dimension."""
        freedom = cases - families.coefficients
        return cases * np.log(2 * math.pi * squares / np.maximum(freedom, 1)) + freedom

    def _log_likelihood(self, families: Regressions) -> Floats:
        """In standard units, in which a child that cannot be regressed is a standard normal."""
        cases, squares = families.solve()
        enough = cases > families.coefficients[-1]
        terms = self.deviances(families, cases[..., None], squares[..., -families.dimensions :])
        total: Floats = -(terms.sum(axis=2) * enough).sum(axis=1) / 2
        if not (scarce := (cases * ~enough).sum(axis=1)).any():
            return total
        if families.splitting:
            pooled = self._log_likelihood(families._replace(discrete=(), added=()))
            return np.asarray(total + scarce * pooled / families.moments.cases)
        return np.asarray(-scarce * families.dimensions * math.log(2 * math.pi * math.e) / 2)


class GaussianBic(GaussianLikelihood):
    def price(self, cases: int) -> float:
        return math.log(max(cases, 1)) / 2


class WaryGaussianBic(GaussianBic):
    """BIC, but slow to believe that the configurations differ in their variances.

    Chance gains from separate variances grow with the kurtosis (Box, 1953), and have no bound where
    a few rounded values tie. Differences in the means and weights keep their full worth.
    """

    def deviances(self, families: Regressions, cases: Floats, squares: Floats) -> Floats:
        separate = super().deviances(families, cases, squares)
        if not families.splitting:
            return separate
        freedom = np.maximum(cases - families.coefficients, 0)
        total_freedom = np.maximum(freedom.sum(axis=1, keepdims=True), 1)
        variance = (squares * (cases > 0)).sum(axis=1, keepdims=True) / total_freedom
        shared = cases * np.log(2 * math.pi * variance) + squares / variance
        rows = families.rows[0, -families.dimensions :].tolist()
        # A normal's is 3, and the penalty has room for gains that are twice as large as there.
        inflation = [max(1.0, (families.moments.kurtosis(row) - 1) / 4) for row in rows]
        return np.asarray(shared + (separate - shared) * (freedom >= LEAST_FREEDOM) / inflation)
