import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dbnkit
from dbnkit.counting.columns import Columns
from dbnkit.scores.base import FamilyScore
from dbnkit.scores.bic import Bic
from dbnkit.scores.counted import CountScore
from dbnkit.scores.registry import make_score
from dbnkit.search import shortlists
from dbnkit.search.base import Clock, new_run, run_search
from dbnkit.search.hc import climb
from dbnkit.search.moves import Walk
from dbnkit.search.problem import Problem, ancestors
from dbnkit.search.registry import make_search
from dbnkit.search.sprint import sprint
from dbnkit.structure.candidates import toggled
from dbnkit.structure.constraints import Constraints

SEARCHES = ["hc", "tabu", "auto", "exact"]
seeds = st.integers(0, 10_000)


def random_data(seed, size, rows=400):
    rng, columns = np.random.default_rng(seed), []
    for child in range(size):
        parents = [columns[i] for i in rng.permutation(child)[:2]]
        table = rng.dirichlet([0.5] * 3, (3,) * len(parents)).cumsum(axis=-1)
        columns.append((rng.random((rows, 1)) > table[tuple(parents)][..., :2]).sum(axis=-1))
    return dbnkit.Dataset.from_arrays({f"v{i}": columns[i] for i in rng.permutation(size)})


def random_problem(seed, size, score="bic", lags=0, **constraints):
    columns = Columns(random_data(seed, size), lags, first=lags)
    return Problem(make_score(score, columns), Constraints(**constraints))


def solve(name, problem):
    return run_search(make_search(name), problem, new_run(problem))


def acyclic(graph):
    return not any(child in ancestors(graph, child) for child in range(len(graph)))


def best_by_enumeration(problem):
    earlier = range(problem.size, len(problem.candidates.nodes))

    def best_family(child, before):
        nodes = [*sorted(before), *earlier]
        families = (f for k in range(len(nodes) + 1) for f in itertools.combinations(nodes, k))
        return max(problem.family(child, family) for family in families)

    return max(
        sum(best_family(child, order[:place]) for place, child in enumerate(order))
        for order in itertools.permutations(range(problem.size))
    )


CONSTRAINTS = [
    {},
    {"max_parents": 1},
    {"require": ["v2 -> v0"], "forbid": ["v0 -> v1", "v1 -> *"]},
    {"one_of": (("v0", ("v1", "v2")), ("v1", ("v0", "v2"))), "max_parents": 2},
    {"log_odds": {("v0", "v2"): 30.0}, "other_log_odds": -4.0},
]


@given(seeds, st.sampled_from(["bic", "bde"]), st.sampled_from(CONSTRAINTS), st.integers(0, 1))
def test_exact_equals_enumeration(seed, score, constraints, lags):
    problem = random_problem(seed, 5 - 2 * lags, score, lags, **constraints)
    assert problem.total(solve("exact", problem).best) == pytest.approx(
        best_by_enumeration(problem)
    )


@given(seeds, st.sampled_from(SEARCHES), st.sampled_from(CONSTRAINTS))
def test_no_single_move_improves_a_result(seed, name, constraints):
    problem = random_problem(seed, 6, **constraints)
    run = solve(name, problem)
    best = problem.total(run.best)
    assert acyclic(run.best)
    assert math.isfinite(best)
    assert run.trace[-1].best_score == pytest.approx(best)
    assert [c.best_score for c in run.trace] == sorted(c.best_score for c in run.trace)
    for child, parent in itertools.permutations(range(6), 2):
        graph = list(run.best)
        graph[child] = toggled(graph[child], parent)
        assert not acyclic(graph) or problem.total(graph) < best + 1e-6
        if parent in run.best[child]:
            graph[parent] = toggled(graph[parent], child)
            assert not acyclic(graph) or problem.total(graph) < best + 1e-6


def test_auto_nearly_always_finds_the_optimum_and_hill_climbing_does_not():
    hits = dict.fromkeys(["hc", "auto"], 0)
    for seed in range(12):
        problem = random_problem(seed, 9)
        optimum = problem.total(solve("exact", problem).best)
        for name in hits:
            hits[name] += problem.total(solve(name, problem).best) > optimum - 1e-6
    assert hits["hc"] < 11 <= hits["auto"]


def test_exact_refuses_too_many_variables():
    with pytest.raises(dbnkit.DbnkitError, match="at most 25 variables"):
        solve("exact", random_problem(0, 26))


def walked(problem):
    return run_search(lambda p, run: climb(Walk(p, run.best)), problem, new_run(problem))


@given(
    seeds,
    st.sampled_from(["bic", "aic", "bde", "k2", "mdl", "mml"]),
    st.sampled_from([{}, {"max_parents": 0}, {"max_parents": 1}, {"forbid": ["v1 -> *"]}]),
    st.integers(0, 1),
)
def test_a_sprint_makes_the_moves_of_a_walk(seed, score, constraints, lags):
    problem, fresh = (random_problem(seed, 6, score, lags, **constraints) for _ in range(2))
    run, expected = new_run(problem), walked(fresh)
    finished = sprint(problem, run)
    scores = [[each.best_score for each in r.trace] for r in (run, expected)]
    assert scores[0]
    assert scores[0] == pytest.approx(scores[1][: len(scores[0])])
    assert finished == (run.best == expected.best)
    for child, parents in enumerate(run.best):
        for family in (parents, *(toggled(parents, parent) for parent in parents)):
            assert problem.score(child, family) == pytest.approx(fresh.score.compute(child, family))


class ByParents(CountScore):
    def penalty(self, configurations, states, cases, parent_count):
        return parent_count**2


def test_a_walk_takes_over_where_families_outgrow_a_sprint():
    problem, fresh, third = (Problem(ByParents(Columns(random_data(0, 9)))) for _ in range(3))
    run = new_run(third)
    assert not sprint(third, run)
    assert any(run.best)
    assert solve("hc", problem).best == walked(fresh).best != run.best


def test_hill_climbing_uses_a_subclass_that_scores_in_its_own_way():
    class NoArcs(Bic):
        neighbours = FamilyScore.neighbours

        def compute(self, child, parents):
            return super().compute(child, parents) - 1e6 * len(parents)

    assert not any(solve("hc", Problem(NoArcs(Columns(random_data(0, 5))))).best)


@pytest.mark.filterwarnings("error")
def test_a_pole_of_a_penalty_at_a_family_never_met_gives_no_warning():
    class Corrected(CountScore):
        def penalty(self, configurations, states, cases, parent_count):
            return configurations * (states - 1) * cases / abs(cases - configurations)

    assert any(solve("hc", Problem(Corrected(Columns(random_data(0, 4))))).best)


def test_hill_climbing_that_starts_out_of_time_stops_after_one_iteration():
    problem = random_problem(0, 5)
    run = run_search(make_search("hc"), problem, new_run(problem), Clock(deadline=0))
    assert (run.finished, len(run.trace)) == (False, 1)


def test_a_vast_limit_on_the_parents_is_no_limit():
    limited = random_problem(0, 5, max_parents=10**30)
    assert solve("hc", limited).best == solve("hc", random_problem(0, 5)).best


def test_an_interrupt_keeps_the_best_so_far():
    def interrupted(problem, run):
        yield from itertools.islice(make_search("tabu")(problem, run), 3)
        raise KeyboardInterrupt

    problem, clock = random_problem(0, 8), Clock()
    run = run_search(interrupted, problem, new_run(problem), clock)
    assert (sum(map(len, run.best)), run.finished, clock.expired) == (2, False, True)


@pytest.mark.parametrize("search", SEARCHES)
def test_a_stopped_search_resumes_from_its_snapshot(search, tmp_path):
    data, options = random_data(1, 7), {"search": search, "lags": 0, "snapshot": tmp_path / "state"}
    with pytest.warns(dbnkit.DbnkitWarning, match="stopped early"):
        stopped = dbnkit.learn_structure(data, time_limit=0, **options).history.search
    resumed = dbnkit.learn_structure(data, **options).history.search
    assert (stopped.finished, resumed.finished) == (False, True)
    assert resumed.trace[: len(stopped.trace)] == stopped.trace
    assert resumed.score == dbnkit.learn_structure(data, search=search, lags=0).history.search.score
    assert dbnkit.learn_structure(data, **options).history.search == resumed


def test_a_snapshot_of_another_search_is_refused(tmp_path):
    dbnkit.learn_structure(random_data(1, 4), lags=0, snapshot=tmp_path / "state")
    for seed, options in ((2, {}), (1, {"max_parents": 1})):
        with pytest.raises(dbnkit.DbnkitError, match="other data or options"):
            dbnkit.learn_structure(
                random_data(seed, 4), lags=0, snapshot=tmp_path / "state", **options
            )


@given(st.integers(0, 400), st.binary(min_size=1, max_size=8))
def test_a_damaged_snapshot_is_refused_and_left_alone(tmp_path_factory, place, junk):
    path, data = tmp_path_factory.mktemp("snapshot") / "state", random_data(1, 3)
    dbnkit.learn_structure(data, search="hc", snapshot=path)
    damaged = path.read_bytes()[:place] + junk
    path.write_bytes(damaged)
    with pytest.raises(dbnkit.DbnkitError, match="damaged"):
        dbnkit.learn_structure(data, search="hc", snapshot=path)
    assert path.read_bytes() == damaged


def test_shortlists_lose_little_and_leave_no_better_move(monkeypatch):
    whole = solve("auto", random_problem(0, 40)).trace[-1].best_score
    for name, value in (("MANY_NODES", 10), ("BEST_ALONE", 6), ("BEST_BESIDE", 2)):
        monkeypatch.setattr(shortlists, name, value)
    problem = random_problem(0, 40)
    run = solve("auto", problem)
    assert acyclic(run.best)
    assert run.trace[-1].best_score == pytest.approx(whole, rel=2e-3)
    assert Walk(problem, run.best).best_move().gain <= problem.tolerance


@given(seeds)
def test_a_walk_offers_the_move_that_a_fresh_one_would(seed):
    problem = random_problem(seed, 6, lags=1)
    walk, recent = Walk(problem, problem.start), []
    for _ in range(25):
        for barred in ((), recent[-4:]):
            move = walk.best_move_but(barred)
            assert move == Walk(problem, walk.graph).best_move_but(barred)
        walk.make(move)
        recent.append(move)
