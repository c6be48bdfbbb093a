"""Gaps in continuous parents, against the joint normal distribution written out by hand."""

import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

import dbnkit
from dbnkit import Dataset, DbnkitError, Gaussian, Network, Table

START, MOVES = np.array([0.6, 0.4]), np.array([[0.8, 0.2], [0.3, 0.7]])
LEVELS, SLOPES = np.array([0.0, 3]), np.array([2.0, -1])
SPREAD = np.array([[1, 0.3], [0.3, 0.5]])


def chain():
    """`a` drives the pair `b`, and both drive `c`, which also follows its own past."""
    first = Gaussian([1.0], [2.0], weights=[[0.5]], parents="a")
    return Network(
        {
            "c": Gaussian(
                [0.2],
                [0.4],
                weights=[[1, -1, 0.7, 0.5]],
                parents=["b", "c[-1]", "a"],
                initial=first,
            ),
            "mode": Table(MOVES, parents="mode[-1]", initial=START),
            "a": Gaussian(LEVELS, 1.5, parents="mode"),
            "b": Gaussian(
                [[0, 1]] * 2,
                [SPREAD] * 2,
                weights=[[[slope], [1]] for slope in SLOPES],
                parents=["a", "mode"],
            ),
        }
    )


def unrolled(modes):
    """The mean and covariance of (a, b, b, c) at all steps, from each one's terms of noise."""
    basis = np.eye(1 + 4 * len(modes))
    one, terms = basis[0], []
    for step, mode in enumerate(modes):
        noise = basis[1 + 4 * step : 5 + 4 * step]
        a = LEVELS[mode] * one + 1.5**0.5 * noise[0]
        b = [SLOPES[mode] * a, one + a] + np.linalg.cholesky(SPREAD) @ noise[1:3]
        c = one + 0.5 * a + 2**0.5 * noise[3]
        if step:
            c = 0.2 * one + b[0] - b[1] + 0.7 * terms[-1] + 0.5 * a + 0.4**0.5 * noise[3]
        terms += [a, *b, c]
    terms = np.array(terms)
    return terms[:, 0], terms[:, 1:] @ terms[:, 1:].T


def dataset(values, lengths=None):
    return Dataset.from_arrays({"a": values[:, 0], "b": values[:, 1:3], "c": values[:, 3]}, lengths)


def with_gaps(values, rng, share):
    values[:, :3][rng.random((len(values), 3)) < share] = np.nan
    return values


@pytest.mark.parametrize("seed", range(4))
def test_queries_integrate_a_missing_parent_out(seed):
    rng = np.random.default_rng(seed)
    values = with_gaps(rng.normal(1, 2, (4, 4)), rng, 0.5)
    flat, paths = values.ravel(), np.array(list(itertools.product((0, 1), repeat=4)))
    seen, logs, means = ~np.isnan(flat), [], []
    for modes in paths:
        mean, covariance = unrolled(modes)
        among = covariance[np.ix_(seen, seen)]
        prior = START[modes[0]] * MOVES[modes[:-1], modes[1:]].prod()
        logs.append(np.log(prior) + multivariate_normal.logpdf(flat[seen], mean[seen], among))
        means.append(mean + covariance[:, seen] @ np.linalg.solve(among, (flat - mean)[seen]))
    means, data = np.reshape(means, (-1, 4, 4)), dataset(values)
    assert_allclose(dbnkit.evaluate(chain(), data).log_likelihood, logsumexp(logs))
    found = dbnkit.smooth(chain(), data, ["mode", "a", "b", "c"])
    assert_allclose(found["mode"][:, 1], softmax(logs) @ paths, atol=1e-9)
    assert_allclose(np.hstack([found[n] for n in "abc"]), np.tensordot(softmax(logs), means, 1))
    best = dbnkit.viterbi(chain(), data, ["mode", "a"])
    assert best["mode"].tolist() == paths[np.argmax(logs)].tolist()
    assert_allclose(best["a"], means[np.argmax(logs), :, :1])


def test_em_recovers_the_weights_of_parents_with_gaps():
    rng, drawn = np.random.default_rng(0), dbnkit.sample(chain(), 300, length=10)
    values = with_gaps(np.hstack([drawn.columns[name] for name in "abc"]), rng, 0.2)
    data = dataset(values, drawn.lengths)
    blank = chain().with_distributions(
        {
            "a": Gaussian(parents="mode"),
            "b": Gaussian(parents=["a", "mode"], full=True),
            "c": Gaussian(parents=["b", "c[-1]", "a"], initial=Gaussian(parents="a")),
        }
    )
    fitted = dbnkit.fit(blank, data, restarts=2, workers=1)
    assert (np.diff(fitted.history.fit.objective) > -1e-8).all()
    assert dbnkit.log_likelihood(fitted, data) > dbnkit.log_likelihood(chain(), data)
    order = np.argsort(fitted["a"].mean.ravel())
    assert_allclose(fitted["a"].variance, 1.5, atol=0.15)
    assert_allclose(fitted["b"].weights[order], chain()["b"].weights, atol=0.1)
    assert_allclose(fitted["b"].variance, chain()["b"].variance, atol=0.15)
    assert_allclose(fitted["c"].weights, chain()["c"].weights, atol=0.1)
    assert_allclose(fitted["c"].initial.weights, 0.5, atol=0.15)


def test_a_table_that_was_learned_with_gaps_can_be_evaluated_and_filled_in():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    table = pl.DataFrame({"x": x, "y": 2 * x + rng.normal(0, 0.1, 200)})
    table[list(range(0, 200, 7)), "x"] = None
    network = dbnkit.fit(dbnkit.Structure({"x": [], "y": ["x"]}), table)
    assert np.isfinite(dbnkit.evaluate(network, table).log_likelihood)
    assert_allclose(dbnkit.infer(network, table)["x"], x, atol=0.2)


def test_a_gap_that_a_later_step_reads_is_refused_by_its_row():
    table = pl.DataFrame({"sequence": [1, 2, 1, 2, 1], "x": [0.5, 1.5, None, 2.5, 3.5]})
    x = Gaussian([1.0], [1.0], weights=[[0.5]], parents="x[-1]", initial=Gaussian([0.0], [1.0]))
    for verb in (dbnkit.evaluate, dbnkit.infer, dbnkit.fit):
        with pytest.raises(DbnkitError, match=r"In row 5 .* parent 'x\[-1\]' .* Fill in 'x'"):
            verb(Network({"x": x}), table)


def test_a_blank_below_a_hidden_continuous_parent_is_refused():
    network = Network({"z": Gaussian([0.0], [1.0]), "x": Gaussian(parents="z")})
    with pytest.raises(DbnkitError, match="hidden continuous parent 'z'"):
        dbnkit.fit(network, pl.DataFrame({"x": [0.5, 1.5, 0.1]}))


def test_a_filtered_static_mean_lasts_or_is_nan_but_never_zero():
    network = Network(
        {
            "kind": Table([0.5, 0.5], static=True),
            "age": Gaussian([20, 60], 9, parents="kind", static=True),
            "x": Gaussian([0, 3], 1, parents="kind"),
        }
    )
    static = {"kind": [1, None, None], "age": [np.nan, np.nan, 33]}
    data = Dataset.from_arrays({"x": [1.5] * 6}, [2, 2, 2], static=static)
    expected = [60, 60, 40, np.nan, 33, 33]
    with pytest.warns(dbnkit.DbnkitWarning, match="smooth that one"):
        assert_allclose(dbnkit.filter(network, data)["age"].ravel(), expected)
    stream, found = dbnkit.StreamingFilter(network, ["age"]), []
    for kind, age in zip(*static.values(), strict=True):
        stream.reset()
        found += [stream.update({"x": 1.5, "kind": kind, "age": age}), stream.update({"x": 1.5})]
    assert_allclose([each["age"].item() for each in found], expected)


def test_the_gap_that_prevents_joining_is_the_one_that_is_named():
    def following(parent, **options):
        return Gaussian([0.0], [1.0], weights=[[1.0]], parents=parent, **options)

    families = {"p": Gaussian([0.0], [1.0], static=True), "q": following("p", static=True)}
    data = Dataset.from_arrays({"x": [1.0, 2, 3]}, [2, 1], static={"q": [3, np.nan]})
    with pytest.raises(DbnkitError, match=r"In row 3 .* parent 'q'"):
        dbnkit.smooth(Network(families | {"x": following("q")}), data)
