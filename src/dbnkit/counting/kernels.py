"""Counting a family together with every candidate parent, in one pass over the cases.

A case is held as bits: one for each state but the first of each node. The cases are sorted by
their cell of the family's table, and the bits are summed cell by cell, eight to an addition.
"""

import numpy as np

from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.kernels import inline_kernel, kernel

WORD_BITS = 64
BLOCK = 2**14  # Cases that stay in the processor's cache together.
_RUN = 240  # Cases whose bits can be summed in one byte.
_SAMPLE, _LEAST_STRIDE = 128, 31  # Of the cases that tell which cell is the commonest.
_LOWEST_BITS = np.uint64(0x0101010101010101)


@kernel
def pack(codes: Array, slots: Integers, bits: Array) -> None:
    """Set bit `slots[node] + code - 1` of each case, for every code above zero."""
    for start in range(0, codes.shape[1], BLOCK):
        for node in range(len(codes)):
            column = codes[node, start : start + BLOCK]
            word = bits[slots[node] // WORD_BITS, start : start + BLOCK]
            shift = np.uint64(slots[node] % WORD_BITS)
            for case in range(len(column)):
                word[case] |= (np.uint64(1) << np.uint64(column[case])) >> np.uint64(1) << shift


@inline_kernel
def _cell_count(members: Integers, sizes: Integers) -> int:
    count = 1
    for member in members:
        count *= sizes[member]
    return count


@inline_kernel
def _add_bits(words: Array, weight: int, sums: Integers) -> None:
    a = b = c = d = e = f = g = h = np.uint64(0)
    for index in range(len(words)):
        word = words[index]
        a += word & _LOWEST_BITS
        b += (word >> np.uint64(1)) & _LOWEST_BITS
        c += (word >> np.uint64(2)) & _LOWEST_BITS
        d += (word >> np.uint64(3)) & _LOWEST_BITS
        e += (word >> np.uint64(4)) & _LOWEST_BITS
        f += (word >> np.uint64(5)) & _LOWEST_BITS
        g += (word >> np.uint64(6)) & _LOWEST_BITS
        h += (word >> np.uint64(7)) & _LOWEST_BITS
    lanes = a, b, c, d, e, f, g, h
    for byte in range(8):
        for lane in range(8):
            count = (lanes[lane] >> np.uint64(8 * byte)) & np.uint64(255)
            sums[8 * byte + lane] += weight * np.int64(count)


@inline_kernel
def _commonest_cell(codes: Array, members: Integers, sizes: Integers, counts: Array) -> int:
    """The fullest cell in a small sample of the cases."""
    for cell in range(len(counts)):
        counts[cell] = 0
    best = 0
    for case in range(0, codes.shape[1], max(_LEAST_STRIDE, codes.shape[1] // _SAMPLE)):
        cell = 0
        for member in members:
            cell = cell * sizes[member] + codes[member, case]
        counts[cell] += 1
        if counts[cell] > counts[best]:
            best = cell
    return best


@inline_kernel
def _fill_skipped(table: Integers, skipped: int, totals: Integers) -> None:
    rest = table[skipped]
    for slot in range(len(totals)):
        rest[slot] = totals[slot]
    for cell in range(len(table)):
        if cell != skipped and table[cell, -1]:
            counts = table[cell]
            for slot in range(len(totals)):
                rest[slot] -= counts[slot]


@kernel
def tally(
    codes: Array,
    bits: Array,
    members: Integers,
    sizes: Integers,
    totals: Integers,
    blocks: Integers,
) -> Integers:
    """For each cell, the sum of each bit, and lastly the number of cases.

    Each of the `blocks` is a start, a stop, and how many times its cases count. Given `totals`,
    the commonest cell is not counted: it gets what the others leave of them.
    """
    table = np.zeros((_cell_count(members, sizes), len(bits) * WORD_BITS + 1), np.int64)
    room = min(BLOCK, codes.shape[1])
    cells, kept = np.empty(room, np.uint32), np.empty(room, np.uint32)
    places, words = np.empty(room, np.uint32), np.empty(room, np.uint64)
    ends = np.empty(len(table), np.uint32)
    skipped = _commonest_cell(codes, members, sizes, ends) if len(totals) else -1
    for block in range(len(blocks)):
        start, stop, weight = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        for case in range(stop - start):
            cells[case] = 0
        for member in members:
            column, size = codes[member, start:stop], np.uint32(sizes[member])
            for case in range(stop - start):
                cells[case] = cells[case] * size + np.uint32(column[case])
        count = np.uint64(0)
        for case in range(stop - start):
            kept[count] = case
            count += np.uint64(cells[case] != skipped)
        for cell in range(len(table)):
            ends[cell] = 0
        for index in range(count):
            ends[cells[kept[index]]] += 1
        filled = 0
        for cell in range(len(table)):
            table[cell, -1] += weight * ends[cell]
            ends[cell], filled = filled, filled + ends[cell]
        if not len(bits):
            continue
        for index in range(count):
            cell = cells[kept[index]]
            places[index] = ends[cell]
            ends[cell] = places[index] + np.uint32(1)
        for word in range(len(bits)):
            source = bits[word, start:stop]
            for index in range(count):
                words[places[index]] = source[kept[index]]
            begin = 0
            for cell in range(len(table)):
                end = np.int64(ends[cell])
                while begin < end:
                    run = words[begin : min(begin + _RUN, end)]
                    _add_bits(run, weight, table[cell, word * WORD_BITS :])
                    begin += len(run)
    if len(totals):
        _fill_skipped(table, skipped, totals)
    return table
