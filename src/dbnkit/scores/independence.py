"""Likelihood-ratio tests of conditional independence, many at a time."""

import numpy as np
from scipy.special import chdtrc

from dbnkit.counting.columns import Columns
from dbnkit.runtime.arrays import Floats, Mask
from dbnkit.scores.counted import CountScore
from dbnkit.scores.gaussian import GaussianLikelihood
from dbnkit.scores.regression import MixedScore
from dbnkit.structure.candidates import Parents

_TINY = 1e-300


class IndependenceTests:
    """The G test for a discrete variable, and a test of nested regressions for a continuous one."""

    def __init__(self, columns: Columns) -> None:
        self.likelihood = MixedScore(CountScore(columns), GaussianLikelihood(columns))
        self.sizes = np.array(columns.sizes, dtype=np.float64)
        variables = [columns.data.variables[node.name] for node in columns.candidates.nodes]
        self.dimensions = np.array([0 if each.discrete else each.dimensions for each in variables])

    def log_p_values(self, variable: int, given: Parents, others: Mask) -> Floats:
        """The log p-value of the variable's independence of each of the `others`, in order."""
        gains = self.likelihood.neighbours(variable, given, others)[others]
        gains = np.fmax(gains - self.likelihood(variable, given), 0)
        freedom = np.maximum(self._freedom(variable, given, others), 1)
        p_values = chdtrc(freedom, 2 * gains)
        # Past underflow the gain still orders the tests.
        return np.log(np.maximum(p_values, _TINY)) - gains * (p_values < _TINY)

    def _freedom(self, variable: int, given: Parents, others: Mask) -> Floats:
        """The parameters that each of the `others` would add as a parent."""
        sizes, dimensions = self.sizes[others], self.dimensions
        configurations = np.maximum(self.sizes[list(given)], 1).prod()
        if not (own := dimensions[variable]):
            return configurations * (self.sizes[variable] - 1) * (sizes - 1)
        each = own * (dimensions[list(given)].sum() + 1) + own * (own + 1) / 2
        return configurations * np.where(sizes, each * (sizes - 1), own * dimensions[others])
