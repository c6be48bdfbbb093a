"""The segments that a best-path search comes across, such as the words of a lattice."""

import math
from typing import NamedTuple

import numpy as np

from dbnkit.inference.batches import Batch
from dbnkit.inference.graph import Graph
from dbnkit.inference.layout import (
    ARC_START,
    ARC_STOP,
    CLOSING,
    KEPT_RUNS,
    NODE_START,
    NODE_STOP,
    NODES,
    SIDES,
    STEP,
    TABLE,
    Circuit,
    Tape,
)
from dbnkit.inference.numbering import Growing
from dbnkit.inference.passes import NO_STATE, Job, State
from dbnkit.inference.tape import TapePasses
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.kernels import kernel, lean_kernel

# What each table of the graph is.
SIDE, LAYER, LAST_LAYER = range(3)
# What each node of a tape carries along its best path.
RECORD, CODE, FIRED = range(3)


class Segments(NamedTuple):
    """Stretches of a sequence's steps, each up to a boundary, in the order of their `stop`.

    `score` is the log probability of the best path up to the boundary, and `previous` the segment
    before this one on that path, or -1. `code` is the labelling variable's state at the boundary.
    """

    start: Integers
    stop: Integers
    code: Integers
    previous: Integers
    score: Floats


class Marks(NamedTuple):
    """The labels that end and that name a segment, and the role of each table."""

    boundary: slice
    label: slice
    roles: Array


def marks_of(graph: Graph, boundary: slice, label: slice) -> Marks:
    exits = {phase.exit for phase in graph.phases}
    roles = [
        SIDE if stop.target is None else LAST_LAYER if stop.target in exits else LAYER
        for stop in graph.stops
    ]
    return Marks(boundary, label, np.array(roles))


def segment_sweep(
    job: Job, graph: Graph | None, marks: Marks, width: float, batch: Batch
) -> list[Segments]:
    passes = _Recorder(job, batch, graph, marks)
    ends = np.flatnonzero(batch.ends) + 1
    return [
        passes.segments(int(end - 1 - batch.positions[end - 1]), int(end), width) for end in ends
    ]


class _Recorder(TapePasses):
    """Needs no way back: a path only has to remember its last record."""

    def __init__(self, job: Job, batch: Batch, graph: Graph | None, marks: Marks) -> None:
        super().__init__(job, batch, graph)
        self._marks = marks
        self._best = np.full(marks.label.stop - marks.label.start, -1)

    def segments(self, start: int, stop: int, width: float) -> Segments:
        self._records, self._scores = Growing(np.int64, 3), Growing(np.float64, 2)
        self._carried = np.empty((0, 3), dtype=np.int32)
        self._best[:] = -1
        self.run(start, stop)
        step, code, previous = np.ascontiguousarray(self._records.filled.T)
        score, final = self._scores.filled.T
        before = np.concatenate([[0], np.cumsum(self.result.findings.shifts[start:stop])])
        score, stops = score + before[step - start], step - start + 1
        starts = np.where(previous >= 0, stops[previous], 0)
        last, floors = stops == stop - start, np.full(stop - start + 1, np.inf)
        ranked = score + final
        floors[-1] = ranked.max(where=last, initial=-np.inf) - width
        kept = np.flatnonzero(_thin(starts, stops, previous, ranked, floors, width))
        previous = np.where(previous[kept] >= 0, np.searchsorted(kept, previous[kept]), -1)
        return Segments(starts[kept], stops[kept], code[kept], previous, score[kept])

    def advance(self, start: int, stop: int, state: State) -> tuple[int, State]:
        end, after = super().advance(start, stop, state)
        nodes, marks = self.tape.cursor[NODES], self._marks
        carried = np.full((nodes, 3), -1, dtype=np.int32)
        carried[: len(self._carried)] = self._carried
        self._records.reserve(nodes)
        self._scores.reserve(nodes)
        labels = (marks.boundary.start, marks.boundary.stop, marks.label.start, marks.label.stop)
        self._records.size = self._scores.size = _record(
            self.circuit,
            self.tape,
            (marks.roles, self.batch.ends, self.result.findings.shifts, self.job.settings.beam),
            labels,
            carried,
            (self._records.buffer, self._scores.buffer, self._best, self._records.size),
        )
        self._carried = carried[:0] if after is NO_STATE else carried[self._last_state]
        return end, after


@lean_kernel
def _record(
    circuit: Circuit,
    tape: Tape,
    search: tuple[Array, Array, Floats, float],
    labels: tuple[int, int, int, int],
    carried: Array,
    out: tuple[Array, Floats, Array, int],
) -> int:
    """Record the best surviving state of each step and code in which the boundary has code 1."""
    roles, ends, shifts, beam = search
    records, scores, best, count = out
    for run in tape.runs[: tape.cursor[KEPT_RUNS]]:
        if roles[run[TABLE]] == SIDE or run[SIDES] & CLOSING:
            continue
        for at in range(np.uint64(run[ARC_START]), np.uint64(run[ARC_STOP])):
            if tape.score[at] == tape.value[tape.out[at]]:
                own, source = carried[tape.out[at]], carried[tape.left[at]]
                own[RECORD], own[CODE], own[FIRED] = source[RECORD], source[CODE], source[FIRED]
                for label in circuit.labels[tape.arc[at]]:
                    if labels[0] <= label < labels[1]:
                        own[FIRED] = label - labels[0]
                    if labels[2] <= label < labels[3]:
                        own[CODE] = label - labels[2]
        step, first = run[STEP], count
        floor = -math.inf if ends[step] else shifts[step] - beam
        for at in range(run[NODE_START], run[NODE_STOP] if roles[run[TABLE]] == LAST_LAYER else 0):
            own, value = carried[at], tape.value[at]
            final = circuit.final[tape.node[at]] if ends[step] else 0.0
            if own[FIRED] != 1 or value + final <= floor:
                continue
            if best[own[CODE]] < first:
                best[own[CODE]], scores[count, 0], scores[count, 1] = count, -math.inf, 0.0
                count += 1
            record = best[own[CODE]]
            if value + final > scores[record, 0] + scores[record, 1]:
                records[record, 0], records[record, 1], records[record, 2] = (
                    step,
                    own[CODE],
                    own[RECORD],
                )
                scores[record, 0], scores[record, 1] = value, final
            own[RECORD] = record
    return count


@kernel
def _thin(
    starts: Integers,
    stops: Integers,
    previous: Integers,
    scores: Floats,
    floors: Floats,
    width: float,
) -> Array:
    """Which records lie on a path within `width` of the best. `floors` has the last step's."""
    kept = np.zeros(len(starts), dtype=np.bool_)
    for record in range(len(starts) - 1, -1, -1):
        slack = min(width, scores[record] - floors[stops[record]])
        kept[record] = slack >= 0
        if kept[record] and previous[record] >= 0:
            floors[starts[record]] = min(floors[starts[record]], scores[previous[record]] - slack)
    return kept
