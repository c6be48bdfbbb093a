"""What a back-off distribution mixes, and the contexts that it asks about."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, Protocol

import attrs
import numpy as np

from dbnkit.distributions.smoothing.trie import as_codes
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.structure.node import Node


@attrs.frozen(eq=False)
class Recall:
    """What a cache has heard: context `i` follows `words[:stops[i]]`. START wipes the memory."""

    words: Integers = attrs.field(converter=as_codes)
    stops: Integers = attrs.field(converter=as_codes)

    def __attrs_post_init__(self) -> None:
        if self.stops.min(initial=0) < 0 or self.stops.max(initial=0) > len(self.words):
            raise DbnkitError(f"A cache of {len(self.words):,} words cannot stop outside them.")

    @cached_property
    def beginnings(self) -> Integers:
        """The positions from which the memory fills again."""
        return np.concatenate([[0], np.flatnonzero(self.words < 0) + 1])


class Contexts(NamedTuple):
    """Some of the contexts in the parents' columns."""

    columns: Mapping[Node, Array]
    recall: Recall | None
    where: slice | Integers
    size: int
    deepest: bool = False
    """Whether only each component's most detailed level is wanted."""

    def only(self, where: slice | Integers) -> "Contexts":
        """These contexts of the columns instead."""
        size = where.stop - where.start if isinstance(where, slice) else len(where)
        return self._replace(where=where, size=size)


class Lookup(Protocol):
    """Contexts as one component knows them. It predicts at several levels of detail."""

    def features(self) -> Floats:
        """What tells a gate how far to trust each level: (features, contexts)."""

    def chances(self, values: Integers, rows: Integers | None = None) -> Floats:
        """The probability of each value in the context of its row: (levels, values)."""

    def draw(self, level: int, rows: Integers, rng: np.random.Generator) -> Integers:
        """A value for each of these contexts."""
