"""The cache: what was said lately in the group is likely to be said again."""

from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data
from dbnkit.data.variable import START, WORD, Variable
from dbnkit.distributions.smoothing.component import Contexts
from dbnkit.distributions.smoothing.trie import as_codes
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.kernels import kernel
from dbnkit.structure.node import Node

CACHE = "cache"
CACHE_NODE = Node(CACHE)

WINDOW = 3_000
"""How many words back the cache remembers."""

# The levels count single words, fading fast and then slowly, then pairs, then triples.
_ORDERS = np.array([1, 1, 2, 3])
_DISTANCES = np.arange(WINDOW)
_FAST, _SLOW = 0.5 ** (_DISTANCES / 8), 1 / (1 + _DISTANCES / 60)
_FADING = np.column_stack([_FAST, _SLOW, _SLOW, _SLOW])
_FADING_SUMS = np.cumsum([np.append(0, _FAST), np.append(0, _SLOW)], axis=1)


def cache_column(data: Dataset, child: str = WORD) -> Array:
    """The column of the cache variable: the token before each one, or START as a group begins."""
    column = np.roll(data.columns[child], 1)
    firsts = [0] if data.groups is None else np.flatnonzero(np.diff(data.groups, prepend=-1))
    column[data.offsets[firsts]] = START
    return column


def has_cache(data: Data, child: str) -> bool:
    """Whether the data holds the child's cache, and not merely a user's column of that name."""
    return data.variables.get(CACHE) == Variable(CACHE, data.variable(child).states)


class Memories(NamedTuple):
    """Context `i` remembers `words[floors[i]:stops[i]]`."""

    words: Integers
    floors: Integers
    stops: Integers

    def take(self, rows: Integers | None) -> "Memories":
        return self if rows is None else Memories(self.words, self.floors[rows], self.stops[rows])

    def faded(self, row: int) -> tuple[Integers, Floats]:
        """One context's words, from the latest, and how much each still counts."""
        words = self.words[self.floors[row] : self.stops[row]][::-1]
        return words, _SLOW[: len(words)]

    def heard(self, values: Integers, classes: Integers) -> Floats:
        """The faded count of the words in each value's class."""
        return self.tally(values, classes, _ORDERS[:1], _SLOW.reshape(-1, 1)).ravel()

    def tally(
        self, values: Integers, classes: Integers, orders: Integers, fading: Floats
    ) -> Floats:
        """For each order, the faded count of the latest words followed by each value's class."""
        counts = np.zeros((len(values), len(orders)))
        latest = np.full(len(classes), -1, dtype=np.int32)
        earlier = np.empty(len(self.words), dtype=np.int32)
        cases = np.argsort(self.stops, kind="stable")
        if not _tally(
            *self, as_codes(classes), values, cases, orders, fading, latest, earlier, counts
        ):
            raise DbnkitError("The cache holds a word that is not in the vocabulary.")
        return counts.T


def memories_of(contexts: Contexts) -> Memories:
    recall = contexts.recall
    assert recall is not None
    stops = recall.stops[contexts.where].astype(np.int64)
    began = recall.beginnings[np.searchsorted(recall.beginnings, stops, "right") - 1]
    return Memories(recall.words, np.maximum(began, stops - WINDOW), stops)


@attrs.frozen
class Cache:
    """The component that predicts from the words so far. It needs no training."""

    size: int

    parents = (CACHE_NODE,)
    level_count = len(_ORDERS)
    feature_count = len(_ORDERS)
    parameter_count = 0
    fell_back = False

    def suits(self, size: int, *, gated: bool) -> bool:
        return gated and self.size == size

    def look(self, contexts: Contexts) -> "CacheLookup":
        return CacheLookup(np.arange(self.size, dtype=np.int32), memories_of(contexts))


@attrs.frozen(eq=False)
class CacheLookup:
    """A level whose context has not been heard repeats the one below; the lowest is then even."""

    vocabulary: Integers
    memories: Memories

    def features(self) -> Floats:
        return np.log1p(4 * self._totals)

    def chances(self, values: Integers, rows: Integers | None = None) -> Floats:
        chances = self.memories.take(rows).tally(values, self.vocabulary, _ORDERS, _FADING)
        fallback: Floats | float = 1 / len(self.vocabulary)
        for level, total in enumerate(self._totals if rows is None else self._totals[:, rows]):
            empty = total == 0
            fallback = chances[level] = np.where(empty, fallback, chances[level] / (total + empty))
        return chances

    def draw(self, level: int, rows: Integers, rng: np.random.Generator) -> Integers:
        drawn = rng.integers(len(self.vocabulary), size=len(rows), dtype=np.int32)
        for case in np.flatnonzero(self._totals[0, rows]):
            heard = np.unique(self.memories.faded(rows[case])[0])
            chances = self.chances(heard, np.full(len(heard), rows[case]))[level]
            drawn[case] = rng.choice(heard, p=chances)
        return drawn

    @cached_property
    def _totals(self) -> Floats:
        """The faded count of each level's context: a pair's is that of the latest word."""
        words, floors, stops = self.memories
        totals = np.zeros((len(_ORDERS), len(stops)))
        rows = np.flatnonzero(stops > floors)
        before = Memories(words, floors[rows], stops[rows] - 1)
        totals[:, rows] = before.tally(words[before.stops], self.vocabulary, _ORDERS - 1, _FADING)
        totals[_ORDERS == 1] = _FADING_SUMS[:, stops - floors]
        return totals


@kernel
def _tally(
    words: Integers,
    floors: Integers,
    stops: Integers,
    classes: Integers,
    values: Integers,
    cases: Integers,
    orders: Integers,
    fading: Floats,
    latest: Integers,
    earlier: Integers,
    counts: Floats,
) -> bool:
    """`cases` come by rising stop, so one sweep links each word to the one before in its class.

    False means that a word is out of range.
    """
    swept = 0
    for case in cases:
        floor, stop = floors[case], stops[case]
        for position in range(max(swept, floor), stop):
            if words[position] >= len(classes):
                return False
            earlier[position] = latest[classes[words[position]]]
            latest[classes[words[position]]] = position
        swept = stop
        if values[case] >= len(classes):
            return False
        position = latest[classes[values[case]]]
        while position >= floor:
            matched = 1
            while (
                matched < orders[-1]
                and position - matched >= floor
                and words[position - matched] == words[stop - matched]
            ):
                matched += 1
            for level in range(len(orders)):
                if orders[level] > matched:
                    break
                counts[case, level] += fading[stop - 1 - position, level]
            position = earlier[position]
    return True
