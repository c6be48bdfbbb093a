"""Hill climbing."""

from collections.abc import Iterator

from dbnkit.search.base import Run
from dbnkit.search.moves import Walk
from dbnkit.search.problem import Problem
from dbnkit.search.sprint import sprint
from dbnkit.structure.candidates import Graph


def search(problem: Problem, run: Run) -> Iterator[Graph]:
    """Add, remove or reverse the arc that gains most, until none gains."""
    if not sprint(problem, run):
        yield from climb(Walk(problem, run.best))


def climb(walk: Walk) -> Iterator[Graph]:
    yield walk.graph
    while (move := walk.best_move()) and move.gain > walk.problem.tolerance:
        walk.make(move)
        yield walk.graph
