"""A plain n-gram laid out for running text.

There the n-gram that ends at one word is the context of the next, so one look-up for each order
finds both a probability and a back-off weight, and no look-up waits for another. As in KenLM, an
n-gram is known by a 64-bit hash of its words.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numpy import uint64 as unsigned

from dbnkit.data.variable import START
from dbnkit.distributions.smoothing.trie import Trie
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask
from dbnkit.runtime.kernels import lean_kernel
from dbnkit.runtime.workers import Workers, parallel_map

# An n-gram's hash is its last word's, plus this times that of the words before.
_STEP = np.uint64(0x9E3779B97F4A7C15)
_HALF, _EIGHT, _ONES = np.uint64(32), np.uint64(8), np.uint64(0x0101010101010101)
# The columns of a table. The highest order has no weights, and an empty row has hash zero.
_HASH, _PROBABILITY, _WEIGHT = 0, 1, -1
_UNLISTED = -1.0
_BLOCK, _CHUNK, _LEAD = 32_768, 256, 32


class _Order(NamedTuple):
    rows: Floats
    """A hash table of the n-grams in buckets of eight rows, and lastly a row that stays empty."""
    tags: Array
    """For each bucket, a byte of every row's hash. Most n-grams that are absent stop here."""
    opening: np.uint64
    """The hash of the context of a sentence's first word."""
    opening_weight: float


class _Grams(NamedTuple):
    """The n-grams of one order that end at some words."""

    hashes: Array
    weights: Floats
    chances: Floats
    """Each word's probability, from this order or by backing off."""

    def lengthen(self, orders: list[_Order], own: Array, opens: Mask) -> None:
        guesses = np.empty(2 * _LEAD, dtype=np.uint64)
        for rows, tags, opening, weight in orders:
            keys = rows.view(np.uint64)
            _lengthen(rows, keys, tags, opening, weight, own, opens, *self, guesses)


class RunningNgram(NamedTuple):
    """The unigrams by their words' codes, and the higher orders."""

    unigrams: _Grams
    orders: list[_Order]

    @classmethod
    def of(cls, trie: Trie, order: int, size: int) -> Self:
        """From the trie of the path through the earlier words, from the nearest."""
        word_hashes = np.random.default_rng(0).integers(
            2**64, size=size + 1 - START, dtype=np.uint64
        )
        powers = np.cumprod(np.array([1, *[_STEP] * order], dtype=np.uint64))
        orders, nodes, contexts = [], slice(0, 1), np.zeros(1, dtype=np.uint64)
        for depth in range(order):
            entries = trie.entries[nodes.start : nodes.stop + 1]
            children = trie.children[nodes.start : nodes.stop + 1]
            listed, longer = slice(entries[0], entries[-1]), slice(children[0], children[-1])
            opening = (powers[:depth] * word_hashes[START]).sum()
            opening_weight = float(trie.weights[nodes][contexts == opening].prod())
            grams = np.repeat(contexts * _STEP, np.diff(entries))
            grams += word_hashes[trie.values[listed]]
            contexts = np.repeat(contexts, np.diff(children))
            labels = trie.labels[longer].clip(START, size)  # A damaged label names no word.
            contexts += (word_hashes * powers[depth])[labels]
            tags = np.zeros((len(grams) + max(len(contexts), len(grams))) // 8 + 1, np.uint64)
            rows = np.empty((8 * len(tags) + 1, 3 if len(contexts) or depth + 1 < order else 2))
            rows[:] = (0, _UNLISTED, 1)[: rows.shape[1]]
            keys = rows.view(np.uint64)
            _enter(rows, keys, tags, grams, trie.probabilities[listed], _PROBABILITY)
            _enter(rows, keys, tags, contexts, trie.weights[longer], _WEIGHT)
            orders.append(_Order(rows, tags, opening, opening_weight))
            nodes = longer
        unigrams = _Grams(np.zeros(size, dtype=np.uint64), np.ones(size), np.zeros(size))
        unigrams.lengthen(orders[:1], word_hashes[:size], np.ones(size, dtype=np.bool_))
        return cls(unigrams, orders[1:])

    def log_probs(self, words: Array, offsets: Integers, workers: Workers = 1) -> Floats:
        """The log probability of each word of the sentences that start at `offsets`."""
        result, opens = np.empty(len(words)), np.zeros(len(words), dtype=np.bool_)
        opens[offsets[:-1]] = True
        cuts = np.unique(offsets[offsets.searchsorted([*range(0, len(words), _BLOCK), len(words)])])
        blocks = [slice(first, stop) for first, stop in pairwise(cuts)]
        task = partial(self._block_log_probs, words, opens)
        for block, found in zip(blocks, parallel_map(task, blocks, workers), strict=True):
            result[block] = found
        return result

    def _block_log_probs(self, words: Array, opens: Mask, block: slice) -> Floats:
        codes = words[block].astype(np.intp)
        grams = _Grams(*(column.take(codes) for column in self.unigrams))
        grams.lengthen(self.orders, grams.hashes.copy(), opens[block])
        with np.errstate(divide="ignore"):
            return np.log(grams.chances, out=grams.chances)


def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
    # For reading, into every cache, as data.
    manner = [cgutils.int32_t(flag) for flag in (0, 3, 1)]
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(prefetch, [address, *manner])


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start `array.flat[index]` on its way from memory, without waiting for it."""
    return types.void(array, types.uint64), _emit_prefetch


@lean_kernel
def _prefetch_row(keys: Array, row: np.uint64) -> None:
    width = unsigned(keys.shape[1])
    _prefetch(keys, row * width)
    _prefetch(keys, row * width + width - unsigned(1))


@lean_kernel
def _bucket(key: np.uint64, tags: Array) -> np.uint64:
    return (key >> _HALF) * unsigned(len(tags)) >> _HALF


@lean_kernel
def _tag(key: np.uint64) -> np.uint64:
    return max(key & unsigned(255), unsigned(1))


@lean_kernel
def _row_of(keys: Array, tags: Array, key: np.uint64) -> np.uint64:
    """The row that has this hash, or else the empty one where it would be."""
    row = _bucket(key, tags) * _EIGHT
    while (keys[row, _HASH] != key) & (keys[row, _HASH] != unsigned(0)):
        row = row + unsigned(1) if row + unsigned(2) < unsigned(len(keys)) else unsigned(0)
    return row


@lean_kernel
def _likely_row(tags: Array, key: np.uint64) -> np.uint64:
    """The first row from this hash's bucket on that has its tag, or else a huge number."""
    bucket = _bucket(key, tags)
    while True:
        # The first byte whose top bit is set has the key's tag.
        differences = tags[bucket] ^ _tag(key) * _ONES
        hits = (differences - _ONES) & ~differences & _ONES << unsigned(7)
        missed = -unsigned(hits == unsigned(0))
        if not missed & tags[bucket] >> unsigned(56):  # Only a full bucket spills into the next.
            row: np.uint64 = bucket * _EIGHT + trailing_zeros(hits) // _EIGHT
            return row | missed
        bucket = (bucket + unsigned(1)) % unsigned(len(tags))


@lean_kernel
def _enter(
    rows: Floats, keys: Array, tags: Array, hashes: Array, numbers: Floats, column: int
) -> None:
    """Put each number in its n-gram's row."""
    for first in range(0, len(hashes), _CHUNK):
        chunk = range(first, min(first + _CHUNK, len(hashes)))
        for gram in chunk:
            bucket = _bucket(hashes[gram], tags)
            _prefetch(tags, bucket)
            _prefetch(keys, bucket * _EIGHT * unsigned(keys.shape[1]))
            _prefetch(keys, bucket * _EIGHT * unsigned(keys.shape[1]) + _EIGHT)
        for gram in chunk:
            row = _row_of(keys, tags, hashes[gram])
            keys[row, _HASH], rows[row, column] = hashes[gram], numbers[gram]
            tags[row // _EIGHT] |= _tag(hashes[gram]) << row % _EIGHT * _EIGHT


@lean_kernel
def _lengthen(
    rows: Floats,
    keys: Array,
    tags: Array,
    opening: np.uint64,
    opening_weight: float,
    own: Array,
    opens: Mask,
    hashes: Array,
    weights: Floats,
    chances: Floats,
    guesses: Array,
) -> None:
    """Turn the hash, weight and chance at each word from the order below into this order's.

    Each word passes three stages, `_LEAD` turns apart, and each sends for what the next one needs.
    """
    context, weight, empty = opening, opening_weight, unsigned(len(keys) - 1)
    count, lead, ring = unsigned(len(own)), unsigned(_LEAD), unsigned(len(guesses) - 1)
    for turn in range(len(own) + 2 * _LEAD):
        at = unsigned(turn)
        if at < count:
            key = own[at] + _STEP * (opening if opens[at] else context)
            context, hashes[at] = hashes[at], key
            _prefetch(tags, _bucket(key, tags))
        at -= lead  # Before the first word, this wraps round to a huge number.
        if at < count:
            guesses[at & ring] = row = min(_likely_row(tags, hashes[at]), empty)
            _prefetch_row(keys, row)
        at -= lead
        if at < count:
            row = guesses[at & ring]
            if min(keys[row, _HASH] ^ hashes[at], row ^ empty):
                row = _row_of(keys, tags, hashes[at])
            listed = rows[row, _PROBABILITY]
            backed_off = chances[at] * (opening_weight if opens[at] else weight)
            chances[at] = max(listed, backed_off * (listed < 0))
            weight, weights[at] = weights[at], rows[row, _WEIGHT]
