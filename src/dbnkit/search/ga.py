"""The thesis's genetic algorithm (Box 9).

A genome has a symbol for each pair of nodes: no arc, or an arc either way. Only arcs are stored.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from dbnkit.runtime.arrays import Floats
from dbnkit.search.base import Run, as_graph, check_range
from dbnkit.search.problem import Problem
from dbnkit.search.repair import Link, free_links, links_of, random_graph, repaired
from dbnkit.search.restarts import with_restarts
from dbnkit.structure.candidates import Graph

_GENES_PER_SYMBOL = 100  # Of the distance within which organisms count as identical.

Genome = dict[Link, Link]
"""The arc of each pair that has one. A pair has its lower number first."""


class Organism(NamedTuple):
    score: float
    graph: Graph
    genome: Genome


def search(
    problem: Problem,
    run: Run,
    *,
    population: int = 30,
    mutation_rate: float = 0.8,
    best_mutation_rate: float = 0.6,
    similarity: int | None = None,
    iterations: int = 100_000,
    patience: int | None = None,
    restarts: int = 7,
) -> Iterator[Graph]:
    """Evolve a population by crossover and mutation.

    Of two organisms that differ in at most `similarity` symbols the worse one dies; by default
    that is one symbol in 100, and at most 2. The default `patience` grows with the genome.
    """
    check_range(2, population=population)
    check_range(0, 1, mutation_rate=mutation_rate)
    check_range(0, 0.99, best_mutation_rate=best_mutation_rate)
    check_range(0, similarity=similarity or 0)
    free = free_links(problem)
    genes = defaultdict(list)
    for link in free:
        genes[_pair(link)].append(link)
    if similarity is None:
        similarity = min(2, len(genes) // _GENES_PER_SYMBOL)
    breeder = _Breeder(problem, run.rng, list(genes.values()), mutation_rate, best_mutation_rate)

    def attempt(state: dict[str, Any]) -> Iterator[tuple[float, Graph]]:
        if "graphs" not in state:
            state["graphs"] = [random_graph(problem, free, run.rng) for _ in range(population - 1)]
            state["graphs"].append(problem.start)
        born = [breeder.organism(as_graph(graph)) for graph in state["graphs"]]
        living: list[Organism] = []
        while True:
            living = _survivors(living, born, population, similarity)
            state["graphs"] = [organism.graph for organism in living]
            yield living[0].score, living[0].graph
            born = breeder.offspring(living)

    if patience is None:
        patience = min(10 * len(genes) + 1, 500 + len(genes))
    yield from with_restarts(
        problem, run, attempt, iterations=iterations, patience=patience, restarts=restarts
    )


def rank_probabilities(count: int) -> Floats:
    """The chance of being chosen at each rank, the best first."""
    return np.diff(np.sqrt(np.arange(count + 1) / count))


@attrs.frozen
class _Breeder:
    problem: Problem
    rng: np.random.Generator
    genes: list[list[Link]]
    """The arcs that each pair may have."""
    mutation_rate: float
    best_mutation_rate: float

    def organism(self, graph: Graph) -> Organism:
        genome = {_pair(link): link for link in links_of(graph)}
        return Organism(self.problem.total(graph), graph, genome)

    def offspring(self, living: list[Organism]) -> list[Organism]:
        """Steps 3 to 5 of the box. `living` is in order of rank."""
        ranks = rank_probabilities(len(living)).cumsum()[:-1].searchsorted(self.rng.random(2))
        genomes = self._crossed(*(living[rank].genome for rank in ranks))
        drawn = [living[int(share * len(living))].genome for share in self.rng.random(2)]
        genomes += [self._mutated(each) for each in (*genomes, *drawn) if self._mutates()]
        best = living[0].genome
        while True:
            if self._mutates():
                genomes.append(best := self._mutated(best))
            if self.rng.random() >= self.best_mutation_rate:
                break
        return [self.organism(repaired(self.problem, g.values(), self.rng)) for g in genomes]

    def _mutates(self) -> bool:
        return bool(self.genes) and self.rng.random() < self.mutation_rate

    def _crossed(self, first: Genome, second: Genome) -> list[Genome]:
        """Each child takes a random mask of symbols from one parent, the rest from the other."""
        children = [dict(first), dict(second)]
        pairs = _differences(first, second)
        for pair, share in zip(sorted(pairs), self.rng.random(len(pairs)), strict=True):
            if share < 0.5:
                for child, source in zip(children, (second, first), strict=True):
                    child.pop(pair, None)
                    if pair in source:
                        child[pair] = source[pair]
        return children

    def _mutated(self, genome: Genome) -> Genome:
        links = self.genes[int(self.rng.random() * len(self.genes))]
        pair, mutant = _pair(links[0]), dict(genome)
        present = mutant.pop(pair, None)
        others = [symbol for symbol in (*links, None) if symbol != present]
        if link := others[int(self.rng.random() * len(others))]:
            mutant[pair] = link
        return mutant


def _survivors(
    living: list[Organism], born: list[Organism], population: int, similarity: int
) -> list[Organism]:
    """The best, in order of rank, without those that are much like a better one."""
    for new in born:
        if len(living) < population or new.score > living[-1].score:
            alike = [old for old in living if _alike(old, new, similarity)]
            if all(old.score < new.score for old in alike):
                others = [old for old in living if old not in alike]
                living = sorted([*others, new], key=lambda each: -each.score)[:population]
    return living


def _alike(one: Organism, other: Organism, similarity: int) -> bool:
    if not similarity:
        return one.graph == other.graph
    if abs(len(one.genome) - len(other.genome)) > similarity:
        return False
    return len(_differences(one.genome, other.genome)) <= similarity


def _differences(first: Genome, second: Genome) -> set[Link]:
    return {pair for pair, _ in first.items() ^ second.items()}


def _pair(link: Link) -> Link:
    return link if link[0] < link[1] else (link[1], link[0])
