"""Passes over a batch, in bounded memory: a long sequence is retraced from checkpoints."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dbnkit.inference.batches import Batch
from dbnkit.inference.evidence import Evidence, Scorer, Uses
from dbnkit.inference.layout import Circuit, Findings, Settings
from dbnkit.runtime.arrays import Array, Floats


class Goal(NamedTuple):
    """What is wanted besides likelihoods."""

    statistics: bool = False
    marginals: bool = False
    path: bool = False

    @property
    def retraces(self) -> bool:
        return any(self)


class Job(NamedTuple):
    """All that a worker needs besides its batch."""

    circuit: Circuit
    evidence: Evidence
    settings: Settings
    goal: Goal
    tables: int
    cells: int
    owners: Array
    """The number of the variable that each label belongs to."""
    vectors: Mapping[str, int]
    """The continuous variables whose means are wanted, and their dimensions."""


class Result(NamedTuple):
    findings: Findings
    moments: dict[tuple[str, int], Floats]
    """The statistics of the Gaussians, by variable and stage."""
    means: dict[str, Floats]


class State(NamedTuple):
    """The nodes that a step ends in, and their log weights relative to the best."""

    nodes: Array
    values: Floats


NO_STATE = State(np.empty(0, dtype=np.uint32), np.empty(0))


def blank_result(job: Job, batch: Batch) -> Result:
    goal, steps, posteriors = job.goal, batch.size, batch.posteriors
    if posteriors is None:
        posteriors = np.empty((steps * goal.marginals, len(job.owners)))
    posteriors.fill(0)
    findings = Findings(
        np.zeros(steps),
        np.zeros(steps),
        np.zeros(job.cells * goal.statistics),
        posteriors,
        np.full((steps * goal.path, job.owners.max(initial=-1) + 1), -1, dtype=np.int32),
        job.owners,
    )
    vectors = job.vectors.items() if goal.marginals or goal.path else ()
    return Result(findings, {}, {name: np.zeros((steps, size)) for name, size in vectors})


class Passes(ABC):
    """Forward and backward passes over one batch, in memory that is used again and again."""

    def __init__(self, job: Job, batch: Batch) -> None:
        self.job, self.batch, self.result = job, batch, blank_result(job, batch)

    @abstractmethod
    def advance(self, start: int, stop: int, state: State) -> tuple[int, State]:
        """Go forward by one step or more; gives the step that it got to, and the state there."""

    @abstractmethod
    def repeat(self, start: int, stop: int, state: State) -> object:
        """Go forward over a stretch that `advance` has taken before."""

    @abstractmethod
    def retrace(self, seed: Floats) -> Floats:
        """Go back over the last stretch. What it gives is the `seed` for the stretch before."""

    @property
    @abstractmethod
    def room(self) -> int:
        """The bytes that a stretch may take."""

    @abstractmethod
    def lengthen(self) -> None:
        """Double the room."""

    def run(self, start: int, stop: int, state: State = NO_STATE) -> State:
        """Go over these steps from the state before them; gives the state after them."""
        waiting: list[tuple[int, int, State]] = []
        held, retraces = 0, self.job.goal.retraces
        while start < stop:
            end, after = self.advance(start, stop, state)
            if retraces and (after is NO_STATE or self.job.settings.closes_each_step):
                held, seed = 0, self.retrace(np.empty(0))
                while waiting:
                    self.repeat(*waiting.pop())
                    seed = self.retrace(seed)
            elif retraces:
                waiting.append((start, end, state))
                # Memory is least when the checkpoints take as much of it as a stretch does.
                held += state.nodes.nbytes + state.values.nbytes
                if held > self.room:
                    self.lengthen()
            start, state = end, after
        return state

    def use(self, scorer: Scorer, part: Batch, uses: Uses) -> None:
        """Add to the statistics or the means, given the scores' posteriors in part of a batch."""
        name, moments = scorer.factor.name, self.result.moments
        if scorer.gaussians and self.job.goal.statistics:
            key = name, scorer.factor.stage
            moments[key] = scorer.add_statistics(part, uses, moments.get(key))
        elif name in self.result.means:
            means = self.result.means[name][part.start - self.batch.start :]
            scorer.add_expectations(part, uses, means)
