"""The score of a large family: the held-out likelihood of its smoothed, mixed model."""

import math
from collections.abc import Iterable, Sequence
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from dbnkit.counting.tally import Tally
from dbnkit.data.shards import Data
from dbnkit.data.variable import WORD
from dbnkit.data.vocabulary import state_counts
from dbnkit.distributions.smoothing.cache import CACHE_NODE
from dbnkit.distributions.smoothing.path import BackoffPath
from dbnkit.distributions.smoothing.proposals import Roles, core_paths, own_past
from dbnkit.distributions.smoothing.rehearsal import Rehearsal
from dbnkit.distributions.smoothing.training import usual_labels
from dbnkit.distributions.smoothing.weights import (
    fixed_weights,
    mean_log,
    refitted_weights,
    thinned,
)
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.workers import Workers
from dbnkit.structure.node import Node

STANDARD_ERRORS = 3.0
OWN_PAST_STANDARD_ERRORS = 1.0
"""A child's own past is one candidate and a likely one, so it needs less proof."""
FARTHEST_STANDARD_ERRORS = 2.0
"""By how much the farthest value of its own past must beat the same values shuffled."""
PREVIOUS_WORD_CREDIT = 2.5
"""Nats of belief that a word depends on the one before, as a few sentences cannot prove it."""
LEAST_GAIN = 0.001
"""Nats a case, about a tenth of a percent of perplexity."""
MOST_USEFUL_LAGS = 12

# The standard error is taken across at least this many blocks, by cutting them if need be.
_LEAST_BLOCKS = 12
# A variable is a class of the child if the child's value gives it away this often.
_CLASS_AGREEMENT = 0.8

Family = frozenset[Node]


class _Mixture(NamedTuple):
    paths: list[BackoffPath]
    weights: Array
    by_block: Floats
    """The log-likelihood of each held-out block."""


class BackoffScore:
    """Scores the parent sets of one child, in nats over all its cases.

    Each parent pays a price, which covers the noise in its gain between held-out blocks. One that
    helps only by offering the others another way of smoothing gains nothing.
    """

    def __init__(self, data: Data, child: str, seed: int = 0, workers: Workers = 1) -> None:
        self.rehearsal = Rehearsal(data, child, seed)
        self.workers = workers
        self._case_count = int(state_counts(data, child).sum())
        has_past = not data.variable(child).static and data.step_count > data.sequence_count
        self._past = frozenset([Node(child, 1)] if has_past else [])
        self._blocks = _enough_blocks(self.rehearsal.blocks)
        self._mixtures: dict[Family, _Mixture] = {}
        self._scores: dict[Family, float] = {}
        self._is_class: dict[str, bool] = {}

    def __call__(self, parents: Sequence[Node]) -> float:
        if self.rehearsal.too_small:
            return -float(len(parents))
        return self._priced(frozenset(parents)) * self._case_count / self.rehearsal.held_count

    def held_out(self, parents: Iterable[Node]) -> float:
        """The log-likelihood of the held-out cases, with fixed mixture weights."""
        return float(self._mixture(frozenset(parents)).by_block.sum())

    def is_clear(self, gains: Array, errors: float) -> bool:
        """Whether the held-out cases' gains add up to more than so many standard errors."""
        return _is_clear(gains, self._blocks, errors)

    def roles(self, parents: Iterable[Node]) -> Roles:
        """What each of these parents can do for the child."""
        nodes = sorted(parents, key=lambda node: (node.lag, node.name))
        if cache := self.rehearsal.has_cache and CACHE_NODE in nodes:
            nodes.remove(CACHE_NODE)
        own = tuple(node for node in nodes if node.name == self.rehearsal.child)
        classed = [node for node in nodes if node not in own and self._sorts_child(node)]
        contexts = [node for node in nodes if node not in own and node not in classed]
        if len(contexts) > 1:
            contexts.sort(key=lambda node: -self.held_out([*own[:1], node]))
        lead, contexts = (own, contexts) if own else (tuple(contexts[:1]), contexts[1:])
        names = dict.fromkeys(node.name for node in classed)
        classes = tuple(tuple(node for node in classed if node.name == name) for name in names)
        return Roles(lead, classes, tuple(contexts), cache)

    def _priced(self, family: Family) -> float:
        if family not in self._scores:
            score = self.held_out(family) - sum(map(self._price, sorted(family)))
            if idle := self._idle_parent(family):
                score = min(score, self._priced(family - {idle}) - self._price(idle))
            self._scores[family] = score
        return self._scores[family]

    def _mixture(self, family: Family) -> _Mixture:
        if family not in self._mixtures:
            paths = core_paths(self.roles(family))
            self.rehearsal.prepare(paths, self.workers)
            chances = self.rehearsal.chances(paths)
            weights = fixed_weights(thinned(chances))
            logs = np.log(weights @ chances)
            by_block = np.add.reduceat(logs, self._blocks[:-1], dtype=np.float64)
            self._mixtures[family] = _Mixture(paths, weights, by_block)
        return self._mixtures[family]

    def _price(self, parent: Node) -> float:
        """In held-out nats. The noise is measured beside the child's previous value alone."""
        others, held = self._past - {parent}, self.rehearsal.held_count
        if parent == Node(WORD, 1) and parent in self._past:
            return LEAST_GAIN * held - PREVIOUS_WORD_CREDIT
        gains = self._mixture(others | {parent}).by_block - self._mixture(others).by_block
        gain = float(gains.sum())
        errors = (
            OWN_PAST_STANDARD_ERRORS if parent.name == self.rehearsal.child else STANDARD_ERRORS
        )
        margin = errors * _standard_error(gains, self._blocks)
        # The further a parent's own gain is beyond doubt, the less it has to prove beside others.
        if gain > margin:
            margin *= margin / gain
        return margin + LEAST_GAIN * held + 1

    def _idle_parent(self, family: Family) -> Node | None:
        """A parent whose values tell nothing, whatever its paths gain.

        Any parent, even a random one, makes Kneser-Ney smooth differently along its paths, and the
        mixture can profit from that. So a parent is idle if the levels that have already dropped
        it do as well, or if its values do no better than shuffled ones.
        """
        rehearsal, roles = self.rehearsal, self.roles(family)
        lags = len(roles.lead)
        is_ngram = lags > 1 and roles.lead == own_past(rehearsal.child, lags).parents
        if is_ngram and not self.is_clear(rehearsal.plain(lags).told, FARTHEST_STANDARD_ERRORS):
            return roles.lead[-1]
        paths, weights, _ = self._mixture(family)
        chances = rehearsal.chances(paths, rehearsal.sample)
        mixed = weights @ chances
        seen = [nodes for path in paths for nodes in rehearsal.levels(path)]
        for parent in reversed(roles.lead + roles.contexts):
            blind = np.array([parent not in nodes for nodes in seen])
            without = refitted_weights(chances[blind], weights[blind]) @ chances[blind]
            if mean_log(mixed / without) * rehearsal.held_count < self._price(parent):
                return parent
            if not parent.lag and parent != CACHE_NODE:
                told = np.log(mixed / (weights @ rehearsal.shuffled_chances(paths, parent)))
                edges = np.unique(np.searchsorted(rehearsal.sample, self._blocks))
                if not _is_clear(told, edges, STANDARD_ERRORS):
                    return parent
        return None

    def _sorts_child(self, node: Node) -> bool:
        """Whether the node is the past of a variable that the child's value all but decides."""
        if node.lag and node.name not in self._is_class:
            values, column = (
                self.rehearsal.column(Node(name)).kept[0]
                for name in (self.rehearsal.child, node.name)
            )
            usual = usual_labels(Tally.of([column, values]), self.rehearsal.size)
            agreement = np.mean(usual[values] == column)
            self._is_class[node.name] = bool(np.ptp(usual) and agreement >= _CLASS_AGREEMENT)
        return bool(node.lag) and self._is_class[node.name]


def useful_lags(data: Data, child: str, least: int, seed: int) -> int:
    """How far back a plain n-gram still gains on held-out cases, as it does with characters."""
    rehearsal = Rehearsal(data.select([child]), child, seed)
    if rehearsal.too_small:
        return least
    fits = (mean_log(rehearsal.chances([own_past(child, lags)])[-1]) for lags in count(least))
    gains = (longer - shorter for shorter, longer in pairwise(fits))
    return next(
        (lags for lags in range(least, MOST_USEFUL_LAGS) if next(gains) < LEAST_GAIN),
        MOST_USEFUL_LAGS,
    )


def _is_clear(gains: Array, edges: Integers, errors: float) -> bool:
    by_block = np.add.reduceat(gains, edges[:-1], dtype=np.float64)
    return bool(by_block.sum() > errors * _standard_error(by_block, edges))


def _standard_error(sums: Floats, edges: Integers) -> float:
    """Of a total, from its parts in blocks with these edges."""
    surprises = sums - sums.sum() * np.diff(edges) / edges[-1]
    return math.sqrt((surprises**2).sum() * len(sums) / max(1, len(sums) - 1))


def _enough_blocks(edges: Integers) -> Integers:
    """The edges of the held-out blocks, with large ones cut."""
    cuts = np.linspace(0, edges[-1], _LEAST_BLOCKS + 1).astype(np.int64)
    return np.unique(edges if len(edges) > _LEAST_BLOCKS else np.concatenate([edges, cuts]))
