"""Which cases are held out to judge a model of the others."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from operator import add
from typing import NamedTuple

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data, entry_bounds, first_sequences, parts_of
from dbnkit.data.variable import START, UNKNOWN_CODE
from dbnkit.data.vocabulary import MARKERS, code_counts, state_counts
from dbnkit.distributions.smoothing.sample import Sample, between
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.spread import itself

FOLDS = 5
MAX_HELD = 200_000
MAX_KEPT = 1_200_000
INDUCED_CLASSES = "class_coarse", "class_medium", "class_fine"
"""The variables that are derived from `without_held`."""

_STRETCH = 20_000
_LEAST_STRETCHES, _MOST_STRETCHES = 10, 400


class Split(NamedTuple):
    """Entries of a column, in order. Of a large corpus both parts are samples."""

    kept: Integers
    held: Integers
    blocks: Integers
    """Where each block starts among the held entries, and lastly their number."""


def split_cases(data: Data, child: str, seed: int) -> list[Split]:
    """Hold out whole groups, or else contiguous stretches, or rows at random if independent.

    Otherwise any column that identifies a conversation would look useful. Small data is split
    several times, with other cases held out each time.
    """
    rng = np.random.default_rng(seed)
    if _blocks_are_rows(data) and data.sequence_count > MAX_HELD + MAX_KEPT:
        rows = rng.choice(data.sequence_count, MAX_HELD + MAX_KEPT, replace=False)
        return [Split(np.sort(rows[MAX_HELD:]), np.sort(rows[:MAX_HELD]), np.arange(MAX_HELD + 1))]
    edges = _block_edges(data, child)
    order = rng.permutation(len(edges) - 1)
    sizes = np.diff(edges)[order]
    fold_size = min(edges[-1] / FOLDS, MAX_HELD)
    middles = np.cumsum(sizes) - sizes / 2
    folds = np.unique(middles // fold_size, return_inverse=True)[1]
    splits = []
    for fold in range(min(folds[-1] + 1, int(MAX_HELD // fold_size))):
        others = np.flatnonzero(folds != fold)
        enough = np.searchsorted(np.cumsum(sizes[others]), MAX_KEPT) + 1
        kept, _ = _entries(edges, order[others[:enough]], MAX_KEPT)
        splits.append(Split(kept, *_entries(edges, order[folds == fold], MAX_HELD)))
    return splits


def without_held(data: Data, child: str, seed: int) -> Data:
    """The sequences that the first split does not hold out, from which to derive variables."""
    held = Sample(data, child, [split_cases(data, child, seed)[0].held]).sequences()
    sequences = np.concatenate(list(map(add, first_sequences(data), held)))
    return data.without(sequences) if len(sequences) < data.sequence_count else data


def vocabularies(data: Data, name: str, held: Sequence[Array]) -> list[Integers]:
    """For each split, the code of every word had its `held` words not been read; START, UNSEEN and
    MISSING index the end. There are none unless `--min-count` made the variable's vocabulary."""
    totals, least = state_counts(data, name), data.layout.min_count
    if (totals[len(MARKERS) :] < least).any():
        return []
    totals[: len(MARKERS)] = data.step_count + least
    codes = np.arange(len(totals))
    rests = (totals - code_counts(words, len(totals)) for words in held)
    return [np.r_[np.where(rest < least, UNKNOWN_CODE, codes), START:0] for rest in rests]


def blocks_are_groups(data: Data) -> bool:
    return (data.group_count or 0) > 1


def _blocks_are_rows(data: Data) -> bool:
    return data.layout.shape == "rows" and not blocks_are_groups(data)


def _block_edges(data: Data, child: str) -> Integers:
    """Where the blocks start in the child's column, and lastly its length."""
    bounds, static = entry_bounds(data, child), data.variable(child).static
    if blocks_are_groups(data):
        return np.cumsum(np.concatenate([[0], *parts_of(data).map(partial(_group_sizes, static))]))
    if _blocks_are_rows(data):
        return np.arange(bounds[-1] + 1)
    count = int(np.clip(bounds[-1] // _STRETCH, _LEAST_STRETCHES, _MOST_STRETCHES))
    cuts = np.unique(np.linspace(0, bounds[-1], count + 1).astype(np.int64))
    if static:
        return cuts
    tasks = [partial(_next_starts, between(cuts, *ends)) for ends in pairwise(bounds)]
    starts = map(add, bounds, parts_of(data).keep_each(tasks).map(itself))
    between_sequences = np.unique(np.concatenate([*starts, bounds[-1:]]))
    return between_sequences if len(between_sequences) > count // 2 else cuts


def _group_sizes(static: bool, data: Dataset) -> Integers:
    assert data.groups is not None
    firsts = np.flatnonzero(np.diff(data.groups, prepend=-1, append=-1))
    return np.diff(firsts if static else data.offsets[firsts])


def _next_starts(steps: Integers, data: Dataset) -> Integers:
    return data.offsets[data.offsets.searchsorted(steps)]


def _entries(edges: Integers, blocks: Integers, most: int) -> tuple[Integers, Integers]:
    """The entries of these blocks, cut short if far more than `most`, and where each starts."""
    blocks = np.sort(blocks)
    lengths = np.diff(edges)[blocks]
    if lengths.sum() > 1.25 * most:
        lengths = np.ceil(lengths * (most / lengths.sum())).astype(np.int64)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    return np.repeat(edges[blocks] - starts[:-1], lengths) + np.arange(starts[-1]), starts
