"""Looking up held-out cases in a path's counts, so that any tuning is quick to try."""

from collections.abc import Sequence

import numpy as np

from dbnkit.counting.ngrams import ContextCounts, repeats_of
from dbnkit.data.variable import UNKNOWN_CODE
from dbnkit.distributions.smoothing.trie import Trie
from dbnkit.distributions.smoothing.trie_kernels import ABSENT
from dbnkit.distributions.smoothing.tuning import Evidence
from dbnkit.runtime.arrays import Array


def evidence_of(counts: ContextCounts, parents: Sequence[Array], values: Array) -> Evidence:
    _, children, labels, entries, listed, amounts = counts
    trie = Trie(
        children=children,
        labels=labels,
        weights=np.zeros(len(labels)),
        counts=(),
        entries=entries,
        values=listed,
        probabilities=amounts,
    )
    values, repeats = values.astype(np.int32), repeats_of(counts)
    nodes = trie.locate(np.array(parents, np.int32).reshape(len(parents), len(values)))
    found = np.array([trie.find(level, values) for level in nodes])
    own = [np.where(found == ABSENT, 0, each[found]) for each in (amounts, repeats)]
    terms = amounts == 1, amounts == 2, amounts > 2, amounts, repeats
    sums = (np.add.reduceat(each, entries[:-1], dtype=np.float64) for each in terms)
    context = [np.where(nodes == ABSENT, 0, each[nodes]) for each in sums]
    even = np.full(len(values), 1 / entries[1])
    return Evidence(np.stack(own, 1), np.stack(context, 1), even, (values == UNKNOWN_CODE) * 1.0)
