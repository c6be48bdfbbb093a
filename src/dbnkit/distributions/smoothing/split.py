"""Which cases are held out to judge a model of the others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import START, UNKNOWN_CODE
from dbnkit.data.vocabulary import MARKERS, code_counts, is_open
from dbnkit.runtime.arrays import Integers

FOLDS = 5
MAX_HELD = 200_000
MAX_KEPT = 1_200_000
INDUCED_CLASSES = "class_coarse", "class_medium", "class_fine"
"""The variables that are derived from `kept_sequences`."""

_STRETCH = 20_000
_LEAST_STRETCHES, _MOST_STRETCHES = 10, 400


class Split(NamedTuple):
    """Entries of a column, in order. Of a large corpus both parts are samples."""

    kept: Integers
    held: Integers
    blocks: Integers
    """Where each block starts among the held entries, and lastly their number."""


def split_cases(data: Dataset, child: str, seed: int) -> list[Split]:
    """Hold out whole groups, or else contiguous stretches, or rows at random if independent.

    Otherwise any column that identifies a conversation would look useful. Small data is split
    several times, with other cases held out each time.
    """
    static = data.variable(child).static
    edges = _block_edges(data, np.arange(data.sequence_count + 1) if static else data.offsets)
    order = np.random.default_rng(seed).permutation(len(edges) - 1)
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


def kept_sequences(data: Dataset, child: str, seed: int) -> Integers:
    """The sequences that the first split does not hold out, from which to derive variables."""
    untouched = np.ones(data.sequence_count, dtype=bool)
    held = split_cases(data, child, seed)[0].held
    untouched[np.searchsorted(data.offsets, held, "right") - 1] = False
    return np.flatnonzero(untouched) if untouched.any() else np.arange(data.sequence_count)


def vocabularies(data: Dataset, name: str, child: str, splits: Sequence[Split]) -> list[Integers]:
    """For each split, the code of every word had its held cases not been read; START, UNSEEN and
    MISSING index the end. There are none unless `--min-count` made the variable's vocabulary."""
    variable, least = data.variable(name), data.layout.min_count
    if not is_open(variable) or variable.static or data.variable(child).static:
        return []
    totals = code_counts(data.columns[name], variable.size)
    if (totals[len(MARKERS) :] < least).any():
        return []
    totals[: len(MARKERS)] = len(data.columns[name]) + least
    codes = np.arange(variable.size)
    rests = (totals - code_counts(data.columns[name][each.held], variable.size) for each in splits)
    return [np.r_[np.where(rest < least, UNKNOWN_CODE, codes), START:0] for rest in rests]


def _block_edges(data: Dataset, offsets: Integers) -> Integers:
    """Where the blocks start in a column whose sequences start at `offsets`."""
    if data.groups is not None and data.groups[-1] > data.groups[0]:
        return offsets[np.flatnonzero(np.diff(data.groups, prepend=-1, append=-1))]
    if data.layout.shape == "rows":
        return offsets
    count = int(np.clip(offsets[-1] // _STRETCH, _LEAST_STRETCHES, _MOST_STRETCHES))
    cuts = np.linspace(0, offsets[-1], count + 1).astype(np.int64)
    between_sequences = np.unique(offsets[np.searchsorted(offsets, cuts)])
    return between_sequences if len(between_sequences) > count // 2 else np.unique(cuts)


def _entries(edges: Integers, blocks: Integers, most: int) -> tuple[Integers, Integers]:
    """The entries of these blocks, cut short if far more than `most`, and where each starts."""
    blocks = np.sort(blocks)
    lengths = np.diff(edges)[blocks]
    if lengths.sum() > 1.25 * most:
        lengths = np.ceil(lengths * (most / lengths.sum())).astype(np.int64)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    return np.repeat(edges[blocks] - starts[:-1], lengths) + np.arange(starts[-1]), starts
