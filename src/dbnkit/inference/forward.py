"""The forward pass: runs a program over steps, visiting only the nodes that can be reached."""

import math

import numpy as np

from dbnkit.inference.layout import (
    ARC_START,
    ARC_STOP,
    ARCS,
    BEST,
    CLOSING,
    FINISHED,
    FLOOR,
    FRAME,
    GATHER,
    KEPT_RUNS,
    LEAF,
    LEFT,
    LINK,
    LOOK_UP,
    MODE,
    NODE_START,
    NODE_STOP,
    NODES,
    OPEN,
    OPERATION,
    PUSH,
    RUNS,
    SCORE,
    SHIFT,
    SIDES,
    SINGLE,
    STATE_START,
    STATE_STOP,
    STEP,
    SUM,
    TABLE,
    TAPE_FULL,
    UNEXPANDED,
    Circuit,
    Findings,
    Frames,
    Settings,
    Tape,
)
from dbnkit.inference.simd import (
    LANES,
    exp_of_negative,
    lean_helper,
    log_of_total,
    weighted_distance,
)
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.kernels import lean_kernel

# Stands for minus infinity where a difference of two would be NaN.
LOWEST = -1.7e308
BISECTIONS = 12


@lean_kernel
def forward(
    circuit: Circuit,
    frames: Frames,
    settings: Settings,
    tape: Tape,
    findings: Findings,
    stop: int,
    enough: int,
) -> int:
    """Go on from the cursor up to step `stop`, or to a sequence's end after `enough` arcs."""
    cursor = tape.cursor
    earlier = cursor[ARCS]
    while cursor[FRAME] < stop:
        frame = cursor[FRAME] - frames.origin
        phase = circuit.phases[min(frames.positions[frame], len(circuit.phases) - 1)]
        if cursor[OPERATION] < 0:
            cursor[KEPT_RUNS] = cursor[RUNS]
            # A step is likely to need as many arcs as the one before it.
            runs, arcs = cursor[RUNS] + phase[1] - phase[0] + 1, 2 * cursor[ARCS] - earlier
            if runs > len(tape.runs) or arcs > len(tape.arc):
                return TAPE_FULL
            earlier = cursor[ARCS]
            _begin(circuit, tape, circuit.operations[phase[0], 1], frames.positions[frame] == 0)
            cursor[OPERATION] = phase[0]
        for index in range(cursor[OPERATION], phase[1]):
            shift = tape.levels[SHIFT] if index == phase[0] else 0.0
            status = _run(circuit, frames, settings, tape, circuit.operations[index], frame, shift)
            if status != FINISHED:
                cursor[OPERATION] = index
                return status
        if not _finish(circuit, settings, tape, findings, phase[2], frames.ends[frame]):
            return TAPE_FULL
        cursor[FRAME] += 1
        cursor[OPERATION] = -1
        if frames.ends[frame] and cursor[ARCS] >= enough:
            break
    cursor[KEPT_RUNS] = cursor[RUNS]
    return FINISHED


@lean_helper
def _begin(circuit: Circuit, tape: Tape, table: int, restarts: bool) -> None:
    cursor = tape.cursor
    if restarts:
        tape.node[cursor[NODES]], tape.value[cursor[NODES]] = circuit.start, 0.0
        cursor[STATE_START], cursor[STATE_STOP] = cursor[NODES], cursor[NODES] + 1
        cursor[NODES] += 1
        tape.levels[SHIFT] = 0.0
    tape.spans[table, NODE_START] = cursor[STATE_START]
    tape.spans[table, NODE_STOP] = cursor[STATE_STOP]


@lean_helper
def _run(
    circuit: Circuit,
    frames: Frames,
    settings: Settings,
    tape: Tape,
    operation: Array,
    frame: int,
    shift: float,
) -> int:
    kind, table, argument = operation[0], operation[1], operation[2]
    span = tape.spans[table]
    if kind == PUSH:
        context = frames.contexts[argument, frame]
        return _push(circuit, settings, tape, span, tape.spans[operation[3]], context, shift)
    if kind == OPEN:
        return _open(circuit, tape, span, frames.contexts[argument, frame])
    if kind == LINK:
        sources = circuit.left if argument == LEFT else circuit.right
        found = tape.left if argument == LEFT else tape.right
        _link(sources, found, tape, span, tape.spans[operation[3]])
    elif kind == GATHER:
        found = tape.left if argument == LEFT else tape.right
        _gather(found, tape, span, settings.scale if operation[3] else 1.0)
    elif kind in (SCORE, LOOK_UP):
        _score(circuit, tape, span, frames.values[frame], operation)
        _record(tape, span[NODE_START], span[NODE_STOP], 0, 0, LEAF, table, 0)
    else:
        start, stop = tape.spans[argument, NODE_START], tape.spans[argument, NODE_STOP]
        mode = settings.mode if operation[4] < 0 else operation[4]
        mode = SINGLE if span[MODE] == SINGLE else mode
        _combine(tape, start, stop, span[ARC_START], span[ARC_STOP], mode)
        _record(tape, start, stop, span[ARC_START], span[ARC_STOP], mode, table, operation[3])
    return FINISHED


@lean_helper
def largest(values: Floats) -> float:
    even = odd = -math.inf
    for index in range(len(values) // 2):
        even, odd = max(even, values[2 * index]), max(odd, values[2 * index + 1])
    return max(even, odd, values[-1]) if len(values) else even


@lean_helper
def _floor(values: Floats, settings: Settings) -> float:
    """The value that a node must exceed to survive."""
    if settings.beam == math.inf:
        return -math.inf
    high = largest(values)
    low = high - settings.beam
    level = low
    for _ in range(BISECTIONS if len(values) > settings.max_active else 0):
        above = 0
        for index in range(len(values)):
            above += values[index] > level
        if above <= settings.max_active and level == low:
            break
        low, high = (level, high) if above > settings.max_active else (low, level)
        level = (low + high) / 2
    return low


@lean_helper
def _place(tape: Tape, node: int, start: int, count: int) -> tuple[int, int]:
    """Where a node is among the tape's from `start` to `count`, and the count with it."""
    place = np.int64(tape.slot[node])
    if start <= place < count and tape.node[place] == node:
        return place, count  # type: ignore[return-value]
    tape.slot[node], tape.node[np.uint64(count)] = count, node
    return count, count + 1


@lean_helper
def _push(
    circuit: Circuit,
    settings: Settings,
    tape: Tape,
    span: Array,
    target: Array,
    context: int,
    shift: float,
) -> int:
    """Follow the arcs of a layer's surviving nodes to the next layer."""
    floor = _floor(tape.value[span[NODE_START] : span[NODE_STOP]], settings)
    tape.levels[FLOOR] = floor
    first_node, first_arc, cut = tape.cursor[NODES], tape.cursor[ARCS], -math.inf
    nodes, arcs = first_node, first_arc
    for source in range(np.uint64(span[NODE_START]), np.uint64(span[NODE_STOP])):
        if tape.value[source] <= floor:
            continue
        entry = circuit.entry[tape.node[source]]
        if not entry:
            return UNEXPANDED
        start, stop = circuit.first[entry + context], circuit.first[entry + context + 1]
        if arcs + np.int64(stop - start) > len(tape.arc):
            return TAPE_FULL
        value = tape.value[source] - shift
        for arc in range(start, stop):
            score = value + circuit.weights[circuit.cell[arc]]
            if score > cut:
                cut = max(cut, score - settings.beam)
                at = np.uint64(arcs)
                tape.out[at], nodes = _place(tape, circuit.left[arc], first_node, nodes)
                tape.arc[at], tape.left[at], tape.score[at] = arc, source, score
                arcs += 1
    span[ARC_START], span[ARC_STOP] = first_arc, arcs
    span[MODE] = SINGLE if arcs - first_arc == nodes - first_node else SUM
    target[NODE_START], target[NODE_STOP] = first_node, nodes
    tape.cursor[NODES], tape.cursor[ARCS] = nodes, arcs
    return FINISHED


@lean_helper
def _open(circuit: Circuit, tape: Tape, span: Array, context: int) -> int:
    """List the terms of each sum that is needed."""
    arcs, branches = tape.cursor[ARCS], False
    tape.levels[FLOOR] = math.nan
    for owner in range(np.uint64(span[NODE_START]), np.uint64(span[NODE_STOP])):
        entry = circuit.entry[tape.node[owner]]
        if not entry:
            return UNEXPANDED
        start, stop = circuit.first[entry + context], circuit.first[entry + context + 1]
        if arcs + np.int64(stop - start) > len(tape.arc):
            return TAPE_FULL
        branches |= stop - start > 1
        for arc in range(start, stop):
            at = np.uint64(arcs)
            tape.arc[at], tape.out[at] = arc, owner
            tape.score[at] = circuit.weights[circuit.cell[arc]]
            arcs += 1
    span[ARC_START], span[ARC_STOP] = tape.cursor[ARCS], arcs
    span[MODE], tape.cursor[ARCS] = SUM if branches else SINGLE, arcs
    return FINISHED


@lean_helper
def _link(sources: Array, found: Array, tape: Tape, span: Array, linked: Array) -> None:
    """Ask for the nodes of another table that these arcs multiply."""
    first = nodes = tape.cursor[NODES]
    for at in range(np.uint64(span[ARC_START]), np.uint64(span[ARC_STOP])):
        found[at], nodes = _place(tape, sources[tape.arc[at]], first, nodes)
    linked[NODE_START], linked[NODE_STOP] = first, nodes
    tape.cursor[NODES] = nodes


@lean_helper
def _gather(found: Array, tape: Tape, span: Array, scale: float) -> None:
    for at in range(np.uint64(span[ARC_START]), np.uint64(span[ARC_STOP])):
        tape.score[at] += scale * tape.value[found[at]]


@lean_helper
def _score(circuit: Circuit, tape: Tape, span: Array, values: Floats, operation: Array) -> None:
    """Score diagonal Gaussians, or read scores that were worked out beforehand."""
    kind, column, base, width = operation[0], operation[2], operation[3], operation[4]
    for at in range(np.uint64(span[NODE_START]), np.uint64(span[NODE_STOP])):
        key = np.int64(circuit.entry[tape.node[at]])
        if kind == LOOK_UP:
            tape.value[at] = values[column + key]
            continue
        row = base + key * (2 * width + LANES)
        distance = weighted_distance(values, column, circuit.gaussians, row, width)
        if distance == distance:
            tape.value[at] = circuit.gaussians[np.uint64(row + 2 * width)] - distance
        else:
            tape.value[at] = _partial_score(values[column:], circuit.gaussians[row:], width)


@lean_helper
def _partial_score(point: Floats, gaussian: Floats, width: int) -> float:
    score = 0.0
    for index in range(width):
        gap, weight = point[index] - gaussian[index], gaussian[width + index]
        if gap == gap and weight > 0:
            score += 0.5 * math.log(weight / math.pi) - weight * gap * gap
    return score


@lean_helper
def _combine(tape: Tape, start: int, stop: int, first_arc: int, last_arc: int, mode: int) -> None:
    """Give the nodes their values: the best of their arcs' scores, or the log of their sum."""
    values, totals = tape.value[start:stop], tape.total[start:stop]
    outs, scores = tape.out[first_arc:last_arc], tape.score[first_arc:last_arc]
    for index in range(len(values)):
        values[index] = -math.inf if mode in (BEST, SINGLE) else LOWEST
    for index in range(len(outs)):
        tape.value[outs[index]] = max(tape.value[outs[index]], scores[index])
    if mode in (BEST, SINGLE):
        return
    for index in range(len(outs)):
        scores[index] -= tape.value[outs[index]]
    for index in range(len(scores)):
        scores[index] = exp_of_negative(scores[index])
    for index in range(len(totals)):
        totals[index] = 0.0
    for index in range(len(outs)):
        tape.total[outs[index]] += scores[index]
    for index in range(len(values)):
        values[index] += log_of_total(totals[index])


@lean_helper
def _record(
    tape: Tape, start: int, stop: int, first: int, last: int, mode: int, table: int, sides: int
) -> None:
    run = tape.runs[tape.cursor[RUNS]]
    run[NODE_START], run[NODE_STOP], run[ARC_START], run[ARC_STOP] = start, stop, first, last
    run[MODE], run[TABLE], run[STEP], run[SIDES] = mode, table, tape.cursor[FRAME], sides
    tape.cursor[RUNS] += 1


@lean_helper
def _finish(
    circuit: Circuit, settings: Settings, tape: Tape, findings: Findings, table: int, ends: bool
) -> bool:
    """Make the table's nodes the state and, to close the step, lead them all to one node."""
    cursor = tape.cursor
    start, stop = tape.spans[table, NODE_START], tape.spans[table, NODE_STOP]
    best = largest(tape.value[start:stop])
    shift = best if best > -math.inf else 0.0
    if ends or settings.closes_each_step:
        node, first, last = cursor[NODES], cursor[ARCS], cursor[ARCS] + stop - start
        if last > len(tape.arc):
            return False
        for state in range(start, stop):
            at = first + state - start
            final = circuit.final[tape.node[state]] if ends and settings.uses_final else 0.0
            tape.arc[at], tape.out[at], tape.left[at] = 0, node, state
            tape.score[at] = tape.value[state] - shift + final
        _combine(tape, node, node + 1, first, last, settings.mode)
        _record(tape, node, node + 1, first, last, settings.mode, table, LEFT | CLOSING)
        cursor[NODES], cursor[ARCS] = node + 1, last
        findings.masses[cursor[FRAME]] = tape.value[node]
    findings.shifts[cursor[FRAME]] = best
    cursor[STATE_START], cursor[STATE_STOP], tape.levels[SHIFT] = start, stop, shift
    return True
