"""Which cases are held out to judge a model of the others."""

from typing import NamedTuple

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.runtime.arrays import Integers

HELD_SHARE = 0.2
MAX_HELD = 200_000
MAX_KEPT = 1_200_000

_STRETCH = 20_000
_LEAST_STRETCHES, _MOST_STRETCHES = 10, 400


class Split(NamedTuple):
    """Entries of a column, in order. Of a large corpus both parts are samples."""

    kept: Integers
    held: Integers
    blocks: Integers
    """Where each block starts among the held entries, and lastly their number."""


def split_cases(data: Dataset, child: str, seed: int) -> Split:
    """Hold out whole groups, or else contiguous stretches, or rows at random if independent.

    Otherwise any column that identifies a conversation would look useful.
    """
    rng = np.random.default_rng(seed)
    static = data.variable(child).static
    edges = _block_edges(data, np.arange(data.sequence_count + 1) if static else data.offsets)
    order = rng.permutation(len(edges) - 1)
    running = np.cumsum(np.diff(edges)[order])
    wanted = min(HELD_SHARE * edges[-1], MAX_HELD)
    held_count = min(int(np.abs(running - wanted).argmin()) + 1, len(order) - 1)
    kept_count = int(np.searchsorted(running, running[held_count - 1] + MAX_KEPT)) + 1
    held, blocks = _entries(edges, order[:held_count], MAX_HELD)
    kept, _ = _entries(edges, order[held_count:kept_count], MAX_KEPT)
    return Split(kept, held, blocks)


def kept_sequences(data: Dataset, child: str, seed: int) -> Integers:
    """The sequences that are not held out. Whatever is derived from them flatters no score."""
    untouched = np.ones(data.sequence_count, dtype=bool)
    held = split_cases(data, child, seed).held
    untouched[np.searchsorted(data.offsets, held, "right") - 1] = False
    return np.flatnonzero(untouched) if untouched.any() else np.arange(data.sequence_count)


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
