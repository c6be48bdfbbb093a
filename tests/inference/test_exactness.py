"""Every query against enumeration of the unrolled network."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dbnkit.data.variable import MISSING
from dbnkit.inference import part, queries, tape
from dbnkit.inference.engine import Engine
from dbnkit.inference.factors import factors_of, summable
from dbnkit.inference.full import passes
from dbnkit.inference.observed import Coverage
from dbnkit.inference.stream import StreamingFilter
from tests.enumeration import random_data, random_hmm, random_network, unroll

pytestmark = pytest.mark.filterwarnings("ignore::dbnkit.runtime.errors.DbnkitWarning")
CLOSE = {"atol": 1e-9, "rtol": 0}


@pytest.fixture(params=range(80))
def case(request, monkeypatch):
    """A fifth of the cases expand their graph on demand, and half retrace from checkpoints."""
    if request.param % 5 == 0:
        monkeypatch.setattr(part, "EAGER_ARCS", 0)
    if request.param % 2:
        monkeypatch.setattr(tape, "LONG_TAPE", 4)
        monkeypatch.setattr(passes, "LONG_STRETCH", 64)
        monkeypatch.setattr(passes, "SHORT_STRETCH", 64)
    rng = np.random.default_rng(request.param)
    network = random_network(rng) if request.param < 55 else random_hmm(rng)
    data = random_data(rng, network, hidden=["state", "component"])
    if request.param >= 70:
        labels = np.where(np.arange(data.step_count) % 3 == 1, 1, MISSING).astype(np.int8)
        data = data.with_column(network.variables["state"], labels)
    return network, data, [unroll(network, data, index) for index in range(data.sequence_count)]


def discrete(network):
    return [name for name, variable in network.variables.items() if variable.discrete]


def test_queries_equal_enumeration(case):
    check_likelihood_and_smoothing(*case)
    check_filtering(*case)
    check_best_paths(*case)
    check_paths_with_the_rest_summed_out(*case)
    check_statistics(*case)
    check_stream(*case)


def check_likelihood_and_smoothing(network, data, truths):
    found = queries.sequence_log_likelihoods(network, data)
    assert_allclose(found, [truth.log_likelihood for truth in truths], **CLOSE)
    steps = queries.step_log_probs(network, data)
    assert_allclose(np.add.reduceat(steps, data.offsets[:-1]), found, **CLOSE)
    for name, marginals in queries.smooth(network, data, discrete(network)).items():
        assert_allclose(marginals, np.vstack([truth.marginals(name) for truth in truths]), **CLOSE)


def check_filtering(network, data, truths):
    answer = Engine(network, data, variables=discrete(network)).filter(network)
    for sequence, start in enumerate(data.offsets[:-1]):
        for step in range(data.lengths[sequence]):
            truth = unroll(network, data, sequence, steps=step + 1, final=False)
            so_far = answer.log_probs[start : start + step + 1].sum()
            assert_allclose(so_far, truth.log_likelihood, **CLOSE)
            for name, marginals in answer.values.items():
                assert_allclose(marginals[start + step], truth.marginals(name)[-1], **CLOSE)


def check_best_paths(network, data, truths):
    paths = queries.viterbi(network, data, discrete(network))
    assert_allclose(paths.log_probs, [truth.log_joint.max() for truth in truths], **CLOSE)
    for sequence, truth in enumerate(truths):
        steps = slice(*data.offsets[sequence : sequence + 2])
        codes = {
            name: each[[sequence] if network.variable(name).static else steps]
            for name, each in paths.codes.items()
        }
        assert_allclose(truth.log_prob_of(codes), truth.log_joint.max(), **CLOSE)


def check_paths_with_the_rest_summed_out(network, data, truths):
    named, coverage = discrete(network)[-1], Coverage(network, data)
    factors = [f for name in network for f in factors_of(network, name, coverage.unknown)]
    kept = {named, *discrete(network)} - (summable(network, factors) - {named})
    for truth, found in zip(truths, queries.viterbi(network, data, named).log_probs, strict=True):
        cells = np.vstack([truth.cells[name] for name in kept])
        groups = np.unique(cells, axis=1, return_inverse=True)[1].ravel()
        totals = np.full(groups.max() + 1, -np.inf)
        np.logaddexp.at(totals, groups, truth.log_joint)
        assert_allclose(found, totals.max(), **CLOSE)


def check_statistics(network, data, truths):
    for name, stages in Engine(network, data).expect(network).statistics.items():
        leaves = [leaf for each in network[name].stages() for leaf in each.distribution.leaves()]
        if all(leaf.parameter_count for leaf in leaves):
            expected = sum(np.concatenate(truth.statistics(name)) for truth in truths)
            assert_allclose(np.concatenate(stages), expected, **CLOSE)


def check_stream(network, data, truths):
    one = data.take(np.array([0]))
    expected, log_probs = Engine(network, one, variables=list(network)).filter(network)
    stream = StreamingFilter(network, list(network))
    for step in range(np.isfinite(log_probs).sum()):
        fresh = {name: not (step and network[name].static) for name in network}
        cells = {name: column[step] for name, column in one.columns.items() if fresh[name]}
        values = {name: cell for name, cell in cells.items() if cell.ndim or cell >= 0}
        soft = {name: evidence[step] for name, evidence in one.soft.items() if fresh[name]}
        for name, found in stream.update(values, soft=soft).items():
            assert_allclose(found, expected[name][step], **CLOSE)
        assert_allclose(stream.log_likelihood, log_probs[: step + 1].sum(), **CLOSE)
