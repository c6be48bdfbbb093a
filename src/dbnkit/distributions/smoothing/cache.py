"""The cache: what was said lately in the group is likely to be said again."""

from functools import cached_property

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import START, WORD, Variable
from dbnkit.distributions.smoothing.component import Contexts
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.kernels import kernel
from dbnkit.structure.node import Node

CACHE = "cache"
CACHE_NODE = Node(CACHE)

WINDOW = 3_000
"""How many words back the cache remembers."""

# The levels count single words at two rates of forgetting, then pairs, then triples.
_ORDERS = np.array([1, 1, 2, 3])
_DISTANCES = np.arange(WINDOW)[:, None]
_FADING = np.hstack(
    [0.5 ** (_DISTANCES / 25), 1 / (1 + _DISTANCES / np.array([300.0, 300.0, 300.0]))]
)
_FADING_SUMS = np.vstack([np.zeros(len(_ORDERS)), np.cumsum(_FADING, axis=0)])


def cache_column(data: Dataset, child: str = WORD) -> Array:
    """The column of the cache variable: the token before each one, or START as a group begins."""
    column = np.roll(data.columns[child], 1)
    firsts = [0] if data.groups is None else np.flatnonzero(np.diff(data.groups, prepend=-1))
    column[data.offsets[firsts]] = START
    return column


def is_cache(parent: Variable, child: Variable) -> bool:
    """Whether this is the child's cache, and not a user's column of that name."""
    return parent.name == CACHE and not parent.static and parent.states == child.states


@attrs.frozen
class Cache:
    """The component that predicts from the words so far. It needs no training."""

    size: int

    parents = (CACHE_NODE,)
    level_count = len(_ORDERS)
    feature_count = len(_ORDERS)
    parameter_count = 0
    fell_back = False

    def suits(self, size: int) -> bool:
        return self.size == size

    def look(self, contexts: Contexts) -> "CacheLookup":
        recall = contexts.recall
        assert recall is not None
        stops = recall.stops[contexts.where].astype(np.int64)
        began = recall.beginnings[np.searchsorted(recall.beginnings, stops, "right") - 1]
        return CacheLookup(self.size, recall.words, np.maximum(began, stops - WINDOW), stops)


@attrs.frozen(eq=False)
class CacheLookup:
    """Context `i` remembers `words[floors[i]:stops[i]]`."""

    size: int
    words: Integers
    floors: Integers
    stops: Integers

    def features(self) -> Floats:
        return np.log1p(4 * self._totals)

    def chances(self, values: Integers, rows: Integers | None = None) -> Floats:
        where = slice(None) if rows is None else rows
        totals = self._totals[:, where]
        chances = self._tally(values, self.floors[where], self.stops[where], _ORDERS)
        fallback: Floats | float = 1 / self.size
        for level, total in enumerate(totals):
            empty = total == 0
            fallback = chances[level] = np.where(empty, fallback, chances[level] / (total + empty))
        return chances

    def draw(self, level: int, rows: Integers, rng: np.random.Generator) -> Integers:
        drawn = rng.integers(self.size, size=len(rows), dtype=np.int32)
        for case in np.flatnonzero(self.stops[rows] > self.floors[rows]):
            row = rows[case]
            heard = np.unique(self.words[self.floors[row] : self.stops[row]])
            drawn[case] = rng.choice(heard, p=self.chances(heard, np.full(len(heard), row))[level])
        return drawn

    @cached_property
    def _totals(self) -> Floats:
        """The faded count of each level's context: a pair's is that of the latest word."""
        totals = np.zeros((len(_ORDERS), len(self.stops)))
        rows = np.flatnonzero(self.stops > self.floors)
        floors, latest = self.floors[rows], self.stops[rows] - 1
        totals[:, rows] = self._tally(self.words[latest], floors, latest, _ORDERS - 1)
        totals[_ORDERS == 1] = _FADING_SUMS[self.stops - self.floors].T[_ORDERS == 1]
        return totals

    def _tally(
        self, values: Integers, floors: Integers, stops: Integers, orders: Integers
    ) -> Floats:
        counts = np.zeros((len(values), len(orders)))
        latest = np.full(self.size, -1, dtype=np.int32)
        earlier = np.empty(len(self.words), dtype=np.int32)
        cases = np.argsort(stops, kind="stable")
        if not _tally(
            self.words, values, floors, stops, cases, orders, _FADING, latest, earlier, counts
        ):
            raise DbnkitError("The cache holds a word that is not in the vocabulary.")
        return counts.T


@kernel
def _tally(
    words: Integers,
    values: Integers,
    floors: Integers,
    stops: Integers,
    cases: Integers,
    orders: Integers,
    fading: Floats,
    latest: Integers,
    earlier: Integers,
    counts: Floats,
) -> bool:
    """Add up the remembered n-grams that end in each value and begin with the latest words.

    `cases` come by rising stop, so one sweep links each word to its earlier occurrence.
    False means that a word is out of range.
    """
    swept = 0
    for case in cases:
        floor, stop = floors[case], stops[case]
        for position in range(max(swept, floor), stop):
            if words[position] >= len(latest):
                return False
            earlier[position] = latest[words[position]]
            latest[words[position]] = position
        swept = stop
        if values[case] >= len(latest):
            return False
        position = latest[values[case]]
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
