"""Sentences laid out for scoring, with the context that they are taken to have."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Self

import attrs
import numpy as np

from dbnkit.data.arrays import offsets_from_lengths
from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import MISSING, WORD
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import spans
from dbnkit.distributions.smoothing.cache import CACHE, WINDOW, cache_column
from dbnkit.distributions.smoothing.component import Recall
from dbnkit.language.hypotheses import BEAM, MOST_EXACT, Hypotheses
from dbnkit.language.settled import Settled
from dbnkit.language.word_model import WordModel
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask
from dbnkit.runtime.workers import Workers
from dbnkit.structure.node import Node

_BRANCHES_AT_ONCE = 1 << 22
_MOST_SETTLED_STEPS = 200_000


@attrs.frozen(eq=False)
class Passage:
    """Some sentences of a text. Each still recalls all that came before it in its group."""

    model: WordModel
    offsets: Integers
    groups: Integers
    context: Mapping[str, Array]
    """Each sentence's code of every discrete static variable."""
    columns: Mapping[Node, Array]
    """Each step's word and factors, and the word's parents."""
    recall: Recall | None
    settled: Settled | None = None

    @classmethod
    def of(cls, model: WordModel, data: Dataset) -> Self:
        """All the sentences of a dataset that has the model's codes."""
        variables = model.network.variables
        context = {
            name: _codes(model, data, name)
            for name, variable in variables.items()
            if variable.static and variable.discrete
        }
        words = data.columns[WORD]
        for name in model.ancestry:
            derived = model.derived.get(name)
            column = _codes(model, data, name) if derived is None else derived[words]
            data = data.with_column(variables[name], column)
        nodes = [Node(WORD), *map(Node, model.factors), *model.ancestry[WORD]]
        columns = {node: data.aligned(node) for node in nodes if node.name in model.ancestry}
        recall = None
        if model.has_cache:
            columns[Node(CACHE)] = cache_column(data)
            recall = Recall(columns[Node(CACHE)], np.arange(1, data.step_count + 1))
        groups = np.arange(data.sequence_count) if data.groups is None else data.groups
        return cls(model, data.offsets, groups, context, columns, recall)

    def __len__(self) -> int:
        return len(self.groups)

    @cached_property
    def lengths(self) -> Integers:
        return np.diff(self.offsets)

    def steps(self, sentences: Integers) -> slice | Integers:
        """Where the steps of these sentences are. They must be in order."""
        if len(sentences) == len(self):
            return slice(None)
        return spans(self.offsets[sentences], self.offsets[sentences + 1])[1]

    def take(self, sentences: Integers) -> Self:
        """A copy with only these sentences. They must be in order."""
        if len(sentences) == len(self):
            return self
        steps = self.steps(sentences)
        return attrs.evolve(
            self,
            offsets=offsets_from_lengths(self.lengths[sentences]),
            groups=self.groups[sentences],
            context={name: codes[sentences] for name, codes in self.context.items()},
            columns={node: column[steps] for node, column in self.columns.items()},
            recall=self._recall_at(steps),
            settled=self.settled and self.settled.take(steps),
        )

    def with_context(self, context: Mapping[str, Array]) -> Self:
        return attrs.evolve(self, context={**self.context, **context})

    def expecting(self, varying: Collection[str]) -> Self:
        """A copy that is quicker to score again and again as only these contexts change."""
        word = self.model.network[WORD]
        if not isinstance(word, Backoff) or word.gate is None or word.initial is not None:
            return self
        if self.offsets[-1] > _MOST_SETTLED_STEPS or self._lacks_factors().all():
            return self
        words = self.columns[Node(WORD)]
        return attrs.evolve(
            self, settled=Settled.of(word, varying, words, self._column, self.recall)
        )

    def _lacks_factors(self) -> Mask:
        """Which sentences have a factor to sum out."""
        lacking = np.full(len(self), bool(self.model.own_factors))
        for name in self.model.factors:
            missing = self.columns[Node(name)] == MISSING
            lacking |= np.logical_or.reduceat(missing, self.offsets[:-1])
        return lacking

    def log_probs(self, workers: Workers = 1) -> Floats:
        """Each word's log probability, given the past and the context as it stands."""
        if not self.model.factors or not (lacking := self._lacks_factors()).any():
            return self._looked_up(workers)
        result = np.empty(self.offsets[-1])
        if len(whole := np.flatnonzero(~lacking)):
            result[self.steps(whole)] = self.take(whole)._looked_up(workers)
        widest = min(max(map(self.model.size, self.model.factors)), MOST_EXACT)
        size = max(1, _BRANCHES_AT_ONCE // (widest * max(widest, BEAM)))
        rest = np.flatnonzero(lacking)
        for sentences in np.split(rest, range(size, len(rest), size)):
            result[self.steps(sentences)] = self.take(sentences)._followed()
        return result

    def _recall_at(self, steps: slice | Integers) -> Recall | None:
        if self.recall is None:
            return None
        stops = self.recall.stops[steps]
        forgotten = max(stops[0] - WINDOW, 0)
        return Recall(self.recall.words[forgotten : stops[-1]], stops - forgotten)

    def _column(self, node: Node) -> Array:
        if node in self.columns:
            return self.columns[node]
        return np.repeat(self.context[node.name], self.lengths)

    def _positions(self) -> Integers:
        return np.arange(self.offsets[-1]) - np.repeat(self.offsets[:-1], self.lengths)

    def _looked_up(self, workers: Workers) -> Floats:
        words = self.columns[Node(WORD)]
        if self.settled is not None:
            return self.settled.log_probs(words, self._column, self.recall)
        return self.model.log_prob(WORD, words, self._column, self._positions, self.recall, workers)

    def _followed(self) -> Floats:
        result = np.empty(self.offsets[-1])
        everyone = np.arange(len(self))
        hypotheses = Hypotheses.at_start(self.model, everyone, np.zeros(len(self)), self.context)
        steps, stops = self.offsets[:-1], self.offsets[1:]
        while len(steps):
            result[steps], hypotheses = hypotheses.hear(
                self.columns[Node(WORD)][steps],
                self._recall_at(steps),
                {name: self.columns[Node(name)][steps] for name in self.model.factors},
            )
            going = np.flatnonzero(steps + 1 < stops)
            steps, stops = steps[going] + 1, stops[going]
            hypotheses = hypotheses.take_sentences(going)
        return result


def _codes(model: WordModel, data: Dataset, name: str) -> Array:
    """A variable's codes. A new label is missing, unless the word can back off from it."""
    static = model.network.variable(name).static
    if name not in data.columns:
        return np.full(data.sequence_count if static else data.step_count, MISSING, dtype=np.int32)
    codes = data.columns[name]
    return np.where(model.is_unknown(name, codes), MISSING, codes) if codes.min() < 0 else codes
