"""Scoring the same words under many contexts, looking up only once what does not change."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, Self

import attrs
import numpy as np

from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.smoothing.component import Contexts, Recall
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.structure.node import Node

Columns = Callable[[Node], Array]


class _Found(NamedTuple):
    features: Floats
    chances: Floats


@attrs.frozen(eq=False)
class Settled:
    """What those components of a mixture say that look at none of the varying contexts."""

    word: Backoff
    found: Mapping[int, _Found]

    @classmethod
    def of(
        cls,
        word: Backoff,
        varying: Collection[str],
        words: Array,
        column: Columns,
        recall: Recall | None,
    ) -> Self:
        fixed = [
            index
            for index, component in enumerate(word.components)
            if not any(node.name in varying for node in component.parents)
        ]
        return cls(word, _look_up(word, fixed, words, column, recall))

    def take(self, steps: slice | Integers) -> Self:
        found = {k: _Found(*(part[:, steps] for part in each)) for k, each in self.found.items()}
        return attrs.evolve(self, found=found)

    def log_probs(self, words: Array, column: Columns, recall: Recall | None) -> Floats:
        assert self.word.gate is not None
        varying = [index for index in range(len(self.word.components)) if index not in self.found]
        found = {**self.found, **_look_up(self.word, varying, words, column, recall)}
        features, chances = zip(*(found[index] for index in sorted(found)), strict=True)
        weights = self.word.gate.weights(np.concatenate(features))
        return np.asarray(np.log(np.einsum("lc,lc->c", weights, np.concatenate(chances))))


def _look_up(
    word: Backoff, indices: list[int], words: Array, column: Columns, recall: Recall | None
) -> dict[int, _Found]:
    nodes = {node for index in indices for node in word.components[index].parents}
    contexts = Contexts({node: column(node) for node in nodes}, recall, slice(None), len(words))
    lookups = {index: word.components[index].look(contexts) for index in indices}
    codes = words.astype(np.int32)
    return {index: _Found(each.features(), each.chances(codes)) for index, each in lookups.items()}
