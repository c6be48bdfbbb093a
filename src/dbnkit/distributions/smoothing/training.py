"""Counting a path, of whichever kind, on cases."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dbnkit.counting.ngrams import ContextCounts, Parent, count_contexts
from dbnkit.counting.tally import Tally, tally, weighted_rows
from dbnkit.data.cases import Cases
from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import START, Variable
from dbnkit.data.vocabulary import is_open
from dbnkit.distributions.smoothing.adapted import AdaptedPath
from dbnkit.distributions.smoothing.cache import CACHE_NODE, Cache
from dbnkit.distributions.smoothing.discounts import Smoothing, smooth
from dbnkit.distributions.smoothing.evidence import evidence_of
from dbnkit.distributions.smoothing.path import BackoffPath, FittedPath
from dbnkit.distributions.smoothing.tuning import Evidence, rules_of
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.spread import Spread
from dbnkit.runtime.workers import Workers
from dbnkit.structure.node import Node

Component = FittedPath | Cache | AdaptedPath

# Within its class, a value that training never met counts as this much of a case.
_UNMET_COUNT = 0.5


class Examples(NamedTuple):
    """A child's known values, and beside them the columns that its paths need."""

    values: Array
    columns: Mapping[Node, Array]

    @classmethod
    def of(cls, nodes: Sequence[Node], cases: Cases) -> "Examples":
        known = slice(None) if cases.values.min(initial=0) >= 0 else cases.values >= 0
        columns = {
            node: narrowed(
                case_column(cases.dataset, cases.child, node)[cases.where][known],
                cases.data.variable(node.name),
            )
            for node in nodes
        }
        return cls(cases.values[known], columns)

    def case_count(self) -> int:
        return len(self.values)

    def family(self, nodes: Sequence[Node], classes: Sequence[int] | Integers = ()) -> list[Array]:
        """These columns, and lastly the values or their `classes`."""
        values = np.take(classes, self.values) if len(classes) else self.values
        return [*(self.columns[node] for node in nodes), values]


class Training(NamedTuple):
    """Fits paths to examples, which stay where they are."""

    examples: Spread[Examples]
    child: Variable
    smoothing: Smoothing
    has_cache: bool
    gated: bool
    workers: Workers = 1
    """Those that share the counting of one path."""

    def fit(self, path: BackoffPath, tunings: Mapping[BackoffPath, Floats]) -> Component:
        if (counted := self.counted_part(path)) is None:
            return Cache(self.child.size)
        classes, shares = self._classes(counted)
        counts, cases = self._counts(counted, classes)
        rules = []
        if self.smoothing == "tuned":
            rules = rules_of(tunings[path], has_unknown=self.has_unknown(path))
        trie, fell_back, likelihood = smooth(
            counts, self.smoothing, cases, gated=self.gated, rules=rules
        )
        fitted = FittedPath(
            counted.parents, trie, classes, shares, fell_back, None if path.through else likelihood
        )
        return fitted if counted is path else AdaptedPath(fitted)

    def evidence(self, path: BackoffPath, held: Examples) -> Evidence:
        """What the counts of a path without the cache say of held-out cases."""
        classes, _ = self._classes(path)
        *columns, values = held.family(path.parents, classes)
        return evidence_of(self._counts(path, classes)[0], columns, values)

    def counted_part(self, path: BackoffPath) -> BackoffPath | None:
        """The path without the cache. None if it is the cache alone."""
        if not self.has_cache or CACHE_NODE not in path.parents:
            return path
        return BackoffPath(path.parents[:-1], path.through) if path.through else None

    def has_unknown(self, path: BackoffPath) -> bool:
        return path.through is None and is_open(self.child)

    def _classes(self, path: BackoffPath) -> tuple[Integers, Floats]:
        """Each value's class and its share of it, if the path goes through classes."""
        if path.through is None:
            return np.empty(0, np.int32), np.empty(0)
        size = self.child.size
        pairs = tally(self.examples, partial(Examples.family, nodes=[Node(path.through)]))
        classes = np.unique(usual_labels(pairs, size), return_inverse=True)[1].astype(np.int32)
        counts = np.maximum(np.bincount(pairs.columns[1], pairs.counts, size), _UNMET_COUNT)
        return classes, counts / np.bincount(classes, counts)[classes]

    def _counts(self, path: BackoffPath, classes: Integers) -> tuple[ContextCounts, int]:
        """The path's counts, and the number of cases."""
        family = partial(Examples.family, nodes=path.parents, classes=classes)
        (*columns, values), repeats = weighted_rows(self.examples, family)
        counts = count_contexts(
            values,
            list(map(Parent, columns, _last_if_start(path.parents))),
            int(classes.max()) + 1 if len(classes) else self.child.size,
            continuations=self.smoothing != "witten-bell",
            repeats=repeats,
            workers=self.workers,
        )
        return counts, len(values) if repeats is None else int(repeats.sum())


def usual_labels(pairs: Tally, size: int) -> Integers:
    """For each of `size` values, the commonest label beside it, given the pairs (label, value).

    Values that never occur get that of the rarest one that does.
    """
    (labels, values), counts = pairs.columns, pairs.counts
    order = np.lexsort((counts, values))
    commonest = order[np.append(np.diff(values[order]) != 0, True)]
    usual = np.full(size, labels[commonest[counts[commonest].argmin()]])
    usual[values[commonest]] = labels[commonest]
    return usual


def needed_nodes(paths: Iterable[BackoffPath]) -> list[Node]:
    """The columns that counting these paths needs."""
    nodes: dict[Node, None] = {}
    for path in paths:
        nodes |= dict.fromkeys([*path.parents, *([Node(path.through)] if path.through else [])])
    return list(nodes)


def case_column(data: Dataset, child: str, node: Node) -> Array:
    """The node's value beside each entry of the child's column."""
    if not data.variable(node.name).discrete:
        raise DbnkitError(f"'{child}' backs off, so it cannot depend on the continuous '{node}'.")
    return data.columns[node.name] if data.variable(child).static else data.aligned(node)


def narrowed(codes: Array, variable: Variable) -> Array:
    """The codes in as few bytes as hold any of the variable's."""
    return codes.astype(np.min_scalar_type(min(START, -variable.size)), copy=False)


def _last_if_start(nodes: Sequence[Node]) -> list[bool]:
    """The parents that end a context if they lie before the sequence's start, as the rest then do.

    Those say nothing more, and Kneser-Ney would count them as a single continuation.
    """
    return [
        node.lag > 0 and all(later.lag >= node.lag for later in nodes[position:])
        for position, node in enumerate(nodes)
    ]
