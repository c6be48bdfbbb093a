"""Turning counts into interpolated probabilities, by modified Kneser-Ney or Witten-Bell."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dbnkit.counting.ngrams import Level, count_levels
from dbnkit.distributions.smoothing import trie_kernels
from dbnkit.distributions.smoothing.trie import Trie, as_codes, child_offsets, hash_slots
from dbnkit.runtime.arrays import Array, Floats

Smoothing = Literal["kneser-ney", "witten-bell"]

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)


class Smoothed(NamedTuple):
    trie: Trie
    fell_back: bool
    """Whether some level had too few rare counts to estimate its discounts."""


class _Shares(NamedTuple):
    """How each context of a level divides its probability."""

    kept: Floats
    """By each listed value."""
    passed: Floats
    """To the shorter context."""
    totals: Floats
    fell_back: bool


def smooth(values: Array, columns: Sequence[Array], size: int, smoothing: Smoothing) -> Smoothed:
    """The distribution of `values` given `columns`, of which the last is dropped first."""
    levels = count_levels(values, columns, size, continuations=smoothing == "kneser-ney")
    share_out = _kneser_ney if smoothing == "kneser-ney" else _witten_bell
    node_edges = np.cumsum([0, *(len(level.labels) for level in levels)])
    entry_edges = np.cumsum([0, *(len(level.values) for level in levels)])
    weights, counts = np.empty(node_edges[-1]), np.empty(node_edges[-1], dtype=np.float32)
    probabilities, fell_back = np.empty(entry_edges[-1]), False
    below = np.full(size, 1 / size)
    for depth, level in enumerate(levels):
        shares = share_out(level)
        if depth:
            below = below[_shorter_entries(level, levels[depth - 1])]
        below *= np.repeat(shares.passed, np.diff(level.entries))
        below += shares.kept
        probabilities[entry_edges[depth] : entry_edges[depth + 1]] = below
        nodes = slice(node_edges[depth], node_edges[depth + 1])
        weights[nodes], counts[nodes] = shares.passed, shares.totals
        fell_back |= shares.fell_back
    starts = [
        level.entries[:-1] + int(edge) for level, edge in zip(levels, entry_edges, strict=False)
    ]
    trie = Trie(
        children=child_offsets([level.shorter for level in levels[1:]], list(np.diff(node_edges))),
        labels=np.concatenate([level.labels for level in levels]),
        weights=weights,
        counts=counts,
        entries=np.concatenate([*starts, entry_edges[-1:]], dtype=np.int32),
        values=np.concatenate([level.values for level in levels]),
        probabilities=probabilities,
    )
    return Smoothed(trie, fell_back)


def estimate_discounts(counts: Array) -> tuple[float, ...] | None:
    """Chen and Goodman's discounts for counts of 1, 2 and more, if these counts allow them."""
    times = np.bincount(np.minimum(counts, 5), minlength=5).tolist()
    if not all(times[1:5]):
        return None
    scale = times[1] / (times[1] + 2 * times[2])
    discounts = tuple(k - (k + 1) * scale * times[k + 1] / times[k] for k in (1, 2, 3))
    return discounts if min(discounts) > 0 else None


def _kneser_ney(level: Level) -> _Shares:
    discounts = estimate_discounts(level.counts)
    taken = np.array([0, *(discounts or FALLBACK_DISCOUNTS)]).take(level.counts, mode="clip")
    totals = _context_sums(level, level.counts)
    passed = _context_sums(level, taken) / totals
    kept = np.subtract(level.counts, taken, out=taken)
    kept /= np.repeat(totals, np.diff(level.entries))
    return _Shares(kept, passed, totals, discounts is None)


def _witten_bell(level: Level) -> _Shares:
    totals, kinds = _context_sums(level, level.counts), _context_sums(level, level.counts > 0)
    kept = level.counts / np.repeat(totals + kinds, np.diff(level.entries))
    return _Shares(kept, kinds / (totals + kinds), totals, False)


def _context_sums(level: Level, amounts: Array) -> Floats:
    sums: Floats = np.add.reduceat(amounts, level.entries[:-1], dtype=np.float64)
    return sums


def _shorter_entries(level: Level, below: Level) -> Array:
    """For each entry, that of the same value in the shorter context."""
    nodes = np.repeat(level.shorter, np.diff(level.entries))
    found = np.empty(len(nodes), dtype=np.int32)
    entries, values = as_codes(below.entries), as_codes(below.values)
    trie_kernels.find(entries, hash_slots(entries, values), nodes, level.values, found)
    return found
