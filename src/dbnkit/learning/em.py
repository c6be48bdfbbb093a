"""The EM loop."""

from collections.abc import Iterator
from typing import NamedTuple

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.distributions.base import Prior
from dbnkit.inference.engine import Engine
from dbnkit.learning.parameters import (
    Place,
    Statistics,
    by_place,
    complete_statistics,
    log_prior,
    maximise,
)
from dbnkit.learning.schedule import Schedule, no_possible_sequence, only
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Mask
from dbnkit.runtime.workers import Workers
from dbnkit.structure.history import FitRecord


class Iteration(NamedTuple):
    """New parameters, and what the E step before them found."""

    network: Network
    record: FitRecord
    statistics: Statistics
    possible: Mask


@attrs.frozen(eq=False)
class Task:
    """What stays the same throughout EM."""

    data: Dataset
    free: frozenset[Place]
    prior: Prior
    schedule: Schedule
    workers: Workers


def iterate(task: Task, engine: Engine, network: Network, record: FitRecord) -> Iterator[Iteration]:
    """Iterations that follow those of `record`, until they converge or reach the cap."""
    data, schedule = task.data, task.schedule
    trainable = {place.name for place in task.free}
    while not record.converged and len(record.log_likelihood) < schedule.iterations:
        expected = engine.expect(network, hard=schedule.viterbi, workers=task.workers)
        possible = expected.log_likelihoods > -np.inf
        if not possible.any():
            raise no_possible_sequence(data)
        log_likelihood = float(expected.log_likelihoods[possible].sum())
        objective = log_likelihood + log_prior(network, task.free, task.prior)
        change = abs(objective - record.objective[-1]) if record.objective else np.inf
        record = FitRecord(
            log_likelihood=(*record.log_likelihood, log_likelihood),
            objective=(*record.objective, objective),
            converged=bool(change < schedule.tolerance * data.step_count),
        )
        statistics: Statistics = {}
        for name in network:
            if name in engine.incomplete:
                statistics |= by_place(network, name, expected.statistics[name])
            elif name in trainable:
                usable = only(data, np.flatnonzero(possible))
                statistics |= complete_statistics(network, usable, name)
        network = maximise(network, statistics, task.free, task.prior)
        yield Iteration(network, record, statistics, possible)
