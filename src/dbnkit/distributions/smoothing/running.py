"""A plain n-gram laid out for running text.

There the n-gram that ends at one word is the context of the next, so one look-up for each order
finds both a probability and a back-off weight, and no look-up waits for another. As in KenLM, an
n-gram is known by a 64-bit hash of its words. Unsigned indices spare Numba's check for negative
ones.
"""

from collections.abc import Callable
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
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.kernels import bound, lean_kernel
from dbnkit.runtime.workers import Workers, parallel_map

# An n-gram's hash is its last word's, plus this times that of the words before.
_STEP = np.uint64(0x9E3779B97F4A7C15)
_ZERO, _ONE, _EIGHT, _HALF = map(np.uint64, (0, 1, 8, 32))
_ONES, _NO_ROW = np.uint64(0x0101010101010101), ~_ZERO
_ROW = np.dtype([("hash", np.uint64), ("log_prob", np.float64), ("log_weight", np.float64)])
_UNLISTED = np.inf
_BLOCK, _CHUNK = 262_144, 256


class RunningNgram(NamedTuple):
    """Rows of a hash, a log probability, and the log of the back-off weight as a context."""

    rows: Array
    """A hash table in buckets of eight rows."""
    tags: Array
    """For each bucket, a byte of every row's hash. Most n-grams that are absent stop here."""
    unigrams: Array
    """The words' rows by their codes, and lastly those of the negative codes."""
    openings: Array
    """The rows of the contexts of a sentence's first word, from the shortest."""

    @classmethod
    def of(cls, trie: Trie, order: int, size: int) -> Self:
        """From the trie of the path through the earlier words, from the nearest."""
        own = np.random.default_rng(0).integers(2**64, size=size + 1 - START, dtype=np.uint64)
        powers = np.cumprod(np.array([1, *[_STEP] * order], dtype=np.uint64))
        most = max(2 * len(trie.values), len(trie.values) + len(trie.labels))
        tags = np.zeros(most // 8 + 1, dtype=np.uint64)
        rows = np.empty(8 * len(tags), dtype=_ROW)
        nodes, contexts = slice(0, 1), np.zeros(1, dtype=np.uint64)
        for depth in range(order):
            entries = trie.entries[nodes.start : nodes.stop + 1]
            children = trie.children[nodes.start : nodes.stop + 1]
            listed, nodes = slice(entries[0], entries[-1]), slice(children[0], children[-1])
            grams = np.repeat(contexts * _STEP, np.diff(entries))
            grams += own[trie.values[listed]]
            contexts = np.repeat(contexts, np.diff(children))
            labels = trie.labels[nodes].clip(START, size)  # A damaged label names no word.
            contexts += (own * powers[depth])[labels]
            _enter(rows, tags, grams, trie.probabilities[listed], False)
            _enter(rows, tags, contexts, trie.weights[nodes], True)
        unigrams, openings = np.zeros(len(own), dtype=_ROW), np.zeros(order - 1, dtype=_ROW)
        unigrams["hash"], openings["hash"] = own, np.cumsum(own[START] * powers[: order - 1])
        _fetch(rows, tags, unigrams)
        _fetch(rows, tags, openings)
        return cls(rows, tags, unigrams, openings)

    def log_probs(self, words: Array, offsets: Integers, workers: Workers = 1) -> Floats:
        """The log probability of each word of the sentences that start at `offsets`."""
        if len(words) <= _BLOCK:  # Another thread would only start with cold caches.
            return self._block_log_probs(words, offsets)
        cuts = np.unique(offsets.searchsorted([*range(0, len(words), _BLOCK), len(words)]))
        blocks = [offsets[first : stop + 1] for first, stop in pairwise(cuts)]
        result, task = np.empty(len(words)), partial(self._block_log_probs, words)
        for block, found in zip(blocks, parallel_map(task, blocks, workers), strict=True):
            result[block[0] : block[-1]] = found
        return result

    def scorer(self) -> Callable[[tuple[int, ...]], float]:
        """The log probability of a word's code, given with the earlier ones from the nearest."""
        words = (0,) * (1 + len(self.openings))
        return bound(_score_word, self.rows, self.tags, self.unigrams, last=words)

    def _block_log_probs(self, words: Array, offsets: Integers) -> Floats:
        codes = np.require(words[offsets[0] : offsets[-1]], np.int32, ["C", "W"])
        room = _CHUNK + np.diff(offsets).max() + 1
        log_probs, work = np.empty(len(codes)), np.empty((5, room), dtype=np.uint64)
        _score_sentences(*self, codes, offsets - offsets[0], log_probs, work, np.empty(room))
        return log_probs


def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    item = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    manner = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # To read, into every cache, as data.
    size = context.get_abi_sizeof(data.type.pointee)
    for offset in {0, size - 8}:  # A row may lie across two cache lines.
        builder.call(prefetch, [builder.gep(item, [cgutils.intp_t(offset)]), *manner])


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start `array[index]` on its way from memory, without waiting for it."""
    return types.void(array, types.uint64), _emit_prefetch


@lean_kernel
def _bucket(tags: Array, key: np.uint64) -> np.uint64:
    return (key >> _HALF) * unsigned(len(tags)) >> _HALF


@lean_kernel
def _next_bucket(tags: Array, bucket: np.uint64) -> np.uint64:
    return bucket + _ONE if bucket + _ONE < unsigned(len(tags)) else _ZERO


@lean_kernel
def _tag(key: np.uint64) -> np.uint64:
    return max(key & unsigned(255), _ONE)


@lean_kernel
def _matches(eight: np.uint64, tag: np.uint64) -> np.uint64:
    """The top bit of each byte that equals `tag`, and perhaps of a byte right after one."""
    differences = eight ^ tag * _ONES
    return (differences - _ONES) & ~differences & _ONES << unsigned(7)


@lean_kernel
def _first_row(bucket: np.uint64, matches: np.uint64) -> np.uint64:
    return unsigned(bucket * _EIGHT + trailing_zeros(matches) // _EIGHT)


@lean_kernel
def _is_full(eight: np.uint64) -> bool:
    return bool(eight >> unsigned(56))


@lean_kernel
def _row_of(rows: Array, tags: Array, key: np.uint64) -> np.uint64:
    """The row that has this hash, or _NO_ROW. Only a full bucket spills into the next."""
    bucket = _bucket(tags, key)
    while True:
        matches = _matches(tags[bucket], _tag(key))
        while matches:
            if rows[_first_row(bucket, matches)].hash == key:
                return _first_row(bucket, matches)
            matches &= matches - _ONE
        if not _is_full(tags[bucket]):
            return _NO_ROW
        bucket = _next_bucket(tags, bucket)


@lean_kernel
def _added_row(rows: Array, tags: Array, key: np.uint64) -> np.uint64:
    bucket = _bucket(tags, key)
    while _is_full(tags[bucket]):
        bucket = _next_bucket(tags, bucket)
    row = _first_row(bucket, _matches(tags[bucket], _ZERO))
    tags[bucket] |= _tag(key) << row % _EIGHT * _EIGHT
    rows[row].hash, rows[row].log_prob, rows[row].log_weight = key, _UNLISTED, 0.0
    return row


@lean_kernel
def _enter(rows: Array, tags: Array, hashes: Array, amounts: Floats, contexts: bool) -> None:
    """Enter the probabilities of new n-grams, or the weights of `contexts`."""
    for first in range(0, len(hashes), _CHUNK):
        chunk = range(first, min(first + _CHUNK, len(hashes)))
        for gram in chunk:
            _prefetch(tags, _bucket(tags, hashes[gram]))
        for gram in chunk:
            bucket = _bucket(tags, hashes[gram])
            tag = _tag(hashes[gram]) if contexts else _ZERO
            _prefetch(rows, _first_row(bucket, _matches(tags[bucket], tag)))
        for gram in chunk:
            row = _row_of(rows, tags, hashes[gram]) if contexts else _NO_ROW
            if row == _NO_ROW:
                row = _added_row(rows, tags, hashes[gram])
            if contexts:
                rows[row].log_weight = np.log(amounts[gram])
            else:
                rows[row].log_prob = np.log(amounts[gram])


@lean_kernel
def _fetch(rows: Array, tags: Array, wanted: Array) -> None:
    """Complete rows that have only their hashes. Nothing lies below them to back off to."""
    for each in wanted:
        row = _row_of(rows, tags, each.hash)
        listed = row != _NO_ROW and rows[row].log_prob != _UNLISTED
        each.log_prob = rows[row].log_prob if listed else -np.inf
        each.log_weight = rows[row].log_weight if row != _NO_ROW else 0.0


@lean_kernel
def _score_word(rows: Array, tags: Array, unigrams: Array, words: tuple[int, ...]) -> float:
    own, log_prob = unigrams[words[0]].hash, unigrams[words[0]].log_prob
    context, power = _ZERO, _ONE
    for lag in range(1, len(words)):
        earlier = words[lag]
        if not START <= earlier < len(unigrams):
            break
        context += power * unigrams[earlier].hash
        power *= _STEP
        row = _row_of(rows, tags, own + _STEP * context)
        if row != _NO_ROW and rows[row].log_prob != _UNLISTED:
            log_prob = rows[row].log_prob
        else:
            row = _row_of(rows, tags, context)
            log_prob += 0.0 if row == _NO_ROW else rows[row].log_weight
    return float(log_prob)


@lean_kernel
def _score_sentences(
    rows: Array,
    tags: Array,
    unigrams: Array,
    openings: Array,
    words: Integers,
    offsets: Integers,
    result: Floats,
    work: Array,
    weights: Floats,
) -> None:
    """A few sentences at a time go through the orders, from the lowest.

    Each loop is short, seldom branches and sends for what the next one needs, so that the trips
    to memory overlap. `contexts` and `weights` are those of the n-grams that end a word earlier.
    """
    own, contexts, keys, places, guesses = work[0], work[1], work[2], work[3], work[4]
    first = 0
    while first < len(offsets) - 1:
        start, stop = offsets[first], first + 1
        while stop < len(offsets) - 1 and offsets[stop] < start + _CHUNK:
            stop += 1
        count, log_probs = unsigned(offsets[stop] - start), result[start:]
        for at in range(count):
            unigram = unigrams[unsigned(words[unsigned(start) + at])]
            own[at] = contexts[at + _ONE] = unigram.hash
            log_probs[at], weights[at + _ONE] = unigram.log_prob, unigram.log_weight
        for opening in openings:
            for sentence in range(first, stop):
                head = unsigned(offsets[sentence] - start)
                contexts[head], weights[head] = opening.hash, opening.log_weight
            for at in range(count):
                keys[at] = own[at] + _STEP * contexts[at]
                _prefetch(tags, _bucket(tags, keys[at]))
                log_probs[at] += weights[at]
                weights[at] = 0.0
            likely = _ZERO
            for at in range(count):
                contexts[at + _ONE] = key = keys[at]
                bucket = _bucket(tags, key)
                matches = _matches(tags[bucket], _tag(key))
                while _is_full(tags[bucket] * unsigned(not matches)):
                    bucket = _next_bucket(tags, bucket)
                    matches = _matches(tags[bucket], _tag(key))
                places[likely], guesses[likely] = at, _first_row(bucket, matches)
                _prefetch(rows, _first_row(bucket, matches) * unsigned(matches != _ZERO))
                likely += unsigned(matches != _ZERO)
            for item in range(likely):
                at, row = places[item], guesses[item]
                if rows[row].hash != keys[at]:
                    row = _row_of(rows, tags, keys[at])
                    if row == _NO_ROW:
                        continue
                weights[at + _ONE] = rows[row].log_weight
                if rows[row].log_prob != _UNLISTED:
                    log_probs[at] = rows[row].log_prob
        first = stop
