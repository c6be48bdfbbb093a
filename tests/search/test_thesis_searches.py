import json
import math
from collections import Counter
from itertools import combinations, permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dbnkit
from dbnkit import Dataset, DbnkitError, Structure
from dbnkit.counting.columns import Columns
from dbnkit.scores.independence import IndependenceTests
from dbnkit.scores.registry import make_score
from dbnkit.search.base import new_run, run_search
from dbnkit.search.ga import rank_probabilities
from dbnkit.search.problem import Problem, ancestors
from dbnkit.search.registry import make_search
from dbnkit.search.repair import free_links, links_of, repaired
from dbnkit.structure.constraints import Constraints

QUICK = {
    "ga": {"patience": 60, "restarts": 1},
    "pso": {"patience": 10, "restarts": 1},
    "metropolis": {"iterations": 40},
    "k2": {},
    "greedy": {},
    "pc": {},
    "ic": {},
}
DIAMOND = Structure.from_arcs(map(tuple, ["ab", "ac", "bd", "cd", "de"]))


def diamond(kind="discrete", count=3000, seed=0):
    rng, values = np.random.default_rng(seed), {}
    for name, parents in DIAMOND.parents.items():
        pull = sum((stats.zscore(values[parent.name]) for parent in parents), np.zeros(count))
        values[name] = pull + rng.normal(size=count) * 1.2
        if kind == "discrete" or (kind == "mixed" and name in "ab"):
            values[name] = (values[name] > 0).astype(int)
    return Dataset.from_arrays(values, np.ones(count, int))


def dynamic():
    rng = np.random.default_rng(0)
    s, x = rng.integers(2, size=300), rng.integers(2, size=(300, 12))
    for step in range(1, 12):
        x[:, step] = x[:, step - 1] ^ (rng.random(300) < 0.2)
    y = rng.random(x.shape) < 0.1 + 0.4 * np.roll(x, 2, axis=1) + 0.4 * s[:, None]
    z = y ^ (rng.random(x.shape) < 0.2)
    arrays = {"x": x.ravel(), "y": y.ravel(), "z": z.ravel()}
    return Dataset.from_arrays(arrays, [12] * 300, static={"s": s})


def problem_of(data, score="bic", **constraints):
    return Problem(make_score(score, Columns(data)), Constraints(**constraints))


def searched(problem, name, seed=0, **settings):
    return run_search(make_search(name, **settings), problem, new_run(problem, seed))


@pytest.mark.parametrize("name", ["ga", "pso", "metropolis"])
def test_the_stochastic_searches_find_an_optimum_that_climbing_misses(name):
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(2, size=(3, 2000))
    noisy = lambda values: values ^ (rng.random(2000) < 0.1)  # noqa: E731
    d = noisy(a ^ b)
    data = Dataset.from_arrays({"a": a, "b": b, "c": c, "d": d, "e": noisy(c & d), "f": noisy(a)})
    problem = problem_of(data)
    optimum = problem.total(searched(problem, "exact").best)
    assert problem.total(searched(problem, "hc").best) < optimum - 100
    assert problem.total(searched(problem, name).best) == pytest.approx(optimum)


@pytest.mark.parametrize("name", QUICK)
def test_every_search_learns_a_dynamic_network(name):
    found = dbnkit.learn_structure(dynamic(), search=name, search_settings=QUICK[name], lags=2)
    assert set(found.arcs) == {("x[-1]", "x"), ("x[-2]", "y"), ("s", "y"), ("y", "z")}
    scores = [point.best_score for point in found.history.search.trace]
    assert scores == sorted(scores)


@pytest.mark.parametrize("name", QUICK)
def test_every_search_obeys_the_constraints(name):
    problem = problem_of(
        diamond(), require="e -> a", forbid="b -> *", max_parents=1, one_of=(("b", ("c", "e")),)
    )
    for graph in make_search(name, **QUICK[name])(problem, new_run(problem)):
        assert problem.total(graph) > -math.inf
        Structure(problem.candidates.families(graph))


@pytest.mark.parametrize("name", QUICK)
def test_every_search_copes_with_nothing_to_choose(name):
    for problem in (problem_of(diamond(), forbid="* -> *"), problem_of(diamond().select("a"))):
        assert not links_of(searched(problem, name, **QUICK[name]).best)


@pytest.mark.parametrize("name", ["ga", "pso", "metropolis", "pc"])
def test_a_search_resumes_from_its_memory(name):
    problem, search = problem_of(diamond()), make_search(name, **QUICK[name])
    whole, part = searched(problem, name, **QUICK[name]), new_run(problem)

    def stopped(problem, run):
        for count, graph in enumerate(search(problem, run)):
            yield graph
            if count == 12:
                raise KeyboardInterrupt

    run_search(stopped, problem, part)
    assert not part.finished
    part.memory = json.loads(json.dumps(part.memory, default=lambda array: array.tolist()))
    resumed = run_search(search, problem, part)
    assert resumed.best == whole.best
    assert resumed.confidence == pytest.approx(whole.confidence)


def test_metropolis_gives_each_arc_its_posterior_probability():
    problem = problem_of(diamond(count=40).select("abd"), "k2")
    weights, total = Counter(), 0.0
    for order in permutations(range(3)):
        pairs = list(combinations(order, 2))
        for chosen in product([False, True], repeat=3):
            links = [pair for pair, there in zip(pairs, chosen, strict=True) if there]
            graph = [tuple(sorted(p for p, c in links if c == child)) for child in range(3)]
            total += (weight := math.exp(problem.total(graph)))
            weights.update(dict.fromkeys(links, weight))
    found = searched(problem, "metropolis", iterations=2000, chains=3).confidence
    assert found == pytest.approx({link: w / total for link, w in weights.items()}, abs=0.03)


def test_k2_follows_its_order():
    problem = problem_of(diamond())
    forward = searched(problem, "k2", order=list("abcde")).best
    assert problem.candidates.families(forward) == DIAMOND.parents
    backward = searched(problem, "k2", order=list("edcba")).best
    assert all(parent > child for parent, child in links_of(backward))
    with pytest.raises(DbnkitError, match="lacks or repeats 'e'"):
        searched(problem, "k2", order=list("abcd"))
    with pytest.raises(DbnkitError, match="against the arc 'e -> a'"):
        searched(problem_of(diamond(), require="e -> a"), "k2", order=list("abcde"))


def test_greedy_never_removes_an_arc():
    found = links_of(searched(problem_of(diamond(), start="a -> e"), "greedy").best)
    assert found & {(0, 4), (4, 0)}


@pytest.mark.parametrize("name", ["pc", "ic"])
@pytest.mark.parametrize("kind", ["discrete", "continuous", "mixed"])
def test_independence_finds_the_class_in_any_order_of_columns(name, kind):
    data = diamond(kind)
    for order in ("abcde", "edcba", "caebd"):
        found = dbnkit.learn_structure(data.select(order), search=name, workers=1)
        assert dbnkit.compare(DIAMOND, found).shd == 0


@given(st.sampled_from([3, 60]), st.integers(0, 999))
def test_the_g_test_matches_scipy(states, seed):
    x, y, z = np.random.default_rng(seed).integers([[3], [states], [4]], size=(3, 90))
    statistic = freedom = 0
    for state in range(4):
        table = stats.contingency.crosstab(x[z == state], y[z == state]).count
        test = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood")
        statistic, freedom = statistic + test.statistic, freedom + test.dof
    data = Dataset.from_arrays({"x": x, "y": y, "z": z}, states={"y": states})
    found = IndependenceTests(Columns(data)).log_p_values(0, np.array([1, 2]), [(2,)])
    assert found[0] == pytest.approx([stats.chi2.logsf(statistic, freedom), -np.inf])


@given(st.data())
def test_repair_drops_only_arcs_that_would_close_a_cycle(data):
    problem = problem_of(diamond(count=10), require="a -> b")
    links = data.draw(st.sets(st.sampled_from(free_links(problem))))
    graph = repaired(problem, links, np.random.default_rng(0))
    Structure(problem.candidates.families(graph))
    assert {(0, 1)} <= links_of(graph) <= links | {(0, 1)}
    assert all(child in ancestors(graph, parent) for parent, child in links - links_of(graph))


def test_rank_probabilities_fall_and_sum_to_one():
    assert rank_probabilities(4) == pytest.approx(np.diff(np.sqrt([0, 1, 2, 3, 4])) / 2)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("ga", {"population": 1}, "at least 2"),
        ("pso", {"neighbourhood": "rings"}, "Did you mean 'ring'"),
        ("pso", {"inertia": 2}, "from 0 to 1"),
        ("metropolis", {"chains": 0}, "at least 1"),
        ("pc", {"alpha": 5}, "between 0 and 1"),
    ],
)
def test_bad_settings_are_refused(name, settings, message):
    with pytest.raises(DbnkitError, match=message):
        searched(problem_of(diamond(count=10)), name, **settings)
