"""A beam search that scores Gaussians in single precision finds what the exact passes find."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dbnkit import Dataset, Gaussian, Network, Table
from dbnkit.inference.engine import Engine

STATES = 6


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize(("components", "dimensions"), [(1, 1), (3, 5), (20, 40)])
def test_paths_and_scores_are_those_of_double_precision(components, dimensions, missing):
    rng = np.random.default_rng(components)
    shape = (STATES, components, dimensions)
    means, variances = 3 * rng.normal(size=shape), rng.uniform(0.1, 4, shape)
    moves = Table(rng.dirichlet(np.ones(STATES), STATES), parents="state[-1]", initial=[1 / 6] * 6)
    families = {"state": moves, "x": Gaussian(means[:, 0], variances[:, 0], parents="state")}
    if components > 1:
        families["component"] = Table(rng.dirichlet(np.ones(components), STATES), parents="state")
        families["x"] = Gaussian(means, variances, parents=["state", "component"])
    network, values = Network(families), 3 * rng.normal(size=(100, dimensions))
    values[rng.random(values.shape) < missing] = np.nan
    data = Dataset.from_arrays({"x": values}, [1, 15, 16, 17, 51])

    def best(**options):
        return Engine(network, data, variables=["state"], summed=None, **options).viterbi(network)

    exact, single = best(), best(beam=1e6, single=True)
    assert_array_equal(single.values["state"], exact.values["state"])
    assert_allclose(single.log_probs, exact.log_probs, rtol=1e-6)
    assert not np.array_equal(single.log_probs, best(beam=1e6).log_probs)
    assert_array_equal(best(single=True).log_probs, exact.log_probs)
