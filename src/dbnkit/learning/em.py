"""The EM loop."""

from collections.abc import Collection, Iterator
from functools import partial
from operator import methodcaller
from typing import NamedTuple

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data, first_sequences, parts_of
from dbnkit.distributions.base import Prior
from dbnkit.inference.engine import Engine
from dbnkit.learning.parameters import (
    Place,
    Statistics,
    added,
    by_place,
    complete_statistics,
    log_prior,
    maximise,
)
from dbnkit.learning.schedule import Schedule, no_possible_sequence, without
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Integers
from dbnkit.runtime.spread import Spread
from dbnkit.runtime.workers import Workers
from dbnkit.structure.history import FitRecord


class Iteration(NamedTuple):
    """New parameters, and what the E step before them found."""

    network: Network
    record: FitRecord
    statistics: Statistics
    impossible: Integers


@attrs.frozen(eq=False)
class Task:
    """What stays the same throughout EM."""

    data: Data
    free: frozenset[Place]
    prior: Prior
    schedule: Schedule
    workers: Workers
    """Those of each part of the data."""


class Expected(NamedTuple):
    """What the E step finds in some sequences. The first two leave out the impossible ones."""

    log_likelihood: float
    statistics: Statistics
    impossible: Integers

    def joined(self, other: "Expected") -> "Expected":
        return Expected(
            self.log_likelihood + other.log_likelihood,
            added(self.statistics, other.statistics),
            np.union1d(self.impossible, other.impossible),
        )


class Share:
    """A part of the data, which begins at the sequence `first`, and the engine compiled for it."""

    def __init__(self, network: Network, beam: float | None, first: int, data: Dataset) -> None:
        self.data, self.first, self.engine = data, first, Engine(network, data, beam=beam)

    def expect(
        self, network: Network, trainable: Collection[str], hard: bool, workers: Workers
    ) -> Expected:
        expected = self.engine.expect(network, hard=hard, workers=workers)
        possible = expected.log_likelihoods > -np.inf
        impossible = np.flatnonzero(~possible)
        statistics: Statistics = {}
        for name in network if possible.any() else ():
            if name in expected.statistics:
                statistics |= by_place(network, name, expected.statistics[name])
            elif name in trainable:
                statistics |= complete_statistics(network, without(self.data, impossible), name)
        log_likelihood = float(expected.log_likelihoods[possible].sum())
        return Expected(log_likelihood, statistics, self.first + impossible)

    def impossible(self, network: Network, workers: Workers) -> Integers:
        logs = self.engine.log_likelihoods(network, workers)
        return self.first + np.flatnonzero(~(logs > -np.inf))


def shares_of(task: Task, network: Network) -> Spread[Share]:
    """Engines for networks of this one's structure, each of which stays with its data."""
    firsts, beam = first_sequences(task.data), task.schedule.beam
    return parts_of(task.data).keep_each([partial(Share, network, beam, each) for each in firsts])


def impossible_sequences(task: Task, shares: Spread[Share], network: Network) -> Integers:
    return np.concatenate(list(shares.map(methodcaller("impossible", network, task.workers))))


def iterate(
    task: Task, shares: Spread[Share], network: Network, record: FitRecord
) -> Iterator[Iteration]:
    """Iterations that follow those of `record`, until they converge or reach the cap."""
    data, schedule = task.data, task.schedule
    trainable = {place.name for place in task.free}
    while not record.converged and len(record.log_likelihood) < schedule.iterations:
        expect = methodcaller("expect", network, trainable, schedule.viterbi, task.workers)
        log_likelihood, statistics, impossible = shares.total(expect, Expected.joined)
        if len(impossible) == data.sequence_count:
            raise no_possible_sequence(data)
        objective = log_likelihood + log_prior(network, task.free, task.prior)
        change = abs(objective - record.objective[-1]) if record.objective else np.inf
        record = FitRecord(
            log_likelihood=(*record.log_likelihood, log_likelihood),
            objective=(*record.objective, objective),
            converged=bool(change < schedule.tolerance * data.step_count),
        )
        network = maximise(network, statistics, task.free, task.prior)
        yield Iteration(network, record, statistics, impossible)
