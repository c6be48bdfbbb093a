"""Fitting the families that the data holds in full, which needs no inference."""

from collections.abc import Collection
from functools import cache, partial

import numpy as np

from dbnkit.data.cases import Cases
from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data, Shards, gathered
from dbnkit.data.variable import MISSING
from dbnkit.distributions.base import Distribution, Prior, Tabular
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.table import Table
from dbnkit.learning.parameters import (
    Place,
    Statistics,
    added,
    complete_statistics,
    leaves_of,
    maximise,
    stage_cases,
    tied_groups,
    with_leaves,
)
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats, Mask
from dbnkit.runtime.workers import Workers, parallel_map


def observed_families(network: Network, data: Data) -> list[str]:
    """The variables that can be fitted by counting: whole families, tied to no others."""

    @cache
    def whole(name: str) -> bool:
        if isinstance(data, Shards):
            return name not in data.gaps
        column = data.columns[name]
        lacking = column.min() == MISSING if column.dtype.kind == "i" else np.isnan(column).any()
        return name not in data.soft and not lacking

    def countable(name: str) -> bool:
        stages = [stage.distribution for stage in network[name].stages()]
        members = {name, *(node.name for each in stages for node in each.parents)}
        # Backing off deals with a missing parent.
        needed = {name} if network[name].backs_off else members
        return members <= data.variables.keys() and all(map(whole, needed))

    names = set(filter(countable, network))
    ties = [{place.name for place in group} for group in tied_groups(leaves_of(network))]
    while loose := [tie for tie in ties if tie & names and tie - names]:
        names.difference_update(*loose)
    return [name for name in network if name in names]


def ruled_out(
    network: Network, names: Collection[str], free: frozenset[Place], data: Dataset
) -> Mask:
    """Which sequences these families forbid, whatever values their free parameters take."""
    possible = np.ones(data.sequence_count, dtype=bool)
    for name in names:
        static = network[name].static
        for stage, (each, cases) in enumerate(stage_cases(network, data, name)):
            adapts = Place(name, stage, 0) in free and isinstance(each, Table)
            if not adapts and (isinstance(each, Tabular) or each.leaves() != (each,)):
                unfit = _most_lenient(each, name, stage, free).log_prob(cases.values, cases.parents)
                entries = np.arange(len(data.columns[name]))[cases.where][np.isneginf(unfit)]
                possible[entries if static else data.offsets.searchsorted(entries, "right") - 1] = 0
        if name in network.final:
            last = data.columns[name] if static else data.columns[name][data.offsets[1:] - 1]
            possible &= network.final[name][last] > 0
    return ~possible


def _most_lenient(
    each: Distribution, name: str, stage: int, free: frozenset[Place]
) -> Distribution:
    """The distribution without the zeros that counting would fill."""
    return each.with_leaves(
        [
            leaf.update(np.ones(leaf.statistics_size), Prior())
            if isinstance(leaf, Tabular) and Place(name, stage, index) in free
            else leaf
            for index, leaf in enumerate(each.leaves())
        ]
    )


def fit_observed(
    network: Network,
    data: Data,
    names: Collection[str],
    free: frozenset[Place],
    prior: Prior,
    workers: Workers,
) -> tuple[Network, float]:
    """The network with these families fitted, and their log-likelihood."""
    kinds = (leaf for p, leaf in leaves_of(network).items() if p in free and p.name in names)
    if isinstance(data, Shards) and all(isinstance(leaf, Tabular | Gaussian) for leaf in kinds):
        return _fit_on_shards(network, data, names, free, prior)
    data = gathered(data, "Fitting a back-off distribution or a tree")
    counted = [name for name in names if not _estimates_itself(network[name])]
    statistics = _statistics(network, counted, workers, data)
    estimates = {
        place: each.estimate(cases, prior, workers)
        for name in names
        for stage, (each, cases) in enumerate(stage_cases(network, data, name))
        if (place := Place(name, stage, 0)) in free
        and place not in statistics
        and len(cases.values)
    }
    network = maximise(with_leaves(network, estimates), statistics, free, prior)
    known = {place: each.estimated_log_likelihood for place, each in estimates.items()}
    return network, sum(_log_likelihood(network, data, name, statistics, known) for name in names)


def _fit_on_shards(
    network: Network, data: Shards, names: Collection[str], free: frozenset[Place], prior: Prior
) -> tuple[Network, float]:
    """As in `Gaussian.estimate`, a second pass takes the moments about the right means."""
    changing = [name for name in names if name in {place.name for place in free}]
    for counted in (changing, [name for name in changing if not data.variables[name].discrete]):
        if counted:
            statistics = data.parts.total(partial(_statistics, network, counted, 1), added)
            network = maximise(network, statistics, free, prior)
    return network, data.parts.total(partial(_shard_log_likelihood, network, names))


def _statistics(
    network: Network, names: Collection[str], workers: Workers, data: Dataset
) -> Statistics:
    parts = parallel_map(partial(complete_statistics, network, data), names, workers)
    return {place: values for part in parts for place, values in part.items()}


def _shard_log_likelihood(network: Network, names: Collection[str], data: Dataset) -> float:
    return sum(_log_likelihood(network, data, name, {}, {}) for name in names)


def _estimates_itself(distribution: Distribution) -> bool:
    """Whether `estimate` can do more than one update from statistics, and shares with no other."""
    return not any(
        isinstance(each, Tabular) or each.tie is not None or each.leaves() != (each,)
        for each, _, _ in distribution.stages()
    )


def _log_likelihood(
    network: Network,
    data: Dataset,
    name: str,
    statistics: Statistics,
    known: dict[Place, float | None],
) -> float:
    total = sum(
        known.get(Place(name, stage, 0))
        or _stage_log_likelihood(each, cases, statistics.get(Place(name, stage, 0)))
        for stage, (each, cases) in enumerate(stage_cases(network, data, name))
    )
    if name in network.final:
        last = slice(None) if network[name].static else data.offsets[1:] - 1
        total += float(np.log(network.final[name][data.columns[name][last]]).sum())
    return total


def _stage_log_likelihood(each: Distribution, cases: Cases, counts: Floats | None) -> float:
    if isinstance(each, Tabular) and counts is not None:
        return float(counts[counts > 0] @ np.log(each.cells.ravel()[counts > 0]))
    return float(each.log_prob(cases.values, cases.parents).sum())
