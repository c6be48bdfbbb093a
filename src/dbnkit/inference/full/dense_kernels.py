"""Passes over one matrix of transitions, in scaled probabilities while those are provably exact.

No positive number is allowed to underflow: each is held at a least value instead. The errors that
this brings stay below 1e-45 of every result, as long as no prediction falls below LEAST_PREDICTION
and no step's probability below LEAST_TOTAL. If one does, the pass gives up.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dbnkit.inference.lanes import (
    WIDTH,
    first_equal,
    if_above,
    lane_max,
    lane_sum,
    load,
    repeated,
    store,
)
from dbnkit.inference.layout import LOWEST, Findings, Stretch
from dbnkit.inference.simd import exp_of_negative, largest, lean_helper, max_plus, multiply_add
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.kernels import lean_kernel

LEAST_FACTOR, LEAST_EVIDENCE = 1e-150, 1e-200
LEAST_PREDICTION, LEAST_TOTAL = 1e-100, 1e-50
RESCALED_BELOW = 1e-20
TILE = 48


class Matrix(NamedTuple):
    """Transitions, padded to a square, by row and by column; and the first state's log weights."""

    onward: Floats
    back: Floats
    start: Floats
    final: Floats
    """The last state's log weights, unless all are zero."""
    labels: Array
    states: int


@lean_kernel
def exponentiate(logs: Floats, out: Floats, tops: Floats) -> None:
    """The lines' chances relative to their largest, end to end, and the logs of those."""
    width = logs.shape[1]
    for line in range(len(logs)):
        top = LOWEST
        for state in range(width):
            top = max(top, logs[line, state])
        relative = out[line * width :]
        for state in range(width):
            relative[state] = logs[line, state] - top
        tops[line] = top
    for index in range(len(out)):
        out[index] = _held(out[index], LEAST_EVIDENCE)


@lean_helper
def _held(log: float, least: float) -> float:
    return max(exp_of_negative(log), least) if log > -math.inf else 0.0


@lean_helper
def _raised(values: Any, least: float) -> Any:
    """The lanes, with the positive ones no lower than `least`."""
    floor, zero = repeated(least), repeated(0.0)
    return if_above(values, zero, if_above(values, floor, values, floor), zero)


@lean_kernel
def forward(
    matrix: Matrix,
    stretch: Stretch,
    filters: bool,
    linear: Floats,
    tops: Floats,
    filtered: Floats,
    predicted: Floats,
    shifts: Floats,
) -> bool:
    """Whether it succeeded. `filtered` starts a step early, and holds one step if that is all.

    The next step must wait for a division, so a step sums to one only where that is needed.
    """
    keeps, width, steps = len(filtered) > 1, filtered.shape[1], len(stretch.positions)
    total, shortfall = 1.0, repeated(0.0)
    for step in range(steps):
        line, now, masses = stretch.lines[step], filtered[(step + 1) * keeps], repeated(0.0)
        if stretch.positions[step] == 0:
            total, shift = 1.0, _start(matrix.start, stretch.evidence[line], now)
            for at in range(0, width, WIDTH):
                masses = masses + load(now, at)
        else:
            shift, prediction = tops[line], predicted[step * keeps]
            multiply_add(filtered[step * keeps], 1, matrix.onward, matrix.states, prediction, False)
            for at in range(0, width, WIDTH):
                prior = load(prediction, at)
                shortfall = shortfall + (_raised(prior, LEAST_PREDICTION) - prior)
                joint = prior * load(linear, line * width + at)
                masses = masses + joint
                store(now, at, _raised(joint, LEAST_FACTOR))
        before, total = total, lane_sum(masses)
        if 0 < total < LEAST_TOTAL * before:
            return False
        if total < RESCALED_BELOW or filters or stretch.ends[step] or step == steps - 1:
            scale = repeated(1 / total if total else 0.0)
            for at in range(0, width, WIDTH):
                if stretch.positions[step]:
                    joint = load(predicted[step * keeps], at) * load(linear, line * width + at)
                else:
                    joint = load(now, at)
                store(now, at, _raised(joint * scale, LEAST_FACTOR))
            total, shift = 1.0, shift + math.log(total)
        if stretch.ends[step] and len(matrix.final):
            mass = _finish(matrix.final, now)
            if mass != mass:
                return False
            shift += mass
        shifts[step] = shift
    return bool(lane_sum(shortfall) == 0)


@lean_helper
def _finish(final: Floats, now: Floats) -> float:
    """Weigh the last states; gives the log of their total, or NaN if that is in doubt."""
    top, total = max(largest(final), LOWEST), 0.0
    for state in range(len(now)):
        now[state] *= _held(final[state] - top, LEAST_FACTOR)
        total += now[state]
    for state in range(len(now) if total else 0):
        now[state] /= total
    return math.nan if 0 < total < LEAST_TOTAL else top + math.log(total)


@lean_helper
def _start(start: Floats, evidence: Floats, now: Floats) -> float:
    """Weigh the first states, relative to the best; gives the best one's log weight."""
    top = LOWEST
    for state in range(len(now)):
        now[state] = start[state] + evidence[state]
        top = max(top, now[state])
    for state in range(len(now)):
        now[state] = _held(now[state] - top, LEAST_FACTOR)
    return top


@lean_kernel
def backward(
    matrix: Matrix,
    stretch: Stretch,
    filters: bool,
    filtered: Floats,
    predicted: Floats,
    now: Floats,
    findings: Findings,
    flows: Floats,
    posteriors: Floats,
) -> None:
    """`now` is the posterior after the stretch, and then before it.

    Unless they are empty, adds to the evidence's `posteriors` and to `flows`: the transitions'
    posteriors over their probabilities, and in the last row the first state's posterior.
    """
    for step in range(len(stretch.positions) - 1, -1, -1):
        ratio, before = predicted[step], filtered[step]
        if stretch.ends[step] or filters:
            for state in range(len(now)):
                now[state] = filtered[step + 1, state]
        for which in range(len(matrix.labels) if len(findings.marginals) else 0):
            marginals, labels = findings.marginals[stretch.origin + step], matrix.labels[which]
            for state in range(matrix.states):
                marginals[labels[state]] += now[state]
        if len(posteriors):
            posterior = posteriors[stretch.lines[step]]
            for at in range(0, len(now), WIDTH):
                store(posterior, at, load(posterior, at) + load(now, at))
        if stretch.positions[step] == 0:
            for state in range(len(now) if len(flows) else 0):
                flows[matrix.states, state] += now[state]
                ratio[state] = 0.0
        elif not filters:
            for at in range(0, len(now), WIDTH):
                prior, least = load(ratio, at), repeated(LEAST_PREDICTION)
                store(ratio, at, load(now, at) / if_above(prior, least, prior, least))
            multiply_add(ratio, 1, matrix.back, matrix.states, now, False)
            for at in range(0, len(now), WIDTH):
                store(now, at, load(now, at) * load(before, at))
        if len(flows) and step % TILE == 0:
            count = min(TILE, len(stretch.positions) - step)
            for state in range(matrix.states):
                multiply_add(before[state:], len(now), ratio, count, flows[state], True)


@lean_kernel
def best_scores(
    matrix: Matrix, stretch: Stretch, scores: Floats, sources: Floats, masses: Floats
) -> None:
    """The log weight of the best path to each state, starting a step early; all is in logs.

    A narrow matrix also gets each state's best source, as that is found while the next step waits.
    """
    width = scores.shape[1]
    for step in range(len(stretch.positions)):
        now, line = (step + 1) * width, stretch.lines[step] * width
        if stretch.positions[step] == 0:
            for at in range(0, width, WIDTH):
                store(scores, now + at, load(matrix.start, at))
        elif width == WIDTH:
            best, which = repeated(-math.inf), repeated(0.0)
            for other in range(WIDTH):
                rival = repeated(scores[np.uint64(step), other]) + load(
                    matrix.onward, other * WIDTH
                )
                which = if_above(rival, best, repeated(other), which)
                best = if_above(rival, best, rival, best)
            store(sources, now, which)
            store(scores, now, best)
        else:
            max_plus(scores[step], 1, matrix.onward, matrix.states, scores[step + 1], False)
        for at in range(0, width, WIDTH):
            store(scores, now + at, load(scores, now + at) + load(stretch.evidence, line + at))
        if stretch.ends[step]:
            for state in range(len(matrix.final)):
                scores[step + 1, state] += matrix.final[state]
            masses[step] = largest(scores[step + 1])


@lean_kernel
def trace(
    matrix: Matrix,
    stretch: Stretch,
    scores: Floats,
    sources: Floats,
    state: int,
    findings: Findings,
    counts: Floats,
    posteriors: Floats,
) -> int:
    """Follow the best path from its state after the stretch to that before it."""
    for step in range(len(stretch.positions) - 1, -1, -1):
        if stretch.ends[step]:
            state, best = -1, -math.inf
            for other in range(matrix.states):
                if scores[step + 1, other] > best:
                    state, best = other, scores[step + 1, other]
        if state < 0:
            continue
        for which in range(len(matrix.labels) if len(findings.path) else 0):
            label = matrix.labels[which, state]
            findings.path[stretch.origin + step, findings.owners[label]] = label
        if len(posteriors):
            posteriors[stretch.lines[step], state] += 1
        source = matrix.states
        if stretch.positions[step] and scores.shape[1] == WIDTH:
            source = int(sources[np.uint64(step + 1), np.uint64(state)])
        elif stretch.positions[step]:
            source = _best_source(scores[step], matrix.back[state])
        if len(counts):
            counts[source, state] += 1
        state = source
    return state


@lean_helper
def _best_source(scores: Floats, arriving: Floats) -> int:
    best = repeated(-math.inf)
    for at in range(0, len(scores), WIDTH):
        rival = load(scores, at) + load(arriving, at)
        best = if_above(rival, best, rival, best)
    best, source = repeated(lane_max(best)), 0
    for at in range(len(scores) - WIDTH, -1, -WIDTH):
        lane = first_equal(load(scores, at) + load(arriving, at), best)
        source = at + lane if lane < WIDTH else source
    return source
