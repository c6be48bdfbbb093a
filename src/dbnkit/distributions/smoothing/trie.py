"""The contexts of one back-off path, with the probabilities listed in each."""

from functools import cached_property

import attrs
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dbnkit.distributions.smoothing import trie_kernels
from dbnkit.distributions.smoothing.trie_kernels import ABSENT
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError

# A draw that backs off is repeated until it is a value that the context does not list. Once a round
# settles less than this share of the cases, the rest are drawn from their whole distributions.
_LEAST_SETTLED = 1 / 8


def as_fixed(values: ArrayLike, dtype: DTypeLike) -> Array:
    """A flat, read-only array. Kernels then see one type, whether it was built or loaded."""
    array = np.require(values, dtype, ["C", "A"]).reshape(-1)
    array.flags.writeable = False
    return array


def as_codes(values: ArrayLike) -> Integers:
    return as_fixed(values, np.int32)


def as_numbers(values: ArrayLike) -> Floats:
    return as_fixed(values, np.float64)


def _as_rough_numbers(values: ArrayLike) -> Array:
    return as_fixed(values, np.float32)


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Trie:
    """Contexts as nodes, level by level from the empty one. A child adds the next parent's value.

    As in an ARPA file, a value that a context lists has the listed probability. Any other has the
    context's weight times its probability in the context one parent shorter.
    """

    children: Integers = attrs.field(converter=as_codes)
    """Where each node's children start, and lastly the number of nodes."""
    labels: Integers = attrs.field(converter=as_codes)
    """The value of each node's last parent, rising among siblings."""
    weights: Floats = attrs.field(converter=as_numbers)
    counts: Array = attrs.field(converter=_as_rough_numbers)
    """How much evidence each node has. Only a gate needs this, so it may be empty."""
    entries: Integers = attrs.field(converter=as_codes)
    """Where each node's listed values start, and lastly their number."""
    values: Integers = attrs.field(converter=as_codes)
    probabilities: Floats = attrs.field(converter=as_numbers)

    def __attrs_post_init__(self) -> None:
        nodes = len(self.labels)
        if not (
            nodes == len(self.weights) > 0
            and len(self.counts) in (0, nodes)
            and len(self.values) == len(self.probabilities) > 0
            and _are_offsets(self.children, nodes, 1, nodes)
            and _are_offsets(self.entries, nodes, 0, len(self.values))
            and all(map(are_amounts, (self.weights, self.counts, self.probabilities)))
            and self.values.min(initial=0) >= 0
        ):
            raise DbnkitError("The contexts of a back-off distribution are damaged.")

    def locate(self, columns: Integers) -> Integers:
        """For `columns` (parents, cases), each case's node at every level, or ABSENT."""
        nodes = np.zeros((len(columns) + 1, columns.shape[1]), dtype=np.int32)
        trie_kernels.locate(self.children, self.child_slots, columns, nodes)
        return nodes

    def find(self, nodes: Integers, values: Integers) -> Integers:
        """Each value's entry in its node, or ABSENT."""
        entries = np.empty(len(nodes), dtype=np.int32)
        trie_kernels.find(self.entries, self.value_slots, nodes, values, entries)
        return entries

    def chances(self, nodes: Integers, values: Integers, *, deepest: bool = False) -> Floats:
        """Each value's probability at every level of its nodes, or at the `deepest` alone."""
        listed = self.entries, self.value_slots, self.probabilities, self.weights
        if deepest:
            chances: Floats = np.ones((1, len(values)))
            trie_kernels.look_up_deepest(*listed, nodes, values, chances[0])
        else:
            chances = np.empty(nodes.shape)
            trie_kernels.look_up(*listed, nodes, values, chances)
        return chances

    def draw(self, nodes: Integers, rng: np.random.Generator) -> Integers:
        """A value for each case, at the last level of its nodes."""
        if len(nodes) == 1:
            listed_mass = self._cumulative[self.entries[1]]
            return self.values[self._draw_listed(nodes[0], rng, listed_mass)]
        drawn = np.full(nodes.shape[1], ABSENT, dtype=np.int32)
        seen = np.flatnonzero(nodes[-1] != ABSENT)
        entries = self._draw_listed(nodes[-1, seen], rng, 1.0)
        drawn[seen[entries != ABSENT]] = self.values[entries[entries != ABSENT]]
        pending = np.flatnonzero(drawn == ABSENT)
        while tried := len(pending):
            drawn[pending] = self.draw(nodes[:-1, pending], rng)
            pending = pending[self._lists(nodes[-1, pending], drawn[pending])]
            if len(pending) > (1 - _LEAST_SETTLED) * tried:
                break
        for node in np.unique(nodes[-1, pending]):
            cases = pending[nodes[-1, pending] == node]
            drawn[cases] = self._draw_unlisted(nodes[:, cases[0]], len(cases), rng)
        return drawn

    @cached_property
    def child_slots(self) -> Integers:
        return hash_slots(self.children, self.labels)

    @cached_property
    def value_slots(self) -> Integers:
        return hash_slots(self.entries, self.values)

    @cached_property
    def _cumulative(self) -> Floats:
        return np.concatenate([[0.0], np.cumsum(self.probabilities)])

    def _draw_listed(self, nodes: Integers, rng: np.random.Generator, mass: float) -> Integers:
        entries = np.empty(len(nodes), dtype=np.int32)
        uniform = mass * rng.random(len(nodes))
        trie_kernels.draw_listed(self.entries, self._cumulative, nodes, uniform, entries)
        return entries

    def _draw_unlisted(self, nodes: Integers, count: int, rng: np.random.Generator) -> Integers:
        """Values that one context leaves to those below it or, if there are none, any of its."""
        values = self.values[: self.entries[1]].copy()
        nodes = np.repeat(nodes[:, None], len(values), axis=1)
        below, own = self.chances(nodes, values)[-2:]
        for chances in (below * ~self._lists(nodes[-1], values), own):
            if 0 < chances.sum() < np.inf:
                return rng.choice(values, count, p=chances / chances.sum())
        raise DbnkitError("The model has a context in which no value is possible. Mend its file.")

    def _lists(self, nodes: Integers, values: Integers) -> Array:
        return np.not_equal(self.find(nodes, values), ABSENT)


def hash_slots(offsets: Integers, keys: Integers) -> Integers:
    """The hash tables of all nodes. They are quicker to make than to read, so none is saved."""
    slots = np.full(2 * len(keys), ABSENT, dtype=np.int64)
    trie_kernels.fill_slots(offsets, keys, slots)
    return slots


def are_amounts(numbers: Array) -> bool:
    """Whether all are finite and none is negative."""
    return bool(numbers.min(initial=0) >= 0 and numbers.max(initial=0) < np.inf)


def _are_offsets(offsets: Integers, count: int, first: int, last: int) -> bool:
    return bool(
        len(offsets) == count + 1
        and (offsets[0], offsets[-1]) == (first, last)
        and (offsets[1:] >= offsets[:-1]).all()
    )
