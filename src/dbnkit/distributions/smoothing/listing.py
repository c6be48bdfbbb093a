"""A trie as lists of n-grams, the form of an ARPA file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbnkit.data.variable import START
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
    # Every listed row is followed down the trie at once, making the nodes that it passes.
    rows = [array for level in levels for array in (level.contexts, level.grams)]
    nodes = [np.zeros(len(array), dtype=np.int64) for array in rows]
    labels, shorter, weights = [np.zeros(1, dtype=np.int64)], [], []
    widths, values, probabilities = [], [], []
    for depth, level in enumerate(levels):
        weights.append(np.ones(len(labels[-1])))
        weights[-1][nodes[0]] = level.weights
        keys = nodes[1] << 32 | level.grams[:, -1]
        order = np.argsort(keys)
        if not np.diff(keys[order]).all():
            raise DbnkitError(f"A {depth + 1}-gram is listed twice. List each once.")
        widths.append(np.bincount(nodes[1], minlength=len(labels[-1])))
        values.append(level.grams[order, -1])
        probabilities.append(level.probabilities[order])
        if rows := rows[2:]:
            steps = [
                node << 32 | (array[:, depth] - START)
                for node, array in zip(nodes[2:], rows, strict=True)
            ]
            distinct, numbers = np.unique(np.concatenate(steps), return_inverse=True)
            nodes = np.split(numbers, np.cumsum([len(array) for array in rows[:-1]]))
            shorter.append(distinct >> 32)
            labels.append((distinct & 0xFFFFFFFF) + START)
    return Trie(
        children=_child_offsets(shorter, list(map(len, labels))),
        labels=np.concatenate(labels),
        weights=np.concatenate(weights),
        counts=(),
        entries=np.cumsum(np.concatenate([[0], *widths])),
        values=np.concatenate(values),
        probabilities=np.concatenate(probabilities),
    )


def _child_offsets(shorter: list[Integers], sizes: list[int]) -> Integers:
    """`Trie.children`, from each level's number of contexts and each context's shorter one."""
    widths = [
        np.bincount(above, minlength=size) for above, size in zip(shorter, sizes, strict=False)
    ]
    leaves = np.zeros(sizes[-1], dtype=np.int32)
    return np.cumsum(np.concatenate([[1], *widths, leaves], dtype=np.int32), dtype=np.int32)


def _extended(contexts: Integers, offsets: Integers, codes: Integers) -> Integers:
    """Each context once for each of its codes, with that code as a further column."""
    repeated = np.repeat(contexts, np.diff(offsets), axis=0)
    return np.column_stack([repeated, codes[offsets[0] : offsets[-1]]])
