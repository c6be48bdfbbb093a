"""A trie as lists of n-grams, the form of an ARPA file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbnkit.counting.rows import row_order, run_starts
from dbnkit.distributions.smoothing.trie import Trie
from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.runtime.errors import DbnkitError


class Ngrams(NamedTuple):
    """The contexts of one length and the values listed in them. Columns are in path order."""

    contexts: Integers
    """(contexts, length). One that is absent has weight 1."""
    weights: Floats
    grams: Integers
    """(entries, length + 1): a context, and lastly the value."""
    probabilities: Floats


def list_ngrams(trie: Trie, depth: int) -> list[Ngrams]:
    """The n-grams of each level, from the empty context up to `depth` parents."""
    levels = []
    contexts, first, stop = np.empty((1, 0), dtype=np.int32), 0, 1
    for _ in range(depth + 1):
        entries, children = trie.entries[first : stop + 1], trie.children[first : stop + 1]
        listed = slice(entries[0], entries[-1])
        grams = _extended(contexts, entries, trie.values)
        levels.append(Ngrams(contexts, trie.weights[first:stop], grams, trie.probabilities[listed]))
        contexts, first, stop = (
            _extended(contexts, children, trie.labels),
            children[0],
            children[-1],
        )
    return levels


def trie_from_ngrams(levels: Sequence[Ngrams]) -> Trie:
    """The trie of these n-grams, which may come in any order within each level."""
    built: list[_Level] = []
    longer = np.empty((len(levels), 0), dtype=np.int32)
    for level in reversed(levels):
        longer, arrays = _level_of(level, longer[:-1])
        built.insert(0, arrays)
    children, labels, weights, entries, values, probabilities = map(
        np.concatenate, zip(*built, strict=True)
    )
    return Trie(
        children=np.cumsum(np.append(1, children), dtype=np.int32),
        labels=labels,
        weights=weights,
        counts=(),
        entries=np.cumsum(np.append(0, entries), dtype=np.int32),
        values=values,
        probabilities=probabilities,
    )


class _Level(NamedTuple):
    """A level of a Trie, with each node's number of children and of entries."""

    children: Integers
    labels: Integers
    weights: Floats
    entries: Integers
    values: Integers
    probabilities: Floats


def _level_of(level: Ngrams, parents: Integers) -> tuple[Integers, _Level]:
    """A level's contexts, as columns, and its arrays.

    `parents` has the shorter context of each node of the next level. One sort brings every context
    together with its weight, its values and its children.
    """
    depth, (grams, weighted) = len(parents), np.cumsum([len(level.grams), len(level.contexts)])
    columns = np.zeros((depth + 1, weighted + parents.shape[1]), dtype=np.int32)
    columns[:, :grams] = level.grams.T
    columns[:-1, grams:weighted], columns[:-1, weighted:] = level.contexts.T, parents
    order = row_order(columns)
    ordered = columns[:-1].take(order, axis=1)
    new = run_starts(ordered)
    contexts = ordered.take(np.flatnonzero(new), axis=1)
    nodes, count = np.empty(len(order), dtype=np.int32), contexts.shape[1]
    nodes[order] = np.cumsum(new, dtype=np.int32) - 1
    listed = order.compress(order < grams)
    owners, values = nodes[listed], columns[-1, listed]
    if ((values[1:] == values[:-1]) & (owners[1:] == owners[:-1])).any():
        raise DbnkitError(f"A {depth + 1}-gram is listed twice. List each once.")
    weights = np.ones(count)
    weights[nodes[grams:weighted]] = level.weights
    return contexts, _Level(
        children=np.bincount(nodes[weighted:], minlength=count),
        labels=contexts[-1] if depth else np.zeros(count, dtype=np.int32),
        weights=weights,
        entries=np.bincount(owners, minlength=count),
        values=values,
        probabilities=level.probabilities[listed],
    )


def _extended(contexts: Integers, offsets: Integers, codes: Integers) -> Integers:
    """Each context once for each of its codes, with that code as a further column."""
    repeated = np.repeat(contexts, np.diff(offsets), axis=0)
    return np.column_stack([repeated, codes[offsets[0] : offsets[-1]]])
