"""Cooper and Herskovits's search (Box 2), which needs an order of the variables."""

from collections.abc import Iterator, Sequence

import numpy as np

from dbnkit.runtime.arrays import Mask
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.search.base import Run
from dbnkit.search.problem import Problem
from dbnkit.structure.candidates import Graph, toggled
from dbnkit.structure.constraints import child_number


def search(problem: Problem, run: Run, *, order: Sequence[str] | str = ()) -> Iterator[Graph]:
    """Give each variable the best of the nodes before it as a parent, until none gains.

    Without an `order` the columns' own is taken, as far as the constraints allow.
    """
    earlier = precedence(problem, order)
    graph = list(run.best)
    yield tuple(graph)
    for child in range(problem.size):
        while True:
            gains = np.where(earlier[child], problem.gains(child, graph[child]), -np.inf)
            gains[list(graph[child])] = -np.inf
            if gains.max() <= problem.tolerance:
                break
            best = int(np.argmax(gains >= gains.max() - problem.tolerance))
            graph[child] = toggled(graph[child], best)
            yield tuple(graph)


def precedence(problem: Problem, order: Sequence[str] = ()) -> Mask:
    """Which nodes (columns) come before each variable (rows). Earlier steps always do."""
    places = np.full(len(problem.candidates.nodes), -1)
    places[_given(problem, order) if order else natural_order(problem)] = range(problem.size)
    earlier: Mask = places < places[: problem.size, None]
    for child, parents in enumerate(problem.start):
        for parent in parents:
            if not earlier[child, parent]:
                arc = " -> ".join(problem.candidates.arc(parent, child))
                raise DbnkitError(
                    f"The order goes against the arc '{arc}', which the search must start with. "
                    "Change the order or the constraints."
                )
    return earlier


def natural_order(problem: Problem) -> list[int]:
    """The columns' order, but for the starting arcs and the arcs allowed only one way."""
    allowed = problem.rules.allowed[:, : problem.size]
    keys = list(zip((allowed & ~allowed.T).sum(axis=1).tolist(), range(problem.size), strict=True))
    order: list[int] = []
    waiting = {child: {p for p in ps if p < problem.size} for child, ps in enumerate(problem.start)}
    while waiting:
        first = min((child for child in waiting if not waiting[child]), key=keys.__getitem__)
        order.append(first)
        del waiting[first]
        for parents in waiting.values():
            parents.discard(first)
    return order


def _given(problem: Problem, order: Sequence[str]) -> list[int]:
    names = [name.strip() for name in order.split(",")] if isinstance(order, str) else order
    numbers = [child_number(problem.candidates, name) for name in names]
    if faulty := [name for i, name in enumerate(problem.candidates.names) if numbers.count(i) != 1]:
        raise DbnkitError(
            f"The order lacks or repeats {listing(faulty)}. List every variable once."
        )
    return numbers
