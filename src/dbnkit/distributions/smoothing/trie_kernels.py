"""Looking up contexts and values in a trie.

Each loop takes all the cases through one level, so that the processor overlaps their searches.
"""

import numpy as np

from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.runtime.kernels import kernel

ABSENT = -1


@kernel
def _find(ordered: Integers, start: int, stop: int, wanted: int) -> int:
    """The position of `wanted` in a rising stretch of distinct whole numbers, or ABSENT."""
    if start >= stop:
        return ABSENT
    # Neighbours differ by at least one, which leaves little to search where few are lacking.
    low = max(start, stop - 1 - (ordered[stop - 1] - wanted))
    width = min(stop, start + 1 + wanted - ordered[start]) - low
    if width <= 0:
        return ABSENT
    while width > 1:
        half = width >> 1
        low += half * (ordered[np.uint64(low + half)] <= wanted)
        width -= half
    return low if ordered[low] == wanted else ABSENT


@kernel
def locate(children: Integers, labels: Integers, columns: Integers, nodes: Integers) -> None:
    """Fill `nodes` (levels, cases) from its first row, the root."""
    for level in range(columns.shape[0]):
        for case in range(columns.shape[1]):
            node = nodes[level, case]
            if node != ABSENT:
                node = _find(labels, children[node], children[node + 1], columns[level, case])
            nodes[level + 1, case] = node


@kernel
def look_up(
    entries: Integers,
    values: Integers,
    probabilities: Floats,
    weights: Floats,
    nodes: Integers,
    wanted: Integers,
    found: Floats,
) -> None:
    """Fill `found` (levels, cases) with each value's probability at every level."""
    for level in range(nodes.shape[0]):
        for case in range(nodes.shape[1]):
            node = nodes[level, case]
            probability = found[level - 1, case] if level else 0.0
            if node != ABSENT:
                entry = _find(values, entries[node], entries[node + 1], wanted[case])
                probability *= weights[node]
                if entry != ABSENT:
                    probability = probabilities[entry]
            found[level, case] = probability


@kernel
def draw_listed(
    entries: Integers, cumulative: Floats, nodes: Integers, uniform: Floats, drawn: Integers
) -> None:
    """Fill `drawn` with the entry that each uniform number falls on, or ABSENT if past them."""
    for case in range(len(nodes)):
        low, high = entries[nodes[case]], entries[nodes[case] + 1]
        target = cumulative[low] + uniform[case]
        if target >= cumulative[high]:
            drawn[case] = ABSENT
            continue
        while high - low > 1:
            middle = low + (high - low) // 2
            if cumulative[middle] <= target:
                low = middle
            else:
                high = middle
        drawn[case] = low


@kernel
def find_entries(
    entries: Integers, values: Integers, nodes: Integers, wanted: Integers, found: Integers
) -> None:
    """Fill `found` with the entry of each value in its context, or ABSENT."""
    for case in range(len(nodes)):
        found[case] = _find(values, entries[nodes[case]], entries[nodes[case] + 1], wanted[case])
