"""Fitting a network's parameters: by counting where the data is complete, by EM elsewhere."""

from collections.abc import Callable, Iterable
from functools import partial

import attrs
import numpy as np

from dbnkit.data.layout import Layout
from dbnkit.data.read import DataSource
from dbnkit.data.shards import Data, sequence_names, sequences_where, workers_within
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import Prior
from dbnkit.learning.blanks import (
    States,
    blank_network,
    settle,
    with_neutral_parameters,
    with_states,
)
from dbnkit.learning.observed import fit_observed, observed_families, ruled_out
from dbnkit.learning.parameters import check_ties, free_places, leaves_of
from dbnkit.learning.schedule import Schedule, without
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Integers
from dbnkit.runtime.errors import DbnkitError, counted, listing, warn
from dbnkit.runtime.workers import Workers, at_home, pooled
from dbnkit.structure.history import FitRecord
from dbnkit.structure.structure import Structure


def fit(
    model: Network | Structure,
    data: DataSource,
    *,
    layout: Layout | None = None,
    states: States | None = None,
    freeze: Iterable[str] = (),
    ess: float = 0.0,
    variance_floor: float = Prior().variance_floor,
    shrinkage: float = 0.0,
    iterations: int = 100,
    tolerance: float = 1e-6,
    restarts: int | None = None,
    viterbi: bool = False,
    beam: float | None = None,
    resume: bool = False,
    on_iteration: Callable[[Network], None] | None = None,
    seed: int = 0,
    workers: Workers = None,
) -> Network:
    """As `dbnkit.fit`, without the snapshot file.

    `on_iteration` gets the network after each iteration of EM. Fitting that one with `resume`
    carries on where it left off.
    """
    prior = Prior(ess=ess, variance_floor=variance_floor, shrinkage=shrinkage)
    schedule = Schedule(iterations, tolerance, restarts, viterbi, beam, seed)
    start = blank_network(model) if isinstance(model, Structure) else model
    start, everything = settle(with_states(start, states or {}), data, layout, workers)
    workers = at_home(workers)
    free = free_places(start, [freeze] if isinstance(freeze, str) else freeze)
    blank = frozenset(p for p, leaf in leaves_of(start).items() if leaf.blank and not leaf.unbound)
    if frozen := sorted({place.name for place in blank - free}):
        raise DbnkitError(f"{listing(frozen)} cannot be frozen without parameters. Give some.")
    start = with_neutral_parameters(start, everything)
    check_ties(start)

    names = observed_families(start, everything)
    unused = sequences_where(everything, partial(ruled_out, start, names, free))
    dataset = without(everything, unused)
    with pooled(workers if names else 1) as pool:
        network, settled = fit_observed(start, dataset, names, free, prior, pool)
    if len(names) == len(network.distributions):
        record = FitRecord(log_likelihood=(settled,), converged=True)
        return _reported(_recorded(network, record), everything, unused)

    # Complete data never pays for importing the engine's kernels.
    from dbnkit.learning.em import Task
    from dbnkit.learning.training import train

    def report(partly: Network, record: FitRecord) -> None:
        nonlocal network
        network = _recorded(partly, _shifted(record, settled))
        if on_iteration is not None:
            on_iteration(network)

    earlier = (resume and start.history.fit) or FitRecord(log_likelihood=(), converged=False)
    with pooled(workers_within(dataset, workers)) as pool:
        task = Task(dataset, free, attrs.evolve(prior, keeps_zeros=True), schedule, pool)
        lost = train(network, task, names, blank, _shifted(earlier, -settled), report)
    if len(lost) and names:
        network, exact = fit_observed(network, dataset.without(lost), names, free, prior, workers)
        network = _recorded(network, _shifted(network.history.fit or earlier, exact - settled))
    # Back to the numbers that the sequences had before the unused ones were left out.
    lost = lost + (unused - np.arange(len(unused))).searchsorted(lost, "right")
    return _reported(network, everything, np.union1d(unused, lost))


def _recorded(network: Network, record: FitRecord) -> Network:
    return attrs.evolve(network, history=attrs.evolve(network.history, fit=record))


def _shifted(record: FitRecord, amount: float) -> FitRecord:
    """The record with `amount` added to every figure."""
    log_likelihood = tuple(value + amount for value in record.log_likelihood)
    objective = tuple(value + amount for value in record.objective)
    return attrs.evolve(record, log_likelihood=log_likelihood, objective=objective)


def _reported(network: Network, data: Data, unused: Integers) -> Network:
    """The network with what was left out named, to the user and in its history."""
    if skipped := sequence_names(data, unused):
        warn(
            f"Fitting skipped {counted(len(skipped), 'sequence')} that the network cannot "
            f"produce: {listing(skipped)}."
        )
    assert network.history.fit is not None
    hidden = tuple(name for name in network if name not in data.variables)
    record = attrs.evolve(network.history.fit, skipped=skipped, hidden=hidden)
    notes = list(network.history.notes)
    for name, each in network.distributions.items():
        notes += each.notes(name) if isinstance(each, Backoff) else ()
    history = attrs.evolve(network.history, fit=record, notes=tuple(dict.fromkeys(notes)))
    return attrs.evolve(network, history=history)
