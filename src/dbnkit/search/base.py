"""Running any search: its trace, stopping it early, and resuming it from a snapshot.

A search is a generator `search(problem, run, *, settings)`. It yields an acyclic graph that obeys
the rules after each iteration, and the best of those is the result.
"""

import math
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import compress
from operator import ne
from typing import Any

import attrs
import numpy as np

from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.progress import stage
from dbnkit.search.problem import Problem
from dbnkit.structure.candidates import Graph
from dbnkit.structure.history import Checkpoint

SECONDS_BETWEEN_SNAPSHOTS = 30.0


@attrs.define
class Run:
    """The state of a search. A snapshot holds all of it."""

    best: Graph
    """The best graph so far, from which a search starts or resumes."""
    seed: int = 0
    memory: dict[str, Any] = attrs.field(factory=dict)
    """What else the search needs to resume. Arrays and tuples come back as lists."""
    confidence: dict[tuple[int, int], float] = attrs.field(factory=dict)
    """The posterior probability of each parent and child, if the search finds it."""
    trace: list[Checkpoint] = attrs.field(factory=list)
    finished: bool = False

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


Search = Callable[[Problem, Run], Iterator[Graph]]


@attrs.define
class Clock:
    """Says when to stop. The searches of one job share it, so that one Ctrl-C stops them all."""

    deadline: float = math.inf

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self.deadline

    def stop(self) -> None:
        self.deadline = -math.inf


def check_range(least: float, most: float = math.inf, **settings: float) -> None:
    for name, value in settings.items():
        if not least <= value <= most:
            bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
            raise DbnkitError(f"The setting '{name}' must be {bounds}, not {value}.")


def as_graph(lists: Any) -> Graph:
    """A graph that came back from a snapshot."""
    return tuple(map(tuple, lists))


def new_run(problem: Problem, seed: int = 0) -> Run:
    return Run(problem.start, seed)


def run_search(
    search: Search,
    problem: Problem,
    run: Run,
    clock: Clock | None = None,
    save: Callable[[Run], None] = lambda run: None,
) -> Run:
    """Carry `run` on until the search ends, the time is up or the user presses Ctrl-C."""
    clock = clock or Clock()
    if run.finished:
        return run
    problem.structures_scored = run.trace[-1].structures_scored if run.trace else 0
    problem.out_of_time = clock.expired
    keeper, saved = _Keeper(problem, run), time.monotonic()
    try:
        with stage("Searching for the structure") as advance:
            for graph in search(problem, run):
                keeper.offer(graph)
                advance(1)
                if clock.expired:
                    break
                if time.monotonic() > saved + SECONDS_BETWEEN_SNAPSHOTS:
                    save(run)
                    saved = time.monotonic()
            else:
                if not run.trace:
                    keeper.offer(run.best)
                run.finished = True
    except KeyboardInterrupt:
        clock.stop()
    save(run)
    return run


class _Keeper:
    """Keeps the best graph and the trace, scoring only the families that changed."""

    def __init__(self, problem: Problem, run: Run) -> None:
        self.problem, self.run = problem, run
        self.children = range(problem.size)
        self.graph: Graph | tuple[None, ...] = (None,) * problem.size
        self.scores = [0.0] * problem.size

    def offer(self, graph: Graph) -> None:
        for child in compress(self.children, map(ne, self.graph, graph)):
            self.scores[child] = self.problem.family(child, graph[child])
        self.graph, trace = graph, self.run.trace
        total = math.fsum(self.scores)
        if trace and total <= trace[-1].best_score + self.problem.tolerance:
            total = trace[-1].best_score
        else:
            self.run.best = graph
        trace.append(Checkpoint(len(trace), self.problem.structures_scored, total))
