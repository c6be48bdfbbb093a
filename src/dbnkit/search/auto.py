"""The default search."""

from collections.abc import Iterator

from dbnkit.search.base import Run
from dbnkit.search.frugal import settle_costly_arcs
from dbnkit.search.hc import climb
from dbnkit.search.moves import Walk
from dbnkit.search.orders import Order
from dbnkit.search.problem import Problem
from dbnkit.structure.candidates import Graph


def search(problem: Problem, run: Run, *, patience: int = 3) -> Iterator[Graph]:
    """Climb, search the orders of the variables, and lastly settle the arcs that are slow to score.

    The order search ends after `patience` sweeps over the variables that find nothing better.
    """
    yield from climb(Walk(problem, run.best, frugal=True))
    order = Order(problem, run.best, run.rng)
    best, idle = -float("inf"), 0
    while idle < patience:
        for variable in run.rng.permutation(problem.size).tolist():
            if order.move(variable) > problem.tolerance:
                yield order.graph
        idle = 0 if order.total > best + problem.tolerance else idle + 1
        best = max(best, order.total)
        yield from climb(Walk(problem, order.graph, frugal=True))
        order.arrange(order.graph)
    yield from settle_costly_arcs(problem, run.best)
