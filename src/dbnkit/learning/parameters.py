"""The M step: a network's parameters, where they are, and their update from statistics."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from dbnkit.data.cases import Cases
from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data
from dbnkit.distributions.base import Distribution, Prior, chained
from dbnkit.distributions.switching import by_leaf
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.errors import DbnkitError


class Place(NamedTuple):
    """Where a network keeps one set of parameters."""

    name: str
    stage: int
    leaf: int


Statistics = dict[Place, Floats]


def leaves_of(network: Network) -> dict[Place, Distribution]:
    return {
        Place(name, stage, index): leaf
        for name, distribution in network.distributions.items()
        for stage, (each, _, _) in enumerate(distribution.stages())
        for index, leaf in enumerate(each.leaves())
    }


def with_leaves(network: Network, changed: Mapping[Place, Distribution]) -> Network:
    def rebuilt(name: str, stage: int, each: Distribution) -> Distribution:
        leaves = enumerate(each.leaves())
        return each.with_leaves([changed.get(Place(name, stage, i), leaf) for i, leaf in leaves])

    distributions = {
        name: chained(
            [rebuilt(name, k, s.distribution) for k, s in enumerate(network[name].stages())]
        )
        for name in {place.name for place in changed}
    }
    return network.with_distributions(distributions) if changed else network


def free_places(network: Network, freeze: Iterable[str] = ()) -> frozenset[Place]:
    """The parameters that fitting may change. Freezing one of a tie freezes all."""
    names = {network.variable(name).name for name in freeze}
    leaves = leaves_of(network)
    stages = {name: list(network[name].stages()) for name in network}
    frozen = {
        place
        for place, leaf in leaves.items()
        if leaf.frozen or place.name in names or stages[place.name][place.stage].distribution.frozen
    }
    ties = {leaves[place].tie for place in frozen} - {None}
    return frozenset(p for p, leaf in leaves.items() if p not in frozen and leaf.tie not in ties)


def tied_groups(leaves: Mapping[Place, Distribution]) -> list[list[Place]]:
    """The places, gathered by the parameters that they share."""
    groups: dict[str | Place, list[Place]] = defaultdict(list)
    for place, leaf in leaves.items():
        groups[place if leaf.tie is None else leaf.tie].append(place)
    return list(groups.values())


def check_ties(network: Network) -> None:
    leaves = leaves_of(network)
    for first, *others in tied_groups(leaves):
        for other in others:
            if not _same_parameters(leaves[first], leaves[other]):
                raise DbnkitError(
                    f"'{first.name}' and '{other.name}' have the tie '{leaves[first].tie}', so "
                    "they need distributions of one kind and shape, with the same values or none."
                )


def _same_parameters(one: Distribution, other: Distribution) -> bool:
    return (
        type(one) is type(other)
        and one.statistics_size == other.statistics_size > 0
        and all(
            np.array_equal(value, getattr(other, name))
            for name, value in attrs.asdict(one, recurse=False).items()
            if isinstance(value, np.ndarray)
        )
    )


def stage_cases(network: Network, data: Data, name: str) -> list[tuple[Distribution, Cases]]:
    """Each stage of a variable's distribution, with the cases that it governs."""
    stages = network[name].stages()
    return [(each, Cases(data, name, each.parents, first, stop)) for each, first, stop in stages]


def by_place(network: Network, name: str, per_stage: Sequence[Floats]) -> Statistics:
    return {
        Place(name, stage, index): part
        for stage, (each, _, _) in enumerate(network[name].stages())
        if each.statistics_size
        for index, (_, part) in enumerate(by_leaf(each, per_stage[stage]))
    }


def complete_statistics(network: Network, data: Dataset, name: str) -> Statistics:
    """The statistics of a variable whose family the data holds in full."""
    per_stage = [
        each.statistics(cases.values, cases.parents) if each.statistics_size else np.zeros(0)
        for each, cases in stage_cases(network, data, name)
    ]
    return by_place(network, name, per_stage)


def added(one: Statistics, other: Statistics) -> Statistics:
    """The statistics of two parts of the data together."""
    return one | {place: one.get(place, 0) + values for place, values in other.items()}


def maximise(
    network: Network, statistics: Statistics, free: frozenset[Place], prior: Prior
) -> Network:
    """The network with the best parameters at each free place that has statistics."""
    leaves = {p: leaf for p, leaf in leaves_of(network).items() if p in free and p in statistics}
    changed = {}
    for group in tied_groups(leaves):
        pooled = sum((statistics[place] for place in group[1:]), statistics[group[0]])
        for place in group:
            if (updated := leaves[place].update(pooled, prior)) is not leaves[place]:
                changed[place] = updated
    return with_leaves(network, changed)


def log_prior(network: Network, free: frozenset[Place], prior: Prior) -> float:
    if not prior.ess and not prior.shrinkage:
        return 0.0
    leaves = {place: leaf for place, leaf in leaves_of(network).items() if place in free}
    return sum(leaves[group[0]].log_prior(prior) for group in tied_groups(leaves))
