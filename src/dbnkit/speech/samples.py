"""Even samples of the frames of each class, which are the same however the corpus is cut up."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter, methodcaller
from typing import NamedTuple

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.layout import Layout
from dbnkit.data.shards import Data, Shards
from dbnkit.data.variable import Variable, code_type
from dbnkit.distributions.base import spans
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.spread import Spread, itself
from dbnkit.runtime.workers import is_cluster
from dbnkit.speech.material import Material, Materials


class Extra(NamedTuple):
    """Frames to add to a sample, in the rising order of their classes, which have no others."""

    classes: Integers
    frames: Array


class _Sorted(NamedTuple):
    """A portion's frames by class, in lots: those of one class in clips of consecutive numbers."""

    frames: Array
    order: Integers
    classes: Integers
    first_clips: Integers
    sizes: Integers

    def picked(self, ranks: Integers, totals: Integers, most: Integers) -> tuple[Integers, ...]:
        """The class of each frame in the sample, its place in that class's sample, and its step.

        A lot's rank is how many frames of its class come before it in the whole corpus.
        """
        total, wanted = totals[self.classes], np.minimum(most, totals)[self.classes]
        lot, place = spans(*(-(-edge * wanted // total) for edge in (ranks, ranks + self.sizes)))
        shift = np.cumsum(self.sizes) - self.sizes - ranks
        return self.classes[lot], place, self.order[place * total[lot] // wanted[lot] + shift[lot]]

    def fetched(self, ranks: Integers, totals: Integers, most: Integers) -> tuple[Integers, Array]:
        _, places, steps = self.picked(ranks, totals, most)
        return places, self.frames[steps]

    def data(self, ranks: Integers, totals: Integers, most: Integers, extra: Extra) -> Dataset:
        classes, _, steps = self.picked(ranks, totals, most)
        gaps = classes.searchsorted(extra.classes)
        frames = self.frames[np.insert(steps, gaps, 0)]
        frames[gaps + np.arange(len(gaps))] = extra.frames
        lengths = np.bincount(np.append(classes, extra.classes))
        present = np.flatnonzero(lengths)
        variables = {
            "sound": Variable("sound", tuple(range(len(totals))), static=True),
            "observation": Variable("observation", dimensions=frames.shape[1]),
        }
        columns = {"sound": present.astype(code_type(len(totals))), "observation": frames}
        return Dataset(variables, columns, np.cumsum([0, *lengths[present]]))


class Classes:
    """An observed variable's frames, sorted into `count` classes where they lie."""

    def __init__(
        self, corpus: Materials, name: str, classify: Callable[[Material], Array], count: int
    ) -> None:
        self._parts = corpus.keep(partial(_sorted, name, classify))
        lots = list(self._parts.map(attrgetter("classes", "first_clips", "sizes")))
        classes, first_clips, sizes = map(np.concatenate, zip(*lots, strict=True))
        self.sizes = np.bincount(classes, sizes, count).astype(np.int64)
        order, ranks = np.lexsort([first_clips, classes]), np.empty_like(sizes)
        ranks[order] = np.cumsum(sizes[order]) - sizes[order]
        ranks -= (np.cumsum(self.sizes) - self.sizes)[classes]
        self._ranks = np.split(ranks, np.cumsum([len(own) for own, _, _ in lots[:-1]], dtype=int))

    def fetched(self, which: int, most: int) -> Array:
        """Up to so many frames of one class, brought to this machine."""
        limits = most * (np.arange(len(self.sizes)) == which)
        tasks = [methodcaller("fetched", ranks, self.sizes, limits) for ranks in self._ranks]
        found = self._parts.keep_each(tasks).map(itself)
        places, frames = map(np.concatenate, zip(*found, strict=True))
        return np.asarray(frames[np.argsort(places)])

    def sample(self, most: Integers, extra: Extra) -> Data:
        """Up to so many frames of each class, as a sequence of `observation` for each `sound`."""
        extras = [extra, *[Extra(extra.classes[:0], extra.frames[:0])] * (len(self._ranks) - 1)]
        pairs = zip(self._ranks, extras, strict=True)
        parts: Spread[Dataset] = self._parts.keep_each(
            [methodcaller("data", ranks, self.sizes, most, own) for ranks, own in pairs]
        )
        if is_cluster(parts.workers):
            return Shards(parts, (), {}, Layout(), "the frames").changed([itself] * len(parts))
        [data] = parts.map(itself)
        return data


def _sorted(name: str, classify: Callable[[Material], Array], material: Material) -> _Sorted:
    classes, numbers = classify(material), material.numbers
    first_clips = np.maximum.accumulate(np.where(np.diff(numbers, prepend=-2) > 1, numbers, 0))
    order = np.argsort(classes, kind="stable")
    classes, first_clips = classes[order], np.repeat(first_clips, material.labels.lengths)[order]
    changes = (classes[1:] != classes[:-1]) | (first_clips[1:] != first_clips[:-1])
    starts = np.append(0, 1 + np.flatnonzero(changes))
    lots = classes[starts].astype(np.int64), first_clips[starts], np.diff(starts, append=len(order))
    return _Sorted(material.frames(name), order, *lots)
