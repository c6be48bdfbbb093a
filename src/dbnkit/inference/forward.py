"""The forward pass: runs a program over steps, visiting only the nodes that can be reached."""

import math

import numpy as np

from dbnkit.inference.densities import score_nodes
from dbnkit.inference.layout import (
    ARC_START,
    ARC_STOP,
    ARCS,
    BEST,
    CLOSING,
    COLUMN,
    COMBINE,
    FINISHED,
    FLOOR,
    FRAME,
    GATHER,
    KEPT_RUNS,
    LEAF,
    LEFT,
    LINK,
    LOOK_UP,
    LOWEST,
    MIX,
    MIX_REPLACES,
    MIXING,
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
from dbnkit.inference.simd import either, exp_of_negative, largest, lean_helper, log_of_total
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.kernels import lean_kernel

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
        while cursor[OPERATION] < phase[1]:
            index = cursor[OPERATION]
            shift = tape.levels[SHIFT] if index == phase[0] else 0.0
            status = _run(circuit, frames, settings, tape, circuit.operations[index], frame, shift)
            if status != FINISHED:
                return status
            mixed = circuit.operations[index, 0] == MIX and frames.mixes
            cursor[OPERATION] += 1 + MIX_REPLACES * mixed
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
    if kind in (PUSH, OPEN):
        # The nodes of a sum have no values yet, so none lies below its floor.
        floor, ends, context = math.nan, tape.out, frames.contexts[argument, frame]
        if kind == PUSH:
            floor, ends = (
                _floor(tape.value[span[NODE_START] : span[NODE_STOP]], settings),
                tape.left,
            )
        status = _list_arcs(circuit, tape, span, context, floor, ends)
        if status == FINISHED and kind == PUSH:
            _advance(circuit, tape, span, tape.spans[operation[3]], settings.beam, shift)
        return status
    if kind == LINK:
        sources = circuit.left if argument == LEFT else circuit.right
        found = tape.left if argument == LEFT else tape.right
        _link(sources, found, tape, span, tape.spans[operation[3]])
    elif kind == GATHER:
        found = tape.left if argument == LEFT else tape.right
        _gather(found, tape, span, settings.scale if operation[3] else 1.0)
    elif kind == LOOK_UP:
        for at in range(np.uint64(span[NODE_START]), np.uint64(span[NODE_STOP])):
            tape.value[at] = frames.values[operation[COLUMN] + circuit.entry[tape.node[at]], frame]
    elif kind == SCORE or (kind == MIX and frames.mixes):
        tape.levels[FLOOR] = math.nan
        mode = settings.mode if operation[MIXING] < 0 else operation[MIXING]
        status = score_nodes(circuit, frames, tape, operation, frame, mode)
        if status != FINISHED:
            return status
    elif kind == COMBINE:
        start, stop = tape.spans[argument, NODE_START], tape.spans[argument, NODE_STOP]
        mode = settings.mode if operation[4] < 0 else operation[4]
        mode = SINGLE if span[MODE] == SINGLE else mode
        _combine(tape, start, stop, span[ARC_START], span[ARC_STOP], mode)
        _record(tape, start, stop, span[ARC_START], span[ARC_STOP], mode, table, operation[3])
    if kind in (SCORE, LOOK_UP):
        _record(tape, span[NODE_START], span[NODE_STOP], 0, 0, LEAF, table, 0)
    return FINISHED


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
def _number(tape: Tape, span: Array, found: Array, table: Array) -> None:
    """Put the graph's nodes that the arcs have `found` on the tape, and their places in `found`.

    It takes three loops, because in a single one each load would wait for the store before it.
    """
    first, last, count = np.uint64(span[ARC_START]), np.uint64(span[ARC_STOP]), tape.cursor[NODES]
    places = tape.spare[0]
    for back in range(last - first):
        arc = last - back - np.uint64(1)
        tape.slot[found[arc]] = arc
    for at in range(first, last):
        node = found[at]
        tape.node[np.uint64(count)], places[at] = node, count
        count += tape.slot[node] == at
    for at in range(first, last):
        found[at] = places[tape.slot[found[at]]]
    table[NODE_START], table[NODE_STOP], tape.cursor[NODES] = tape.cursor[NODES], count, count


@lean_helper
def _list_arcs(
    circuit: Circuit, tape: Tape, span: Array, context: int, floor: float, ends: Array
) -> int:
    """List the arcs of the nodes that are not at or below the floor, and in `ends` those nodes.

    The loops here and in `_advance` write first and count afterwards, since a branch on each arc
    would be mispredicted and cost more than the arc. The look-ups have loops of their own, in which
    they overlap.
    """
    tape.levels[FLOOR], arcs, mode = floor, tape.cursor[ARCS], SINGLE
    nodes, starts, stops, alive = tape.spare[0], tape.spare[1], tape.spare[2], np.uint64(0)
    for node in range(np.uint64(span[NODE_START]), np.uint64(span[NODE_STOP])):
        nodes[alive], starts[alive] = node, circuit.entry[tape.node[node]]
        alive += np.uint64(not tape.value[node] <= floor)
    for at in range(alive):
        if not starts[at]:
            return UNEXPANDED
        slot = np.uint64(starts[at] + context)
        starts[at], stops[at] = circuit.first[slot], circuit.first[slot + np.uint64(1)]
    for at in range(alive):
        node, start = nodes[at], np.int64(starts[at])
        count = stops[at] - start
        if arcs + count + 2 > len(tape.arc):
            return TAPE_FULL
        for index in range(2):
            tape.arc[np.uint64(arcs + index)], ends[np.uint64(arcs + index)] = start + index, node
        for index in range(2, count):
            tape.arc[np.uint64(arcs + index)], ends[np.uint64(arcs + index)] = start + index, node
        arcs, mode = arcs + count, either(count > 1, SUM, mode)
    span[ARC_START], span[ARC_STOP], span[MODE] = tape.cursor[ARCS], arcs, mode
    for at in range(np.uint64(tape.cursor[ARCS]), np.uint64(arcs)):
        tape.score[at] = circuit.weights[circuit.cell[tape.arc[at]]]
    tape.cursor[ARCS] = arcs
    return FINISHED


@lean_helper
def _advance(
    circuit: Circuit, tape: Tape, span: Array, target: Array, beam: float, shift: float
) -> None:
    """Keep the listed arcs that stay in the beam, and lead them to the next layer."""
    listed = range(np.uint64(span[ARC_START]), np.uint64(span[ARC_STOP]))
    for at in listed:
        tape.score[at] += tape.value[tape.left[at]] - shift
    cut = -math.inf
    if beam < math.inf:
        cut = largest(tape.score[span[ARC_START] : span[ARC_STOP]]) - beam
    arcs = span[ARC_START]
    for at in listed:
        arc, score, to = tape.arc[at], tape.score[at], np.uint64(arcs)
        tape.arc[to], tape.left[to], tape.score[to] = arc, tape.left[at], score
        arcs += score > cut
    span[ARC_STOP] = tape.cursor[ARCS] = arcs
    _link(circuit.left, tape.out, tape, span, target)
    meet = arcs - span[ARC_START] > target[NODE_STOP] - target[NODE_START]
    span[MODE] = SUM if meet else SINGLE


@lean_helper
def _link(sources: Array, found: Array, tape: Tape, span: Array, linked: Array) -> None:
    """Ask for the nodes of another table that these arcs lead to or multiply."""
    for at in range(np.uint64(span[ARC_START]), np.uint64(span[ARC_STOP])):
        found[at] = sources[tape.arc[at]]
    _number(tape, span, found, linked)


@lean_helper
def _gather(found: Array, tape: Tape, span: Array, scale: float) -> None:
    for at in range(np.uint64(span[ARC_START]), np.uint64(span[ARC_STOP])):
        tape.score[at] += scale * tape.value[found[at]]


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
