"""Scoring diagonal Gaussians and their mixtures, a block of steps at a time.

A state that is in reach at one step mostly is at the next, and a block reads its parameters once.
"""

import math
from typing import Any

import numpy as np

from dbnkit.inference.lanes import if_above, load, repeated, store
from dbnkit.inference.layout import (
    BASE,
    BEST,
    COLUMN,
    DIMENSIONS,
    FINISHED,
    FIRST_BLOCK,
    NODE_START,
    NODE_STOP,
    SCORE,
    UNEXPANDED,
    Circuit,
    Frames,
    Tape,
)
from dbnkit.inference.simd import exp_of_negative, lean_helper, log_of_total
from dbnkit.runtime.arrays import Array


@lean_helper
def densities(row: Array, dimensions: int, points: Array, start: int, gaps: bool) -> Any:
    """The log densities under a packed row of the columns of `points` from flat index `start`."""
    stride, zero, below = points.shape[1], repeated(row.dtype.type(0)), repeated(row.dtype.type(-1))
    even, odd = zero if gaps else repeated(row[3 * dimensions]), zero
    size = np.uint64(dimensions)
    for index in range(size if gaps else np.uint64(0)):
        gap = load(points, start + np.int64(index) * stride) - repeated(row[index])
        cost = gap * repeated(row[size + index]) * gap
        even = even + if_above(cost, below, repeated(row[size + size + index]) - cost, zero)
    for pair in range(0 if gaps else dimensions // 2):
        one, other, at = np.uint64(2 * pair), np.uint64(2 * pair + 1), start + 2 * pair * stride
        gap = repeated(row[one]) - load(points, at)
        even = even - gap * repeated(row[size + one]) * gap
        gap = repeated(row[other]) - load(points, at + stride)
        odd = odd - gap * repeated(row[size + other]) * gap
    return even + odd


@lean_helper
def score_nodes(
    circuit: Circuit, frames: Frames, tape: Tape, operation: Array, frame: int, mode: int
) -> int:
    """Give each of the table's nodes the score of its Gaussian or, in a MIX, of its mixture."""
    span, plain, dimensions = tape.spans[operation[1]], operation[0] == SCORE, operation[DIMENSIONS]
    number, width, copied = frames.blocks.dtype.type, frames.blocks.shape[1], False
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
        if frames.tags[block, 0] != node or not 0 <= frame - frames.tags[block, 1] < width:
            # The copy lies in whole cache lines, from which it loads faster.
            for index in range(0 if copied else dimensions):
                column = (operation[COLUMN] + index) * frames.values.shape[1]
                store(frames.points, index * width, load(frames.values, column + frame))
            copied = True
            for index in range(count):
                arc = np.uint64(first + index)
                key = entry if plain else circuit.entry[circuit.left[arc]]
                row = frames.gaussians[operation[BASE] + key * (3 * dimensions + 1) :]
                scores = densities(row, dimensions, frames.points, 0, frames.gaps)
                # Arc zero, which a plain Gaussian takes, has the weight one.
                weight = number(circuit.weights[circuit.cell[arc]])
                store(frames.terms, index * width, scores + repeated(weight))
            store(frames.blocks[block], 0, _added_up(frames.terms[:count], mode))
            frames.tags[block, 0], frames.tags[block, 1] = node, frame
        tape.value[at] = frames.blocks[block, np.uint64(frame - frames.tags[block, 1])]
    return FINISHED


@lean_helper
def _added_up(terms: Array, mode: int) -> Any:
    """For each step, the best of the terms or the log of their sum."""
    top, total = load(terms, 0), repeated(terms.dtype.type(0))
    for index in range(1, len(terms)):
        term = load(terms[index], 0)
        top = if_above(term, top, term, top)
    if mode == BEST or len(terms) == 1:
        return top
    for index in range(len(terms)):
        total = total + exp_of_negative(load(terms[index], 0) - top)
    return top + log_of_total(total)
