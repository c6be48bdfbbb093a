"""The score of a large family: the held-out likelihood of its smoothed, mixed model."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.distributions.smoothing.cache import CACHE_NODE
from dbnkit.distributions.smoothing.gate import fixed_weights
from dbnkit.distributions.smoothing.path import BackoffPath, usual_labels
from dbnkit.distributions.smoothing.proposals import Roles, core_paths
from dbnkit.distributions.smoothing.rehearsal import Rehearsal, has_cache
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.workers import Workers
from dbnkit.structure.node import Node

STANDARD_ERRORS = 3.0
LEAST_GAIN = 0.001
"""Nats a case, about a tenth of a percent of perplexity."""

# The standard error is taken across at least this many blocks, by cutting them if need be.
_LEAST_BLOCKS = 12
# A variable is a class of the child if the child's value gives it away this often.
_CLASS_AGREEMENT = 0.8


class BackoffScore:
    """Scores the parent sets of one child, in nats over all its cases.

    Each parent pays a fixed price, which covers the noise in its gain between held-out blocks.
    """

    def __init__(self, data: Dataset, child: str, seed: int = 0, workers: Workers = 1) -> None:
        self.rehearsal = Rehearsal(data, child, seed)
        self.workers = workers
        self._case_count = int(np.count_nonzero(data.columns[child] >= 0))
        self._cached = has_cache(data, child)
        self._past = (
            () if data.variable(child).static or data.lengths.max() < 2 else (Node(child, 1),)
        )
        self._blocks = _enough_blocks(self.rehearsal.blocks)
        self._fits: dict[frozenset[Node], Floats] = {}
        self._is_class: dict[str, bool] = {}

    def __call__(self, parents: Sequence[Node]) -> float:
        held = self.rehearsal.held_count
        if not held:
            return -float(len(parents))
        price = sum(map(self._price, parents))
        return (self.held_out(parents) - price) * self._case_count / held

    def held_out(self, parents: Iterable[Node]) -> float:
        """The log-likelihood of the held-out cases, with fixed mixture weights."""
        return float(self._by_block(parents).sum())

    def roles(self, parents: Iterable[Node]) -> Roles:
        nodes = sorted(parents, key=lambda node: (node.lag, node.name))
        cache = self._cached and CACHE_NODE in nodes
        nodes = [node for node in nodes if not (cache and node == CACHE_NODE)]
        own = tuple(node for node in nodes if node.name == self.rehearsal.child)
        classed = [node for node in nodes if node not in own and self._sorts_child(node)]
        contexts = [node for node in nodes if node not in own and node not in classed]
        if len(contexts) > 1:
            contexts.sort(key=lambda node: -self._worth(own[:1], node))
        lead, contexts = (own, contexts) if own else (tuple(contexts[:1]), contexts[1:])
        names = dict.fromkeys(node.name for node in classed)
        classes = tuple(tuple(node for node in classed if node.name == name) for name in names)
        return Roles(lead, classes, tuple(contexts), cache)

    def _worth(self, beside: Sequence[Node], node: Node) -> float:
        return self.held_out([*beside, node])

    def _by_block(self, parents: Iterable[Node]) -> Floats:
        family = frozenset(parents)
        if family not in self._fits:
            self._fits[family] = self._mixed(core_paths(self.roles(family)))
        return self._fits[family]

    def _mixed(self, paths: Sequence[BackoffPath]) -> Floats:
        self.rehearsal.prepare(paths, self.workers)
        chances = self.rehearsal.chances(paths)
        weights = fixed_weights(np.ascontiguousarray(chances[:, :: 1 + chances.shape[1] // 50_000]))
        sums: Floats = np.add.reduceat(
            np.log(weights @ chances), self._blocks[:-1], dtype=np.float64
        )
        return sums

    def _price(self, parent: Node) -> float:
        """In held-out nats. The noise is measured beside the child's previous value alone."""
        others = [node for node in self._past if node != parent]
        gains = self._by_block([*others, parent]) - self._by_block(others)
        held = self.rehearsal.held_count
        surprises = gains - gains.sum() * np.diff(self._blocks) / held
        error = math.sqrt((surprises**2).sum() * len(gains) / max(1, len(gains) - 1))
        margin = STANDARD_ERRORS * error
        # The further a parent's own gain is beyond doubt, the less it has to prove beside others.
        if gains.sum() > margin:
            margin *= margin / gains.sum()
        return margin + LEAST_GAIN * held + 1

    def _sorts_child(self, node: Node) -> bool:
        """Whether the node is the past of a variable that the child's value all but decides."""
        if node.lag and node.name not in self._is_class:
            values, column = self.rehearsal.kept_values, self.rehearsal.columns(Node(node.name))[0]
            size = self.rehearsal.data.variable(self.rehearsal.child).size
            usual = usual_labels(values, column, size)
            agreement = np.mean(usual[values] == column)
            self._is_class[node.name] = bool(np.ptp(usual) and agreement >= _CLASS_AGREEMENT)
        return bool(node.lag) and self._is_class[node.name]


def _enough_blocks(edges: Array) -> Array:
    """The edges of the held-out blocks, with large ones cut."""
    cuts = np.linspace(0, edges[-1], _LEAST_BLOCKS + 1).astype(np.int64)
    return np.unique(edges if len(edges) > _LEAST_BLOCKS else np.concatenate([edges, cuts]))
