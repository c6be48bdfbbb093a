"""Sparse counts of a variable in ever shorter contexts, by sorting packed integer keys."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dbnkit.data.variable import START
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.kernels import lean_kernel
from dbnkit.runtime.workers import Workers, parallel_map

# In a key a parent's code is raised by this much, so that zero can end a context early.
_RAISE = 1 - START
_KEY_BITS = 63
_MOST_ENTRIES = 2**31 - 1
# Many cases are counted in slabs, which bounds the working memory and lets threads share them.
_SLAB, _MOST_SLABS = 750_000, 32


class Parent(NamedTuple):
    codes: Array
    last_if_start: bool = False
    """Whether a context ends after this parent where it is START."""


class ContextCounts(NamedTuple):
    """The contexts that occur, as nodes level by level from the empty one, and their values."""

    levels: Integers
    """Where each level's nodes start, and lastly the number of nodes."""
    children: Integers
    """Where the nodes with one parent more start, and lastly the number of nodes."""
    labels: Integers
    """Each node's last parent."""
    entries: Integers
    """Where each node's values start, and lastly their number. The root lists every value."""
    values: Integers
    counts: Floats


class _Level(NamedTuple):
    """The contexts of one length. Sizes stand for offsets, so that slabs join end to end."""

    child_counts: Integers
    labels: Integers
    entry_counts: Integers
    values: Integers
    counts: Integers


class _Field(NamedTuple):
    """A parent's place in a key. `prefixes` undoes the renumbering of the parents before it."""

    bits: int
    prefixes: Integers | None


def count_contexts(
    values: Array,
    parents: Sequence[Parent],
    size: int,
    *,
    continuations: bool,
    repeats: Integers | None = None,
    workers: Workers = 1,
) -> ContextCounts:
    """The counts given no parent, the first, the first two and so on.

    A case's context ends before its first MISSING or UNSEEN parent. With `continuations`, a
    count is the number of longer contexts that hold the value, plus the cases that end there.
    Each row is one case, or as many as its `repeats`.
    """
    # A bytearray grows in place, and its memory goes back to the system when it is emptied.
    piles = [[bytearray() for _ in parents] for _ in _Level._fields]
    root = np.zeros(size, dtype=np.int64)
    task = partial(_count_slab, values, parents, repeats, size, continuations)
    slabs = _slabs(parents)
    for counts, levels in parallel_map(task, slabs, workers if len(slabs) > 1 else 1):
        root += counts
        for depth, level in enumerate(levels):
            for by_depth, array in zip(piles, level, strict=True):
                by_depth[depth].extend(array.data)
    child_counts, labels, entry_counts, listed, counted = piles
    widths = [len(pile) // 4 for pile in labels]
    if (total := size + sum(map(len, listed)) // 4) > _MOST_ENTRIES:
        raise DbnkitError(
            f"A back-off path would list {total:,} n-grams; the limit is {_MOST_ENTRIES:,}. "
            "Give it fewer parents, or raise --min-count."
        )
    children = _joined([1, sum(widths[:1])], child_counts, np.int32)
    entries = _joined([0, size], entry_counts, np.int32)
    return ContextCounts(
        levels=np.cumsum([0, 1, *widths]),
        children=np.cumsum(children, out=children),
        labels=_joined([0], labels, np.int32),
        entries=np.cumsum(entries, out=entries),
        values=_joined(np.arange(size), listed, np.int32),
        counts=_joined(root, counted, np.float64, _count_type(repeats)),
    )


def repeats_of(counts: ContextCounts) -> Array:
    """How many more cases each entry has than its count of continuations."""
    repeats = np.zeros(len(counts.values), np.float32)
    places = np.empty(counts.entries[1], np.int32)
    _add_repeats(counts.children, counts.entries, counts.values, counts.counts, places, repeats)
    return repeats


@lean_kernel
def _add_repeats(
    children: Integers,
    entries: Integers,
    values: Integers,
    counts: Floats,
    places: Integers,
    repeats: Array,
) -> None:
    for node in range(len(children) - 2, -1, -1):
        if children[node] < children[node + 1]:
            for entry in range(entries[node], entries[node + 1]):
                places[values[entry]] = entry
            for entry in range(entries[children[node]], entries[children[node + 1]]):
                repeats[places[values[entry]]] += repeats[entry] + counts[entry] - 1


def _count_type(repeats: Integers | None) -> type:
    return np.int32 if repeats is None else np.int64


def _joined(
    start: Array | list[int], piles: list[bytearray], dtype: type, piled: type = np.int32
) -> Array:
    """`start` and then the piles, which are given up."""
    parts = [start, *(np.frombuffer(pile, dtype=piled) for pile in piles)]
    piles.clear()
    return np.concatenate(parts, dtype=dtype)


def _slabs(parents: Sequence[Parent]) -> Sequence[tuple[int, int] | None]:
    """Ranges of the first parent's codes with about as many cases each; None takes them all."""
    count = min(len(parents[0].codes) // _SLAB, _MOST_SLABS) if parents else 0
    if count < 2:
        return [None]
    first = parents[0].codes
    sample = np.sort(first[:: 1 + len(first) // 100_000])
    cuts = sample[np.arange(1, count) * len(sample) // count].tolist()
    edges = sorted({int(first.min()) - 1, *cuts, int(first.max())})
    return [(before + 1, last) for before, last in pairwise(edges)]


def _count_slab(
    values: Array,
    parents: Sequence[Parent],
    repeats: Integers | None,
    size: int,
    continuations: bool,
    slab: tuple[int, int] | None,
) -> tuple[Integers, list[_Level]]:
    """The counts of the empty context, and the levels above it."""
    if slab is not None:
        cases = np.flatnonzero((parents[0].codes >= slab[0]) & (parents[0].codes <= slab[1]))
        values = values.take(cases)
        parents = [parent._replace(codes=parent.codes.take(cases)) for parent in parents]
        repeats = None if repeats is None else repeats.take(cases)
        del cases
    value_bits = size.bit_length()
    keys, fields = _pack(parents, len(values), _KEY_BITS - value_bits)
    keys <<= value_bits
    keys |= values
    levels: list[_Level] = []
    longer = np.empty(0, dtype=np.int64)
    for bits, prefixes in reversed(fields):
        if repeats is None:
            keys.sort()
        else:
            order = np.argsort(keys, kind="stable")
            keys, repeats = keys[order], repeats[order]
        contexts = np.empty(len(keys), dtype=np.int64)
        arrays = [np.empty(len(keys), dtype=np.int32) for _ in _Level._fields[:-1]]
        arrays.append(np.empty(len(keys), dtype=_count_type(repeats)))
        nodes, entries, passed = _read_level(
            keys, repeats, value_bits, bits, continuations, longer, contexts, *arrays
        )
        lengths = nodes, nodes, nodes, entries, entries
        levels.insert(0, _Level(*(a[:length] for a, length in zip(arrays, lengths, strict=True))))
        keys, longer = keys[:passed], contexts[:nodes]
        repeats = None if repeats is None else repeats[:passed]
        longer >>= bits
        if prefixes is not None:
            keys = prefixes[keys >> value_bits] << value_bits | keys & ((1 << value_bits) - 1)
            longer = prefixes[longer]
    return np.bincount(keys, repeats, size).astype(np.int64, copy=False), levels


def _pack(parents: Sequence[Parent], count: int, room: int) -> tuple[Integers, list[_Field]]:
    """Each case's context in `room` bits. Where those run out, the parents so far are numbered."""
    keys: Integers = np.zeros(count, dtype=np.int64)
    known = np.ones(count, dtype=bool)
    fields, used = [], 0
    for column, last_if_start in parents:
        bits, prefixes = (int(column.max(initial=0)) + _RAISE).bit_length(), None
        if used + bits > room:
            prefixes, keys = np.unique(keys, return_inverse=True)
            used = len(prefixes).bit_length()
        known &= (column >= 0) | (column == START)
        raised = np.add(column, _RAISE, dtype=np.int32)
        raised *= known
        if last_if_start:
            known &= column != START
        keys <<= bits
        keys |= raised
        fields.append(_Field(bits, prefixes))
        used += bits
    return keys, fields


@lean_kernel
def _read_level(
    keys: Integers,
    repeats: Integers | None,
    value_bits: int,
    label_bits: int,
    continuations: bool,
    longer: Integers,
    contexts: Integers,
    child_counts: Integers,
    labels: Integers,
    entry_counts: Integers,
    values: Integers,
    counts: Integers,
) -> tuple[int, int, int]:
    """Fill a level from its sorted keys, and leave those of the level below at their start.

    `longer` names the context that each of the level above extends. Gives the numbers of
    contexts, of entries and of keys. The loop computes where it could branch, which is faster.
    """
    node = entry = last = -1
    passed = width = count = 0
    for row, key in enumerate(keys):
        context, value = key >> value_bits, key & ((1 << value_bits) - 1)
        label, fresh = context & ((1 << label_bits) - 1), key != last
        keys[np.uint64(passed)] = context >> label_bits << value_bits | value
        cases, passes_all = 1, (label == 0) | (not continuations)
        if repeats is not None:
            cases = repeats[row]
            repeats[passed] = cases if passes_all else 1
        passed += fresh | passes_all
        if label:
            opens = context != last >> value_bits
            node, width = node + opens, width * (not opens) + fresh
            entry, count = entry + fresh, count * (not fresh) + cases
            at = np.uint64(node)
            contexts[at], labels[at] = context, label - _RAISE
            child_counts[at], entry_counts[at] = 0, width
            values[np.uint64(entry)], counts[np.uint64(entry)] = value, count
        last = key
    shorter = child = 0
    while child < len(longer):
        extends = contexts[np.uint64(shorter)] == longer[np.uint64(child)]
        child_counts[np.uint64(shorter)] += extends
        child, shorter = child + extends, shorter + (not extends)
    return node + 1, entry + 1, passed
