"""Code lengths of the leaves of a tree, and the choice of the contexts that get their own.

A cell is a value of the child with its count. All lengths are in nats.
"""

import math
from typing import NamedTuple

import numpy as np

from dbnkit.runtime.arrays import Floats, Integers, Mask
from dbnkit.runtime.kernels import kernel


class Code(NamedTuple):
    """How leaves are written down, with scratch space for one thread."""

    base: Floats
    """The child's distribution over all cases."""
    price: float
    """The length of one parameter."""
    sparse: bool
    """Whether a leaf lists only the values that depart from `base`."""
    slots: Integers
    """Minus one for each value, between calls."""


@kernel
def merge_cells(values: Integers, counts: Floats, slots: Integers) -> tuple[Integers, Floats]:
    """The distinct values, and their total counts."""
    most = min(len(values), len(slots))
    distinct, totals, found = np.empty(most, np.int32), np.zeros(most), 0
    for cell in range(len(values)):
        value = values[cell]
        if slots[value] < 0:
            slots[value], distinct[found] = found, value
            found += 1
        totals[slots[value]] += counts[cell]
    for slot in range(found):
        slots[distinct[slot]] = -1
    return distinct[:found], totals[:found]


@kernel
def code_leaf(values: Integers, counts: Floats, code: Code) -> tuple[float, Floats, Mask]:
    """The length of a leaf and its cases; each value's log probability, and whether it is listed.

    The values are distinct. A leaf without cases has no parameters.
    """
    total, states = counts.sum(), len(code.base)
    log_probs, listed = np.zeros(len(values)), np.ones(len(values), np.bool_)
    if total <= 0:
        return 0.0, log_probs, listed
    entry = code.price + math.log(states)
    scale = 1.0
    if code.sparse:
        # Listing some values changes the share that is left for the others, so choose twice.
        for _ in range(2):
            scale = _list_values(values, counts, code.base, total * scale, entry, listed) / total
    length = 0.0 if code.sparse else code.price * (states - 1)
    for cell in range(len(values)):
        if counts[cell] > 0:
            share = counts[cell] / total if listed[cell] else scale * code.base[values[cell]]
            log_probs[cell] = math.log(share)
            length += entry * (code.sparse and listed[cell]) - counts[cell] * log_probs[cell]
    return length, log_probs, listed


@kernel
def _list_values(
    values: Integers, counts: Floats, base: Floats, cases: float, entry: float, listed: Mask
) -> float:
    """Mark the values whose counts depart from `cases * base` by more than an entry costs.

    Returns the multiple of `base` that fits the others.
    """
    rest, rest_base = 0.0, 1.0
    for cell in range(len(values)):
        count, expected = counts[cell], cases * base[values[cell]]
        listed[cell] = count > 0 and count * math.log(count / expected) - count + expected > entry
        if listed[cell]:
            rest_base -= base[values[cell]]
        else:
            rest += count
    return rest / rest_base if rest > 0 else 0.0


@kernel
def branch_lengths(
    starts: Integers, values: Integers, counts: Floats, code: Code
) -> tuple[Floats, Floats]:
    """Each branch's length as a leaf of its own, and as part of one leaf for all."""
    pool, pooled = merge_cells(values, counts, code.slots)
    log_probs = code_leaf(pool, pooled, code)[1]
    apart, together = np.empty(len(starts) - 1), np.zeros(len(starts) - 1)
    for branch in range(len(apart)):
        low, high = starts[branch], starts[branch + 1]
        distinct, totals = merge_cells(values[low:high], counts[low:high], code.slots)
        apart[branch] = code_leaf(distinct, totals, code)[0]
    _number(pool, code.slots)
    for branch in range(len(apart)):
        for cell in range(starts[branch], starts[branch + 1]):
            together[branch] -= counts[cell] * log_probs[code.slots[values[cell]]]
    _forget(pool, code.slots)
    return apart, together


@kernel
def best_prefix(
    ranked: Integers, apart: Floats, starts: Integers, values: Integers, counts: Floats, code: Code
) -> tuple[int, float]:
    """How many of the ranked branches to set apart, at least one, and the length of all leaves.

    Pricing the remainder takes a pass over its values, so long prefixes are tried at intervals.
    """
    pool, pooled = merge_cells(values, counts, code.slots)
    _number(pool, code.slots)
    best, shortest, spent, trial = 0, np.inf, 0.0, 1
    for taken in range(1, len(ranked) + 1):
        branch = ranked[taken - 1]
        spent += apart[branch]
        for cell in range(starts[branch], starts[branch + 1]):
            pooled[code.slots[values[cell]]] -= counts[cell]
        if taken == trial or taken == len(ranked):
            trial += 1 + trial // 8
            length = spent + code_leaf(pool, pooled, code)[0]
            if length < shortest:
                best, shortest = taken, length
    _forget(pool, code.slots)
    return best, shortest


@kernel
def _number(values: Integers, slots: Integers) -> None:
    for slot in range(len(values)):
        slots[values[slot]] = slot


@kernel
def _forget(values: Integers, slots: Integers) -> None:
    for value in values:
        slots[value] = -1
