"""Word classes, induced from the company that words keep."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dbnkit.counting.tally import Tally, tally
from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data, parts_of
from dbnkit.data.variable import END_CODE, UNKNOWN_CODE, WORD
from dbnkit.distributions.smoothing.split import INDUCED_CLASSES
from dbnkit.language.exchange import Neighbours, exchange_pass
from dbnkit.runtime.arrays import Integers, Mask
from dbnkit.runtime.workers import Workers, parallel_map

# Each granularity has the vocabulary's size to this power as its number of classes.
GRANULARITIES = dict(zip(INDUCED_CLASSES, (0.4, 0.535, 0.665), strict=True))
MOST_CLASSES = 1000

MOST_PASSES = 20
LEAST_GAIN = 3e-4  # Nats a word, below which another pass is not worth its time.


class Bigrams(NamedTuple):
    """The distinct pairs of neighbouring words. A sentence's end also stands for its start."""

    first: Integers
    second: Integers
    counts: Integers
    frequencies: Integers


def class_counts(vocabulary_size: int) -> dict[str, int]:
    """The number of classes at each granularity that is coarser than the words themselves."""
    sizes: dict[str, int] = {}
    for name, power in GRANULARITIES.items():
        size = min(round(vocabulary_size**power), MOST_CLASSES)
        if max(sizes.values(), default=2) < size < vocabulary_size:
            sizes[name] = size
    return sizes


def induce_classes(
    data: Data, sizes: Sequence[int], seed: int = 0, workers: Workers = None
) -> list[Integers]:
    """For each number of classes, every word's class. Class 0 holds the sentence end alone.

    Words that are too rare in `data` to be in its vocabulary join the class of the unknown word.
    """
    bigrams = _count_bigrams(data)
    return list(parallel_map(partial(_exchange, bigrams, seed), sizes, workers))


def _count_bigrams(data: Data) -> Bigrams:
    pairs, size = tally(parts_of(data), _neighbouring), data.variable(WORD).size
    rare = np.bincount(pairs.columns[1], pairs.counts, size) < data.layout.min_count
    rare[END_CODE] = False
    codes = np.where(rare, UNKNOWN_CODE, range(size))
    pairs = Tally.of([codes[words] for words in pairs.columns], pairs.counts)
    first, second = pairs.columns
    frequencies = np.bincount(second, pairs.counts, size).astype(np.int64)
    return Bigrams(first, second, pairs.counts, frequencies)


def _neighbouring(data: Dataset) -> list[Integers]:
    words = data.columns[WORD][data.columns[WORD] >= 0]
    return [np.roll(words, 1), words]


def _exchange(bigrams: Bigrams, seed: int, size: int) -> Integers:
    first, second, counts, frequencies = bigrams
    order = np.argsort(-frequencies, kind="stable")
    order = order[(order != END_CODE) & (frequencies[order] > 0)]

    # The commonest words start apart, and the others at random.
    classes = np.random.default_rng([seed, size]).integers(1, size, len(frequencies))
    classes[order[: size - 1]] = np.arange(1, size)[: len(order)]
    classes[END_CODE] = 0

    pairs = np.zeros((2, size, size), dtype=np.int64)
    np.add.at(pairs[0], (classes[first], classes[second]), counts)
    pairs[1] = pairs[0].T
    totals = pairs[0].sum(axis=0)
    differ = first != second
    repeats = np.zeros_like(frequencies)
    repeats[first[~differ]] = counts[~differ]
    sides = _neighbours(bigrams, second, first, differ), _neighbours(bigrams, first, second, differ)
    small = np.arange(1 << 16, dtype=np.float64)
    table = small * np.log(np.maximum(small, 1))

    for _ in range(MOST_PASSES):
        gain = exchange_pass(order, sides, repeats, frequencies, classes, pairs, totals, table)
        if gain <= LEAST_GAIN * frequencies.sum():
            break
    classes[frequencies == 0] = classes[UNKNOWN_CODE]
    return classes


def _neighbours(bigrams: Bigrams, words: Integers, others: Integers, kept: Mask) -> Neighbours:
    order = np.flatnonzero(kept)[np.argsort(words[kept], kind="stable")]
    starts = np.searchsorted(words[order], np.arange(len(bigrams.frequencies) + 1))
    return Neighbours(starts, others[order], bigrams.counts[order])
