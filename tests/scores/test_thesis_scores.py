"""Each score against bnlearn's value, or against its formula written out slowly."""

import json
import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import dbnkit
from dbnkit import Dataset, DbnkitError, Network, Structure, Table
from dbnkit.counting.columns import Columns
from dbnkit.scores.registry import make_score
from dbnkit.structure.candidates import Level, toggled

REFERENCE = {
    "aic": ("aic", {}),
    "k2": ("bse", {}),
    "bde_iss10": ("bde", {"ess": 10}),
    "bic-g": ("bic", {}),
    "bic-cg": ("bic", {}),
    "bge": ("bge", {}),
    "bge_nu0": ("bge", {"prior_mean": 0}),
    "bge_mu5_w12": ("bcge", {"mean_ess": 5, "wishart_ess": 12}),
}


def rows(**arrays):
    return Dataset.from_arrays(arrays, np.ones(len(next(iter(arrays.values()))), int))


def discrete(seed=0, count=120):
    rng = np.random.default_rng(seed)
    a = rng.integers(3, size=count)
    b = (a + (rng.random(count) < 0.3)) % 3
    return rows(a=a, b=b, c=(b == 1) ^ (rng.random(count) < 0.2))


def mixed(seed=0, count=80):
    rng = np.random.default_rng(seed)
    g, x = rng.integers(2, size=count), rng.normal(5, 2, count)
    y = np.where(g, x, -x) + rng.normal(size=count)
    v = np.column_stack([y, x]) + rng.normal(size=(count, 2))
    return rows(g=g, h=rng.integers(2, size=count), x=x, y=y, v=v)


def scorer(name, data, **settings):
    return make_score(name, Columns(data), **settings)


def tallies(data, child, parents, where=slice(None)):
    columns = [data.columns[name][where].tolist() for name in (*parents, child)]
    cases = list(zip(*columns, strict=True))
    return Counter(cases), Counter(case[:-1] for case in cases)


def test_scores_match_bnlearn(real_data):
    checked = set()
    reference = json.loads((real_data / "reference" / "scores.json").read_text())
    for dataset in reference["datasets"].values():
        data = dbnkit.read(real_data / "reference" / dataset["file"])
        for dag in dataset["dags"].values():
            structure = Structure.from_arcs(dag["arcs"], data.variables)
            for key in REFERENCE.keys() & dag["scores"].keys():
                name, settings = REFERENCE[key]
                nodes = dbnkit.score(structure, data, name, **settings).nodes
                assert nodes == pytest.approx(dag["scores"][key]["nodes"], abs=1e-6, rel=0)
                checked.add(key)
    assert checked == REFERENCE.keys()


@given(st.integers(0, 999))
def test_mdl_and_mml_follow_their_formulas(seed):
    data = discrete(seed)
    cells, totals = tallies(data, "c", "ab")
    entropy = -sum(n / 120 * math.log2(n / totals[cell[:-1]]) for cell, n in cells.items())
    bits = 2 * math.log2(3) + 16 * 9 + 120 * entropy
    assert scorer("mdl", data, bits=16)(2, (0, 1)) == pytest.approx(-bits * math.log(2))
    k2 = sum(math.log(math.factorial(n)) for n in cells.values())
    k2 -= sum(math.log(math.factorial(n + 1)) for n in totals.values())
    mml = k2 - 9 * math.log(math.pi * math.e / 6) / 2
    assert scorer("mml", data)(2, (0, 1)) == pytest.approx(mml)


def test_gaussian_mml_is_the_shortest_wallace_freeman_message():
    data = mixed()
    x, y = (stats.zscore(data.columns[name][:, 0]) for name in "xy")
    design = np.column_stack([np.ones(80), x])

    def length(estimates):
        weights, deviation = estimates[:2], math.exp(estimates[2])
        prior = stats.norm.logpdf(weights, 0, deviation).sum() - math.log(deviation * math.log(1e5))
        fisher = np.linalg.det((design.T @ design + np.eye(2)) / deviation**2) * 160 / deviation**2
        fit = stats.norm.logpdf(y, design @ weights, deviation).sum()
        return -prior + math.log(fisher) / 2 - fit + 3 * (1 - math.log(12)) / 2

    shortest = optimize.minimize(length, np.zeros(3)).fun + 80 * math.log(data.columns["y"].std())
    assert scorer("mml", data)(3, (2,)) == pytest.approx(-shortest)


def test_bcge_is_the_product_of_each_configurations_predictions():
    data = mixed().select("gxy")
    values = np.hstack([data.columns["x"], data.columns["y"]])

    def evidence(cases):
        """Of the first dimensions of two, under a prior of one case and four degrees of freedom."""
        size, total = cases.shape[1], 0.0
        mean, scale, count = values.mean(axis=0)[:size], np.eye(size) / 2, 1
        for case in cases:
            freedom = count + 2
            spread = scale * (count + 1) / (count * freedom)
            total += stats.multivariate_t(mean, spread, freedom).logpdf(case)
            scale = scale + count / (count + 1) * np.outer(case - mean, case - mean)
            mean, count = (count * mean + case) / (count + 1), count + 1
        return total

    groups = [values[data.columns["g"] == state] for state in (0, 1)]
    expected = sum(evidence(cases) - evidence(cases[:, :1]) for cases in groups)
    assert scorer("bcge", data)(2, (0, 1)) == pytest.approx(expected)


def test_perplexity_is_the_smoothed_likelihood_of_held_out_cases():
    data = discrete(count=130)
    score = scorer("perplexity", data)
    held = next(score.parts.map(lambda part: part.held_out(Level.SEQUENCE)))
    assert held.sum() == 0.3 * (~held).sum()
    cells, totals = tallies(data, "c", "ab", ~held)
    expected = sum(
        n * math.log((cells[cell] + 1 / 18) / (totals[cell[:-1]] + 1 / 9))
        for cell, n in tallies(data, "c", "ab", held)[0].items()
    )
    assert score(2, (0, 1)) == pytest.approx(expected)
    weighted = scorer("modified-perplexity", data, weights={"c": 0.6})
    assert weighted(2, (0, 1)) == pytest.approx(0.6 * expected)
    assert weighted(0, ()) == pytest.approx(0.2 * score(0, ()))


def test_perplexity_holds_out_whole_sequences():
    data = Dataset.from_arrays({"a": np.arange(200) % 3}, [10] * 20)
    [held] = scorer("perplexity", data).parts.map(lambda part: part.held_out(Level.STEP))
    held = held.reshape(20, 10)
    assert held.any()
    assert (held.all(axis=1) == held.any(axis=1)).all()


def expert():
    rng = np.random.default_rng(3)
    return Network(
        {
            "hidden": Table(rng.dirichlet([1, 1])),
            "a": Table(rng.dirichlet([1] * 3, 2), parents=["hidden"], states=[2, 0, 1]),
            "b": Table(rng.dirichlet([1] * 3, 3), parents=["a"]),
            "c": Table(
                rng.dirichlet([1, 1], (2, 3)), parents=["hidden", "b"], states=[False, True]
            ),
        }
    )


def test_bde_spreads_its_cases_as_the_prior_network_predicts():
    data, prior = discrete(), expert()
    tables = [prior[name].cells for name in prior]
    imagined = 7 * np.einsum("h,ha,ab,hbc->ac", *tables)[[1, 2, 0]]
    cells, totals = tallies(data, "c", "a")
    expected = sum(
        math.lgamma(imagined[cell] + cells[cell]) - math.lgamma(imagined[cell])
        for cell in product(range(3), range(2))
    ) - sum(
        math.lgamma(row + totals[a,]) - math.lgamma(row) for a, row in enumerate(imagined.sum(1))
    )
    assert scorer("bde", data, ess=7, prior_network=prior)(2, (0,)) == pytest.approx(expected)


def test_a_dynamic_prior_network_is_unrolled():
    start, moves = np.array([0.9, 0.1]), np.array([[0.8, 0.2], [0.4, 0.6]])
    prior = Network({"a": Table(moves, parents=["a[-1]"], initial=start)})
    data = Dataset.from_arrays({"a": [0, 1, 1]})
    score = make_score("bde", Columns(data, lags=1, first=1), prior_network=prior)
    assert score(0, (1,)) == pytest.approx(math.log(0.2 * 0.6))


@given(st.integers(0, 999))
@pytest.mark.parametrize(
    ("name", "settings", "make", "chain"),
    [
        *((name, {}, discrete, "abc") for name in ("aic", "mdl", "bde", "perplexity")),
        ("bde", {"prior_network": expert()}, discrete, "abc"),
        *((name, {}, mixed, "xvy") for name in ("bic", "aic", "bcge")),
    ],
)
def test_equivalent_structures_tie(name, settings, make, chain, seed):
    data = make(seed)
    score, (a, b, c) = scorer(name, data, **settings), map(list(data.variables).index, chain)
    given_all = (0,) if make is mixed else ()

    def total(*families):
        return sum(score(child, given_all + parents) for child, parents in families)

    forward = total((a, ()), (b, (a,)), (c, (b,)))
    assert forward == pytest.approx(total((c, ()), (b, (c,)), (a, (b,))), abs=1e-7, rel=0)


@pytest.mark.parametrize("name", ["bic", "mml", "bcge"])
@pytest.mark.parametrize(("child", "parents"), [(3, ()), (3, (0, 4)), (4, (1,)), (4, (0, 1, 3))])
def test_neighbours_at_once_equal_those_one_by_one(name, child, parents):
    wanted = np.arange(5) != child
    together = scorer(name, mixed()).neighbours(child, parents, wanted)[wanted]
    alone = scorer(name, mixed())
    assert together == pytest.approx(
        [alone(child, toggled(parents, n)) for n in range(5) if n != child]
    )


@pytest.mark.parametrize("name", ["auto", "bic", "aic", "mml", "bcge"])
def test_constants_copies_and_rare_states_score_finitely(name):
    data = mixed(count=400)
    x, y, g = data.columns["x"], data.columns["y"], data.columns["g"].copy()
    g[0] = 2
    data = rows(g=g, x=x + 1e9, copy=x + 1e9, constant=np.full(400, 0.1), y=y)
    structure = dbnkit.learn_structure(data, score=name, workers=1)
    assert math.isfinite(structure.history.search.score)
    assert ("g", "y") in structure.arcs


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("bge", {}, "cannot score discrete"),
        ("mdl", {"bits": 0}, "above zero"),
        ("mdl-local", {"form": "trees"}, "Did you mean 'tree'"),
        ("bcge", {"wishart_ess": 1}, "wishart_ess must be above 1"),
        ("modified-perplexity", {"weights": {"a": 1}}, "leaves nothing for 'b', 'c'"),
        ("modified-perplexity", {"weights": {"z": 0.5}}, "no variable 'z'"),
        ("bde", {"prior_network": Network({"a": Table([0.5, 0.5])})}, "'a' takes the values '2'"),
    ],
)
def test_unsuitable_settings_are_refused(name, settings, message):
    with pytest.raises(DbnkitError, match=message):
        scorer(name, discrete(), **settings)
