"""Looking up contexts and values in a trie.

A node's keys lie from `offsets[node]` to `offsets[node + 1]`. Twice that stretch of `slots` is its
own hash table, whose slots hold a key above its position. The loops take many cases through one
step at a time and keep lists instead of branching, so that the processor overlaps their trips to
memory. Unsigned indices spare Numba's check for negative ones.
"""

import numpy as np
from numpy import uint64 as unsigned

from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.kernels import kernel, lean_kernel

ABSENT = -1

_CHUNK = 1_024


@lean_kernel
def _home(start: int, stop: int, key: int) -> int:
    """The first slot to try, by Fibonacci hashing."""
    fraction = (key * 0x9E3779B1) & 0xFFFFFFFF
    return 2 * start + (fraction * (stop - start) >> 31)


@lean_kernel
def _slot_for(slots: Integers, start: int, stop: int, key: int) -> int:
    """The slot that holds this key, or else the empty one where it would be."""
    slot = _home(start, stop, key)
    while slots[slot] != ABSENT and slots[slot] >> 32 != key:
        slot = slot + 1 if slot + 1 < 2 * stop else 2 * start
    return slot


@lean_kernel
def fill_slots(offsets: Integers, keys: Integers, slots: Integers) -> None:
    """Enter every key in `slots`, which come all ABSENT."""
    for node in range(len(offsets) - 1):
        start, stop = offsets[node], offsets[node + 1]
        for position in range(start, stop):
            slots[_slot_for(slots, start, stop, keys[position])] = keys[position] << 32 | position


@lean_kernel
def find_one(offsets: Integers, slots: Integers, node: int, key: int) -> int:
    """The position of a key among its node's, or ABSENT."""
    if node == ABSENT or offsets[node] == offsets[node + 1]:
        return ABSENT
    start, stop = offsets[node], offsets[node + 1]
    return int(np.int32(slots[_slot_for(slots, start, stop, key)]))


@kernel
def find(
    offsets: Integers, slots: Integers, nodes: Integers, wanted: Integers, found: Integers
) -> None:
    """Fill `found` with the position of each wanted key among its node's, or ABSENT."""
    lists = np.empty((3, min(len(nodes), _CHUNK)), dtype=np.int64)
    cases, tried, held = lists[0], lists[1], lists[2]
    for first in range(0, len(nodes), _CHUNK):
        count = 0
        for index in range(first, min(first + _CHUNK, len(nodes))):
            case = unsigned(index)
            node = max(nodes[case], 0)
            start, stop = offsets[unsigned(node)], offsets[unsigned(node + 1)]
            found[case] = ABSENT
            cases[unsigned(count)] = index
            tried[unsigned(count)] = _home(start, stop, wanted[case])
            count += (nodes[case] != ABSENT) & (start < stop)
        while count:
            for item in range(count):
                held[item] = slots[unsigned(tried[item])]
            pending, count = count, 0
            for item in range(pending):
                case = unsigned(cases[item])
                found[case] = held[item]  # The position, or ABSENT, is the lower half.
                cases[unsigned(count)], tried[unsigned(count)] = cases[item], tried[item] + 1
                count += (held[item] != ABSENT) & (held[item] >> 32 != wanted[case])
            for item in range(count):
                node = nodes[unsigned(cases[item])]
                if tried[item] == 2 * offsets[unsigned(node + 1)]:
                    tried[item] = 2 * offsets[unsigned(node)]


@kernel
def locate(children: Integers, slots: Integers, columns: Integers, nodes: Integers) -> None:
    """Fill `nodes` (levels, cases) from its first row, the root."""
    for level in range(len(columns)):
        find(children, slots, nodes[level], columns[level], nodes[level + 1])


@kernel
def look_up(
    entries: Integers,
    slots: Integers,
    probabilities: Floats,
    weights: Floats,
    nodes: Integers,
    wanted: Integers,
    chances: Floats,
) -> None:
    """Fill `chances` (levels, cases) with each value's probability at every level."""
    found = np.empty(len(wanted), dtype=np.int32)
    for level in range(len(nodes)):
        find(entries, slots, nodes[level], wanted, found)
        for case in range(len(wanted)):
            node, entry = nodes[level, case], found[case]
            listed, weighted = entry != ABSENT, (entry == ABSENT) & (node != ABSENT)
            below = chances[level - 1, case] if level else 0.0
            factor = weights[unsigned(node * weighted)] * weighted + (node == ABSENT)
            chances[level, case] = probabilities[unsigned(entry * listed)] * listed + factor * below


@kernel
def look_up_deepest(
    entries: Integers,
    slots: Integers,
    probabilities: Floats,
    weights: Floats,
    nodes: Integers,
    wanted: Integers,
    chances: Floats,
) -> None:
    """The last row of `look_up` alone. `chances` come as ones; a case stops once it is listed."""
    work = np.zeros((3, len(wanted)), dtype=np.int32)
    asked, found, done = work[0], work[1], work[2]
    for level in range(len(nodes) - 1, -1, -1):
        for case in range(len(wanted)):
            asked[case] = ABSENT if done[case] else nodes[level, case]
        find(entries, slots, asked, wanted, found)
        for case in range(len(wanted)):
            node, entry = asked[case], found[case]
            listed, weighted = entry != ABSENT, (entry == ABSENT) & (node != ABSENT) & (level > 0)
            factor = weights[unsigned(node * weighted)] * weighted + (node == ABSENT)
            chances[case] *= probabilities[unsigned(entry * listed)] * listed + factor
            done[case] |= listed


@lean_kernel
def features_of(counts: Array, weights: Floats, node: int) -> tuple[float, float]:
    """What a gate sees of a context: the log of its evidence, and its back-off weight."""
    if node == ABSENT:
        return 0.0, 1.0
    return np.log(1.0 + 2.0 * counts[node]), weights[node]


@lean_kernel
def fill_features(counts: Array, weights: Floats, nodes: Integers, features: Floats) -> None:
    """Fill `features` (2, cases) from each case's node."""
    for case in range(len(nodes)):
        features[0, case], features[1, case] = features_of(counts, weights, nodes[case])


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
