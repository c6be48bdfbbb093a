import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbnkit.data.dataset import Dataset
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.sparse import SparseTable
from dbnkit.distributions.switching import Switching
from dbnkit.distributions.table import Table
from dbnkit.formats.models import load, save
from dbnkit.inference.queries import log_likelihood
from dbnkit.learning.fit import fit
from dbnkit.learning.mixtures import split_mixture
from dbnkit.network.network import Network
from dbnkit.network.sampling import sample_dataset
from dbnkit.runtime.errors import DbnkitError, DbnkitWarning
from dbnkit.structure.structure import Structure

STICKY = np.array([[0.9, 0.07, 0.03], [0.05, 0.85, 0.1], [0.1, 0.1, 0.8]])
HMM = Structure({"state": ["state[-1]"], "x": ["state"]})


def hmm(emission, transition=STICKY, **options):
    start = np.full(len(transition), 1 / len(transition))
    state = Table(transition, parents="state[-1]", initial=start, **options)
    return Network({"state": state, "x": emission})


def random_hmm(seed):
    rng = np.random.default_rng(seed)
    return hmm(Table(rng.dirichlet([1] * 4, 3), parents="state"), rng.dirichlet([1] * 3, 3))


def tangle(seed):
    """Two lags, a static variable, a tie, a switch, a sparse table and a mixture."""
    rng = np.random.default_rng(seed)

    def table(*parents, **common):
        return Table(rng.dirichlet([3, 3], (2,) * len(parents)), parents=parents, **common)

    noise = rng.dirichlet([3, 3], 2)
    mixture = Gaussian(rng.normal(size=(2, 2, 2)), 1.0, parents=["b", "c"])
    return Network(
        {
            "kind": table(static=True),
            "a": table("a[-2]", "kind", initial=table()),
            "b": SparseTable({0: {0: 1}, 1: {0: 0.3, 1: 0.7}}, parents="a"),
            "c": table("b"),
            "u": Table(noise, parents="a", tie="noise"),
            "v": Table(noise, parents="u", tie="noise"),
            "x": Switching({0: Gaussian([0, 1], [1, 2]), 1: mixture}, by="a"),
        }
    )


def test_one_iteration_equals_expected_counts_over_all_paths():
    network, symbols = random_hmm(0), [0, 3, 1, 1, 2]
    moves, emits, starts = np.zeros((3, 3)), np.zeros((3, 4)), np.zeros(3)
    for path in map(np.array, itertools.product(range(3), repeat=5)):
        weight = network["state"].cells[path[:-1], path[1:]].prod() / 3
        weight *= network["x"].cells[path, symbols].prod()
        np.add.at(moves, (path[:-1], path[1:]), weight)
        np.add.at(emits, (path, symbols), weight)
        starts[path[0]] += weight
    fitted = fit(network, Dataset.from_arrays({"x": symbols}), iterations=1)
    assert fitted["state"].cells == pytest.approx(moves / moves.sum(1, keepdims=True))
    assert fitted["state"].initial.cells == pytest.approx(starts / starts.sum())
    assert fitted["x"].cells == pytest.approx(emits / emits.sum(1, keepdims=True))
    assert fitted.history.fit.log_likelihood == pytest.approx([np.log(starts.sum())])
    assert not fitted.history.fit.converged


@settings(max_examples=10)
@given(st.integers(0, 99), st.sampled_from([0, 5]), st.booleans())
@pytest.mark.filterwarnings("ignore:The data leaves|A Gaussian of")
def test_the_objective_never_falls(seed, ess, viterbi):
    data = sample_dataset(tangle(seed), 20, length=np.arange(1, 21), seed=seed).select("uvx")
    data.columns["x"][::7, 0] = np.nan
    fitted = fit(tangle(seed + 1), data, ess=ess, viterbi=viterbi, iterations=12, workers=1)
    assert np.diff(fitted.history.fit.objective).min() > -1e-8
    assert np.array_equal(fitted["u"].cells, fitted["v"].cells)


@pytest.mark.parametrize("seed", range(2))
def test_a_bare_structure_recovers_planted_gaussians(seed):
    truth = hmm(Gaussian([[0, 100], [2, 100], [1, 103]], 0.5, parents="state"))
    data = sample_dataset(truth, 30, length=150, seed=seed).select("x")
    fitted = fit(HMM, data, states={"state": 3}, seed=seed)
    order = fitted["x"].mean.sum(axis=1).argsort()
    assert fitted["x"].mean[order] == pytest.approx(truth["x"].mean, abs=0.1)
    assert fitted["state"].cells[order][:, order] == pytest.approx(STICKY, abs=0.03)
    assert fitted.history.fit.converged
    assert fitted.history.fit.hidden == ("state",)


def test_a_bare_structure_recovers_planted_tables():
    truth = hmm(
        Table([[0.7, 0.2, 0.1, 0], [0.1, 0.7, 0.1, 0.1], [0, 0.1, 0.6, 0.3]], parents="state")
    )
    data = sample_dataset(truth, 1, length=8000).select("x")
    fitted = fit(HMM, data, states={"state": 3})
    order = fitted["x"].cells.argmax(axis=1).argsort()
    assert fitted["x"].cells[order] == pytest.approx(truth["x"].cells, abs=0.05)


def test_a_bare_structure_tells_two_chains_apart():
    other = Table([[0.7, 0.3], [0.2, 0.8]], parents="other[-1]", initial=[0.5, 0.5])
    x = Gaussian([[0, 15], [6, 3], [12, 9]], 0.3, parents=["state", "other"])
    truth = Network({"state": random_hmm(0)["state"], "other": other, "x": x})
    data = sample_dataset(truth, 20, length=100).select("x")
    fitted = fit(truth.structure, data, states={"state": 3, "other": 2})
    assert log_likelihood(fitted, data) > log_likelihood(truth, data)


def test_a_few_labels_say_which_state_is_which():
    truth = hmm(Gaussian([4, 0, 2], 0.3, parents="state"))
    data = sample_dataset(truth, 10, length=200)
    data.columns["state"][np.arange(2000) % 100 > 0] = -1
    assert fit(HMM, data)["x"].mean.ravel() == pytest.approx([4, 0, 2], abs=0.15)


def test_restarts_escape_a_start_that_em_cannot_leave():
    data = sample_dataset(hmm(Gaussian([0, 5, 10], 1, parents="state")), 5, length=100).select("x")
    stuck = hmm(Gaussian([5, 5, 5], 9, parents="state"), np.full((3, 3), 1 / 3))
    assert np.ptp(fit(stuck, data)["x"].mean) < 1e-6
    assert np.ptp(fit(stuck, data, restarts=3)["x"].mean) == pytest.approx(10, abs=0.5)


def test_neither_the_order_of_sequences_nor_the_workers_matter():
    data = sample_dataset(tangle(0), 3, length=[5, 80, 30]).select("uvx")
    one = fit(tangle(1), data, iterations=5, workers=1)
    other = fit(tangle(1), data.take(np.array([2, 0, 1])), iterations=5, workers=2)
    assert other.history.fit.log_likelihood == pytest.approx(one.history.fit.log_likelihood)
    assert other["x"].branches[1].mean == pytest.approx(one["x"].branches[1].mean)


def test_frozen_parameters_and_forbidden_moves_stay():
    data = sample_dataset(random_hmm(0), 5, length=40).select("x")
    fitted = fit(hmm(Table(parents="state"), frozen=True), data, iterations=3)
    assert np.array_equal(fitted["state"].cells, STICKY)
    onward = np.triu(np.ones((3, 3))) / [[3], [2], [1]]
    fitted = fit(hmm(random_hmm(1)["x"], onward), data, ess=9, iterations=3)
    assert np.array_equal(fitted["state"].cells > 0, onward > 0)


@pytest.mark.filterwarnings("ignore:The data leaves")
@pytest.mark.parametrize("supplied", [False, True])
def test_too_many_states_give_a_warning_and_a_valid_model(supplied):
    data = Dataset.from_arrays({"x": np.random.default_rng(0).choice([2.0, 3.0], 200)})
    spread_out = hmm(Gaussian(np.arange(6) * 20 + 2, 1, parents="state"), np.full((6, 6), 1 / 6))
    with pytest.warns(DbnkitWarning, match="unused: '1', '2'" if supplied else "a single value"):
        fitted = fit(spread_out if supplied else HMM, data, states={"state": 6})
    assert fitted["x"].variance.min() > 0
    assert np.isfinite(log_likelihood(fitted, data))
    assert not supplied or fitted["x"].mean[5] == 102


def test_a_sequence_too_short_to_finish_is_named_and_adds_nothing():
    onward = (np.eye(5) + np.eye(5, k=1)) / [[2], [2], [2], [2], [1]]
    state = Table(onward, parents="state[-1]", initial=np.eye(5)[0])
    emission = Gaussian(np.arange(5.0), 1, parents="state")
    network = Network({"state": state, "x": emission, "y": Table()}, final={"state": np.eye(5)[4]})
    arrays = {"x": np.arange(23.0) % 10 / 2, "y": np.arange(23) // 12}
    data = Dataset.from_arrays(arrays, [10, 10, 3])
    with pytest.warns(DbnkitWarning, match="skipped 1 sequence .* '2'"):
        fitted = fit(network, data, iterations=3)
    without = fit(network, data.take(np.arange(2)), iterations=3)
    assert fitted.history.fit.log_likelihood == pytest.approx(without.history.fit.log_likelihood)
    assert fitted["x"].mean == pytest.approx(without["x"].mean)
    assert fitted["y"].cells == pytest.approx(without["y"].cells)
    with pytest.raises(DbnkitError, match="cannot produce any sequence"):
        fit(network, data.take(np.array([2])))


def test_missing_cells_are_summed_out_and_observed_families_counted():
    truth = Network(
        {
            "a": Table([0.3, 0.7]),
            "b": Table([[0.9, 0.1], [0.2, 0.8]], parents="a"),
            "c": Table(STICKY[:2], parents="b"),
        }
    )
    data = sample_dataset(truth, 6000)
    data.columns["a"][data.columns["c"] == 1] = -1
    fitted = fit(truth.structure, data, tolerance=1e-12)
    assert fitted["a"].cells == pytest.approx([0.3, 0.7], abs=0.03)
    assert fitted.history.fit.log_likelihood[-1] == pytest.approx(log_likelihood(fitted, data))


def test_training_resumes_from_its_last_snapshot(tmp_path):
    data = sample_dataset(random_hmm(0), 5, length=60).select("x")

    def save_then_stop(network):
        save(network, tmp_path / "snapshot.dbn")
        if len(network.history.fit.log_likelihood) == 4:
            raise KeyboardInterrupt

    options = {"states": {"state": 2}, "iterations": 9, "ess": 1}
    with pytest.raises(KeyboardInterrupt):
        fit(HMM, data, on_iteration=save_then_stop, **options)
    resumed = fit(load(tmp_path / "snapshot.dbn"), data, resume=True, **options)
    unbroken = fit(HMM, data, **options)
    assert resumed.history.fit == unbroken.history.fit
    assert np.array_equal(resumed["x"].cells, unbroken["x"].cells)


def test_splitting_grows_each_rows_mixture_to_the_size_asked_for():
    def mixture(weights, mean):
        x = Gaussian(mean, 1, parents=["component", "kind"])
        return Network(
            {"kind": Table([0.5, 0.5]), "component": Table(weights, parents="kind"), "x": x}
        )

    truth = mixture([[1, 0], [0.3, 0.7]], [[0, -4], [0, 4]])
    data = sample_dataset(truth, 4000).select(["kind", "x"])
    single = fit(mixture([[1], [1]], [[0, 0]]), data)
    grown = fit(split_mixture(single, count=[1, 2]), data, iterations=300, tolerance=1e-9)
    order = grown["x"].mean[:, 1, 0].argsort()
    assert grown["component"].cells[0].tolist() == [1, 0]
    assert grown["component"].cells[1, order] == pytest.approx([0.3, 0.7], abs=0.03)
    assert grown["x"].mean[order, 1, 0] == pytest.approx([-4, 4], abs=0.15)
    assert split_mixture(grown)["component"].cells.astype(bool).sum(axis=1).tolist() == [2, 4]


def test_the_default_floor_leaves_narrow_states_that_lie_far_apart_their_variances():
    noise = np.random.default_rng(0).normal(size=(2, 200))
    data = Dataset.from_arrays({"x": (noise + np.array([[0], [10_000]])).ravel()})
    fitted = fit(Structure({"state": ["state[-1]"], "x": ["state"]}), data, states={"state": 2})
    assert sorted(fitted["x"].variance.ravel()) == pytest.approx(sorted(noise.var(axis=1)))
