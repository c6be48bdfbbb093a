"""Wallace's minimum message length, for discrete and linear Gaussian families."""

import math

import numpy as np

from dbnkit.counting.columns import Columns
from dbnkit.counting.moments import NEGLIGIBLE
from dbnkit.runtime.arrays import Floats
from dbnkit.scores.counted import Numbers
from dbnkit.scores.k2 import K2
from dbnkit.scores.regression import MixedScore, Regressions, RegressionScore

STATING = math.log(math.pi * math.e / 6) / 2
"""What stating a parameter to its best precision costs, beyond integrating it out."""
_LOG_DEVIATION_RANGE = -math.log(NEGLIGIBLE) / 2


class Mml(MixedScore):
    """Minus the length of a message that states the parameters and then the data."""

    def __init__(self, columns: Columns) -> None:
        super().__init__(_DiscreteMml(columns), _GaussianMml(columns))


class _DiscreteMml(K2):
    def penalty(
        self, configurations: Numbers, states: int, cases: int, parent_count: Numbers
    ) -> Numbers:
        return configurations * ((states - 1) * STATING)


class _GaussianMml(RegressionScore):
    """In standard units, each weight's prior is normal with the noise's own deviation, and that
    deviation's is uniform in its logarithm. The estimates are then a ridge regression's."""

    def scores(self, families: Regressions) -> Floats:
        cases, squares = families.solve(np.eye(families.rows.shape[1]))
        count, coefficients = np.maximum(cases, 1)[..., None], families.coefficients
        # The ridge was added to the child's own sum of squares too.
        variances = np.maximum((squares[..., coefficients] - 1) / count, NEGLIGIBLE)
        information = np.log(squares).cumsum(axis=2)[..., coefficients - 1]
        lengths = (
            count * np.log(2 * math.pi * math.e * variances) / 2
            + information / 2
            + coefficients * STATING
            + np.log(count * math.e / 6) / 2
            + math.log(_LOG_DEVIATION_RANGE)
        )
        return np.asarray(families.rescaling - (lengths.sum(axis=2) * (cases > 0)).sum(axis=1))
