"""Choosing the arcs that are slow to score, with as few evaluations as will do."""

import heapq
import math
from collections.abc import Iterator

import numpy as np

from dbnkit.search.problem import Problem, ancestors
from dbnkit.structure.candidates import Graph, Parents, toggled


def settle_costly_arcs(problem: Problem, start: Graph) -> Iterator[Graph]:
    """Give each child its own past, add the other arcs greedily, and drop what became idle."""
    graph = list(start)
    for step in (_own_past, _add_lazily, _prune):
        for _ in step(problem, graph):
            yield tuple(graph)


def _own_past(problem: Problem, graph: list[Parents]) -> Iterator[None]:
    """It comes first, since a context must be judged beside it. A lag that fails ends it."""
    for child in range(problem.size):
        for node in np.flatnonzero(problem.costly[child] & problem.rules.allowed[child]).tolist():
            if problem.candidates.variable_of[node] == child and node not in graph[child]:
                if _gain(problem, graph, child, node) <= problem.tolerance:
                    break
                graph[child] = toggled(graph[child], node)
                yield


def _add_lazily(problem: Problem, graph: list[Parents]) -> Iterator[None]:
    """Gains shrink as parents are added, so an old gain is worked out again only if it leads."""
    candidates = problem.candidates
    queue: list[tuple[float, int, int, Parents | None]] = [
        (-math.inf, child, node, None)
        for child, node in np.argwhere(problem.costly & problem.rules.allowed).tolist()
        if node not in graph[child]
        and (candidates.variable_of[node], candidates.names[child]) != (child, candidates.word)
    ]
    while queue:
        _, child, node, judged_beside = heapq.heappop(queue)
        if node < problem.size and child in ancestors(graph, node):
            continue
        if judged_beside == graph[child]:
            graph[child] = toggled(graph[child], node)
        elif (gain := _gain(problem, graph, child, node)) > problem.tolerance:
            heapq.heappush(queue, (-gain, child, node, graph[child]))
        yield


def _prune(problem: Problem, graph: list[Parents]) -> Iterator[None]:
    for child in range(problem.size):
        while problem.is_costly(child, graph[child]):
            gain, node = max((_gain(problem, graph, child, node), node) for node in graph[child])
            if gain <= problem.tolerance:
                break
            graph[child] = toggled(graph[child], node)
            yield


def _gain(problem: Problem, graph: list[Parents], child: int, node: int) -> float:
    problem.structures_scored += 1
    return problem.family(child, toggled(graph[child], node)) - problem.family(child, graph[child])
