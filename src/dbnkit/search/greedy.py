"""Lam and Bacchus's search (Box 3), which adds and reverses arcs but never removes one."""

from collections.abc import Iterator

from dbnkit.search.base import Run
from dbnkit.search.moves import Move, Walk
from dbnkit.search.problem import Problem, ancestors
from dbnkit.search.repair import links_of
from dbnkit.structure.candidates import Graph, toggled


def search(problem: Problem, run: Run) -> Iterator[Graph]:
    """Add the arc that gains most, then reverse each that gains by it, until no addition gains."""
    walk = Walk(problem, run.best)
    yield walk.graph
    while True:
        present = [Move(0.0, child, parent, False) for parent, child in links_of(walk.graph)]
        addition = walk.best_move_but(present)
        if addition is None or addition.gain <= problem.tolerance:
            return
        walk.make(addition)
        for parent, child in sorted(links_of(walk.graph)):
            if parent < problem.size:
                _reverse_if_better(walk, parent, child)
        yield walk.graph


def _reverse_if_better(walk: Walk, parent: int, child: int) -> None:
    gain = walk.gains[child, parent] + walk.gains[parent, child]
    if gain > walk.problem.tolerance:
        without = list(walk.graph)
        without[child] = toggled(without[child], parent)
        if parent not in ancestors(without, child):
            walk.make(Move(gain, child, parent, reverse=True))
