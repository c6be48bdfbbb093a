"""The segments that a best-path search comes across, such as the words of a lattice."""

import math
from collections.abc import Mapping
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
from dbnkit.inference.passes import Job, State
from dbnkit.inference.simd import either, lean_helper
from dbnkit.inference.tape import TapePasses
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.kernels import kernel, lean_kernel

# What each table of the graph is.
SIDE, LAYER, LAST_LAYER = range(3)
# A table's role: which of those it is, and the boundary's and the label's column in its arcs.
KIND, BOUNDARY, LABEL = range(3)
# The bits that a node carries along its best path: at a boundary or not, its code, its last record.
FIRED, CODE, RECORD_SHIFT = 1, 2**26 - 2, 26
NO_RECORD = -1 << RECORD_SHIFT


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


def marks_of(graph: Graph, names: tuple[str, str], labels: Mapping[str, slice]) -> Marks:
    exits, roles = {phase.exit for phase in graph.phases}, []
    for stop in graph.stops:
        kind = SIDE if stop.target is None else LAST_LAYER if stop.target in exits else LAYER
        columns = {node.name: column for column, node in enumerate(stop.labels)}
        roles.append([kind, *(columns.get(name, -1) for name in names)])
    return Marks(labels[names[0]], labels[names[1]], np.array(roles))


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
        self._records, self._scores = Growing(np.int64, 3), Growing(np.float64, 2)
        self._by_node = Growing(np.int64)

    def segments(self, start: int, stop: int, width: float) -> Segments:
        self._records.size = self._scores.size = 0
        self._carried = np.array([NO_RECORD])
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
        self._by_node.reserve(nodes + 1)
        carried = self._by_node.buffer
        carried[: len(self._carried)] = self._carried
        self._records.reserve(nodes)
        self._scores.reserve(nodes)
        self._records.size = self._scores.size = _record(
            self.circuit,
            self.tape,
            (marks.roles, self.batch.ends, self.result.findings.shifts, self.job.settings.beam),
            (marks.boundary.start, marks.label.start),
            carried,
            (self._records.buffer, self._scores.buffer, self._best, self._records.size),
        )
        self._carried = carried[self._last_state].copy()
        return end, after


@lean_kernel
def _record(
    circuit: Circuit,
    tape: Tape,
    search: tuple[Array, Array, Floats, float],
    firsts: tuple[int, int],
    carried: Array,
    out: tuple[Array, Floats, Array, int],
) -> int:
    """Record the best surviving state of each step and code in which the boundary has code 1."""
    roles, ends, shifts, beam = search
    records, scores, best, count = out
    for run in tape.runs[: tape.cursor[KEPT_RUNS]]:
        role = roles[run[TABLE]]
        if role[KIND] == SIDE or run[SIDES] & CLOSING:
            continue
        _carry(circuit, tape, run, role, firsts, carried)
        if role[KIND] != LAST_LAYER:
            continue
        step, first = run[STEP], count
        floor = -math.inf if ends[step] else shifts[step] - beam
        for at in range(np.uint64(run[NODE_START]), np.uint64(run[NODE_STOP])):
            if not carried[at] & FIRED:
                continue
            value, code = tape.value[at], (carried[at] & CODE) >> 1
            final = circuit.final[tape.node[at]] if ends[step] else 0.0
            if value + final <= floor:
                continue
            if best[code] < first:
                best[code], scores[count, 0], scores[count, 1] = count, -math.inf, 0.0
                count += 1
            record = best[code]
            if value + final > scores[record, 0] + scores[record, 1]:
                records[record, 0], records[record, 1] = step, code
                records[record, 2] = carried[at] >> RECORD_SHIFT
                scores[record, 0], scores[record, 1] = value, final
            carried[at] = record << RECORD_SHIFT | carried[at] & (CODE | FIRED)
    return count


@lean_helper
def _carry(
    circuit: Circuit, tape: Tape, run: Array, role: Array, firsts: tuple[int, int], carried: Array
) -> None:
    """Hand on what each best arc's source carries. The other arcs write to the spare last entry."""
    boundary, label, spare = role[BOUNDARY], role[LABEL], len(carried) - 1
    for at in range(np.uint64(run[ARC_START]), np.uint64(run[ARC_STOP])):
        own, arc, out = carried[tape.left[at]], tape.arc[at], tape.out[at]
        if boundary >= 0:
            own = own & ~FIRED | (circuit.labels[arc, boundary] == firsts[0] + 1)
        if label >= 0:
            own = own & ~CODE | (circuit.labels[arc, label] - firsts[1]) << 1
        carried[np.uint64(either(tape.score[at] == tape.value[out], out, spare))] = own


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
