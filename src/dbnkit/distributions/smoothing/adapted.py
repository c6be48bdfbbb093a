"""A path through classes that leaves the choice within the class to the cache."""

from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from dbnkit.distributions.smoothing.cache import CACHE_NODE, Memories, memories_of
from dbnkit.distributions.smoothing.component import Contexts
from dbnkit.distributions.smoothing.path import FittedPath, PathLookup
from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.structure.node import Node

# The training data's shares within a class count for as much as this many words just heard.
_PRIOR_WORDS = 1.0


@attrs.frozen(eq=False)
class AdaptedPath:
    """The path says that a noun is due; the cache says which nouns this conversation uses."""

    path: FittedPath = attrs.field(validator=attrs.validators.instance_of(FittedPath))

    @cached_property
    def parents(self) -> tuple[Node, ...]:
        return *self.path.parents, CACHE_NODE

    @property
    def level_count(self) -> int:
        return self.path.level_count

    @property
    def feature_count(self) -> int:
        return self.path.feature_count

    @property
    def parameter_count(self) -> int:
        return self.path.parameter_count

    @property
    def fell_back(self) -> bool:
        return self.path.fell_back

    def suits(self, size: int, *, gated: bool) -> bool:
        return bool(len(self.path.classes)) and self.path.suits(size, gated=gated)

    def look(self, contexts: Contexts) -> "AdaptedLookup":
        return AdaptedLookup(self.path.look(contexts), memories_of(contexts))


class AdaptedLookup(NamedTuple):
    along: PathLookup
    memories: Memories

    def features(self) -> Floats:
        return self.along.features()

    def chances(self, values: Integers, rows: Integers | None = None) -> Floats:
        path, memories = self.along.path, self.memories.take(rows)
        heard = memories.heard(values, np.arange(len(path.classes), dtype=np.int32))
        in_class = memories.heard(values, path.classes)
        shares = (heard + _PRIOR_WORDS * path.shares[values]) / (in_class + _PRIOR_WORDS)
        return self.along.listed(path.classes[values], rows) * shares

    def draw(self, level: int, rows: Integers, rng: np.random.Generator) -> Integers:
        classes, drawn = self.along.path.classes, self.along.draw(level, rows, rng)
        memories = self.memories.take(rows)
        in_class = memories.heard(drawn, classes)
        for case in np.flatnonzero(rng.random(len(rows)) * (in_class + _PRIOR_WORDS) < in_class):
            words, weights = memories.faded(int(case))
            weights = weights * (classes[words] == classes[drawn[case]])
            drawn[case] = rng.choice(words, p=weights / weights.sum())
        return drawn
