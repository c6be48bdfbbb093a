"""What users meet: labels, extreme numbers, impossible data, forecasts, beams and refusals."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import norm

from dbnkit.data.dataset import Dataset
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.input import Input
from dbnkit.distributions.sparse import Deterministic, SparseTable
from dbnkit.distributions.table import Table
from dbnkit.inference import part, queries
from dbnkit.inference.engine import Engine
from dbnkit.inference.stream import StreamingFilter
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError, DbnkitWarning
from tests.enumeration import random_data, random_network, unroll

WIDE = 1e9
"""A beam that prunes nothing, and so checks the passes that a beam uses."""


def hmm(transition, start, mean, variance=1.0, **options):
    state = Table(transition, parents="state[-1]", initial=start)
    return Network({"state": state, "x": Gaussian(mean, variance, parents="state")}, **options)


def left_to_right(states, spacing, variance, **options):
    transition = (np.eye(states) + np.eye(states, k=1)) / 2
    transition[-1, -1] = 1
    return hmm(transition, np.eye(states)[0], spacing * np.arange(states), variance, **options)


def dense(states=5):
    rng = np.random.default_rng(0)
    rows = rng.dirichlet(np.ones(states), states + 1)
    return hmm(rows[1:], rows[0], np.arange(states, dtype=float))


def series(values, lengths=None):
    return Dataset.from_arrays({"x": np.asarray(values, dtype=float)}, lengths)


def forward_backward(network, values):
    """The textbook recursions, in logs."""
    with np.errstate(divide="ignore"):
        moves, start = np.log(network["state"].cells), np.log(network["state"].initial.cells)
    emitted = norm.logpdf(values[:, None], network["x"].mean.T, np.sqrt(network["x"].variance.T))
    alpha, beta = [start + emitted[0]], [np.zeros(len(start))]
    for early, late in zip(emitted[1:], emitted[:0:-1], strict=True):
        alpha.append(logsumexp(alpha[-1][:, None] + moves, axis=0) + early)
        beta.append(logsumexp(moves + late + beta[-1], axis=1))
    total = logsumexp(alpha[-1])
    return total, np.exp(np.array(alpha) + beta[::-1] - total)


def weather():
    yes_no = {"states": ["no", "yes"]}
    wet = [[[0.9, 0.1], [0.2, 0.8]], [[0.6, 0.4], [0.05, 0.95]]]
    return Network(
        {
            "rain": Table(
                [[0.8, 0.2], [0.3, 0.7]], parents="rain[-1]", initial=[0.6, 0.4], **yes_no
            ),
            "wet": Table(wet, parents=["wet[-1]", "rain"], initial=wet[0], **yes_no),
        }
    )


def test_answers_keep_the_labels_and_equal_the_unrolled_network():
    network, frame = weather(), pl.DataFrame({"sequence": [1, 1], "wet": ["yes", None]})
    truth = unroll(network, queries.conformed(network, frame))
    for name, marginals in queries.smooth(network, frame).items():
        assert_allclose(marginals, truth.marginals(name), atol=1e-12)
    assert queries.viterbi(network, frame)["wet"].tolist() == ["yes", "yes"]


@pytest.mark.parametrize("beam", [None, WIDE])
@pytest.mark.parametrize("states", [4, 30])
def test_misplaced_frames_thousands_of_nats_apart_are_scored_exactly(states, beam):
    network, rng = left_to_right(states, 50, 0.01), np.random.default_rng(0)
    values = np.repeat(50.0 * np.arange(states), 120 // states)
    values[rng.choice(120, 40, replace=False)] = 50 * rng.integers(states, size=40)
    total, posterior = forward_backward(network, values)
    assert queries.log_likelihood(network, series(values), beam=beam) == pytest.approx(
        total, rel=1e-13
    )
    found = queries.smooth(network, series(values), beam=beam)["state"]
    assert_allclose(found, posterior, atol=1e-6)
    assert not np.triu(found[:states], 1).any()


@pytest.mark.parametrize("leak", [1e-20, 1e-90, 1e-140, 1e-300])
def test_a_dense_matrix_with_tiny_entries_is_exact(leak):
    network = hmm(np.eye(3) + leak, [1, 0, 0], [0.0, 30, 60])
    values = np.random.default_rng(0).choice([0.0, 30, 60], 60)
    total, posterior = forward_backward(network, values)
    assert queries.log_likelihood(network, series(values)) == pytest.approx(total, rel=1e-13)
    assert_allclose(queries.smooth(network, series(values))["state"], posterior, atol=1e-9)


def test_a_matrix_that_is_wider_than_one_block_of_columns():
    network, values = dense(43), np.random.default_rng(1).uniform(0, 43, 150)
    total, posterior = forward_backward(network, values)
    quick, general = (Engine(network, series(values), variables=None, beam=b) for b in (None, WIDE))
    assert_allclose(quick.smooth(network).values["state"], posterior, atol=1e-11)
    assert_array_equal(*(each.viterbi(network).values["state"] for each in (quick, general)))
    ours, theirs = quick.expect(network), general.expect(network)
    assert ours.log_likelihoods == pytest.approx([total])
    for name, stages in ours.statistics.items():
        assert_allclose(np.concatenate(stages), np.concatenate(theirs.statistics[name]), atol=1e-9)


def test_sequences_of_unequal_length_add_up():
    values, lengths = np.random.default_rng(0).normal(size=903), [1, 2, 900]
    apart = [queries.log_likelihood(dense(), series(each)) for each in np.split(values, [1, 3])]
    assert_allclose(queries.sequence_log_likelihoods(dense(), series(values, lengths)), apart)


def test_an_impossible_sequence_scores_minus_infinity_and_is_named():
    network = left_to_right(5, 1.0, 1.0, final={"state": np.eye(5)[-1]})
    data = series([0, 1, 2, 3, 4, 0, 1, 2], [5, 3])
    for query in (queries.smooth, queries.viterbi, queries.step_log_probs):
        with pytest.warns(DbnkitWarning, match=r"1 of the sequences .* \('1', counting from 0\)"):
            query(network, data)
    engine = Engine(network, data, variables=["state"])
    assert engine.log_likelihoods(network)[1] == -np.inf
    assert_array_equal(engine.smooth(network).values["state"], [*np.eye(5), *np.zeros((3, 5))])
    assert engine.viterbi(network).values["state"].tolist() == [0, 1, 2, 3, 4, -1, -1, -1]
    assert engine.expect(network).statistics["state"][0].sum() == pytest.approx(4)


def test_filtering_ignores_later_steps_and_the_final_weights():
    network = left_to_right(5, 1.0, 1.0, final={"state": np.eye(5)[-1]})
    values = np.linspace(0, 4, 15)
    early = queries.filter(network, series(values[:10]))["state"]
    assert_array_equal(early, queries.filter(network, series(values))["state"][:10])


def test_forecasts_follow_each_sequence():
    network, data = dense(), series([0.3, 2, 4, 1], [3, 1])
    last = queries.filter(network, data)["state"][[2, 3]]
    moves = network["state"].cells
    expected = np.array([row @ np.linalg.matrix_power(moves, k) for row in last for k in (1, 2, 3)])
    found = queries.forecast(network, data, steps=3)
    assert_allclose(found["state"], expected)
    assert_allclose(found["x"], expected @ network["x"].mean)


def test_an_autoregression_is_forecast_from_its_own_forecasts():
    x = Gaussian([1.0], [1.0], weights=[[0.5]], parents="x[-1]", initial=Gaussian([0.0], [1.0]))
    found = queries.forecast(Network({"x": x}), series([3, 10]), steps=3)["x"]
    assert_allclose(found.ravel(), [6, 4, 3])


def test_a_missing_dimension_is_inferred_from_the_others():
    x = Gaussian([[0.0, 0], [4, 4]], [[[1, 0.5], [0.5, 1]]] * 2, parents="kind")
    found = queries.smooth(Network({"kind": Table([0.5, 0.5]), "x": x}), series([[1, np.nan]]))
    assert_allclose(found["x"], [[1, found["kind"][0] @ [0.5, 2.5]]])


@pytest.mark.parametrize("beam", [None, WIDE])
def test_viterbi_can_sum_out_a_mixture(beam):
    rng = np.random.default_rng(3)
    mixture = {
        "component": Table(rng.dirichlet(np.ones(3), 5), parents="state"),
        "x": Gaussian(rng.normal(size=(5, 3)), 1.0, parents=["state", "component"]),
    }
    network, data = dense().with_distributions(mixture), series(rng.normal(size=3))
    truth = unroll(network, data)
    best = max(truth.log_prob_of({"state": path}) for path in np.ndindex(5, 5, 5))
    for options in ({"summed": ["component"]}, {"variables": ["state"]}):
        paths = queries.viterbi(network, data, beam=beam, **options)
        assert_allclose([truth.log_prob_of(paths.codes), *paths.log_probs], best)
    joint = queries.viterbi(network, data, ["state"], summed=(), beam=beam)
    assert_allclose(joint.log_probs, truth.log_joint.max())
    with pytest.raises(DbnkitError, match="Later steps depend on 'state'"):
        queries.viterbi(network, data, summed=["state"])


@pytest.mark.parametrize("beam", [None, WIDE])
def test_a_scale_tempers_the_evidence(beam):
    data, broad = series([0.2, 3, 1, 4]), Gaussian(np.arange(5.0), 4.0, parents="state")
    expected = queries.smooth(dense().with_distributions({"x": broad}), data)["state"]
    assert_allclose(queries.smooth(dense(), data, scale=0.25, beam=beam)["state"], expected)


@pytest.mark.parametrize("seed", [0, 1, 2, 5])
def test_completions_are_drawn_from_the_posterior(seed):
    rng = np.random.default_rng(seed)
    network = random_network(rng)
    data = random_data(rng, network)
    while (truth := unroll(network, data)).log_likelihood == -np.inf:
        data = random_data(rng, network)
    drawn = queries.complete(network, data.take(np.zeros(3000, dtype=int)), seed=seed)
    assert np.isfinite(queries.log_likelihood(network, drawn))
    for name, variable in network.variables.items():
        if variable.discrete:
            shares = np.eye(variable.size)[drawn.columns[name].reshape(3000, -1)].mean(axis=0)
            assert_allclose(shares, truth.marginals(name), atol=0.04)


class Remote(ThreadPoolExecutor):
    """Sends tasks and results through pickle, as a cluster does."""

    def submit(self, task, *arguments):
        task, arguments = pickle.loads(pickle.dumps((task, arguments)))
        return super().submit(lambda: pickle.loads(pickle.dumps(task(*arguments))))


@pytest.mark.parametrize("beam", [None, WIDE])
def test_the_workers_do_not_change_the_result(monkeypatch, beam):
    monkeypatch.setattr(part, "LEAST_BATCH_ARCS", 1)
    network, data = dense(), series(np.random.default_rng(0).normal(size=400), [10] * 40)
    engine = Engine(network, data, variables=["state"], beam=beam)
    alone, drawn = engine.expect(network, workers=1), engine.draw(network, workers=1)
    for workers in (3, Remote(2)):
        assert_array_equal(
            engine.expect(network, workers=workers).statistics["x"], alone.statistics["x"]
        )
        assert_array_equal(
            engine.draw(network, workers=workers).values["state"], drawn.values["state"]
        )


@pytest.mark.parametrize("workers", [1, 3, Remote(2)])
def test_batches_that_need_different_passes_share_one_result(monkeypatch, workers):
    monkeypatch.setattr(part, "LEAST_BATCH_ARCS", 1)
    network = left_to_right(4, 1.0, 1.0)
    # Scaled probabilities cannot follow the sequences that go back.
    runs = [[0, 1, 2, 3, 3], [0, 900, 900, 900, -900], [0, 0, 1, 1, 2]] * 8
    together = queries.smooth(network, series(np.ravel(runs), [5] * 24), workers=workers)
    apart = [queries.smooth(network, series(run), beam=WIDE)["state"] for run in runs[:3]]
    assert_allclose(together["state"], np.vstack(apart * 8), atol=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("query", ["log_likelihood", "filter", "smooth", "viterbi", "complete"])
@pytest.mark.parametrize("beam", [None, WIDE])
@pytest.mark.parametrize("spoiled", ["key", "x", "y", "z", "alone"])
def test_a_value_that_was_made_infinite_is_named(query, beam, spoiled):
    more = {
        "key": Input(dimensions=1),
        "alone": Gaussian(0.0, 1.0),
        "y": Gaussian([[0, 0]] * 3, [[[1, 0.5], [0.5, 1]]] * 3, parents="state"),
        "z": Gaussian([[0]] * 3, 1.0, weights=[[[0, 1, 1]]] * 3, parents=["state", "y", "key"]),
    }
    arrays = {name: np.zeros((4, 1 + (name == "y"))) for name in ("x", *more)}
    data = Dataset.from_arrays(arrays, [2, 2])
    arrays[spoiled][1] = -np.inf
    with pytest.raises(DbnkitError, match=f"'{spoiled}' has an infinite"):
        getattr(queries, query)(
            left_to_right(3, 1.0, 1.0).with_distributions(more), data, beam=beam
        )


def test_a_path_is_no_network():
    with pytest.raises(DbnkitError, match=r"dbnkit\.load"):
        queries.smooth("model.dbn", series([0.0]))


def test_an_engine_notices_when_a_zero_becomes_possible():
    before, data = left_to_right(5, 1.0, 1.0), series([4, 0, 3])
    engine = Engine(before, data)
    engine.expect(before)
    assert engine.expect(dense()).log_likelihoods == pytest.approx(
        queries.log_likelihood(dense(), data)
    )


def test_hard_statistics_count_the_best_path():
    network, data = dense(), series([0.1, 4, 3.8, 1])
    path = queries.viterbi(network, data)["state"]
    for beam in (None, WIDE):
        counts = Engine(network, data, beam=beam).expect(network, hard=True).statistics["state"][0]
        assert_array_equal(counts, np.bincount(5 * path[:-1] + path[1:], minlength=25))


def coupled_chains(count):
    flips = [[[0.999, 0.001], [0.001, 0.999]]] * 2
    families = {"c0": Table(flips[0], parents="c0[-1]", initial=[0.999, 0.001])}
    for index in range(1, count):
        parents = [f"c{index - 1}", f"c{index}[-1]"]
        families[f"c{index}"] = Table(flips, parents=parents, initial=[0.999, 0.001])
    return Network({**families, "x": Gaussian([0.0, 5], 1.0, parents="c0")})


def test_a_network_that_is_too_large_is_refused_with_its_size_and_runs_with_a_beam():
    network, data = coupled_chains(40), series([0, 0, 5, 5, 5])
    with pytest.raises(DbnkitError, match=r"a step has [\d,]{15,} arcs.*Give a beam"):
        queries.log_likelihood(network, data)
    exact = queries.viterbi(coupled_chains(1), data)
    paths = queries.viterbi(network, data, beam=9, max_active=200)
    assert_array_equal(paths["c0"], exact["c0"])
    assert paths.log_probs == pytest.approx(exact.log_probs + 39 * 5 * np.log(0.999))


def test_cost_follows_the_states_that_can_be_reached():
    """Thirty copies of a chain have 3**30 combinations, of which three occur."""
    copies = {f"c{k}": Deterministic([0, 1, 2], parents="state") for k in range(30)}
    echoes = {f"e{k}": Table(np.eye(3), parents=f"c{k}[-1]", initial=[1, 0, 0]) for k in range(30)}
    network, data = dense(3), series([0, 2, 1, 1])
    large = network.with_distributions(copies | echoes)
    assert queries.log_likelihood(large, data) == pytest.approx(
        queries.log_likelihood(network, data)
    )


def test_each_sequence_can_have_an_automaton_of_its_own():
    """An observed static variable picks one of three chains of 200 states."""
    states, chain = np.arange(600), np.arange(3)
    entries = np.array([[s, t] for s in states for t in (s, s + 1) if t // 200 == s // 200])
    start = SparseTable(
        entries=np.c_[chain, 200 * chain], probabilities=[1] * 3, parents="which", states=600
    )
    weights = 1 / np.bincount(entries[:, 0])[entries[:, 0]]
    state = SparseTable(entries=entries, probabilities=weights, parents="state[-1]", initial=start)
    x = Gaussian(states % 200.0, 1.0, parents="state")
    network = Network({"which": Input(states=3, static=True), "state": state, "x": x})
    values = np.linspace(0, 199, 260)
    data = Dataset.from_arrays({"x": np.tile(values, 2)}, [260, 260], static={"which": [2, 0]})
    expected = queries.log_likelihood(left_to_right(200, 1.0, 1.0), series(values))
    assert_allclose(queries.sequence_log_likelihoods(network, data, beam=60), expected)
    assert queries.viterbi(network, data)["state"][[0, 259, 260]].tolist() == [400, 599, 0]
    with pytest.raises(DbnkitError, match="'which' is an input"):
        queries.log_likelihood(network, series(values))


def test_a_sequence_that_falls_out_of_the_beam_is_tried_again():
    network, data = left_to_right(3, 3.0, 1.0, final={"state": [0, 0, 1]}), series([0, 0, 0])
    assert queries.viterbi(network, data, beam=2)["state"].tolist() == [0, 1, 2]


def test_segments_hold_the_best_path_and_its_rivals():
    moves = [[[1, 0, 0], [0, 1, 0], [0, 0, 1]], [[1 / 3] * 3] * 3]
    families = {
        "word": Table(moves, parents=["ends[-1]", "word[-1]"], initial=[1 / 3] * 3),
        "ends": Table([0.7, 0.3]),
        "x": Gaussian([0.0, 2, 4], 1.0, parents="word"),
    }
    network = Network(families, final={"ends": [0, 1]})
    engine = Engine(
        network, series([0, 0, 4, 4, 4, 1.1, 1.1] * 2, [7, 7]), variables=["word", "ends"]
    )
    best = engine.viterbi(network).log_probs[0]
    for found in engine.segments(network, boundary="ends", label="word", width=0.1):
        assert np.transpose(found[:4]).tolist() == [[0, 2, 0, -1], [2, 5, 2, 0], [5, 7, 1, 1]]
        assert found.score[-1] == pytest.approx(best)
    wider = engine.segments(network, boundary="ends", label="word", width=0.5)[0]
    assert sorted(wider.code[wider.stop == 7]) == [0, 1]


def test_a_stream_refuses_a_bad_step_and_carries_on():
    stream = StreamingFilter(weather(), ["rain"])
    stream.update({"wet": "yes"})
    with pytest.raises(DbnkitError, match="no state 'damp'"):
        stream.update({"wet": "damp"})
    with pytest.raises(DbnkitError, match="cannot produce step 2"):
        stream.update({}, soft={"rain": [0, 0]})
    expected = queries.filter(weather(), Dataset.from_arrays({"wet": ["yes", "no"]}))["rain"]
    assert_allclose(stream.update({"wet": "no"})["rain"], expected[1])
    stream.reset()
    assert_allclose(stream.update({"wet": "yes"})["rain"], expected[0])


def test_a_stream_takes_any_blank_as_missing_but_not_in_an_input():
    expected = StreamingFilter(dense()).update({})["state"]
    for blank in (None, np.nan, np.float32("nan"), pd.NA):
        assert_allclose(
            StreamingFilter(dense()).update({"x": blank, "state": blank})["state"], expected
        )
    driven = dense().with_distributions({"u": Input(states=2), "v": Input(dimensions=2)})
    for step in ({"u": np.nan, "v": [0, 1]}, {"u": 1, "v": [0, np.nan]}):
        with pytest.raises(DbnkitError, match="is an input"):
            StreamingFilter(driven).update(step)


def test_a_forecast_asks_for_the_future_of_an_input():
    driven = dense().with_distributions({"u": Input(states=2)})
    with pytest.raises(DbnkitError, match="future of the input 'u'"):
        queries.forecast(driven, Dataset.from_arrays({"x": [0.5], "u": [1]}))


@pytest.mark.parametrize("options", [{"beam": 0}, {"beam": np.nan}, {"scale": -1}, {"workers": 0}])
def test_bad_settings_are_refused(options):
    with pytest.raises(DbnkitError):
        queries.log_likelihood(dense(), series([1]), **options)


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("dimensions", [1, 4])
def test_a_beam_scores_long_stretches_of_mixtures_as_the_flat_formula_does(dimensions, gaps):
    rng = np.random.default_rng(dimensions)
    weights = np.array([[0.2, 0.3, 0.5], [1, 0, 0], [0.5, 0, 0.5], [0, 0.1, 0.9]])
    mean, values = rng.normal(size=(4, 3, dimensions)), rng.normal(size=(45, dimensions))
    values[rng.random(values.shape) < gaps] = np.nan
    network = left_to_right(4, 1, 1).with_distributions(
        {
            "component": Table(weights, parents="state"),
            "x": Gaussian(mean, 2.0, parents=["state", "component"]),
        }
    )
    logs = np.nansum(norm.logpdf(values[:, None, None], mean, np.sqrt(2)), axis=-1)
    soft = {"state": np.exp(logsumexp(logs, b=weights, axis=-1))}
    flat = Network({"state": network["state"]}), Dataset.from_arrays({}, [21, 24], soft=soft)
    found = queries.sequence_log_likelihoods(network, series(values, [21, 24]), beam=WIDE)
    assert_allclose(found, queries.sequence_log_likelihoods(*flat), rtol=1e-12)


def test_a_final_state_that_the_data_puts_far_behind_is_still_exact():
    network = hmm([[0.5, 0.5]] * 2, [0.5, 0.5], [0, 100], final={"state": [0, 1]})
    expected = 2 * np.log(0.5) + norm.logpdf(0) + norm.logpdf(100)
    assert_allclose(queries.log_likelihood(network, series([0, 0])), expected, rtol=1e-12)


def test_a_sum_that_would_join_too_many_named_variables_is_refused_with_the_way_out():
    leaves = {f"leaf{k}": Table([[0.9, 0.1], [0.2, 0.8]], parents="root") for k in range(30)}
    network, data = Network({"root": Table([0.5, 0.5]), **leaves}), Dataset.from_arrays({}, [1])
    with pytest.raises(DbnkitError, match=r"Name fewer variables.*summed=\(\)"):
        queries.viterbi(network, data, leaves)
    joint = queries.viterbi(network, data, leaves, summed=())
    assert_allclose(joint.log_probs, np.log(0.5 * 0.9**30))
