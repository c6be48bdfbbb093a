"""Passes that visit only the nodes that are in reach and in the beam, and list them on a tape."""

import math
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from dbnkit.inference import layout
from dbnkit.inference.backward import backward
from dbnkit.inference.batches import Batch
from dbnkit.inference.forward import forward
from dbnkit.inference.graph import Graph
from dbnkit.inference.lanes import BYTES
from dbnkit.inference.layout import Frames, Tape
from dbnkit.inference.passes import NO_STATE, Job, Passes, Result, State, blank_result
from dbnkit.runtime.arrays import Array, Floats, aligned
from dbnkit.runtime.limits import MAX_COMPILED_ARCS

# A tape is retraced at the first end of a sequence after so many arcs, while it is in the cache.
SHORT_TAPE = 2**17
LONG_TAPE = 2**20
# A tape that is not retraced starts small, for the cache, and grows until it holds so many steps.
FEW_STEPS = 16
BYTES_PER_ARC = 40
STAGED_VALUES = 2**20
WIDENING = 4


def tape_sweep(job: Job, graph: Graph | None, idle: list[Tape], batch: Batch) -> Result:
    """Run a job. `graph` is needed if it is still incomplete.

    Batches hand their tapes on through `idle`, since the system has to clear new memory.
    """
    passes = TapePasses(job, batch, graph)
    with suppress(IndexError):
        passes.tape = idle.pop()
    length = len(passes.tape.arc)
    passes.run(0, batch.size)
    settings = job.settings
    if settings.beam < math.inf and not settings.closes_each_step:
        # A sequence that fell out of the beam has added nothing, and gets one more try.
        beam, most = WIDENING * settings.beam, WIDENING * settings.max_active
        passes.job = job._replace(settings=settings._replace(beam=beam, max_active=most))
        for last in np.flatnonzero(batch.ends & np.isneginf(passes.result.findings.masses)):
            passes.run(int(last - batch.positions[last]), int(last + 1))
    # A longer tape would cut the next batch's sums differently, so rounding would depend on luck.
    if len(passes.tape.arc) == length:
        idle.append(passes.tape)
    return passes.result


class TapePasses(Passes):
    def __init__(self, job: Job, batch: Batch, graph: Graph | None) -> None:
        super().__init__(job, batch)
        self.graph, self.circuit = graph, job.circuit if graph is None else graph.circuit
        self.tape = _new_tape(LONG_TAPE if job.goal.retraces else -(-LONG_TAPE // 16), job)
        self._frames: Frames | None = None
        self._loaded, self._cramped = 0, False

    def read(self, batch: Batch) -> None:
        """Go on with other steps, and a blank result."""
        self.batch, self.result, self._frames = batch, blank_result(self.job, batch), None

    def advance(self, start: int, stop: int, state: State) -> tuple[int, State]:
        if state is NO_STATE and self.graph and self.graph.size > MAX_COMPILED_ARCS // 4:
            self.graph.clear()
            self.circuit, self._frames = self.graph.circuit, None
        if self._cramped and len(self.tape.arc) < LONG_TAPE // 4:
            self.lengthen()
            self._cramped = False
        frames = self._staged(start, start + 1)
        stop = min(stop, frames.origin + len(frames.positions))
        # A beam's best path is retraced so cheaply that it pays to stay in a nearer cache.
        nearer = self.job.goal.path and self.job.settings.beam < math.inf
        enough = SHORT_TAPE // 8 if nearer else SHORT_TAPE
        while (end := self._forward(frames, start, stop, state, enough)) == start:
            self.lengthen()
        if self.batch.ends[end - 1]:
            return end, NO_STATE
        self._cramped = end < min(stop, start + FEW_STEPS)
        values = self.tape.value[self._last_state] - self.tape.levels[layout.SHIFT]
        return end, State(self.tape.node[self._last_state].copy(), values)

    def repeat(self, start: int, stop: int, state: State) -> None:
        while self._forward(self._staged(start, stop), start, stop, state, sys.maxsize) < stop:
            self.lengthen()

    def retrace(self, seed: Floats) -> Floats:
        tape, job = self.tape, self.job
        nodes = tape.cursor[layout.NODES]
        tape.posterior[:nodes] = 0
        tape.posterior[self._last_state][: len(seed)] = seed
        room = nodes * self._uses_scores
        listed, weights = np.empty((3, room), dtype=np.int64), np.empty(room)
        # Each step of the data has its own random numbers, however the data is cut.
        luck = job.settings.seed + self.batch.start
        if used := backward(self.circuit, tape, self.result.findings, luck, listed, weights):
            first = listed[1, used - 1]
            part = self.batch.cut(first, listed[1, 0] + 1)
            listed[1, :used] -= first
            for scorer, uses in job.evidence.uses(listed[:, :used], weights[:used]):
                self.use(scorer, part, uses)
        return tape.posterior[: self._loaded].copy()

    @property
    def room(self) -> int:
        return BYTES_PER_ARC * len(self.tape.arc)

    def lengthen(self) -> None:
        self.tape = _new_tape(2 * len(self.tape.arc), self.job)

    @property
    def _uses_scores(self) -> bool:
        """Whether the posterior of each Gaussian is needed."""
        return bool(self.job.evidence.scorers and (self.job.goal.statistics or self.result.means))

    @property
    def _last_state(self) -> slice:
        """Where the nodes that the last whole step ended in are on the tape."""
        return slice(self.tape.cursor[layout.STATE_START], self.tape.cursor[layout.STATE_STOP])

    def _forward(self, frames: Frames, start: int, stop: int, state: State, enough: int) -> int:
        self._load(start, state)
        settings, findings = self.job.settings, self.result.findings
        while True:
            if len(self.tape.slot) < (nodes := len(self.circuit.entry)):
                self.tape = self.tape._replace(slot=np.empty(2 * nodes, dtype=np.uint32))
            status = forward(self.circuit, frames, settings, self.tape, findings, stop, enough)
            if status != layout.UNEXPANDED:
                return int(self.tape.cursor[layout.FRAME])
            self._expand()

    def _staged(self, start: int, stop: int) -> Frames:
        """A stretch of frames that includes these steps."""
        frames, evidence = self._frames, self.job.evidence
        if frames is None or start < frames.origin or stop > frames.origin + len(frames.positions):
            width = evidence.width + len(self.batch.contexts)
            part = self.batch.cut(start, max(stop, start + STAGED_VALUES // width))
            contexts = np.array(part.contexts, dtype=np.int32)
            values = evidence.values(part)
            count, gaps = evidence.packed_count, bool(np.isnan(values.sum()))
            frames = self._frames = Frames(
                *(start, part.positions, part.ends, contexts, gaps, not self._uses_scores),
                *(values, evidence.packed),
                points=_blocks(evidence.width, values.dtype),
                terms=_blocks(count, values.dtype),
                blocks=_blocks(count, values.dtype),
                tags=np.full((count, 2), -1),
            )
        return frames

    def _load(self, start: int, state: State) -> None:
        count = self._loaded = len(state.nodes)
        while count > len(self.tape.arc):
            self.lengthen()
        tape = self.tape
        tape.node[:count], tape.value[:count] = state
        tape.cursor[:], tape.levels[:] = 0, 0
        tape.cursor[layout.FRAME], tape.cursor[layout.OPERATION] = start, -1
        tape.cursor[layout.NODES] = tape.cursor[layout.STATE_STOP] = count

    def _expand(self) -> None:
        assert self.graph is not None
        tape = self.tape
        table = self.circuit.operations[tape.cursor[layout.OPERATION], 1]
        span = slice(*tape.spans[table, [layout.NODE_START, layout.NODE_STOP]])
        # A sum's floor is NaN, as its nodes have no values yet.
        pruned = tape.value[span] <= tape.levels[layout.FLOOR]
        self.graph.expand(self.graph.stops[table], tape.node[span][~pruned])
        self.circuit = self.graph.circuit


def _blocks(count: int, dtype: np.dtype[Any]) -> Array:
    """Room for so many blocks of steps, each in a cache line of its own."""
    return aligned((count, BYTES // dtype.itemsize), dtype)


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
        spare=np.empty((3, arcs), dtype=np.uint32),
        cursor=np.zeros(layout.KEPT_RUNS + 1, dtype=np.int64),
        levels=np.zeros(layout.FLOOR + 1),
    )
