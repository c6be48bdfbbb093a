"""Scoring diagonal Gaussians and their mixtures, a block of steps at a time.

A state that is in reach at one step mostly is at the next, and a block reads its parameters once.
"""

import math
from typing import Any

import numpy as np

from dbnkit.inference.lanes import WIDTH, if_above, load, repeated, store
from dbnkit.inference.layout import (
    ARCS,
    BASE,
    BEST,
    COLUMN,
    DIMENSIONS,
    FINISHED,
    FIRST_BLOCK,
    LOWEST,
    NODE_START,
    NODE_STOP,
    SCORE,
    TAPE_FULL,
    UNEXPANDED,
    Circuit,
    Frames,
    Tape,
)
from dbnkit.inference.simd import exp_of_negative, lean_helper, log_of_total
from dbnkit.runtime.arrays import Array, Floats


@lean_helper
def densities(row: Floats, dimensions: int, points: Floats, start: int, gaps: bool) -> Any:
    """The log densities under a packed row of the columns of `points` from flat index `start`."""
    stride, zero = points.shape[1], repeated(0.0)
    even, odd = zero if gaps else repeated(row[3 * dimensions]), zero
    size = np.uint64(dimensions)
    for index in range(size if gaps else np.uint64(0)):
        gap = load(points, start + np.int64(index) * stride) - repeated(row[index])
        cost = gap * repeated(row[size + index]) * gap
        even = even + if_above(
            cost, repeated(-1.0), repeated(row[size + size + index]) - cost, zero
        )
    for pair in range(0 if gaps else dimensions // 2):
        one, other, at = np.uint64(2 * pair), np.uint64(2 * pair + 1), start + 2 * pair * stride
        gap = load(points, at) - repeated(row[one])
        even = even - gap * repeated(row[size + one]) * gap
        gap = load(points, at + stride) - repeated(row[other])
        odd = odd - gap * repeated(row[size + other]) * gap
    return even + odd


@lean_helper
def score_nodes(
    circuit: Circuit, frames: Frames, tape: Tape, operation: Array, frame: int, mode: int
) -> int:
    """Give each of the table's nodes the score of its Gaussian or, in a MIX, of its mixture."""
    span, plain, dimensions = tape.spans[operation[1]], operation[0] == SCORE, operation[DIMENSIONS]
    terms, points = tape.score[tape.cursor[ARCS] :], operation[COLUMN] * frames.values.shape[1]
    for at in range(np.uint64(span[NODE_START]), np.uint64(span[NODE_STOP])):
        node = tape.node[at]
        entry, first, count = np.int64(circuit.entry[node]), np.int64(0), 1
        if not plain:
            if not entry:
                return UNEXPANDED
            first = np.int64(circuit.first[np.uint64(entry)])
            count = circuit.first[np.uint64(entry + 1)] - first
            if not count:
                tape.value[at] = -math.inf
                continue
        key = entry if plain else circuit.entry[circuit.left[np.uint64(first)]]
        block = np.uint64(operation[FIRST_BLOCK] + key)
        if frames.tags[block, 0] != node or not 0 <= frame - frames.tags[block, 1] < WIDTH:
            if count * WIDTH > len(terms):
                return TAPE_FULL
            for index in range(count):
                arc = np.uint64(first + index)
                key = entry if plain else circuit.entry[circuit.left[arc]]
                row = circuit.gaussians[operation[BASE] + key * (3 * dimensions + 1) :]
                scores = densities(row, dimensions, frames.values, points + frame, frames.gaps)
                # Arc zero, which a plain Gaussian takes, has the weight one.
                store(terms, index * WIDTH, scores + repeated(circuit.weights[circuit.cell[arc]]))
            _add_up(terms[: count * WIDTH], frames.blocks[block], mode)
            frames.tags[block, 0], frames.tags[block, 1] = node, frame
        tape.value[at] = frames.blocks[block, np.uint64(frame - frames.tags[block, 1])]
    return FINISHED


@lean_helper
def _add_up(terms: Floats, block: Floats, mode: int) -> None:
    """For each step, the best of the terms or the log of their sum."""
    top, total = load(terms, 0), repeated(0.0)
    for at in range(WIDTH, len(terms), WIDTH):
        top = if_above(load(terms, at), top, load(terms, at), top)
    store(block, 0, top)
    if mode == BEST or len(terms) == WIDTH:
        return
    for at in range(0, len(terms), WIDTH):
        store(terms, at, load(terms, at) - if_above(top, repeated(LOWEST), top, repeated(LOWEST)))
    for at in range(len(terms)):
        terms[at] = exp_of_negative(terms[at])
    for at in range(0, len(terms), WIDTH):
        total = total + load(terms, at)
    store(terms, 0, total)
    for step in range(len(block)):
        block[step] += log_of_total(terms[step])
