import json
import os
import subprocess
import sys

import attrs
import numpy as np
import polars as pl
import pytest

import dbnkit
from benchmarks.dynamic_networks import generate, recovery
from dbnkit.learning.gibbs import filled_at_random, redrawn


def noisy(rng, values, states=3, kept=0.8):
    return np.where(rng.random(len(values)) < kept, values, rng.integers(states, size=len(values)))


def chain(rng, sequences, length, states=2, stay=0.9):
    moves = (rng.random((sequences, length)) > stay) * rng.integers(1, states, (sequences, length))
    return ((moves.cumsum(axis=1) + rng.integers(states, size=(sequences, 1))) % states).ravel()


@pytest.fixture(scope="module")
def steps():
    rng = np.random.default_rng(0)
    x, kind = chain(rng, 100, 20), rng.integers(2, size=100)
    arrays = {"x": x, "y": noisy(rng, x + np.repeat(kind, 20)), "z": rng.normal(size=2000) + x}
    return dbnkit.Dataset.from_arrays(arrays, [20] * 100, static={"kind": kind})


def sentences(count=2500, words=120):
    rng = np.random.default_rng(0)
    follows, topics = rng.integers(words, size=(2, words, 3)), rng.integers(2, size=count)
    columns = [rng.integers(words, size=count)]
    for _ in range(7):
        columns.append(noisy(rng, follows[topics, columns[-1], rng.integers(3, size=count)], words))
    text = [" ".join(f"w{w}" for w in row[: rng.geometric(0.3)]) for row in np.transpose(columns)]
    return pl.DataFrame({"text": text, "topic": topics, "luck": rng.integers(4, size=count)})


@pytest.mark.parametrize("missing", [0.0, 0.1])
@pytest.mark.parametrize("kind", ["discrete", "gaussian", "mixed"])
def test_defaults_recover_a_dynamic_network(kind, missing):
    data, arcs = generate(kind, 7, variables=7, static=2, sequences=200, missing=missing)
    found, false = recovery(dbnkit.learn_structure(data, workers=1).arcs, arcs)
    assert found >= 0.9
    assert false <= 0.1


def test_constraints_hold(steps):
    assert set(dbnkit.learn_structure(steps).arcs) == {
        ("x[-1]", "x"), ("x", "y"), ("kind", "y"), ("x", "z"),
    }  # fmt: skip
    options = {"require": "y[-2] -> x", "forbid": ["x[*] -> y", ("*", "z")], "max_parents": 2}
    parents = dbnkit.learn_structure(steps, **options).parents
    assert ("y", 2) in parents["x"]
    assert "x" not in {node.name for node in parents["y"]}
    assert parents["z"] == parents["kind"] == ()
    assert max(map(len, parents.values())) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": ["x -> y", "y -> x"]}, "required arcs .* cycle: . -> . -> ."),
        ({"require": ["x -> y"], "forbid": ["x->y"]}, "both required and forbidden"),
        ({"require": ["x -> x"]}, "cycle"),
        ({"require": ["x -> kind"]}, "'kind' is static"),
        ({"require": ["kind[-1] -> x"]}, "no earlier value"),
        ({"require": ["x -> y[-1]"]}, "cannot end at"),
        ({"require": ["x[+1] -> y"]}, "future"),
        ({"require": ["z -> x"]}, "continuous parent"),
        ({"require": ["x[-2] -> y"], "lags": 1}, "Raise the lags"),
        ({"require": ["x -> y", "kind -> y"], "max_parents": 1}, "most allowed is 1"),
        ({"forbid": ["kinf -> y"]}, "Did you mean 'kind'"),
        ({"forbid": ["x y"]}, "not an arc"),
        ({"lags": 20}, "No sequence is long enough"),
        ({"lags": -1}, "whole number"),
        ({"score": "bick"}, "Did you mean 'bic'"),
        ({"score": "bde"}, "cannot score continuous"),
        ({"search": "tabu", "search_settings": {"tenur": 3}}, "Did you mean 'tenure'"),
        ({"search": "tabu", "search_settings": {"tenure": "x"}}, "must be a whole number"),
        ({"hidden": {"x": 2}}, "already"),
    ],
)
def test_bad_options_are_refused_with_their_cause(steps, options, message):
    with pytest.raises(dbnkit.DbnkitError, match=message):
        dbnkit.learn_structure(steps, **options)


def test_the_first_step_has_a_network_of_its_own():
    rng = np.random.default_rng(0)
    a = [rng.integers(3, size=500)]
    b = [noisy(rng, a[0])]
    for _ in range(5):
        a.append(noisy(rng, a[-1]))
        b.append(noisy(rng, b[-1]))
    arrays = {"a": np.transpose(a).ravel(), "b": np.transpose(b).ravel()}
    network = dbnkit.learn(dbnkit.Dataset.from_arrays(arrays, [6] * 500))
    assert network.arcs == [("a[-1]", "a"), ("b[-1]", "b")]
    assert network.structure.initial_arcs == [("a", "b")]


def test_the_reported_score_is_that_of_the_saved_network(steps, tmp_path):
    network = dbnkit.learn(steps)
    dbnkit.save(network, tmp_path / "m.dbn")
    loaded = dbnkit.load(tmp_path / "m.dbn")
    assert dbnkit.score(loaded, steps).total == pytest.approx(network.history.search.score)
    assert (loaded["y"].cells > 0).all()


TWINS = """
import numpy as np, dbnkit
x = np.random.default_rng(0).integers(3, size=200)
data = dbnkit.Dataset.from_arrays({"b": x, "a": x, "c": x}, [1] * 200)
for workers in (1, 2):
    structure = dbnkit.learn_structure(data, workers=workers)
    print(structure.arcs, structure.history.search.undecided)
"""


def test_ties_are_settled_by_the_order_of_the_columns():
    for seed in "12":
        env = os.environ | {"PYTHONHASHSEED": seed}
        lines = subprocess.check_output([sys.executable, "-c", TWINS], env=env, text=True)
        assert set(lines.splitlines()) == {"[('b', 'a'), ('b', 'c')] (('b', 'a'), ('b', 'c'))"}


def test_gibbs_sampling_draws_from_the_posterior():
    copies, move = 4000, np.array([[0.8, 0.2], [0.3, 0.7]])
    network = dbnkit.Network(
        {
            "s": dbnkit.Table(move, parents=["s[-1]"], initial=[0.5, 0.5]),
            "u": dbnkit.Gaussian([0.0], [1.0]),
            "v": dbnkit.Gaussian([0.0], [1.0], weights=[[2.0]], parents=["u"]),
        }
    )
    s = np.ma.array([0, 0, 1] * copies, mask=[0, 1, 0] * copies)
    arrays = {"s": s, "u": np.tile([0, np.nan, 0], copies), "v": np.full(3 * copies, 5.0)}
    data, rng = dbnkit.Dataset.from_arrays(arrays, [3] * copies), np.random.default_rng(0)
    drawn = redrawn(network, filled_at_random(data, ["s", "u"], rng), 1, rng).columns
    assert drawn["s"][1::3].mean() == pytest.approx(0.14 / (0.16 + 0.14), abs=0.03)
    assert (drawn["u"][1::3].mean(), drawn["u"][1::3].var()) == pytest.approx((2, 0.2), abs=0.03)
    assert (data.columns["s"][1::3] < 0).all()


def test_parameters_are_right_although_cells_are_missing(steps):
    rng = np.random.default_rng(1)
    x = np.where(rng.random(2000) < 0.3, -1, steps.columns["x"]).astype(np.int8)
    network = dbnkit.learn(attrs.evolve(steps, columns={**steps.columns, "x": x}))
    assert np.diag(network["x"].cells) == pytest.approx([0.9, 0.9], abs=0.03)


def test_a_hidden_chain_takes_the_columns_that_it_causes():
    rng = np.random.default_rng(0)
    state = chain(rng, 60, 40)
    arrays = {name: noisy(rng, state, 2, 0.7) for name in "abc"} | {"d": rng.integers(2, size=2400)}
    network = dbnkit.learn(dbnkit.Dataset.from_arrays(arrays, [40] * 60), hidden={"h": 2})
    assert set(network.arcs) == {("h[-1]", "h"), ("h", "a"), ("h", "b"), ("h", "c")}
    assert np.diag(network["h"].cells) == pytest.approx([0.9, 0.9], abs=0.04)


def test_the_word_takes_its_true_parents_and_no_random_column(run, tmp_path):
    sentences().write_csv(tmp_path / "text.csv")
    result = run("learn", "text.csv", "--text", "text", "-o", "m.dbn", "--json")
    facts = json.loads(result.stdout)
    assert facts["arcs"] == [["word[-1]", "word"], ["topic", "word"]]
    assert facts["held_out"]["perplexity"] < facts["held_out"]["plain_perplexity"]
    assert "static, 4 states" in result.stderr
    scores = json.loads(run("score", "m.dbn", "text.csv", "--json").stdout)
    assert scores["total"] == pytest.approx(facts["score"])
    assert set(scores["nodes"]) == {"word", "topic", "luck"}


def test_a_text_may_have_empty_context_cells():
    frame = sentences().with_columns(topic=pl.when(pl.int_range(pl.len()) % 9 > 0).then("topic"))
    arcs = dbnkit.learn(dbnkit.read(frame, text="text")).arcs
    assert {("word[-1]", "word"), ("topic", "word")} <= set(arcs)
    assert ("luck", "word") not in arcs


def test_a_failed_run_leaves_the_output_as_it_was(run, tmp_path):
    (tmp_path / "t.csv").write_text("a,b\nx,y\nz,w\n")
    (tmp_path / "m.dbn").write_text("earlier")
    result = run("learn", "t.csv", "-o", "m.dbn", "--require", "a -> b", "--require", "b -> a")
    assert (result.exit_code, (tmp_path / "m.dbn").read_text()) == (2, "earlier")
    assert "cycle" in result.stderr


def test_a_column_named_cache_is_scored_like_any_other():
    network = dbnkit.Network({"cache": dbnkit.Table([0.5, 0.5], states=["hit", "miss"])})
    with pytest.raises(dbnkit.DbnkitError, match="'cache' is 'lost' in row 3"):
        dbnkit.score(network, pl.DataFrame({"cache": ["hit", "miss", "lost"]}))


def test_trees_find_a_hidden_cause_as_tables_do():
    rng = np.random.default_rng(0)
    cause = rng.integers(2, size=1000)
    frame = pl.DataFrame({name: noisy(rng, cause, states=2) for name in "abcde"})
    options = {"hidden": {"h": 2}, "search": "hc", "workers": 1}
    trees, tables = (dbnkit.learn(frame, score=each, **options) for each in ("mdl-local", "bic"))
    assert sum("h" in arc for arc in trees.arcs) == 5
    ours, theirs = (dbnkit.evaluate(each, frame).log_likelihood for each in (trees, tables))
    assert ours == pytest.approx(theirs, abs=2)
