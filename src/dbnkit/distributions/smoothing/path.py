"""A back-off path: parents that are dropped one by one, and the counts along it."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from dbnkit.distributions.smoothing.component import Contexts
from dbnkit.distributions.smoothing.trie import Trie, are_amounts, as_codes, as_numbers
from dbnkit.distributions.smoothing.trie_kernels import fill_features
from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.structure.node import Node, as_nodes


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
        features = np.empty((2 * len(nodes), nodes.shape[1]))
        fill_features(trie.counts, trie.weights, nodes.ravel(), features.reshape(2, nodes.size))
        return features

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
