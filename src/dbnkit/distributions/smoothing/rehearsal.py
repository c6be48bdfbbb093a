"""Paths counted on part of the data and tried on the rest."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import UNSEEN
from dbnkit.distributions.smoothing.adapted import AdaptedPath
from dbnkit.distributions.smoothing.cache import CACHE, CACHE_NODE, Cache, is_cache
from dbnkit.distributions.smoothing.component import Contexts, Recall
from dbnkit.distributions.smoothing.discounts import Smoothing
from dbnkit.distributions.smoothing.gate import Gate, fixed_weights, train_gate
from dbnkit.distributions.smoothing.path import BackoffPath, FittedPath, fit_path
from dbnkit.distributions.smoothing.split import split_cases
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.workers import Workers, parallel_map
from dbnkit.structure.node import Node

Component = FittedPath | Cache | AdaptedPath

# One held case in this many is asked again with static parents unseen, so that the gate learns
# what to do for a new speaker or topic.
_ASKED_AGAIN = 16
# Every fifth run of held cases checks the gate and does not train it.
_CHECKED_RUN, _LONGEST_RUN = 5, 100


class Training(NamedTuple):
    """Cases to count."""

    values: Array
    columns: Mapping[Node, Array]
    size: int
    smoothing: Smoothing
    has_cache: bool

    def fit(self, path: BackoffPath) -> Component:
        if not self.has_cache or CACHE_NODE not in path.parents:
            return self._counted(path)
        if path.through is None:
            return Cache(self.size)
        return AdaptedPath(self._counted(BackoffPath(path.parents[:-1], path.through)))

    def _counted(self, path: BackoffPath) -> FittedPath:
        return fit_path(path, self.values, self.columns, self.size, self.smoothing)


class _Trial(NamedTuple):
    chances: Array
    features: Array


def needed_nodes(paths: Iterable[BackoffPath]) -> list[Node]:
    """The columns that counting these paths needs."""
    nodes = (
        node for path in paths for node in (*path.parents, *map(Node, filter(None, [path.through])))
    )
    return list(dict.fromkeys(nodes))


def has_cache(data: Dataset, child: str) -> bool:
    return CACHE in data.variables and is_cache(data.variable(CACHE), data.variable(child))


def case_column(data: Dataset, child: str, node: Node) -> Array:
    """The node's value beside each entry of the child's column."""
    return data.columns[node.name] if data.variable(child).static else data.aligned(node)


class Rehearsal:
    """Remembers each path's predictions for the held-out cases, so that mixtures are quick."""

    def __init__(
        self, data: Dataset, child: str, seed: int, smoothing: Smoothing = "kneser-ney"
    ) -> None:
        self.data, self.child, self.seed, self.smoothing = data, child, seed, smoothing
        column = data.columns[child]
        kept, held, blocks = split_cases(data, child, seed)
        self.blocks = np.searchsorted(np.flatnonzero(column[held] >= 0), blocks)
        self._kept, held = kept[column[kept] >= 0], held[column[held] >= 0]
        self.held_count = len(held) if len(self._kept) else 0
        self._asked = np.concatenate([held, held[::_ASKED_AGAIN]])
        self.kept_values = column[self._kept]
        run = np.clip(len(held) // (10 * _CHECKED_RUN), 1, _LONGEST_RUN)
        self.checking = np.arange(self.held_count) // run % _CHECKED_RUN == 0
        self._columns: dict[Node, tuple[Array, Array]] = {}
        self._trials: dict[BackoffPath, _Trial] = {}

    def prepare(self, paths: Iterable[BackoffPath], workers: Workers = 1) -> None:
        """Count those of these paths that are new."""
        new = [path for path in dict.fromkeys(paths) if path not in self._trials]
        if not new:
            return
        columns = {node: self.columns(node) for node in needed_nodes(new)}
        kept = {node: pair[0] for node, pair in columns.items()}
        asked = {node: pair[1] for node, pair in columns.items()}
        cached = has_cache(self.data, self.child)
        recall = Recall(self.data.columns[CACHE], self._asked + 1) if cached else None
        size = self.data.variable(self.child).size
        task = partial(
            _try_path,
            Training(self.kept_values, kept, size, self.smoothing, cached),
            Contexts(asked, recall, slice(None), len(self._asked)),
            self.data.columns[self.child][self._asked].astype(np.int32),
        )
        self._trials.update(zip(new, parallel_map(task, new, workers), strict=True))

    def columns(self, node: Node) -> tuple[Array, Array]:
        """The node's values in the kept cases, and in those that are asked."""
        if node not in self._columns:
            column = case_column(self.data, self.child, node)
            asked = column[self._asked]
            if self.data.variable(node.name).static:
                rng = np.random.default_rng([self.seed, *node.name.encode()])
                again = asked[self.held_count :]
                again[rng.random(len(again)) < 0.5] = UNSEEN
            self._columns[node] = column[self._kept], asked
        return self._columns[node]

    def level_count(self, path: BackoffPath) -> int:
        if CACHE_NODE not in path.parents or not has_cache(self.data, self.child):
            return len(path.parents) + 1
        return len(path.parents) if path.through else Cache.level_count

    def chances(self, paths: Sequence[BackoffPath], where: slice | Integers = slice(None)) -> Array:
        """The probability of each held-out case at every level of these paths."""
        self.prepare(paths)
        held = (self._trials[path].chances[:, : self.held_count] for path in paths)
        return np.concatenate([chances[:, where] for chances in held])

    def gate(self, paths: Sequence[BackoffPath], workers: Workers = 1) -> Gate:
        """The gate that mixes these paths. With next to nothing held out, it mixes evenly."""
        if self.checking.all():
            levels = sum(map(self.level_count, paths))
            return Gate((), (), (), np.zeros(levels))
        self.prepare(paths, workers)
        start = fixed_weights(self.chances(paths, np.flatnonzero(~self.checking)))
        checking = np.concatenate([self.checking, self.checking[::_ASKED_AGAIN]])
        features, chances = self._stacked(paths)
        return train_gate(features, chances, checking, start, np.random.default_rng(self.seed))

    def gated(self, paths: Sequence[BackoffPath], gate: Gate) -> Array:
        """The probability of each case that checked the gate."""
        checking = np.flatnonzero(self.checking)
        features, chances = (rows[:, checking] for rows in self._stacked(paths))
        mixed: Array = (gate.weights(features) * chances).sum(axis=0)
        return mixed

    def _stacked(self, paths: Sequence[BackoffPath]) -> tuple[Array, Array]:
        trials = [self._trials[path] for path in paths]
        return (
            np.concatenate([trial.features for trial in trials], dtype=np.float32),
            np.concatenate([trial.chances for trial in trials]),
        )


def _try_path(training: Training, asked: Contexts, values: Integers, path: BackoffPath) -> _Trial:
    lookup = training.fit(path).look(asked)
    return _Trial(lookup.chances(values).astype(np.float32), lookup.features().astype(np.float16))
