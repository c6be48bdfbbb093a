"""A search over orders of the variables, in which each takes its parents from those before it.

Moving one variable can turn many arcs at once, which is how it leaves the local optima of hill
climbing. It follows the best order score search of Andrews, Ramsey and others (2023).
"""

import math
from typing import NamedTuple

import numpy as np

from dbnkit.runtime.arrays import Floats
from dbnkit.search.problem import Problem
from dbnkit.search.shortlists import Shortlists
from dbnkit.structure.candidates import Graph, Parents, toggled

REACH = 4
"""A variable is moved no further once this many steps have lost since its best place."""


class _Family:
    """Parents, with the nodes worth adding or removing, best first, and where each leads."""

    __slots__ = "following", "options", "parents", "value"

    def __init__(self, problem: Problem, child: int, parents: Parents, gains: Floats) -> None:
        useful = np.flatnonzero(gains > problem.tolerance)
        ranks = np.round(gains[useful] / -problem.tolerance)
        self.options: list[int] = useful[np.argsort(ranks, kind="stable")].tolist()
        self.parents, self.value = parents, problem.value(child, parents)
        self.following: dict[int, _Family] = {}


class _Choice(NamedTuple):
    """A child's parents, and the nodes whose side of the child decided them."""

    value: float
    parents: Parents
    decisive: set[int]


class Order:
    def __init__(self, shortlists: Shortlists, graph: Graph, rng: np.random.Generator) -> None:
        problem, self._shortlists, self._gains = shortlists.problem, shortlists, shortlists.gains
        self.problem, self.rng, self.size = problem, rng, problem.size
        shortlists.widen(graph)
        self._families: list[dict[Parents, _Family]] = [{} for _ in graph]
        self._fixed = [self._fixed_parents(child, parents) for child, parents in enumerate(graph)]
        self._roots = [[self._family(child, fixed)] for child, fixed in enumerate(self._fixed)]
        self._tied: list[set[int]] = [set(fixed) for fixed in self._fixed]
        for child, fixed in enumerate(self._fixed):
            for parent in fixed:
                if parent < self.size:
                    self._tied[parent].add(child)
        self._places = [-math.inf] * len(problem.candidates.nodes)
        self._choices = [_Choice(0.0, (), set())] * self.size
        self._watchers: list[set[int]] = [set() for _ in self._places]
        self.arrange(graph)

    @property
    def graph(self) -> Graph:
        return tuple(choice.parents for choice in self._choices)

    @property
    def total(self) -> float:
        return math.fsum(choice.value for choice in self._choices)

    def arrange(self, graph: Graph) -> None:
        """Take a random order in which the graph's arcs point forward."""
        placed: dict[int, None] = {}
        waiting = self.rng.permutation(self.size).tolist()
        while waiting:
            variable = waiting[-1]
            earlier = {*graph[variable], *self._fixed[variable]}
            if unplaced := [each for each in earlier if each < self.size and each not in placed]:
                waiting.append(unplaced[self.rng.integers(len(unplaced))])
            else:
                placed[waiting.pop()] = None
        self._number(list(placed))
        for child in range(self.size):
            self._settle(child)

    def move(self, variable: int) -> float:
        """Move a variable to its best place, or any that ties with it, and give the gain."""
        home = self._places[variable]
        stops = [(0.0, home), *self._stops(variable, -1), *self._stops(variable, 1)]
        most = max(stops)[0]
        best = [place for gain, place in stops if gain >= most - self.problem.tolerance]
        self._place(variable, best[self.rng.integers(len(best))])
        return most

    def adopt(self, graph: Graph) -> None:
        """Take an order that suits the graph, and remember the families that climbing misses."""
        for child in self._shortlists.widen(graph):
            self._families[child] = {}
            self._roots[child] = [self._family(child, root.parents) for root in self._roots[child]]
        self.arrange(graph)
        for child, parents in enumerate(graph):
            self._offer(child, parents, self._choices[child].value)

    def look_ahead(self, child: int, breadth: int) -> None:
        """Find families two changes away, such as parents that are of use only together."""
        problem = self.problem
        own = self._choices[child].parents
        for parents in dict.fromkeys([own, *(toggled(own, parent) for parent in own)]):
            if not set(parents).issuperset(self._fixed[child]):
                continue
            gains = self._gains(child, parents)
            losing = np.flatnonzero((gains <= problem.tolerance) & (gains > -np.inf))
            for first in losing[np.argsort(-gains[losing], kind="stable")][:breadth].tolist():
                between = self._family(child, toggled(parents, first))
                for second in between.options[:2]:
                    if second != first and second not in between.parents:
                        alone = max(0.0, gains[second]) + problem.value(child, parents)
                        self._offer(child, toggled(between.parents, second), alone)

    def shake(self, count: int) -> None:
        """Move some variables to places that are not their best."""
        for variable in self.rng.integers(self.size, size=count).tolist():
            if stops := [*self._stops(variable, -1), *self._stops(variable, 1)]:
                self._place(variable, stops[self.rng.integers(len(stops))][1])

    def _offer(self, child: int, parents: Parents, to_beat: float) -> None:
        if self.problem.value(child, parents) > to_beat + self.problem.tolerance:
            family = self._family(child, parents)
            if family not in self._roots[child] and set(parents).issuperset(self._fixed[child]):
                self._roots[child].append(family)
                self._settle(child)

    def _place(self, variable: int, place: float) -> None:
        if place != self._places[variable]:
            self._places[variable] = place
            self._number(sorted(range(self.size), key=self._places.__getitem__))
            for child in (variable, *self._watchers[variable]):
                self._settle(child)

    def _stops(self, variable: int, direction: int) -> list[tuple[float, float]]:
        """The gain at each place in this direction where some variable's parents may change."""
        places, watchers = self._places, self._watchers[variable]
        home, own = places[variable], self._choices[variable]
        others_gain, tied = 0.0, self._tied[variable]
        stops: list[tuple[float, float]] = []
        leading, idle = 0.0, 0
        while idle < REACH:
            here = places[variable]
            ahead = [
                (distance, other)
                for other in watchers | own.decisive | tied
                if other < self.size and (distance := (places[other] - here) * direction) > 0
            ]
            if not ahead or (other := min(ahead)[1]) in tied:
                break
            places[variable] = places[other] + direction / 2
            if other in watchers:
                others_gain += self._choose(other).value - self._choices[other].value
            if other in own.decisive:
                own = self._choose(variable)
            gain = others_gain + own.value - self._choices[variable].value
            if gain < (stops[-1][0] if stops else 0.0) - self.problem.tolerance:
                idle += 1
            elif gain > leading:
                leading, idle = gain, 0
            stops.append((gain, places[variable]))
        places[variable] = home
        return stops

    def _choose(self, child: int) -> _Choice:
        """The best family reached by climbing from a root, through nodes before the child."""
        places, decisive = self._places, set[int]()
        best, place = self._roots[child][0], places[child]
        for root in self._roots[child]:
            decisive.update(root.parents)
            if all(places[parent] < place for parent in root.parents):
                top = self._climb(child, root, decisive)
                best = top if top.value > best.value + self.problem.tolerance else best
        return _Choice(best.value, best.parents, decisive)

    def _climb(self, child: int, family: _Family, decisive: set[int]) -> _Family:
        places = self._places
        place = places[child]
        while True:
            for node in family.options:
                decisive.add(node)
                if places[node] < place:
                    break
            else:
                return family
            if node not in family.following:
                family.following[node] = self._family(child, toggled(family.parents, node))
            family = family.following[node]

    def _settle(self, child: int) -> None:
        old, new = self._choices[child], self._choose(child)
        for node in old.decisive - new.decisive:
            self._watchers[node].discard(child)
        for node in new.decisive - old.decisive:
            self._watchers[node].add(child)
        self._choices[child] = new

    def _number(self, order: list[int]) -> None:
        for place, variable in enumerate(order):
            self._places[variable] = place

    def _family(self, child: int, parents: Parents) -> _Family:
        known = self._families[child]
        if parents not in known:
            known[parents] = _Family(self.problem, child, parents, self._gains(child, parents))
        return known[parents]

    def _fixed_parents(self, child: int, parents: Parents) -> Parents:
        """The parents that must stay before the child, for the rules to hold in every order."""
        rules = self.problem.rules
        if self.problem.is_costly(child, parents):
            return parents
        chosen = (min(choice.intersection(parents)) for choice in rules.one_of[child])
        return tuple(sorted({*rules.required[child], *chosen}))
