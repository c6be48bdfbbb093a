"""The exchange algorithm's inner loop: move each word to the class that suits it best.

A class bigram model's log-likelihood is, up to a constant, the sum of n log n over the counts of
class pairs, less twice that over the counts of classes.
"""

import math
from typing import NamedTuple

import numpy as np

from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.runtime.kernels import kernel


class Neighbours(NamedTuple):
    """For each word, the other words that stand on one side of it, and how often."""

    starts: Integers
    words: Integers
    counts: Integers


@kernel
def exchange_pass(
    order: Integers,
    sides: tuple[Neighbours, Neighbours],
    repeats: Integers,
    frequencies: Integers,
    classes: Integers,
    pairs: Integers,
    totals: Integers,
    table: Floats,
) -> float:
    """Move the words of `order` in turn, never into class 0; gives the gain in log-likelihood.

    `sides` are the words before and after. `pairs[side, a, b]` counts class `a` on that side of
    class `b`; it, `classes` and `totals` are kept up to date. `table` holds n log n for small n.
    """
    size = len(totals)
    near = np.zeros((2, size), dtype=np.int64)
    gains = np.zeros(size)
    gained = 0.0
    for word in order:
        _count_neighbours(word, sides, classes, near)
        old = classes[word]
        _add(-1, old, near, repeats[word], frequencies[word], pairs, totals)
        _price(near, repeats[word], frequencies[word], pairs, totals, table, gains)
        new = old
        for candidate in range(1, size):
            if gains[candidate] > gains[new] + 1e-7:
                new = candidate
        _add(1, new, near, repeats[word], frequencies[word], pairs, totals)
        classes[word] = new
        gained += gains[new] - gains[old]
    return gained


@kernel
def _count_neighbours(
    word: int, sides: tuple[Neighbours, Neighbours], classes: Integers, near: Integers
) -> None:
    for side in range(2):
        starts, words, counts = sides[side]
        for other in range(near.shape[1]):
            near[side, other] = 0
        for entry in range(starts[word], starts[word + 1]):
            near[side, classes[words[entry]]] += counts[entry]


@kernel
def _add(
    sign: int,
    target: int,
    near: Integers,
    repeats: int,
    frequency: int,
    pairs: Integers,
    totals: Integers,
) -> None:
    for side in range(2):
        for other in range(len(totals)):
            if near[side, other]:
                pairs[side, other, target] += sign * near[side, other]
                pairs[1 - side, target, other] += sign * near[side, other]
        pairs[side, target, target] += sign * repeats
    totals[target] += sign * frequency


@kernel
def _price(
    near: Integers,
    repeats: int,
    frequency: int,
    pairs: Integers,
    totals: Integers,
    table: Floats,
    gains: Floats,
) -> None:
    """What a word that is now in no class would add to the log-likelihood in each."""
    for target in range(len(totals)):
        # The class's pair with itself grows from both sides at once; the loop below adds each.
        own, before, after = pairs[0, target, target], near[0, target], near[1, target]
        gains[target] = (
            _growth(own + before, after + repeats, table)
            - _growth(own, after, table)
            - 2 * _growth(totals[target], frequency, table)
        )
    for side in range(2):
        for other in range(len(totals)):
            count = near[side, other]
            if count:
                for target in range(len(totals)):
                    gains[target] += _growth(pairs[side, other, target], count, table)


@kernel
def _growth(count: int, more: int, table: Floats) -> float:
    if count + more < len(table):
        return table[np.uint64(count + more)] - table[np.uint64(count)]  # type: ignore[no-any-return]
    return (count + more) * math.log(count + more) - count * math.log(max(count, 1))
