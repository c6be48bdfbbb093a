"""The backward pass: retraces a tape, and shares each node's posterior among its arcs."""

import math

import numpy as np

from dbnkit.inference.layout import (
    ARC_START,
    ARC_STOP,
    BEST,
    CLOSING,
    DRAW,
    KEPT_RUNS,
    LEAF,
    LEFT,
    MODE,
    NODE_START,
    NODE_STOP,
    RIGHT,
    SIDES,
    STEP,
    SUM,
    TABLE,
    Circuit,
    Findings,
    Tape,
)
from dbnkit.inference.simd import lean_helper
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.kernels import lean_kernel

# A Gaussian with a smaller posterior adds nothing that a double could hold to its statistics.
NEGLIGIBLE = 1e-15


@lean_kernel
def backward(
    circuit: Circuit, tape: Tape, findings: Findings, seed: int, uses: Array, weights: Floats
) -> int:
    """Add to the findings, and list the scores that were used: table, step and key, and weight.

    The tape's posteriors start as zero, but for those of a last state that later steps follow.
    """
    used = 0
    for index in range(tape.cursor[KEPT_RUNS] - 1, -1, -1):
        run = tape.runs[index]
        if run[MODE] != LEAF:
            _prepare(tape, run, seed)
            _share(circuit, tape, findings, run)
        elif len(weights):
            for at in range(run[NODE_START], run[NODE_STOP]):
                if tape.posterior[at] > NEGLIGIBLE:
                    uses[0, used], uses[1, used] = run[TABLE], run[STEP]
                    uses[2, used], weights[used] = circuit.entry[tape.node[at]], tape.posterior[at]
                    used += 1
    return used


@lean_helper
def _prepare(tape: Tape, run: Array, seed: int) -> None:
    posteriors = tape.posterior[run[NODE_START] : run[NODE_STOP]]
    totals = tape.total[run[NODE_START] : run[NODE_STOP]]
    if run[SIDES] & CLOSING:
        posteriors[0] = tape.value[run[NODE_START]] > -math.inf
        # Whatever came after a closed step says nothing about it.
        for at in range(run[ARC_START], run[ARC_STOP]):
            tape.posterior[tape.left[at]] = 0.0
    if run[MODE] == SUM:
        for index in range(len(posteriors)):
            posteriors[index] /= max(totals[index], 1.0)
    elif run[MODE] == DRAW:
        chance = _uniform(seed, run[STEP], 2 * run[TABLE] + run[SIDES] // CLOSING)
        for index in range(len(totals)):
            totals[index] *= chance


@lean_helper
def _uniform(seed: int, step: int, table: int) -> float:
    """A random number just under one at most, which the tape's length does not affect."""
    mixed = np.uint64(seed)
    for part in (np.int64(step), np.int64(table), np.int64(0)):
        mixed = (mixed + np.uint64(part) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        mixed ^= mixed >> np.uint64(27)
    return np.float64(mixed >> np.uint64(24)) / 2.0**40


@lean_helper
def _share(circuit: Circuit, tape: Tape, findings: Findings, run: Array) -> None:
    mode, step, sides = run[MODE], run[STEP], run[SIDES]
    labelled = len(findings.marginals) + len(findings.path) > 0
    for at in range(np.uint64(run[ARC_START]), np.uint64(run[ARC_STOP])):
        out = tape.out[at]
        flow = tape.posterior[out]
        if flow == 0:
            continue
        if mode == SUM:
            flow *= tape.score[at]
        elif mode == BEST:
            if tape.score[at] != tape.value[out]:
                continue
            tape.posterior[out] = 0.0
        elif mode == DRAW:
            tape.total[out] -= tape.score[at]
            if tape.total[out] >= 0:
                continue
            tape.posterior[out] = 0.0
        if sides & LEFT:
            tape.posterior[tape.left[at]] += flow
        if sides & RIGHT:
            tape.posterior[tape.right[at]] += flow
        arc = tape.arc[at]
        # Weights that a growing graph has added since the job began have no counts.
        if 0 < circuit.cell[arc] < len(findings.counts):
            findings.counts[circuit.cell[arc]] += flow
        for index in range(circuit.labels.shape[1] if labelled else 0):
            label = circuit.labels[arc, index]
            if label < 0:
                break
            if len(findings.path):
                findings.path[step, findings.owners[label]] = label
            else:
                findings.marginals[step, label] += flow
