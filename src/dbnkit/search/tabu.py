"""Tabu search."""

from collections import deque
from collections.abc import Iterator

from dbnkit.search.base import Run, check_range
from dbnkit.search.hc import climb
from dbnkit.search.moves import Move, Walk
from dbnkit.search.problem import Problem
from dbnkit.structure.candidates import Graph

TENURE, PATIENCE = 30, 100


def search(
    problem: Problem, run: Run, *, tenure: int = TENURE, patience: int = PATIENCE
) -> Iterator[Graph]:
    """Climb, then go on downhill without touching the arcs of the last `tenure` moves.

    It ends after `patience` moves that find nothing better.
    """
    check_range(1, tenure=tenure)
    check_range(0, patience=patience)
    yield from wander(Walk(problem, run.best), tenure, patience)


def wander(walk: Walk, tenure: int = TENURE, patience: int = PATIENCE) -> Iterator[Graph]:
    problem = walk.problem
    yield from climb(walk)
    # A small network has few arcs to bar.
    recent: deque[Move] = deque(maxlen=min(tenure, problem.size))
    shortfall, idle = 0.0, 0
    while idle < patience:
        move = walk.best_move()
        if move and move.gain <= shortfall + problem.tolerance:
            move = walk.best_move_but(recent)
        if move is None:
            return
        walk.make(move)
        recent.append(move)
        shortfall, idle = shortfall - move.gain, idle + 1
        if shortfall < -problem.tolerance:
            shortfall, idle = 0.0, 0
        yield walk.graph
