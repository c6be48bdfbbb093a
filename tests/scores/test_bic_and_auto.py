import json
import math
from collections import Counter

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dbnkit
from dbnkit.counting.columns import Columns
from dbnkit.scores.registry import make_score
from dbnkit.structure.candidates import toggled


def plain_bic(cases, configurations, states):
    cells, contexts = Counter(cases), Counter(case[:-1] for case in cases)
    fit = sum(count * math.log(count / contexts[cell[:-1]]) for cell, count in cells.items())
    return fit - configurations * (states - 1) * math.log(len(cases)) / 2


@pytest.mark.parametrize(
    ("key", "name", "ess"),
    [("bic", "bic", None), ("bic", "auto", None), ("bde_iss1", "bde", 1), ("bde_iss10", "bde", 10)],
)
def test_scores_match_bnlearn(real_data, key, name, ess):
    folder = real_data / "reference"
    sets = json.loads((folder / "scores.json").read_text())["datasets"].values()
    [reference] = [each for each in sets if each["file"] == "alarm_5000.csv"]
    data = dbnkit.read(folder / reference["file"])
    for dag in reference["dags"].values():
        structure = dbnkit.Structure.from_arcs(dag["arcs"], data.variables)
        scores = dbnkit.score(structure, data, name, ess=ess)
        assert scores.nodes == pytest.approx(dag["scores"][key]["nodes"], abs=1e-6)
        assert scores.total == pytest.approx(dag["scores"][key]["total"], abs=1e-6)


@given(
    st.lists(st.sampled_from([1, 2, 3, 7, 60, 200]), min_size=4, max_size=6),
    st.sets(st.integers(1, 3)),
    st.sampled_from(["bic", "bde"]),
)
def test_neighbours_equal_families_scored_one_by_one(sizes, parents, name):
    rng, parents = np.random.default_rng(len(sizes)), tuple(sorted(parents))
    arrays = {f"v{i}": rng.integers(size, size=300) for i, size in enumerate(sizes)}
    data = dbnkit.Dataset.from_arrays(arrays, states=dict(zip(arrays, sizes, strict=True)))
    together, singly = (make_score(name, Columns(data)) for _ in range(2))
    scores = together.neighbours(0, parents, np.arange(len(sizes)) > 0)
    for node in range(1, len(sizes)):
        family = toggled(parents, node)
        assert scores[node] == pytest.approx(singly(0, family), rel=1e-10)
        if name == "bic":
            cases = list(zip(*(arrays[f"v{i}"] for i in (*family, 0)), strict=True))
            expected = plain_bic(cases, math.prod(sizes[i] for i in family), sizes[0])
            assert scores[node] == pytest.approx(expected, rel=1e-10)


def test_every_step_counts_once_under_the_family_that_governs_it():
    rows = np.random.default_rng(0).integers(2, size=(40, 6))
    data = dbnkit.Dataset.from_arrays({"x": rows.ravel()}, [6] * 40)
    expected = (
        plain_bic([tuple(row[:1]) for row in rows], 1, 2)
        + plain_bic([tuple(row[:2]) for row in rows], 2, 2)
        + plain_bic([tuple(row[t : t + 3]) for row in rows for t in range(4)], 4, 2)
    )
    structure = dbnkit.Structure({"x": ["x[-1]", "x[-2]"]})
    assert dbnkit.score(structure, data, "bic").total == pytest.approx(expected)


def test_auto_invents_no_arcs_among_values_that_each_speaker_repeats():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(300), 60)
    speakers = 2 * groups + rng.integers(2, size=len(groups))
    traits = {name: rng.integers(3, size=600) for name in ("sex", "age", "dialect")}
    traits["job"] = np.where(rng.random(600) < 0.7, traits["age"], 0)
    static = {name: values[speakers] for name, values in traits.items()}
    static["topic"] = rng.integers(5, size=300)[groups]
    data = dbnkit.Dataset.from_arrays({}, np.ones(len(groups), int), static=static)
    data = attrs.evolve(data, groups=groups)
    assert [set(arc) for arc in dbnkit.learn_structure(data).arcs] == [{"age", "job"}]
    assert len(dbnkit.learn_structure(data, score="bic").arcs) > 3


def test_auto_finds_a_parent_of_many_states_where_bic_cannot():
    rng = np.random.default_rng(0)
    town = rng.integers(300, size=6000)
    shop = np.where(
        rng.random(6000) < 0.6, rng.permutation(300)[town], rng.integers(300, size=6000)
    )
    arrays = {"town": town, "shop": shop, "noise": rng.integers(300, size=6000)}
    arrays["coin"] = rng.integers(2, size=6000)
    data = dbnkit.Dataset.from_arrays(arrays, np.ones(6000, int))
    assert dbnkit.learn_structure(data, score="bic").arcs == []
    assert [set(arc) for arc in dbnkit.learn(data).arcs] == [{"town", "shop"}]


def test_a_few_wanted_neighbours_among_many_equal_families_scored_one_by_one():
    rng = np.random.default_rng(0)
    arrays = {f"v{i}": rng.integers(2 + i % 5, size=300) for i in range(150)}
    data, parents = dbnkit.Dataset.from_arrays(arrays), (7, 140)
    together, singly = (make_score("bde", Columns(data)) for _ in range(2))
    wanted = np.arange(150) % 7 == 0
    expected = [singly(33, toggled(parents, node)) for node in range(0, 150, 7)]
    assert together.neighbours(33, parents, wanted)[wanted] == pytest.approx(expected, rel=1e-10)


def test_heavy_tails_make_no_arcs_but_a_real_change_of_spread_does():
    rng = np.random.default_rng(0)
    arrays = {f"label{i}": rng.integers(4, size=2000) for i in range(4)}
    arrays |= {f"income{i}": rng.lognormal(size=2000) for i in range(3)}
    arrays["error"] = rng.normal(size=2000) * (1 + arrays["label0"])
    data = dbnkit.Dataset.from_arrays(arrays, np.ones(2000, int))
    assert dbnkit.learn_structure(data).arcs == [("label0", "error")]
    assert len(dbnkit.learn_structure(data, score="bic").arcs) > 3


def test_a_state_seen_once_does_not_get_a_collapsed_gaussian():
    rng = np.random.default_rng(0)
    kind = np.append(rng.integers(2, size=200), 2)
    arrays = {"kind": kind, "x": 5 * kind + rng.normal(size=201)}
    network = dbnkit.learn(dbnkit.Dataset.from_arrays(arrays, np.ones(201, int)))
    assert network.arcs == [("kind", "x")]
    assert network["x"].variance.ravel() == pytest.approx([1, 1, 0.5], abs=0.3)


@pytest.mark.parametrize("in_groups", [False, True])
def test_a_static_column_is_no_parent_for_merely_telling_sequences_apart(in_groups):
    rng = np.random.default_rng(1)
    units = np.arange(60) // 2 if in_groups else np.arange(30)
    static = {name: rng.integers(3, size=30)[units] for name in ("dose", "ward", "shift", "eyes")}
    level = np.repeat(rng.normal(size=30)[units] / 2 + static["dose"], 200)
    arrays = {"pulse": level + rng.normal(size=len(level))}
    data = dbnkit.Dataset.from_arrays(arrays, [200] * len(units), static=static)
    data = attrs.evolve(data, groups=units if in_groups else None)
    assert dbnkit.learn_structure(data, lags=0).parents["pulse"] == (("dose", 0),)
    assert len(dbnkit.learn_structure(data, lags=0, score="bic").parents["pulse"]) > 1
