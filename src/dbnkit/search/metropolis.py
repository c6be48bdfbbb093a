"""Wallace and Korb's sampler of totally ordered models (Box 5): a graph with an order that fits it.

With much data the posterior has peaks that one chain never leaves, so hotter chains run beside the
one that is counted, and trade places with it (parallel tempering).
"""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

from dbnkit.search.base import Run, as_graph, check_range
from dbnkit.search.hc import climb
from dbnkit.search.moves import Walk
from dbnkit.search.problem import Problem, ancestors
from dbnkit.search.repair import Link, free_links, links_of
from dbnkit.structure.candidates import Graph, Parents, toggled

_STEPS = 10  # Of each chain between two trades.
_HOTTEST_GAIN = 1.0  # What the average arc gains, in nats, at the highest temperature.


def search(
    problem: Problem, run: Run, *, iterations: int = 1000, chains: int = 10, burn_in: float = 0.2
) -> Iterator[Graph]:
    """Sample models in proportion to the exponential of their score, and count their arcs.

    An iteration proposes about as many changes to each chain as there are possible arcs, from 30
    to 200. The first `burn_in` share of the iterations is not counted.
    """
    check_range(1, iterations=iterations, chains=chains)
    check_range(0, 0.99, burn_in=burn_in)
    memory = run.memory
    if "chains" not in memory:
        yield from climb(Walk(problem, run.best))
        order = sorted(range(problem.size), key=lambda child: len(ancestors(run.best, child)))
        gain = problem.total(run.best) - problem.total(problem.start)
        memory["hottest"] = max(2.0, gain / max(1, len(links_of(run.best))) / _HOTTEST_GAIN)
        memory |= {"chains": [(order, run.best)] * chains, "done": 0, "samples": 0, "visits": []}
    sampler = _Sampler(problem, run.rng, run.best)
    ladder = [_Chain(sampler, order, as_graph(graph)) for order, graph in memory["chains"]]
    coolness = np.geomspace(1, 1 / memory["hottest"], len(ladder)).tolist()
    visits = {(parent, child): count for parent, child, count in memory["visits"]}
    while memory["done"] < iterations:
        for _ in range(min(max(len(sampler.free), 30), 200) // _STEPS):
            sampler.advance(ladder, coolness)
            if memory["done"] >= int(burn_in * iterations):
                memory["samples"] += 1
                for link in links_of(tuple(ladder[0].parents)):
                    visits[link] = visits.get(link, 0) + 1
        memory["done"] += 1
        memory["chains"] = [(list(chain.order), tuple(chain.parents)) for chain in ladder]
        memory["visits"] = [(*link, count) for link, count in visits.items()]
        run.confidence = {link: count / memory["samples"] for link, count in visits.items()}
        yield sampler.best


class _Sampler:
    """What the chains share: the proposals, the families' scores and the best graph met."""

    def __init__(self, problem: Problem, rng: np.random.Generator, best: Graph) -> None:
        self.problem, self.rng, self.family = problem, rng, cache(problem.family)
        self.best, self.best_score = best, problem.total(best)
        self.free: list[Link] = free_links(problem)
        self.options: list[list[int]] = [[] for _ in range(problem.size)]
        for parent, child in self.free:
            self.options[child].append(parent)
        # Heat melts the penalties too, so hot chains pay this for an arc, or they would fill up.
        self.arc_price = math.log(len(problem.candidates.nodes))

    def advance(self, ladder: list["_Chain"], coolness: list[float]) -> None:
        draws = self.rng.random((len(ladder), _STEPS, 4))
        draws[..., 3] = np.log1p(-draws[..., 3])
        for chain, beta, steps in zip(ladder, coolness, draws.tolist(), strict=True):
            for kind, first, second, threshold in steps:
                chain.step(kind, first, second, threshold, beta)
        thresholds = np.log1p(-self.rng.random(len(ladder))).tolist()
        for rung in reversed(range(len(ladder) - 1)):
            cool, hot = ladder[rung : rung + 2]
            rise = hot.score - cool.score + self.arc_price * (hot.arcs - cool.arcs)
            if (coolness[rung] - coolness[rung + 1]) * rise >= thresholds[rung]:
                ladder[rung : rung + 2] = hot, cool


class _Chain:
    def __init__(self, sampler: _Sampler, order: list[int], graph: Graph) -> None:
        self.sampler, self.order, self.parents = sampler, list(order), list(graph)
        self.places = [-1] * len(sampler.problem.candidates.nodes)
        for place, variable in enumerate(order):
            self.places[variable] = place
        self.score, self.arcs = sampler.problem.total(graph), len(links_of(graph))

    def step(self, kind: float, first: float, second: float, threshold: float, beta: float) -> None:
        """One of the box's three changes. Each is proposed as often as the one that undoes it."""
        free = self.sampler.free
        if kind < 1 / 3:
            if len(self.order) > 1:
                self._swap(int(first * (len(self.order) - 1)), threshold, beta)
        elif free:
            parent, child = free[int(first * len(free))]
            options = self.sampler.options[child]
            other = options[int(second * len(options))] if kind > 2 / 3 else parent
            if max(self.places[parent], self.places[other]) < self.places[child]:
                parents = toggled(self.parents[child], parent)
                parents = parents if other == parent else toggled(parents, other)
                self._accept([(child, parents)], threshold, beta)

    def _swap(self, place: int, threshold: float, beta: float) -> None:
        early, late = self.order[place : place + 2]
        if early in self.parents[late]:
            pairs = (late, early), (early, late)
            reversal = [(child, toggled(self.parents[child], node)) for child, node in pairs]
            if not self._accept(reversal, threshold, beta):
                return
        self.order[place : place + 2] = late, early
        self.places[early], self.places[late] = place + 1, place

    def _accept(self, changes: list[tuple[int, Parents]], threshold: float, beta: float) -> bool:
        sampler, gain, added = self.sampler, 0.0, 0
        sampler.problem.structures_scored += 1
        for child, parents in changes:
            gain += sampler.family(child, parents) - sampler.family(child, self.parents[child])
            added += len(parents) - len(self.parents[child])
        if not beta * gain - (1 - beta) * sampler.arc_price * added >= threshold:
            return False
        for child, parents in changes:
            self.parents[child] = parents
        self.score, self.arcs = self.score + gain, self.arcs + added
        if self.score > sampler.best_score + sampler.problem.tolerance:
            sampler.best, sampler.best_score = tuple(self.parents), self.score
        return True
