"""The thesis's particle swarm (Box 10). A position is a graph; a velocity adds and removes arcs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from dbnkit.runtime.errors import unknown_name
from dbnkit.search.base import Run, as_graph, check_range
from dbnkit.search.problem import Problem
from dbnkit.search.repair import Link, free_links, links_of, random_graph, repaired
from dbnkit.search.restarts import with_restarts
from dbnkit.structure.candidates import Graph

_REACH = {"ring": 1 / 8, "star": 1 / 2}  # The share of the swarm that a particle sees on each side.

Velocity = list[tuple[int, int, bool]]
"""Parents and children, each with whether the arc is added or removed."""


class Particle(NamedTuple):
    position: Graph
    velocity: Velocity
    best: Graph
    best_score: float


def search(
    problem: Problem,
    run: Run,
    *,
    particles: int = 40,
    neighbourhood: str = "ring",
    inertia: float = 0.3,
    cognitive: float = 1.0,
    social: float = 1.0,
    turbulence: float = 0.7,
    iterations: int = 10_000,
    patience: int | None = None,
    restarts: int = 5,
) -> Iterator[Graph]:
    """Draw each particle towards its own best position and that of its neighbours.

    In a `ring` those are a quarter of the swarm, and in a `star` all of it. With probability
    `turbulence` a move also changes a random arc, or no arc that the swarm has lost could return.
    """
    check_range(2, particles=particles)
    check_range(0, 1, inertia=inertia, cognitive=cognitive, social=social, turbulence=turbulence)
    if neighbourhood not in _REACH:
        raise unknown_name("neighbourhood", neighbourhood, _REACH)
    reach = max(1, round(particles * _REACH[neighbourhood]))
    free = free_links(problem)
    flight = _Flight(problem, run.rng, free, inertia, cognitive, social, turbulence)

    def attempt(state: dict[str, Any]) -> Iterator[tuple[float, Graph]]:
        if "swarm" not in state:
            graphs = [random_graph(problem, free, run.rng) for _ in range(particles - 1)]
            state["swarm"] = [flight.launched(graph) for graph in (problem.start, *graphs)]
        swarm = [
            Particle(as_graph(position), list(map(tuple, velocity)), as_graph(best), float(score))
            for position, velocity, best, score in state["swarm"]
        ]
        while True:
            state["swarm"] = swarm
            yield max((particle.best_score, particle.best) for particle in swarm)
            bests = [(particle.best_score, particle.best) for particle in swarm] * 3
            swarm = [
                flight.moved(particle, max(bests[place - reach : place + reach + 1])[1])
                for place, particle in enumerate(swarm, start=len(swarm))
            ]

    if patience is None:
        patience = min(len(free) + 2, 30 + len(free) // 20)
    yield from with_restarts(
        problem, run, attempt, iterations=iterations, patience=patience, restarts=restarts
    )


@attrs.frozen
class _Flight:
    problem: Problem
    rng: np.random.Generator
    free: list[Link]
    inertia: float
    cognitive: float
    social: float
    turbulence: float

    def launched(self, graph: Graph) -> Particle:
        velocity = _difference(random_graph(self.problem, self.free, self.rng), graph)
        return Particle(graph, velocity, graph, self.problem.total(graph))

    def moved(self, particle: Particle, guide: Graph) -> Particle:
        own, shared, stirred = self.rng.random(3).tolist()
        velocity = [
            *self._portion(particle.velocity, self.inertia),
            *self._portion(_difference(particle.best, particle.position), self.cognitive * own),
            *self._portion(_difference(guide, particle.position), self.social * shared),
        ]
        if self.free and stirred < self.turbulence:
            parent, child = self.free[int(self.rng.random() * len(self.free))]
            velocity.append((parent, child, parent not in particle.position[child]))
        links = links_of(particle.position)
        for parent, child, added in velocity:
            links -= {(parent, child), (child, parent)} if added else {(parent, child)}
            if added:
                links.add((parent, child))
        position = repaired(self.problem, links, self.rng)
        score = self.problem.total(position)
        # A tie moves the best too, which lets it drift among equivalent structures.
        if score >= particle.best_score - self.problem.tolerance:
            return Particle(position, velocity, position, max(score, particle.best_score))
        return particle._replace(position=position, velocity=velocity)

    def _portion(self, velocity: Velocity, share: float) -> Velocity:
        draws = self.rng.random(len(velocity)).tolist()
        return [change for change, draw in zip(velocity, draws, strict=True) if draw < share]


def _difference(target: Graph, position: Graph) -> Velocity:
    """The velocity that takes `position` to `target`."""
    return [
        (parent, child, parent in wanted)
        for child, (wanted, present) in enumerate(zip(target, position, strict=True))
        if wanted != present
        for parent in sorted({*wanted} ^ {*present})
    ]
