"""Passes over one matrix of transitions, in scaled probabilities while those are provably exact.

No positive number is allowed to underflow: each is held at a least value instead. The errors that
this brings stay below 1e-45 of every result, as long as no prediction falls below LEAST_PREDICTION
and no step's probability below LEAST_TOTAL. If one does, the pass gives up.
"""

import math
from typing import NamedTuple

from dbnkit.inference.forward import LOWEST
from dbnkit.inference.layout import Findings, Stretch
from dbnkit.inference.simd import exp_of_negative, lean_helper, max_plus, multiply_add
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.kernels import lean_kernel

LEAST_FACTOR, LEAST_EVIDENCE = 1e-150, 1e-200
LEAST_PREDICTION, LEAST_TOTAL = 1e-100, 1e-50
TILE = 48


class Matrix(NamedTuple):
    """Transitions, by row and by column, and the log weights of the first state."""

    onward: Floats
    back: Floats
    start: Floats
    labels: Array
    states: int


@lean_kernel
def subtract_tops(logs: Floats, out: Floats, tops: Floats) -> None:
    """Each line less its largest value, and those values."""
    for line in range(len(logs)):
        top = LOWEST
        for state in range(logs.shape[1]):
            top = max(top, logs[line, state])
        for state in range(logs.shape[1]):
            out[line, state] = logs[line, state] - top
        tops[line] = top


@lean_kernel
def exponentiate(values: Floats) -> None:
    for index in range(len(values)):
        values[index] = _held(values[index], LEAST_EVIDENCE)


@lean_helper
def _held(log: float, least: float) -> float:
    return max(exp_of_negative(log), least) if log > -math.inf else 0.0


@lean_kernel
def forward(
    matrix: Matrix,
    stretch: Stretch,
    linear: Floats,
    tops: Floats,
    filtered: Floats,
    predicted: Floats,
    totals: Floats,
    shifts: Floats,
) -> bool:
    """Whether it succeeded. `filtered` starts a step early, and holds one step if that is all."""
    keeps = len(filtered) > 1
    for step in range(len(stretch.positions)):
        before, now = filtered[step * keeps], filtered[(step + 1) * keeps]
        line, total, doubtful = stretch.lines[step], 0.0, False
        if stretch.positions[step] == 0:
            top = LOWEST
            for state in range(len(now)):
                now[state] = matrix.start[state] + stretch.evidence[line, state]
                top = max(top, now[state])
            for state in range(len(now)):
                now[state] = _held(now[state] - top, LEAST_FACTOR)
        else:
            top, prediction, evidence = tops[line], predicted[step * keeps], linear[line]
            multiply_add(before, 1, matrix.onward, matrix.states, prediction, False)
            for state in range(len(now)):
                doubtful |= (prediction[state] > 0) & (prediction[state] < LEAST_PREDICTION)
                now[state] = prediction[state] * evidence[state]
        for group in range(len(now) // 4):
            at = 4 * group
            total += (now[at] + now[at + 1]) + (now[at + 2] + now[at + 3])
        if doubtful or 0 < total < LEAST_TOTAL:
            return False
        totals[step], shifts[step], scale = total, top, 1 / total
        for state in range(len(now)):
            now[state] = max(now[state] * scale, LEAST_FACTOR) if now[state] > 0 else 0.0
    return True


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
            for state in range(len(now)):
                posterior[state] += now[state]
        if stretch.positions[step] == 0:
            for state in range(len(now) if len(flows) else 0):
                flows[matrix.states, state] += now[state]
                ratio[state] = 0.0
        elif not filters:
            for state in range(len(now)):
                ratio[state] = now[state] / max(ratio[state], LEAST_PREDICTION)
            multiply_add(ratio, 1, matrix.back, matrix.states, now, False)
            for state in range(len(now)):
                now[state] *= before[state]
        if len(flows) and step % TILE == 0:
            count = min(TILE, len(stretch.positions) - step)
            for state in range(matrix.states):
                multiply_add(before[state:], len(now), ratio, count, flows[state], True)


@lean_kernel
def best_scores(matrix: Matrix, stretch: Stretch, scores: Floats, masses: Floats) -> None:
    """The log weight of the best path to each state, starting a step early; all is in logs."""
    for step in range(len(stretch.positions)):
        now, evidence = scores[step + 1], stretch.evidence[stretch.lines[step]]
        if stretch.positions[step] == 0:
            for state in range(len(now)):
                now[state] = matrix.start[state]
        else:
            max_plus(scores[step], 1, matrix.onward, matrix.states, now, False)
        for state in range(len(now)):
            now[state] += evidence[state]
        if stretch.ends[step]:
            masses[step] = -math.inf
            for state in range(len(now)):
                masses[step] = max(masses[step], now[state])


@lean_kernel
def trace(
    matrix: Matrix,
    stretch: Stretch,
    scores: Floats,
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
        source, best = matrix.states, -math.inf
        before, arriving = scores[step], matrix.back[state]
        for other in range(matrix.states if stretch.positions[step] else 0):
            score = before[other] + arriving[other]
            source, best = other if score > best else source, max(score, best)
        if len(counts):
            counts[source, state] += 1
        state = source
    return state
