import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from dbnkit.data.cases import Cases
from dbnkit.data.dataset import Dataset
from dbnkit.distributions.base import Prior
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.runtime.errors import DbnkitError
from dbnkit.structure.node import as_nodes


def planted(rng, full, linear):
    roots = rng.normal(size=(2, 3, 3))
    return Gaussian(
        rng.normal(size=(2, 3)),
        roots @ roots.swapaxes(1, 2) + np.eye(3) if full else rng.uniform(0.5, 2, (2, 3)),
        weights=rng.normal(size=(2, 3, 2)) if linear else None,
        parents=["u", "state"] if linear else ["state"],
    )


def drawn(rng, gaussian, count, missing):
    parents = [rng.normal(size=(count, 2)), rng.integers(2, size=count)][-len(gaussian.parents) :]
    values = gaussian.sample(parents, count, rng)
    values[rng.random(values.shape) < missing] = np.nan
    return values, parents


def estimated(values, full=False, prior=None, **parents):
    data = Dataset.from_arrays({"x": values, **parents})
    blank = Gaussian(parents=list(parents), full=full)
    shaped = blank.shaped(data.variable("x"), [data.variable(name) for name in parents])
    return shaped.estimate(Cases(data, "x", as_nodes(parents)), prior or Prior())


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_densities_match_scipy_on_the_dimensions_that_are_present(seed, full, linear):
    rng = np.random.default_rng(seed)
    gaussian = planted(rng, full, linear)
    values, parents = drawn(rng, gaussian, 12, missing=0.3)
    for case, found in enumerate(gaussian.log_prob(values, parents)):
        row, seen = parents[-1][case], ~np.isnan(values[case])
        mean = gaussian.mean[row] + (gaussian.weights[row] @ parents[0][case] if linear else 0)
        covariance = gaussian.variance[row] if full else np.diag(gaussian.variance[row])
        marginal = (mean[seen], covariance[np.ix_(seen, seen)])
        expected = multivariate_normal.logpdf(values[case, seen], *marginal) if seen.any() else 0
        assert found == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("linear", [False, True])
def test_planted_parameters_are_recovered_despite_missing_dimensions(full, linear):
    rng = np.random.default_rng(0)
    truth = planted(rng, full, linear)
    values, parents = drawn(rng, truth, 20_000, missing=0.2)
    fitted = estimated(values, full, **dict(zip(map(str, truth.parents), parents, strict=True)))
    np.testing.assert_allclose(fitted.mean, truth.mean, atol=0.1)
    np.testing.assert_allclose(fitted.variance, truth.variance, atol=0.15, rtol=0.06)
    if linear:
        np.testing.assert_allclose(fitted.weights, truth.weights, atol=0.1)
    assert fitted.log_prob(values, parents).sum() >= truth.log_prob(values, parents).sum()


def test_a_large_offset_costs_no_precision():
    values = 1e9 + np.random.default_rng(0).normal(size=500)
    assert estimated(values).variance == pytest.approx(values.var(), rel=1e-9)


@pytest.mark.parametrize("full", [False, True])
def test_collapsed_rows_get_the_floor_and_empty_rows_keep_their_parameters(full):
    start = Gaussian(np.full((3, 1), 7), np.ones((3, 1, 1) if full else (3, 1)), parents="state")
    statistics = start.statistics(np.array([[2.0], [3.0]] * 4), [np.array([0, 1] * 4)])
    fitted = start.update(statistics, Prior(variance_floor=0.01))
    assert fitted.mean.ravel() == pytest.approx([2, 3, 7])
    assert fitted.variance.ravel() == pytest.approx([0.0025, 0.0025, 1])
    assert start.occupancy(statistics).tolist() == [4, 4, 0]


def test_constant_data_and_constant_inputs_give_a_valid_model():
    fitted = estimated(np.full((9, 2), 5.0), full=True, u=np.full(9, 3.0))
    assert np.isfinite(fitted.log_prob(np.full((1, 2), 5.0), [np.full((1, 1), 3.0)])).all()


def test_shrinkage_draws_variances_towards_the_pooled_one():
    values, state = np.array([-1.0, 1, -3, 3]), np.array([0, 0, 1, 1])
    fitted = estimated(values, prior=Prior(shrinkage=2), state=state)
    assert fitted.variance.ravel() == pytest.approx([3, 7])


def test_one_dimension_needs_no_axis():
    assert Gaussian([0, 50], 0.01, parents="state").variance.shape == (2, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.0],), "both a mean and a variance"),
        (([0.0], [0.0]), "must be positive"),
        (([0.0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (([0.0, 0], [1, 1, 1]), "variance has shape"),
        (([np.nan], [1]), "finite"),
    ],
)
def test_bad_parameters_are_refused(arguments, message):
    with pytest.raises(DbnkitError, match=message):
        Gaussian(*arguments)


def test_parents_of_the_wrong_length_never_reach_the_kernel():
    gaussian = Gaussian([0, 1], 1, parents="state")
    with pytest.raises(DbnkitError, match="each of the 500 cases"):
        gaussian.statistics(np.zeros((500, 1)), [np.zeros(3, dtype=int)])
