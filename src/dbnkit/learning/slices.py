"""Searching complete data: the transition network, and then that of the first step."""

import time
from functools import partial
from typing import NamedTuple

import attrs

from dbnkit.counting.columns import has_words
from dbnkit.data.shards import Data
from dbnkit.learning.options import Options
from dbnkit.learning.shuffling import chance_arcs
from dbnkit.scores.base import FamilyScore
from dbnkit.search.base import Clock, Run, new_run, run_search
from dbnkit.search.problem import Problem
from dbnkit.search.registry import make_search
from dbnkit.search.snapshot import Snapshot
from dbnkit.structure.candidates import Graph, Parents
from dbnkit.structure.constraints import ANY, Constraints
from dbnkit.structure.node import Arc
from dbnkit.structure.structure import Families, Structure

LEAST_SEQUENCES = 30


class Found(NamedTuple):
    """A structure, and the transition network's search."""

    structure: Structure
    problem: Problem
    run: Run


class Job:
    """The searches that one call makes, which share a time limit and a snapshot."""

    def __init__(self, data: Data, options: Options) -> None:
        self.seed, self.clock = options.seed, Clock()
        if options.time_limit is not None:
            self.clock.deadline = time.monotonic() + options.time_limit
        self.snapshot = None
        if options.snapshot is not None:
            self.snapshot = Snapshot(options.snapshot, data, options)
        self.finished = True

    def search(self, name: str, problem: Problem, options: Options) -> Run:
        search = make_search(options.search, **options.search_settings)
        run = new_run(problem, self.seed)
        # What follows a stopped search rests on its result, so it is not worth resuming.
        if self.snapshot is None or not self.finished:
            run_search(search, problem, run, self.clock)
        else:
            self.snapshot.restore(name, run)
            run_search(search, problem, run, self.clock, partial(self.snapshot.save, name))
        run.best = problem.without_constants(run.best)
        self.finished &= run.finished
        return run


def transition_problem(data: Data, options: Options) -> Problem:
    """The search problem of the arcs that are the same at every step."""
    lags = options.lags_for(data)
    score = options.scorer(data, lags, first=0 if has_words(data) else lags)
    return Problem(score, options.constraints(score.candidates))


def find_structure(
    problem: Problem, options: Options, job: Job, name: str, *, final: bool = False
) -> Found:
    """A `final` search by the default score also puts its static parents to the test."""
    run, candidates = job.search(name, problem, options), problem.candidates
    tested = final and job.finished and options.score == "auto"
    if tested and (barred := chance_arcs(problem, run.best, options)):
        forbid = (*problem.constraints.forbid, *barred)
        problem = Problem(problem.score, attrs.evolve(problem.constraints, forbid=forbid))
        run = job.search(f"{name}, again", problem, options)
    initial = _first_step(problem, run.best, options, job, name) if problem.columns.first else {}
    structure = Structure(candidates.families(run.best), static=candidates.static, initial=initial)
    return Found(structure, problem, run)


def _first_step(later: Problem, graph: Graph, options: Options, job: Job, name: str) -> Families:
    """The parents at the first step, of the variables that need a distribution of their own."""
    data, candidates, size = later.columns.given, later.candidates, later.size
    first, everywhere = options.scorer(data, 0, 0, 1), options.scorer(data, 0, 0)
    rest = options.scorer(data, 0, 1)
    present = [tuple(parent for parent in parents if parent < size) for parents in graph]
    own = {
        child
        for child, parents in enumerate(graph)
        if candidates.names[child] not in candidates.static
        and not later.is_costly(child, parents)
        and (parents != present[child] or _starts_apart(child, parents, first, rest, everywhere))
    }
    require: list[Arc] = []
    forbid: list[Arc] = []
    for child, variable in enumerate(candidates.names):
        kept = later.rules.required[child] if child in own else present[child]
        require += [candidates.arc(parent, child) for parent in kept if parent < size]
        if child in own:
            barred = ~later.rules.allowed[child, :size]
            forbid += [candidates.arc(parent, child) for parent in barred.nonzero()[0].tolist()]
        else:
            forbid.append((ANY, variable))
    constraints = Constraints(
        require=require,
        forbid=forbid,
        one_of=later.constraints.one_of,
        max_parents=later.rules.max_parents,
    )
    # The settings may name earlier steps, which the first step lacks.
    plain = attrs.evolve(options, search="auto", search_settings={})
    best = job.search(f"{name}, first step", Problem(first, constraints), plain).best
    return {candidates.names[child]: candidates.family(child, best[child]) for child in sorted(own)}


def _starts_apart(
    child: int, parents: Parents, first: FamilyScore, rest: FamilyScore, everywhere: FamilyScore
) -> bool:
    """Whether a variable that ignores the past is still distributed otherwise at the first step."""
    # Few cases make a distribution look cheap, so a handful of sequences cannot decide this.
    if first.columns.given.sequence_count < LEAST_SEQUENCES:
        return False
    apart = max(first(child, parents), first(child, ())) + rest(child, parents)
    return apart + everywhere.arc_log_odds(child) > everywhere(child, parents)
