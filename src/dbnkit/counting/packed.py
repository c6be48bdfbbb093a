"""The cases packed into bits, from which all one-parent extensions of a family are counted."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from dbnkit.counting.columns import Columns
from dbnkit.counting.kernels import BLOCK, WORD_BITS, pack, tally
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.workers import parallel_map, worker_count
from dbnkit.structure.candidates import Level

MAX_PACKED_STATES = 48
MAX_ENTRIES = 2**22  # Of a table of extensions. Larger families are counted one by one.
MERGE_FROM = 50_000  # Cases, below which merging the repeated ones does not pay.
SHARE_FROM = 2**19  # Words of bits, below which handing work to threads does not pay.
_CACHED_WORDS = 2**25


class _Bits(NamedTuple):
    """Some nodes' bits in every case, and their sums, followed by the number of cases."""

    words: Array
    totals: Integers


class Packed:
    """The cases of one level, for the discrete nodes that have few states."""

    def __init__(self, columns: Columns, level: Level) -> None:
        self.workers, self._node_sizes = columns.workers, columns.sizes
        levels = columns.candidates.node_levels
        sizes = {
            node: size
            for node, size in enumerate(columns.sizes)
            if 0 < size <= MAX_PACKED_STATES and levels[node] <= level
        }
        self.rows = {node: row for row, node in enumerate(sizes)}
        self.nodes, self.sizes = np.array([list(sizes), list(sizes.values())], np.int64)
        self.slots = first_bits(sizes.values())
        self._load(columns, level)

    def _load(self, columns: Columns, level: Level) -> None:
        count = columns.case_count(level)
        self.codes = np.empty((len(self.rows), count), dtype=np.int8)
        for node, row in self.rows.items():
            self.codes[row] = columns.build_column(node, level)
        self.bits = _packed(self.codes, self.slots)
        self._narrowed: dict[bytes, _Bits] = {}
        self.blocks = _blocks([(count, 1)])
        if count >= MERGE_FROM:
            self._merge_repeats()
        self.totals = self._totals(self.bits)

    def members(self, family: tuple[int, ...]) -> Integers | None:
        """The family's rows of `codes`, or None if it is too large to be counted here."""
        entries, rows = len(self.totals), []
        for node in family:
            if node not in self.rows:
                return None
            entries *= self._node_sizes[node]
            rows.append(self.rows[node])
        return np.array(rows, np.int64) if entries <= MAX_ENTRIES else None

    def count(
        self, members: Integers, *, extended: bool, among: Integers | None = None
    ) -> Integers:
        """A row for each cell of the family, ending with its count.

        If `extended`, column `slots[row] + state - 1` counts its cases that have a node's state.
        With `among`, only those rows are counted, at the `first_bits` of their own sizes.
        """
        bits, totals = (self.bits, self.totals) if extended else (self.bits[:0], self.totals[-1:])
        if among is not None:
            bits, totals = self._bits_among(among)
        if bits.size < SHARE_FROM or self.workers == 1:
            return tally(self.codes, bits, members, self.sizes, totals, self.blocks)
        # Whole numbers add up the same however they are shared out. The totals count once.
        task = partial(_tally_share, self.codes, bits, members, self.sizes)
        shares = np.array_split(self.blocks, min(worker_count(self.workers), len(self.blocks)))
        parts = [(totals * (index == 0), share) for index, share in enumerate(shares)]
        return np.asarray(sum(parallel_map(task, parts, self.workers)))

    def _bits_among(self, rows: Integers) -> _Bits:
        if (key := rows.tobytes()) not in self._narrowed:
            words = _packed(self.codes[rows], first_bits(self.sizes[rows].tolist()))
            if len(self._narrowed) * words.size > _CACHED_WORDS:
                self._narrowed.popitem()
            self._narrowed[key] = _Bits(words, self._totals(words))
        return self._narrowed[key]

    def _totals(self, bits: Array) -> Integers:
        none = self.nodes[:0]
        return np.asarray(tally(self.codes, bits, none, self.sizes, none, self.blocks)[0])

    def _merge_repeats(self) -> None:
        """Keep a case that occurs five times once with the weight 4 and once with the weight 1."""
        hashes = np.zeros(self.bits.shape[1], dtype=np.uint64)
        for word in self.bits:
            hashes ^= word
            hashes *= np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(29)
        # With the case's number in the low bits, a plain sort does for a far slower argsort.
        low = np.uint64(2 ** len(hashes).bit_length() - 1)
        hashes &= ~low
        hashes |= np.arange(len(hashes), dtype=np.uint64)
        hashes.sort()
        if np.count_nonzero(np.diff(hashes) > low) > 0.75 * len(hashes):
            return
        order = (hashes & low).astype(np.int64)
        differs = np.zeros(len(order), dtype=np.bool_)
        differs[0] = True
        for word in self.bits:
            differs[1:] |= np.diff(word[order]) != 0
        starts = np.flatnonzero(differs)
        repeats = np.zeros(len(order), dtype=np.int32)
        repeats[order[starts]] = np.diff(starts, append=len(order))
        distinct = np.flatnonzero(repeats)
        repeats = repeats[distinct]
        weights = [2**power for power in range(int(repeats.max()).bit_length())]
        layers = [distinct[repeats & weight != 0] for weight in weights]
        cases = np.concatenate(layers)
        self.codes, self.bits = self.codes.take(cases, axis=1), self.bits.take(cases, axis=1)
        self.blocks = _blocks(list(zip(map(len, layers), weights, strict=True)))


def _tally_share(
    codes: Array, bits: Array, members: Integers, sizes: Integers, share: tuple[Integers, Integers]
) -> Integers:
    return tally(codes, bits, members, sizes, *share)


def _packed(codes: Array, slots: Integers) -> Array:
    bits = np.zeros(
        (slots[-1] // WORD_BITS + 1 if len(slots) else 1, codes.shape[1]), dtype=np.uint64
    )
    pack(codes, slots, bits)
    return bits


def first_bits(sizes: Iterable[int]) -> Integers:
    """Each node's first bit. A node's bits lie in one word."""
    slots, free = [], 0
    for size in sizes:
        if free % WORD_BITS + size - 1 > WORD_BITS:
            free += -free % WORD_BITS
        slots.append(free)
        free += size - 1
    return np.array(slots, dtype=np.int64)


def _blocks(layers: list[tuple[int, int]]) -> Integers:
    """The start, stop and weight of each block, for layers given by their length and weight."""
    blocks, offset = [], 0
    for length, weight in layers:
        end = offset + length
        blocks += [(start, min(start + BLOCK, end), weight) for start in range(offset, end, BLOCK)]
        offset = end
    return np.array(blocks, dtype=np.int64).reshape(-1, 3)
