"""Following sentences word by word when some of the word's parents are unknown."""

import math
from collections.abc import Mapping
from typing import Self

import attrs
import numpy as np

from dbnkit.counting.rows import distinct_rows
from dbnkit.data.variable import START, WORD
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import Distribution, Tabular, spans
from dbnkit.distributions.smoothing.cache import CACHE
from dbnkit.distributions.smoothing.component import Recall
from dbnkit.language.word_model import WordModel
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.structure.node import Node

# Factors are summed exactly while their recent values have no more combinations than this.
MOST_EXACT = 256
BEAM = 32


@attrs.frozen(eq=False)
class Hypotheses:
    """For each of several sentences, the values that the model's `memory` may have.

    A sentence's hypotheses are adjacent, and their weights sum to one.
    """

    model: WordModel
    positions: Integers
    """The number of words so far in each sentence."""
    sentences: Integers
    log_weights: Floats
    columns: Mapping[Node, Array]
    beam: int = BEAM
    """How many hypotheses each sentence and context keeps, where factors are too many to sum."""

    @classmethod
    def at_start(
        cls,
        model: WordModel,
        sentences: Integers,
        log_weights: Floats,
        context: Mapping[str, Array],
    ) -> Self:
        """Sentences yet to begin; each hypothesis has a value of every context."""
        before = np.full(len(sentences), START, dtype=np.int32)
        columns = {node: before if node.lag else context[node.name] for node in model.memory}
        positions = np.zeros(sentences[-1] + 1, dtype=np.int64)
        return cls(model, positions, sentences, log_weights, columns)

    def take_sentences(self, sentences: Integers) -> Self:
        """A copy with these sentences, which may repeat, numbered anew."""
        bounds = np.searchsorted(self.sentences, np.arange(len(self.positions) + 1))
        owners, rows = spans(bounds[sentences], bounds[sentences + 1])
        return attrs.evolve(self._take(rows), sentences=owners, positions=self.positions[sentences])

    def next_word_probabilities(self, heard: Integers | None) -> Floats:
        """The distribution of the next word, for a single sentence."""
        ahead = self._with_own_factors()
        word = self.model.network[WORD].at(int(self.positions[0]))
        weights = np.exp(ahead.log_weights)
        parents = [ahead._column(node) for node in word.parents]
        if not isinstance(word, Backoff):
            case, value, log_probs = _outcomes(word, self.model.size(WORD), parents, len(weights))
            chances = weights[case] * np.exp(log_probs)
            return np.bincount(value, chances, self.model.size(WORD)).astype(float)
        total = np.zeros(self.model.size(WORD))
        for row, weight in enumerate(weights):
            total += weight * word.distribution([int(each[row]) for each in parents], recall=heard)
        return total

    def hear(
        self, words: Integers, recall: Recall | None, factors: Mapping[str, Array] | None = None
    ) -> tuple[Floats, Self]:
        """Each sentence's next word's log probability, and the hypotheses after it.

        `factors` are those of that word, negative where unknown. They count only afterwards.
        """
        ahead = self._with_own_factors()
        ahead = ahead.with_values(WORD, words[ahead.sentences])
        if recall is not None:
            recall = Recall(recall.words, recall.stops[ahead.sentences])
        log_probs, ahead = ahead._weighed(ahead._log_prob(WORD, recall))

        unknown = np.full(len(words), -1)
        for name in self.model.ancestry:
            if name in self.model.derived:
                ahead = ahead.with_values(name, self.model.derived[name][words[ahead.sentences]])
            elif name != WORD:
                ahead = ahead._told(name, (factors or {}).get(name, unknown))
        return log_probs, ahead.moved_on()._merged()

    def draw(self, recall: Recall | None, rng: np.random.Generator) -> Self:
        """A copy with a drawn value of each variable of the next step, for every hypothesis."""
        ahead = self
        for name in self.model.ancestry:
            values = np.empty(len(self.sentences), dtype=np.int32)
            for distribution, cases in self.model.stages(name, self._positions):
                parents = [ahead._column(node)[cases] for node in distribution.parents]
                count = len(values[cases])
                if isinstance(distribution, Backoff) and name == WORD and recall is not None:
                    heard = Recall(recall.words, recall.stops[cases])
                    values[cases] = distribution.sample(parents, count, rng, recall=heard)
                else:
                    values[cases] = distribution.sample(parents, count, rng)
            ahead = ahead.with_values(name, values)
        return ahead

    def with_values(self, name: str, values: Array) -> Self:
        return attrs.evolve(self, columns={**self.columns, Node(name): values})

    def moved_on(self) -> Self:
        """A copy in which the present step has become the one before."""
        columns = {
            node: self.columns[Node(node.name, max(node.lag - 1, 0))] for node in self.model.memory
        }
        return attrs.evolve(self, columns=columns, positions=self.positions + 1)

    def _with_own_factors(self) -> Self:
        if not self.model.own_factors:
            return self
        ahead = self
        for name in self.model.ancestry:
            if name in self.model.own_factors:
                ahead = ahead._branched(name, np.full(len(self.positions), -1))
        return ahead

    def _told(self, name: str, values: Array) -> Self:
        """After learning each sentence's value of a factor, or that it stays unknown."""
        if name not in self.model.own_factors:
            return self._branched(name, values)._pruned()
        told, supposed = values[self.sentences], self.columns[Node(name)]
        agrees = (told < 0) | (told == supposed)
        _, ahead = self._weighed(np.where(agrees, 0, -np.inf))
        return ahead.with_values(name, np.where(told < 0, supposed, told))

    def _branched(self, name: str, values: Array) -> Self:
        """A hypothesis for each value that `name` may have; `values` is negative where unknown."""
        told = values[self.sentences]
        # Every hypothesis keeps a branch, so that no sentence ever runs out of them.
        rows, found = [np.arange(len(told))], [np.maximum(told, 0)]
        log_probs = [np.full(len(told), -np.inf)]
        if len(known := np.flatnonzero(told >= 0)):
            log_probs[0][known] = self._take(known).with_values(name, told[known])._log_prob(name)
        unknown = np.flatnonzero(told < 0)
        for distribution, cases in self.model.stages(name, lambda: self._positions()[unknown]):
            chosen = unknown[cases]
            parents = [self.columns[node][chosen] for node in distribution.parents]
            size = self.model.size(name)
            if name in self.model.own_factors or sums_factors_exactly(self.model):
                case, value, weight = _outcomes(distribution, size, parents, len(chosen))
            else:
                case, value, weight = _best_outcomes(
                    distribution, size, parents, len(chosen), self.beam
                )
            rows, found = [*rows, chosen[case]], [*found, value]
            log_probs.append(weight)
        row = np.concatenate(rows)
        order = np.argsort(row, kind="stable")
        ahead = self._take(row[order]).with_values(name, np.concatenate(found)[order])
        _, ahead = ahead._weighed(np.concatenate(log_probs)[order])
        return ahead._take(np.flatnonzero(ahead.log_weights > -np.inf))

    def _weighed(self, log_likelihoods: Floats) -> tuple[Floats, Self]:
        """The evidence's log probability, and Bayes' rule. Impossible evidence changes nothing."""
        joint = self.log_weights + log_likelihoods
        totals = _log_sums(joint, self.sentences)
        if (impossible := totals[self.sentences] == -np.inf).any():
            joint = np.where(impossible, self.log_weights, joint)
        return totals, self._normalised(joint)

    def _normalised(self, log_weights: Floats) -> Self:
        totals = _log_sums(log_weights, self.sentences)
        return attrs.evolve(self, log_weights=log_weights - totals[self.sentences])

    def _merged(self) -> Self:
        """A copy in which hypotheses that no longer differ are one."""
        if not self.model.factors:
            return self
        _, which = distinct_rows(np.column_stack([self.sentences, *self.columns.values()]))
        order = np.argsort(which, kind="stable")
        first = order[np.flatnonzero(np.diff(which[order], prepend=-1))]
        log_weights = _log_sums(self.log_weights[order], which[order])
        return attrs.evolve(self._take(first), log_weights=log_weights)._pruned()

    def _pruned(self) -> Self:
        """A copy with the best few hypotheses for each sentence and context, if it must be."""
        if len(self.sentences) <= self.beam or sums_factors_exactly(self.model):
            return self
        context = [self.columns[Node(name)] for name in self.model.contexts]
        _, rivals = distinct_rows(np.column_stack([self.sentences, *context]))
        order = np.lexsort((-self.log_weights, rivals))
        ranks = np.arange(len(order)) - np.searchsorted(rivals[order], rivals[order])
        best = order[ranks < self.beam]
        lost = _log_sums(self.log_weights[order], rivals[order])
        lost -= _log_sums(self.log_weights[best], rivals[best])
        # The survivors inherit the weight, so that the belief about the context stays as it was.
        log_weights = self.log_weights[best] + np.nan_to_num(lost)[rivals[best]]
        return attrs.evolve(self._take(best), log_weights=log_weights)

    def _log_prob(self, name: str, recall: Recall | None = None) -> Floats:
        values = self.columns[Node(name)]
        return self.model.log_prob(name, values, self._column, self._positions, recall)

    def _column(self, node: Node) -> Array:
        if self.model.has_cache and node == Node(CACHE):  # A `Recall` stands in for its values.
            return np.full(len(self.sentences), START, dtype=np.int32)
        return self.columns[node]

    def _positions(self) -> Integers:
        return self.positions[self.sentences]

    def _take(self, rows: Integers) -> Self:
        columns = {node: column[rows] for node, column in self.columns.items()}
        return attrs.evolve(
            self,
            sentences=self.sentences[rows],
            log_weights=self.log_weights[rows],
            columns=columns,
        )


def sums_factors_exactly(model: WordModel) -> bool:
    remembered = [model.size(node.name) for node in model.memory if node.name in model.factors]
    return math.prod(remembered) <= MOST_EXACT


def _outcomes(
    distribution: Distribution, size: int, parents: list[Array], count: int
) -> tuple[Integers, Integers, Floats]:
    """Each case's possible values, and their log probabilities."""
    if isinstance(distribution, Tabular):
        case, value, cell = distribution.outcomes(parents, count)
        return case, value, np.log(distribution.cells.ravel()[cell])
    case, value = np.divmod(np.arange(count * size), size)
    return case, value, distribution.log_prob(value, [column[case] for column in parents])


def _best_outcomes(
    distribution: Distribution, size: int, parents: list[Array], count: int, most: int
) -> tuple[Integers, Integers, Floats]:
    """The `most` likeliest of each case's. The unknown word may have thousands of lemmas."""
    if not count:
        return _outcomes(distribution, size, parents, count)
    rows, which = distinct_rows(np.column_stack([np.zeros(count, dtype=np.int32), *parents]))
    row, value, log_probs = _outcomes(distribution, size, list(rows.T[1:]), len(rows))
    order = np.lexsort((-log_probs, row))
    bounds = np.searchsorted(row[order], np.arange(len(rows) + 1))
    case, kept = spans(bounds[which], np.minimum(bounds[which] + most, bounds[which + 1]))
    return case, value[order[kept]], log_probs[order[kept]]


def _log_sums(logs: Floats, runs: Integers) -> Floats:
    """The log of the sum within each run of equal, rising numbers from zero."""
    if runs[-1] == len(runs) - 1:
        return logs.copy()
    return np.logaddexp.reduceat(logs, np.flatnonzero(np.diff(runs, prepend=-1)))
