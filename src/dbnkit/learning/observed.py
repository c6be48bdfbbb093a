"""Fitting the families that the data holds in full, which needs no inference."""

from collections.abc import Collection
from functools import partial
from operator import or_

import numpy as np

from dbnkit.data.cases import Cases
from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import (
    Data,
    LedIn,
    Shards,
    gap_names,
    parts_of,
    with_lead_in,
    workers_within,
)
from dbnkit.data.variable import MISSING
from dbnkit.distributions.base import Distribution, Prior, Tabular
from dbnkit.distributions.smoothing.cache import CACHE_NODE, WINDOW, has_cache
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
from dbnkit.runtime.workers import Workers, at_home, parallel_map


def observed_families(network: Network, data: Data) -> list[str]:
    """The variables that can be fitted by counting: whole families, tied to no others."""
    needs = {}
    for name in network:
        stages = [stage.distribution for stage in network[name].stages()]
        members = {name, *(node.name for each in stages for node in each.parents)}
        if members <= data.variables.keys():  # Backing off deals with a missing parent.
            needs[name] = {name} if network[name].backs_off else members
    lacking = {*_gaps(data, set().union(*needs.values())), *data.soft}
    names = {name for name, needed in needs.items() if lacking.isdisjoint(needed)}
    ties = [{place.name for place in group} for group in tied_groups(leaves_of(network))]
    while loose := [tie for tie in ties if tie & names and tie - names]:
        names.difference_update(*loose)
    return [name for name in network if name in names]


def _gaps(data: Data, among: set[str]) -> list[str]:
    """The variables that are somewhere missing, and not merely of a state that is unseen."""
    names = gap_names(data, among)
    return names and list(parts_of(data).total(partial(_missing, names), or_))


def _missing(names: Collection[str], data: Dataset) -> set[str]:
    columns = {name: data.columns[name] for name in names}
    return {name for name, each in columns.items() if each.ndim > 1 or (each == MISSING).any()}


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
    # As in `Gaussian.estimate`, a second pass takes the moments about the right means.
    twice = [n for n in names if isinstance(data, Shards) and not data.variables[n].discrete]
    counted = [name for name in names if name in twice or not _estimates_itself(network[name])]
    parts, statistics = parts_of(data), {}
    for family_names in filter(None, (twice, counted)):
        task = partial(_statistics, network, family_names, workers_within(data, workers))
        statistics = parts.total(task, added)
        network = maximise(network, statistics, free, prior)
    estimates = {
        place: each.estimate(cases, prior, at_home(workers))
        for name in names
        for stage, (each, cases) in enumerate(stage_cases(network, data, name))
        if (place := Place(name, stage, 0)) in free
        and place not in statistics
        and cases.parts.total(_case_count)
    }
    network = with_leaves(network, estimates)
    known = {place: each.estimated_log_likelihood for place, each in estimates.items()}
    return network, _log_likelihood(network, data, names, statistics, known)


def _case_count(cases: Cases) -> int:
    return len(cases.values)


def _statistics(
    network: Network, names: Collection[str], workers: Workers, data: Dataset
) -> Statistics:
    parts = parallel_map(partial(complete_statistics, network, data), names, workers)
    return {place: values for part in parts for place, values in part.items()}


def _estimates_itself(distribution: Distribution) -> bool:
    """Whether `estimate` can do more than one update from statistics, and shares with no other."""
    return not any(
        isinstance(each, Tabular) or each.tie is not None or each.leaves() != (each,)
        for each, _, _ in distribution.stages()
    )


def _log_likelihood(
    network: Network,
    data: Data,
    names: Collection[str],
    statistics: Statistics,
    known: dict[Place, float | None],
) -> float:
    """A stage's cases are scored only if neither its counts nor its estimate tell."""
    total = 0.0
    for name in names:
        for stage, (each, cases) in enumerate(stage_cases(network, data, name)):
            counts = statistics.get(Place(name, stage, 0))
            if isinstance(each, Tabular) and counts is not None:
                total += float(counts[counts > 0] @ np.log(each.cells.ravel()[counts > 0]))
            else:
                total += known.get(Place(name, stage, 0)) or _scored(each, cases)
        if name in network.final:
            total += parts_of(data).total(partial(_final, name, network.final[name]))
    return total


def _scored(each: Distribution, cases: Cases) -> float:
    remembers = CACHE_NODE in each.parents and has_cache(cases.data, cases.child)
    task = partial(_log_prob, each, cases.child, cases.first, cases.stop)
    return with_lead_in(cases.data, WINDOW * remembers).total(task)


def _log_prob(each: Distribution, child: str, first: int, stop: int | None, part: LedIn) -> float:
    cases = Cases(part.data, child, each.parents, first, stop)
    skipped = part.lead if isinstance(cases.where, slice) else cases.where.searchsorted(part.lead)
    return float(each.log_prob(cases.values, cases.parents)[skipped:].sum())


def _final(name: str, weights: Floats, data: Dataset) -> float:
    last = slice(None) if data.variables[name].static else data.offsets[1:] - 1
    return float(np.log(weights[data.columns[name][last]]).sum())
