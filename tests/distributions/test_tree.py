import math
from itertools import product

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dbnkit
from dbnkit import Dataset, DbnkitError, Tree
from dbnkit.counting.columns import Columns
from dbnkit.data.cases import Cases
from dbnkit.data.variable import START, UNSEEN
from dbnkit.distributions.base import Prior
from dbnkit.distributions.local.routing import Routing
from dbnkit.scores.registry import make_score


def switched(chances, count=4000):
    """A binary y whose chance is a function of three binary parents."""
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(2, size=(3, count))
    arrays = {"a": a, "b": b, "c": c, "y": rng.random(count) < chances(a, b, c)}
    return Dataset.from_arrays(arrays, np.ones(count, int))


def bigrams(states, count, seed=0):
    """Zipf's law, but half the time a word is followed by its own favourite."""
    rng = np.random.default_rng(seed)
    zipf = 1 / np.arange(1, states + 1)
    words = rng.choice(states, (count // 10, 10), p=zipf / zipf.sum())
    favourite = rng.permutation(states)
    for step in range(1, 10):
        follows = rng.random(len(words)) < 0.5
        words[follows, step] = favourite[words[follows, step - 1]]
    arrays = {"w": words.ravel(), "noise": rng.integers(3, size=words.size)}
    return Dataset.from_arrays(arrays, [10] * len(words), states={"w": states})


def grown(data, child, parents, form="best"):
    tree = Tree(parents=parents, form=form)
    cases = Cases(data, child, tree.parents)
    return tree.estimate(cases, Prior()), cases


def test_a_tree_finds_context_specific_independence_and_pays_for_its_leaves():
    data = switched(lambda a, b, c: np.where(a, 0.9, np.where(b, 0.5, 0.1)))
    tree, cases = grown(data, "y", ["a", "b", "c"], "tree")
    assert (tree.leaf_count, tree.parameter_count) == (3, 3)
    nodes, tests, branches = 5 * math.log(2), math.log(3 * 2), 2 * 2 * math.log(2)
    length = 3 * math.log(4) + nodes + tests + branches + 3 * math.log(4000) / 2
    fit = tree.log_prob(cases.values, cases.parents).sum()
    score = make_score("mdl-local", Columns(data), form="tree")
    assert score(3, (0, 1, 2)) == pytest.approx(fit - length)


def test_a_default_table_lists_only_the_exceptions():
    data = switched(lambda a, b, c: np.where(a & b & c, 0.9, np.where(a | b | c, 0.4, 0.05)))
    tree, cases = grown(data, "y", ["a", "b", "c"])
    assert tree.parameter_count == 3
    length = 3 * math.log(4) + math.log(2) + 3 * math.log(8) + 3 * math.log(4000) / 2
    fit = tree.log_prob(cases.values, cases.parents).sum()
    assert make_score("mdl-local", Columns(data))(3, (0, 1, 2)) == pytest.approx(fit - length)


def test_parents_that_matter_only_jointly_are_found():
    tree, _ = grown(switched(lambda a, b, c: 0.1 + 0.8 * (a ^ b)), "y", ["a", "b"], "tree")
    assert tree.leaf_count == 4


@given(st.sampled_from([3, 60]), st.sampled_from(["tree", "default-table"]), st.integers(0, 99))
def test_every_context_sums_to_one(states, form, seed):
    tree, _ = grown(bigrams(states, 2000, seed), "w", ["w[-1]", "noise"], form)
    contexts = list(product([START, UNSEEN, *range(states)], range(3), range(states)))
    *parents, values = np.array(contexts).T
    totals = np.exp(tree.log_prob(values, parents)).reshape(-1, states).sum(axis=1)
    assert totals == pytest.approx(1)


def test_samples_follow_the_probabilities():
    tree, _ = grown(bigrams(60, 5000), "w", ["w[-1]"])
    drawn = tree.sample([np.zeros(30_000, int)], 30_000, np.random.default_rng(0))
    expected = 30_000 * np.exp(tree.log_prob(np.arange(60), [np.zeros(60, int)]))
    assert stats.chisquare(np.bincount(drawn, minlength=60), expected).pvalue > 1e-3


def test_a_word_of_22000_states_takes_its_previous_word_unforced(tmp_path):
    data = bigrams(22_000, 100_000)
    assert dbnkit.learn_structure(data, score="mdl", search="hc", lags=1, workers=1).arcs == []
    network = dbnkit.learn(data, score="mdl-local", lags=2, workers=1)
    assert network.arcs == [("w[-1]", "w")]
    assert network["w"].parameter_count < 30_000
    dbnkit.save(network, tmp_path / "words.dbn")
    test = bigrams(22_000, 5000, seed=1)
    before = dbnkit.log_likelihood(network, test)
    assert math.isfinite(before)
    assert dbnkit.log_likelihood(dbnkit.load(tmp_path / "words.dbn"), test) == before


def test_the_steps_before_the_longest_lag_get_trees_too():
    data = bigrams(22_000, 5_000)
    network = dbnkit.learn(data, score="mdl-local", require=["w[-1] -> w", "w[-2] -> w"], workers=1)
    assert [type(stage.distribution) for stage in network["w"].stages()] == [dbnkit.Tree] * 3
    assert math.isfinite(dbnkit.log_likelihood(network, data))


def test_trees_are_fitted_through_empty_cells():
    data = switched(lambda a, b, c: np.where(a, 0.9, np.where(b, 0.5, 0.1)), 2000)
    rng = np.random.default_rng(1)
    arrays = {n: np.ma.masked_where(rng.random(2000) < 0.1, c) for n, c in data.columns.items()}
    holed = Dataset.from_arrays(arrays, np.ones(2000, int))
    network = dbnkit.learn(holed, score="mdl-local", forbid="y -> *", workers=1)
    assert set(network.arcs) == {("a", "y"), ("b", "y")}
    chances = np.exp(network["y"].log_prob(np.ones(3, int), np.array([[1, 0, 0], [0, 1, 0]])))
    assert chances == pytest.approx([0.9, 0.5, 0.1], abs=0.05)


def test_damaged_trees_are_refused():
    tree, _ = grown(switched(lambda a, b, c: 0.1 + 0.8 * a), "y", ["a"])
    with pytest.raises(DbnkitError, match="later ones"):
        Routing([0, -1], [[0, 1, 0]], [1, -1])
    for damage in ({"parents": ()}, {"listed": tree.listed + 99}, {"base": [1.0]}):
        with pytest.raises(DbnkitError, match="do not suit"):
            attrs.evolve(tree, **damage)
