"""Directing a skeleton: colliders by tests, then what follows, then the rest in some valid way."""

from collections.abc import Iterator

import numpy as np

from dbnkit.search.base import Run
from dbnkit.search.repair import repaired
from dbnkit.search.skeleton import Separation, Skeleton
from dbnkit.structure.candidates import Graph, toggled
from dbnkit.structure.node import Node
from dbnkit.structure.pattern import Pattern


def concluded(skeleton: Skeleton, thinning: Iterator[None], run: Run) -> Iterator[Graph]:
    """Carry out the tests, and end with the graph that they imply."""
    for _ in thinning:
        yield run.best
    graph = _directed(skeleton, run.rng)
    # The tests decide, even where the score would prefer the starting graph.
    run.trace.clear()
    yield graph


def _directed(skeleton: Skeleton, rng: np.random.Generator) -> Graph:
    problem, possible = skeleton.problem, skeleton.possible
    nodes, numbers = problem.candidates.nodes, problem.candidates.numbers
    links = np.argwhere(possible).tolist()
    pattern = Pattern((nodes[parent], nodes[child]) for child, parent in links)
    for child, parent in links:
        if parent >= problem.size or not possible[parent, child]:
            pattern.direct(nodes[parent], nodes[child])
    for _, one, middle, other in sorted(_colliders(skeleton, pattern)):
        if not (pattern.reaches(middle, one) or pattern.reaches(middle, other)):
            pattern.direct(one, middle)
            pattern.direct(other, middle)
    pattern.propagate()
    while edges := pattern.open_edges():
        one, other = edges[0]
        pattern.direct(*((other, one) if pattern.reaches(other, one) else (one, other)))
        pattern.propagate()
    arcs = [(numbers[p], numbers[child]) for child, ps in pattern.parents.items() for p in ps]
    return repaired(problem, arcs, rng)


def _colliders(
    skeleton: Skeleton, pattern: Pattern[Node]
) -> Iterator[tuple[float, Node, Node, Node]]:
    """The triples whose ends become dependent given the middle, each with the log p-value."""
    numbers = skeleton.problem.candidates.numbers
    for one, middle, other in pattern.unshielded_triples():
        ends = sorted((numbers[one], numbers[other]))
        separation = skeleton.separations.get((ends[0], ends[1]))
        if not separation or numbers[middle] in separation.given:
            continue
        if not pattern.undirected[middle] & {one, other} or pattern.children[middle] & {one, other}:
            continue
        tested = np.array([separation.other])
        given = toggled(separation.given, numbers[middle])
        log_p = float(skeleton.tests.log_p_values(separation.variable, tested, [given])[0, 0])
        if log_p < skeleton.log_alpha and not _screens(skeleton, numbers[middle], separation):
            yield log_p, one, middle, other


def _screens(skeleton: Skeleton, middle: int, separation: Separation) -> bool:
    """Whether the middle with one other neighbour separates the ends, which no collider would."""
    ends = separation.variable, separation.other
    for variable, other in (ends, ends[::-1]):
        if variable < skeleton.problem.size and skeleton.problem.rules.allowed[variable, other]:
            nodes = np.flatnonzero(skeleton.possible[variable]).tolist()
            if middle in nodes and len(nodes) > 1:
                sets = [toggled((middle,), node) for node in nodes if node != middle]
                log_p = skeleton.tests.log_p_values(variable, np.array([other]), sets)
                if log_p.max() > skeleton.log_alpha:
                    return True
    return False
