"""How well a family's counts are predicted: by maximum likelihood, or under a Dirichlet prior.

Both are a sum of one term over the cells, less the same over the parent configurations. `prior`
is the pseudo-count of a cell, and zero stands for maximum likelihood.
"""

import math

import numpy as np

from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.runtime.kernels import kernel

_COUNTS = np.arange(2**14, dtype=np.float64)
N_LOG_N = _COUNTS * np.log(np.maximum(_COUNTS, 1))


@kernel
def summed_terms(counts: Integers, prior: float, n_log_n: Floats) -> float:
    total = 0.0
    if prior:
        empty = math.lgamma(prior)
        for count in counts:
            if count:
                total += math.lgamma(count + prior) - empty
    else:
        for count in counts:
            total += n_log_n[count] if count < len(n_log_n) else count * math.log(count)
    return total


@kernel
def reduced_evidence(
    table: Integers, stride: int, size: int, states: int, prior: float, n_log_n: Floats
) -> float:
    """The evidence once a parent with this stride and size is summed out; size 1 keeps all."""
    cells = np.zeros(len(table) // size, np.int64)
    totals = np.zeros(len(cells) // states, np.int64)
    for block in range(len(cells) // stride):
        for state in range(size):
            for offset in range(stride):
                cells[block * stride + offset] += table[
                    (block * size + state) * stride + offset, -1
                ]
    for row in range(len(totals)):
        for state in range(states):
            totals[row] += cells[row * states + state]
    return summed_terms(cells, prior, n_log_n) - summed_terms(totals, prior * states, n_log_n)


@kernel
def neighbouring_scores(
    table: Integers,
    members: Integers,
    sizes: Integers,
    slots: Integers,
    terms: Floats,
    n_log_n: Floats,
) -> Floats:
    """The score with each packed node added as a parent, or taken away if it is one.

    The child's own entry is that of the family as it is. `terms` has the axes: prior or penalty;
    one parent fewer, as many or one more; and the node.
    """
    states, largest = sizes[members[-1]], 1
    for size in sizes:
        largest = max(largest, size)
    filled, filled_count = np.empty(len(table), np.int64), 0
    for cell in range(len(table)):
        filled[filled_count] = cell
        filled_count += table[cell, -1] > 0
    # The configurations that occur, renumbered, so that sparse families cost less.
    ranks, rank = np.empty(filled_count, np.int64), -1
    for index in range(filled_count):
        rank += index == 0 or filled[index] // states != filled[index - 1] // states
        ranks[index] = rank
    cells = np.empty(filled_count * largest, np.int64)
    totals = np.empty((rank + 1) * largest, np.int64)
    scores = np.empty(len(sizes))
    for node in range(len(sizes)):
        size, slot, prior = sizes[node], slots[node], terms[0, 2, node]
        for index in range((rank + 1) * size):
            totals[index] = 0
        for index in range(filled_count):
            place, row = np.uint64(filled[index]), ranks[index] * size
            rest = table[place, -1]
            for state in range(size - 1):
                count = table[place, np.uint64(slot + state)]
                cells[np.uint64(index * size + state)] = count
                totals[np.uint64(row + state)] += count
                rest -= count
            cells[np.uint64(index * size + size - 1)] = rest
            totals[np.uint64(row + size - 1)] += rest
        evidence = summed_terms(cells[: filled_count * size], prior, n_log_n)
        evidence -= summed_terms(totals[: (rank + 1) * size], prior * states, n_log_n)
        scores[node] = evidence - terms[1, 2, node]
    stride = len(table)
    for member in members:
        stride //= sizes[member]
        size, change = (1, 1) if member == members[-1] else (sizes[member], 0)
        evidence = reduced_evidence(table, stride, size, states, terms[0, change, member], n_log_n)
        scores[member] = evidence - terms[1, change, member]
    return scores
