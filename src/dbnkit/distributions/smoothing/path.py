"""A back-off path: parents that are dropped one by one, and the counts along it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from dbnkit.counting.ngrams import Parent
from dbnkit.data.variable import START
from dbnkit.distributions.smoothing.component import Contexts
from dbnkit.distributions.smoothing.discounts import Smoothed
from dbnkit.distributions.smoothing.trie import Trie, are_amounts, as_codes, as_numbers
from dbnkit.distributions.smoothing.trie_kernels import ABSENT
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.structure.node import Node, as_nodes

# Within its class, a value that training never met counts as this much of a case.
_UNMET_COUNT = 0.5


@attrs.frozen
class BackoffPath:
    """Parents, the most telling first. The last is dropped first.

    A path `through` a variable predicts the child's class, which is the value that this variable
    most often has beside it, and then the child within its class. If its last parent is the
    cache, that makes the choice within the class.
    """

    parents: tuple[Node, ...] = attrs.field(converter=as_nodes)
    through: str | None = None

    def __str__(self) -> str:
        through = f" through {self.through}" if self.through else ""
        return f"({', '.join(map(str, self.parents))}){through}"


def as_paths(paths: Iterable[Any]) -> tuple[BackoffPath, ...]:
    """Paths as users write them: lists of parents, or tables of `parents` and `through`."""
    if not isinstance(paths, list | tuple):
        raise DbnkitError(f"`paths` must be a list of paths, not {paths!r}.")
    return tuple(map(_as_path, paths))


def _as_path(path: Any) -> BackoffPath:
    match path:
        case BackoffPath():
            return path
        case [*parents] if not isinstance(path, Node):
            return BackoffPath(parents)
        case {"parents": [*parents], **rest} if not rest:
            return BackoffPath(parents)
        case {"parents": [*parents], "through": str() | None as through, **rest} if not rest:
            return BackoffPath(parents, through)
    raise DbnkitError(
        "A back-off path is a list of parents, such as ['word[-1]', 'topic'], or a table of "
        f"`parents` and `through`, not {path!r}."
    )


@attrs.frozen(eq=False, repr=False)
class FittedPath:
    """A path with its counts. A path through classes has each value's class, and share of it."""

    parents: tuple[Node, ...] = attrs.field(converter=as_nodes)
    trie: Trie = attrs.field(validator=attrs.validators.instance_of(Trie))
    classes: Integers = attrs.field(default=(), converter=as_codes)
    shares: Floats = attrs.field(default=(), converter=as_numbers)
    fell_back: bool = False
    log_likelihood: float | None = None
    """Of the cases that it counted, where counting gave that."""

    @property
    def level_count(self) -> int:
        return len(self.parents) + 1

    @property
    def feature_count(self) -> int:
        return 2 * len(self.parents)

    @property
    def parameter_count(self) -> int:
        return len(self.trie.probabilities) + len(self.shares)

    def suits(self, size: int, *, gated: bool) -> bool:
        """Whether this is a sound distribution over `size` values."""
        largest = self.trie.values.max(initial=0)
        if not self.trie.entries[1] or (gated and not len(self.trie.counts)):
            return False
        if not len(self.classes):
            return bool(largest < size)
        return bool(
            len(self.classes) == len(self.shares) == size
            and are_amounts(self.shares)
            and np.array_equal(np.unique(self.classes), np.arange(min(largest + 1, size + 1)))
        )

    def look(self, contexts: Contexts) -> "PathLookup":
        columns = np.empty((len(self.parents), contexts.size), dtype=np.int32)
        for row, node in enumerate(self.parents):
            columns[row] = contexts.columns[node][contexts.where]
        return PathLookup(self, self.trie.locate(columns), contexts.deepest)

    def draw_members(self, classes: Integers, rng: np.random.Generator) -> Integers:
        members, cumulative = self._members
        return members[
            np.searchsorted(cumulative[:-1], classes + rng.random(len(classes)), "right")
        ]

    @cached_property
    def _members(self) -> tuple[Integers, Floats]:
        """The values in order of class, and their running shares: class k spans k to k + 1."""
        members = np.argsort(self.classes, kind="stable")
        return members, np.cumsum(self.shares[members])


class PathLookup(NamedTuple):
    path: FittedPath
    nodes: Integers
    deepest: bool

    def features(self) -> Floats:
        nodes, trie = self.nodes[1:], self.path.trie
        seen = nodes != ABSENT
        evidence = np.log1p(2 * trie.counts[nodes], dtype=np.float64) * seen
        return np.concatenate([evidence, np.where(seen, trie.weights[nodes], 1.0)])

    def chances(self, values: Integers, rows: Integers | None = None) -> Floats:
        if not len(self.path.classes):
            return self.listed(values, rows)
        return self.listed(self.path.classes[values], rows) * self.path.shares[values]

    def listed(self, values: Integers, rows: Integers | None) -> Floats:
        """The chances of what the trie itself predicts, which may be classes."""
        nodes = self.nodes if rows is None else self.nodes.take(rows, axis=1)
        return self.path.trie.chances(nodes, values, deepest=self.deepest)

    def draw(self, level: int, rows: Integers, rng: np.random.Generator) -> Integers:
        drawn = self.path.trie.draw(self.nodes[: level + 1].take(rows, axis=1), rng)
        return self.path.draw_members(drawn, rng) if len(self.path.classes) else drawn


def fit_path(
    path: BackoffPath,
    child: Array,
    columns: Mapping[Node, Array],
    size: int,
    smooth: Callable[[Array, Sequence[Parent], int], Smoothed],
) -> FittedPath:
    """Count a path. `columns` holds its parents, and the variable that it goes through."""
    parents = list(
        map(Parent, map(columns.__getitem__, path.parents), _last_if_start(path.parents))
    )
    if path.through is None:
        trie, fell_back, log_likelihood = smooth(child, parents, size)
        return FittedPath(path.parents, trie, fell_back=fell_back, log_likelihood=log_likelihood)
    labels = usual_labels(child, columns[Node(path.through)], size)
    classes = np.unique(labels, return_inverse=True)[1].astype(np.int32)
    counts = np.maximum(np.bincount(child, minlength=size), _UNMET_COUNT)
    totals = np.bincount(classes, counts)
    trie, fell_back, _ = smooth(classes[child], parents, len(totals))
    return FittedPath(path.parents, trie, classes, counts / totals[classes], fell_back)


def usual_labels(child: Array, column: Array, size: int) -> Integers:
    """For each of the child's values, the commonest value of `column` beside it.

    Values that never occur get that of the rarest one that does.
    """
    keys = child.astype(np.int64) << 32 | (column.astype(np.int64) - START)
    pairs, counts = np.unique(keys, return_counts=True)
    values, labels = pairs >> 32, (pairs & 0xFFFFFFFF) + START
    order = np.lexsort((counts, values))
    commonest = order[np.diff(values[order], append=size) != 0]
    usual = np.full(size, labels[commonest[counts[commonest].argmin()]])
    usual[values[commonest]] = labels[commonest]
    return usual


def _last_if_start(nodes: Sequence[Node]) -> list[bool]:
    """The parents that end a context if they lie before the sequence's start, as the rest then do.

    Those say nothing more, and Kneser-Ney would count them as a single continuation.
    """
    return [
        node.lag > 0 and all(later.lag >= node.lag for later in nodes[position:])
        for position, node in enumerate(nodes)
    ]
