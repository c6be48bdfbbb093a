"""Turning any set of arcs into a graph that obeys the rules, and drawing such graphs."""

from collections.abc import Iterable, Sequence

import numpy as np

from dbnkit.search.problem import Problem, ancestors
from dbnkit.structure.candidates import Graph

Link = tuple[int, int]
"""A parent and its child, by number."""


def links_of(graph: Graph) -> set[Link]:
    return {(parent, child) for child, parents in enumerate(graph) for parent in parents}


def free_links(problem: Problem) -> list[Link]:
    """The arcs that a graph may have or lack."""
    children, parents = np.nonzero(problem.rules.allowed)
    required = links_of(problem.rules.required)
    settled = required | {link[::-1] for link in required}
    links = zip(parents.tolist(), children.tolist(), strict=True)
    return [link for link in links if link not in settled]


def random_graph(problem: Problem, free: Sequence[Link], rng: np.random.Generator) -> Graph:
    """A graph with up to about two parents a variable."""
    count = rng.integers(min(len(free), 2 * problem.size) + 1)
    return repaired(problem, [free[i] for i in rng.choice(len(free), count, replace=False)], rng)


def repaired(problem: Problem, links: Iterable[Link], rng: np.random.Generator) -> Graph:
    """The graph of these allowed arcs, with what the rules demand and without what they bar."""
    rules = problem.rules
    families = [set(parents) for parents in rules.required]
    for parent, child in links:
        families[child].add(parent)
    kept = list(rules.required)
    for child, parents in enumerate(families):
        for choice in rules.one_of[child]:
            chosen = int(rng.choice(sorted(choice & parents or choice)))
            if choice.isdisjoint(kept[child]):
                kept[child] += (chosen,)
                parents.add(chosen)
        if (excess := len(parents) - rules.max_parents) > 0:
            parents.difference_update(rng.permutation(sorted(parents - {*kept[child]}))[:excess])
    graph = _acyclic(families, kept, rng)
    if any(rules.one_of) and not all(map(rules.admits, range(problem.size), graph)):
        return problem.start
    return graph


def _acyclic(
    families: list[set[int]], kept: Sequence[Sequence[int]], rng: np.random.Generator
) -> Graph:
    """Drop only arcs that would close a cycle, by choice those with the most paths through them.

    Listing every cycle, as the thesis does, takes exponential time.
    """
    tangled = _tangled(families)
    if not tangled:
        return tuple(tuple(sorted(parents)) for parents in families)
    links = [(p, child) for child in sorted(tangled) for p in sorted(families[child] & tangled)]
    entering, leaving = [0] * len(families), [0] * len(families)
    for parent, child in links:
        leaving[parent] += 1
        entering[child] += 1
    priorities = [
        (parent in kept[child], -entering[parent] * leaving[child], tie)
        for (parent, child), tie in zip(links, rng.random(len(links)).tolist(), strict=True)
    ]
    graph = [tuple(f - tangled if c in tangled else f) for c, f in enumerate(families)]
    for _, (parent, child) in sorted(zip(priorities, links, strict=True), reverse=True):
        if child not in ancestors(graph, parent):
            graph[child] += (parent,)
    return tuple(tuple(sorted(parents)) for parents in graph)


def _tangled(families: list[set[int]]) -> set[int]:
    """The variables on a cycle or below one."""
    tangled = set(range(len(families)))
    while clear := [child for child in tangled if tangled.isdisjoint(families[child])]:
        tangled.difference_update(clear)
    return tangled
