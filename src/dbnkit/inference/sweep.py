"""Passes over a batch, in bounded memory: a long sequence is retraced from checkpoints."""

import math
import sys
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dbnkit.inference import layout
from dbnkit.inference.backward import backward
from dbnkit.inference.batches import Batch
from dbnkit.inference.evidence import Evidence
from dbnkit.inference.forward import forward
from dbnkit.inference.graph import Graph
from dbnkit.inference.layout import Circuit, Findings, Frames, Settings, Tape
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.limits import MAX_COMPILED_ARCS

# A tape is retraced at the first end of a sequence after so many arcs, while it is in the cache.
SHORT_TAPE = 2**16
LONG_TAPE = 2**20
TAPE_BYTES_PER_ARC = 40
STAGED_VALUES = 2**20
WIDENING = 4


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


def blank_result(job: Job, steps: int) -> Result:
    goal = job.goal
    findings = Findings(
        np.zeros(steps),
        np.zeros(steps),
        np.zeros(job.cells * goal.statistics),
        np.zeros((steps * goal.marginals, len(job.owners))),
        np.full((steps * goal.path, job.owners.max(initial=-1) + 1), -1, dtype=np.int32),
        job.owners,
    )
    vectors = job.vectors.items() if goal.marginals or goal.path else ()
    return Result(findings, {}, {name: np.zeros((steps, size)) for name, size in vectors})


def sweep(job: Job, graph: Graph | None, batch: Batch) -> Result:
    """Run a job. `graph` is needed if it is still incomplete."""
    passes = Passes(job, graph, batch, blank_result(job, batch.size))
    passes.run(0, batch.size)
    settings = job.settings
    if settings.beam < math.inf and not settings.closes_each_step:
        # A sequence that fell out of the beam has added nothing, and gets one more try.
        wider = settings._replace(
            beam=WIDENING * settings.beam, max_active=WIDENING * settings.max_active
        )
        passes.job = job._replace(settings=wider)
        for last in np.flatnonzero(batch.ends & np.isneginf(passes.result.findings.masses)):
            passes.run(int(last - batch.positions[last]), int(last + 1))
    return passes.result


class Passes:
    """Forward and backward passes over one batch, on a tape that is used again and again."""

    def __init__(self, job: Job, graph: Graph | None, batch: Batch, result: Result) -> None:
        self.job, self.graph, self.result = job, graph, result
        self.circuit = job.circuit if graph is None else graph.circuit
        self.tape = _new_tape(LONG_TAPE if job.goal.retraces else LONG_TAPE // 4, job)
        self.read(batch)

    def read(self, batch: Batch) -> None:
        self.batch, self._frames = batch, None

    def run(self, start: int, stop: int, state: State = NO_STATE) -> State:
        """Go over these steps from the state before them; gives the state after them."""
        waiting: list[tuple[int, int, State]] = []
        held = 0
        while start < stop:
            if state is NO_STATE and self.graph and self.graph.size > MAX_COMPILED_ARCS // 4:
                self.graph.clear()
                self.circuit = self.graph.circuit
            end = self.forward(start, stop, state, SHORT_TAPE)
            after = NO_STATE if self.batch.ends[end - 1] else self._state()
            if self.job.goal.retraces and (after is NO_STATE or self.job.settings.closes_each_step):
                self._retrace(state, waiting)
                held = 0
            elif self.job.goal.retraces:
                waiting.append((start, end, state))
                # Memory is least when the checkpoints take as much of it as the tape does.
                held += state.nodes.nbytes + state.values.nbytes
                if held > TAPE_BYTES_PER_ARC * len(self.tape.arc):
                    self._lengthen()
            start, state = end, after
        return state

    def forward(self, start: int, stop: int, state: State, enough: int = sys.maxsize) -> int:
        """Fill the tape with one step or more; gives the step that it got to."""
        frames = self._staged(start, stop if enough == sys.maxsize else start + 1)
        stop = min(stop, frames.origin + len(frames.positions))
        self._load(start, state)
        while True:
            if len(self.tape.slot) < len(self.circuit.entry):
                self.tape = self.tape._replace(
                    slot=np.empty(2 * len(self.circuit.entry), np.uint32)
                )
            settings, findings = self.job.settings, self.result.findings
            status = forward(self.circuit, frames, settings, self.tape, findings, stop, enough)
            reached = int(self.tape.cursor[layout.FRAME])
            if status == layout.UNEXPANDED:
                self._expand()
            elif reached == start or (status == layout.TAPE_FULL and enough == sys.maxsize):
                self._lengthen()
                self._load(start, state)
            else:
                return reached

    def backward(self, seed: Floats | None = None) -> None:
        """Retrace the tape. `seed` is the posterior of its last state, if the sequence goes on."""
        tape, job = self.tape, self.job
        nodes = tape.cursor[layout.NODES]
        tape.posterior[:nodes] = 0
        if seed is not None:
            tape.posterior[self.last_state] = seed
        room = nodes * bool(job.evidence.scorers and (job.goal.statistics or self.result.means))
        listed, weights = np.empty((3, room), dtype=np.int64), np.empty(room)
        # Each step of the data has its own random numbers, however the data is cut.
        luck = job.settings.seed + self.batch.start
        if used := backward(self.circuit, tape, self.result.findings, luck, listed, weights):
            self._use(listed[:, :used], weights[:used])

    @property
    def last_state(self) -> slice:
        """Where the nodes that the last whole step ended in are on the tape."""
        return slice(self.tape.cursor[layout.STATE_START], self.tape.cursor[layout.STATE_STOP])

    def _retrace(self, state: State, waiting: list[tuple[int, int, State]]) -> None:
        self.backward()
        while waiting:
            seed = self.tape.posterior[: len(state.nodes)].copy()
            start, stop, state = waiting.pop()
            self.forward(start, stop, state)
            self.backward(seed)

    def _use(self, listed: Array, weights: Floats) -> None:
        first, moments = listed[1, -1], self.result.moments
        batch = self.batch.cut(first, listed[1, 0] + 1)
        listed[1] -= first
        for scorer, uses in self.job.evidence.uses(listed, weights):
            name, key = scorer.factor.name, (scorer.factor.name, scorer.factor.stage)
            if scorer.gaussians and self.job.goal.statistics:
                moments[key] = scorer.add_statistics(batch, uses, moments.get(key))
            elif name in self.result.means:
                scorer.add_expectations(batch, uses, self.result.means[name][first:])

    def _staged(self, start: int, stop: int) -> Frames:
        """A stretch of frames that includes these steps."""
        frames = self._frames
        if frames is None or start < frames.origin or stop > frames.origin + len(frames.positions):
            width = self.job.evidence.width + len(self.batch.contexts)
            part = self.batch.cut(start, max(stop, start + STAGED_VALUES // width))
            contexts = np.array(part.contexts, dtype=np.int32)
            values = self.job.evidence.values(part)
            frames = self._frames = Frames(start, part.positions, part.ends, contexts, values)
        return frames

    def _load(self, start: int, state: State) -> None:
        count = len(state.nodes)
        while count > len(self.tape.arc):
            self._lengthen()
        tape = self.tape
        tape.node[:count], tape.value[:count] = state
        tape.cursor[:], tape.levels[:] = 0, 0
        tape.cursor[layout.FRAME], tape.cursor[layout.OPERATION] = start, -1
        tape.cursor[layout.NODES] = tape.cursor[layout.STATE_STOP] = count

    def _state(self) -> State:
        values = self.tape.value[self.last_state] - self.tape.levels[layout.SHIFT]
        return State(self.tape.node[self.last_state].copy(), values)

    def _lengthen(self) -> None:
        self.tape = _new_tape(2 * len(self.tape.arc), self.job)

    def _expand(self) -> None:
        assert self.graph is not None
        tape = self.tape
        table = self.circuit.operations[tape.cursor[layout.OPERATION], 1]
        span = slice(*tape.spans[table, [layout.NODE_START, layout.NODE_STOP]])
        # A sum's floor is NaN, as its nodes have no values yet.
        pruned = tape.value[span] <= tape.levels[layout.FLOOR]
        self.graph.expand(self.graph.stops[table], tape.node[span][~pruned])
        self.circuit = self.graph.circuit


def _new_tape(arcs: int, job: Job) -> Tape:
    """Room for so many arcs. Memory that is never written to is never taken from the system."""
    runs = arcs // 4 + len(job.circuit.operations)
    # Each arc brings two nodes at most, each run one, and the first state no more than the arcs.
    nodes = 3 * arcs + 2 * runs
    return Tape(
        node=np.empty(nodes, dtype=np.uint32),
        value=np.empty(nodes),
        total=np.empty(nodes),
        posterior=np.empty(nodes),
        arc=np.empty(arcs, dtype=np.uint32),
        out=np.empty(arcs, dtype=np.uint32),
        left=np.empty(arcs, dtype=np.uint32),
        right=np.empty(arcs, dtype=np.uint32),
        score=np.empty(arcs),
        runs=np.empty((runs, layout.SIDES + 1), dtype=np.int64),
        spans=np.zeros((job.tables, layout.MODE + 1), dtype=np.int64),
        slot=np.empty(0, dtype=np.uint32),
        cursor=np.zeros(layout.KEPT_RUNS + 1, dtype=np.int64),
        levels=np.zeros(layout.FLOOR + 1),
    )
