"""The default search."""

from collections.abc import Iterator

from dbnkit.search.base import Run, check_range
from dbnkit.search.frugal import settle_costly_arcs
from dbnkit.search.hc import climb
from dbnkit.search.moves import Walk
from dbnkit.search.orders import Order
from dbnkit.search.problem import Problem
from dbnkit.search.shortlists import Shortlists
from dbnkit.search.tabu import wander
from dbnkit.structure.candidates import Graph

SPARE_WORK = 2e8
"""Cases times candidate parents times variables. A smaller problem is searched harder."""
MOST_SHAKES = 20


def search(problem: Problem, run: Run, *, patience: int = 2) -> Iterator[Graph]:
    """Search arcs, then orders of the variables, and lastly the arcs that are slow to score.

    The order search ends after `patience` sweeps over the variables that find nothing better.
    """
    check_range(0, patience=patience)
    shortlists = Shortlists(problem)
    yield from wander(Walk(problem, run.best, shortlists.gains))
    yield from climb(Walk(problem, run.best, problem.frugal_gains))
    order = Order(shortlists, run.best, run.rng)
    cases = problem.columns.given.step_count
    spare = int(SPARE_WORK / (problem.rules.allowed.size * (cases + 5000)))
    yield from _improve(order, run, patience, breadth=1 + min(spare, 6))
    for _ in range(min(spare, MOST_SHAKES, problem.size * patience)):
        order.shake(2 + problem.size // 5)
        yield from _improve(order, run, patience=1, breadth=min(spare, 6))
    yield from settle_costly_arcs(problem, run.best)


def _improve(order: Order, run: Run, patience: int, breadth: int) -> Iterator[Graph]:
    problem, idle = order.problem, 0
    best = order.total
    while idle < patience:
        for variable in run.rng.permutation(problem.size).tolist():
            order.look_ahead(variable, breadth)
            if order.move(variable) > problem.tolerance:
                yield order.graph
        *_, top = climb(Walk(problem, order.graph, problem.frugal_gains))
        yield top
        order.adopt(top)
        idle = 0 if order.total > best + problem.tolerance else idle + 1
        best = max(best, order.total)
    order.adopt(run.best)
