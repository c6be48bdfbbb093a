"""Paths counted on part of the data and tried on the rest."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from dbnkit.counting.counts import joint_keys
from dbnkit.data.shards import Data, gap_names
from dbnkit.data.variable import START, UNSEEN
from dbnkit.data.vocabulary import is_open
from dbnkit.distributions.base import spans
from dbnkit.distributions.smoothing.cache import CACHE_NODE, WINDOW, Cache, has_cache
from dbnkit.distributions.smoothing.component import Contexts, Recall
from dbnkit.distributions.smoothing.discounts import Smoothing
from dbnkit.distributions.smoothing.gate import Gate, train_gate
from dbnkit.distributions.smoothing.path import BackoffPath
from dbnkit.distributions.smoothing.proposals import own_past
from dbnkit.distributions.smoothing.sample import Sample
from dbnkit.distributions.smoothing.split import (
    INDUCED_CLASSES,
    Split,
    blocks_are_groups,
    split_cases,
    vocabularies,
)
from dbnkit.distributions.smoothing.training import Component, Examples, Training, needed_nodes
from dbnkit.distributions.smoothing.tuning import tune, untuned
from dbnkit.distributions.smoothing.weights import fixed_weights, sample_of, thinned
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.spread import spread
from dbnkit.runtime.workers import Workers, parallel_map
from dbnkit.structure.node import Node

LEAST_GATED = 2_000
"""With fewer held-out cases than this, the weights are the same in every context."""
_EVEN_CASES = 10  # Imaginary cases that such weights spread over all the levels alike.

# One held case in this many is asked again with static parents unseen, so that the gate learns
# what to do for a new speaker or topic.
_ASKED_AGAIN = 16
# Every fifth run of held cases checks the gate and does not train it.
_CHECKED_RUN, _LONGEST_RUN = 5, 100
_BLOCK = 8_192
_SHUFFLES = 8
_MOST_TUNED = 25_000


class Column(NamedTuple):
    """A node's values in each split's kept cases, and in all the cases that are asked."""

    kept: list[Array]
    asked: Array


class Plain(NamedTuple):
    """A plain n-gram on the held-out cases."""

    chances: Array
    told: Array
    """The nats lost if the farthest word is shuffled among the cases that share the others."""


class _Trial(NamedTuple):
    chances: Array
    features: Array
    shuffled: dict[Node, Array]
    """The chances of the sample, when a parent has another case's value."""
    tuning: Floats


class _Fold(NamedTuple):
    training: Training
    rows: Integers
    """Which of the asked cases this split holds out."""
    recall: Recall | None


class _Questions(NamedTuple):
    values: Integers
    contexts: Contexts
    sample: Integers
    shuffled: dict[Node, Array]


class Rehearsal:
    """Remembers each path's predictions for the held-out cases, so that mixtures are quick.

    Its cases are a sample of bounded size, whose columns are fetched as they are needed.
    """

    def __init__(
        self, data: Data, child: str, seed: int, smoothing: Smoothing = "kneser-ney"
    ) -> None:
        self.data, self.child, self.seed, self.smoothing = data, child, seed, smoothing
        self.size, self.has_cache = data.variable(child).size, has_cache(data, child)
        splits = _usable_splits(data, child, seed)
        counts = [len(split.held) for split in splits]
        held = np.concatenate([np.empty(0, dtype=np.int64), *(split.held for split in splits)])
        self.held_count = len(held)
        self.blocks = np.cumsum(np.concatenate([[0], *(np.diff(each.blocks) for each in splits)]))
        run = np.clip(len(held) // (10 * _CHECKED_RUN), 1, _LONGEST_RUN)
        self.checking = np.arange(len(held)) // run % _CHECKED_RUN == 0
        self.sample = np.arange(len(held))[sample_of(len(held))]
        self._asked = _with_repeats(held)
        self._cases = Sample(data, child, [*(s.kept for s in splits), *(s.held for s in splits)])
        split_of = _with_repeats(np.repeat(np.arange(len(splits)), counts))
        self._rows = [np.flatnonzero(split_of == split) for split in range(len(splits))]
        self._columns: dict[Node, Column] = {}
        self._trials: dict[BackoffPath, _Trial] = {}
        self._plain: dict[int, Plain] = {}
        self._vocabularies: dict[str, list[Array]] = {}

    @property
    def too_small(self) -> bool:
        """Whether no held-out case is left to fit weights on."""
        return bool(self.checking.all())

    def smoothed_by(self, smoothing: Smoothing) -> Self:
        """A rehearsal on the same cases, whose columns are fetched only once."""
        other = copy(self)
        other.smoothing, other._trials, other._plain = smoothing, {}, {}
        return other

    def tunings(self, paths: Sequence[BackoffPath], workers: Workers = 1) -> tuple[Floats, ...]:
        """The tuning of each path, if they are tuned. With too few cases it is the usual one."""
        if self.smoothing != "tuned":
            return ()
        if self.too_small:
            return tuple(untuned(len(self.levels(path))) for path in paths)
        self.prepare(paths, workers)
        return tuple(self._trials[path].tuning for path in paths)

    def prepare(self, paths: Iterable[BackoffPath], workers: Workers = 1) -> None:
        """Count those of these paths that are new."""
        new = [path for path in dict.fromkeys(paths) if path not in self._trials]
        if not new:
            return
        asked = {node: self.column(node).asked for node in needed_nodes(new)}
        order = np.random.default_rng(self.seed).permutation(self.held_count)
        questions = _Questions(
            self.column(Node(self.child)).asked.astype(np.int32),
            Contexts(asked, None, slice(None), len(self._asked)),
            self.sample,
            {node: asked[node][order] for node in asked if not node.lag and node != CACHE_NODE},
        )
        task = partial(_try_path, self._folds(new, gated=True), questions)
        self._trials.update(zip(new, parallel_map(task, new, workers), strict=True))

    def plain(self, lags: int) -> Plain:
        """How the plain n-gram of the child's own past does on the held-out cases."""
        if lags not in self._plain:
            path, rng = own_past(self.child, lags), np.random.default_rng(self.seed)
            nodes, found = (Node(self.child), *path.parents), []
            for training, rows, _ in self._folds([path], gated=False):
                held = rows[rows < self.held_count]
                values, *parents = (self.column(node).asked[held] for node in nodes)
                found.append(
                    _try_plain(training.fit(path, {}), values.astype(np.int32), parents, rng)
                )
            self._plain[lags] = Plain(*map(np.concatenate, zip(*found, strict=True)))
        return self._plain[lags]

    def _folds(self, paths: Sequence[BackoffPath], *, gated: bool) -> list[_Fold]:
        folds = []
        for split, values in enumerate(self.column(Node(self.child)).kept):
            kept = {node: self.column(node).kept[split] for node in needed_nodes(paths)}
            examples = spread([Examples(values, kept)], 1)
            child = self.data.variable(self.child)
            training = Training(examples, child, self.smoothing, self.has_cache, gated)
            folds.append(_Fold(training, self._rows[split], self._recalls[split]))
        return folds

    def column(self, node: Node) -> Column:
        if node not in self._columns:
            kept, held = self._fetched(node)
            asked = _with_repeats(np.concatenate(held))
            if self.data.variable(node.name).static and node.name != self.child:
                rng = np.random.default_rng([self.seed, *node.name.encode()])
                again = asked[self.held_count :]
                again[rng.random(len(again)) < 0.5] = UNSEEN
            for index, rows in enumerate(self._rows):
                kept[index] = self._as_known(node.name, index, kept[index])
                asked[rows] = self._as_known(node.name, index, asked[rows])
            self._columns[node] = Column(kept, asked)
        return self._columns[node]

    def _fetched(self, node: Node) -> tuple[list[Array], list[Array]]:
        """The node's values in each split's kept cases, and in each one's held cases."""
        columns = self._cases.columns(node)
        return columns[: len(self._rows)], columns[len(self._rows) :]

    def _as_known(self, name: str, split: int, codes: Array) -> Array:
        """The codes, with `<unk>` for each word that is in the vocabulary only by its held cases.

        New text never has such words. Left in, they would call for too much smoothing.
        """
        if name not in self._vocabularies:
            variables = self.data.variable(name), self.data.variable(self.child)
            self._vocabularies[name] = []
            if is_open(variables[0]) and not any(each.static for each in variables):
                held = self._fetched(Node(name))[1]
                self._vocabularies[name] = vocabularies(self.data, name, held)
        tables = self._vocabularies[name]
        return tables[split].astype(codes.dtype)[codes] if tables else codes

    @cached_property
    def _recalls(self) -> Sequence[Recall | None]:
        """The held words, and those that the cache still remembers as a held stretch begins."""
        if not self.has_cache:
            return [None] * len(self._rows)
        held = np.sort(self._asked[: self.held_count])
        reach = 0 if blocks_are_groups(self.data) else WINDOW
        heard = spans(np.maximum(held - reach, np.append(0, held[:-1] + 1)), held + 1)[1]
        [words] = Sample(self.data, self.child, [heard]).columns(CACHE_NODE)
        stops = heard.searchsorted(self._asked) + 1
        return [
            Recall(self._as_known(self.child, split, words), stops)
            for split in range(len(self._rows))
        ]

    def levels(self, path: BackoffPath) -> list[tuple[Node, ...]]:
        """The parents that each level of the path looks at."""
        if not self.has_cache or CACHE_NODE not in path.parents:
            return [path.parents[:depth] for depth in range(len(path.parents) + 1)]
        if path.through is None:
            return [path.parents] * Cache.level_count
        return [(*path.parents[:depth], CACHE_NODE) for depth in range(len(path.parents))]

    def chances(self, paths: Sequence[BackoffPath], where: slice | Integers = slice(None)) -> Array:
        """The probability of each held-out case at every level of these paths."""
        self.prepare(paths)
        held = (self._trials[path].chances[:, : self.held_count] for path in paths)
        return np.concatenate([_cases(chances, where) for chances in held])

    def shuffled_chances(self, paths: Sequence[BackoffPath], parent: Node) -> Array:
        """The same for `sample`, with a present parent's values shuffled among the cases."""
        trials = [self._trials[path] for path in paths]
        return np.concatenate(
            [trial.shuffled.get(parent, _cases(trial.chances, self.sample)) for trial in trials]
        )

    def gate(self, paths: Sequence[BackoffPath], workers: Workers = 1) -> Gate:
        """The gate that mixes these paths. With next to nothing held out, it mixes evenly."""
        if self.too_small:
            return Gate.constant(np.ones(sum(len(self.levels(path)) for path in paths)))
        self.prepare(paths, workers)
        if self.held_count < LEAST_GATED:
            cases = self.held_count * fixed_weights(self.chances(paths))
            return Gate.constant((cases + _EVEN_CASES / len(cases)) / (cases.sum() + _EVEN_CASES))
        weights = fixed_weights(thinned(self.chances(paths, np.flatnonzero(~self.checking))))
        rng = np.random.default_rng(self.seed)
        return train_gate(*self._stacked(paths), _with_repeats(self.checking), weights, rng)

    def gated(self, paths: Sequence[BackoffPath], gate: Gate) -> Array:
        """The probability of each held-out case under the mixture."""
        mixed = []
        for cases in np.array_split(np.arange(self.held_count), 1 + self.held_count // _BLOCK):
            features, chances = self._stacked(paths, cases)
            mixed.append((gate.weights(features) * chances).sum(axis=0))
        return np.concatenate(mixed)

    def _stacked(
        self, paths: Sequence[BackoffPath], where: slice | Integers = slice(None)
    ) -> tuple[Array, Array]:
        trials = [self._trials[path] for path in paths]
        return (
            np.concatenate([_cases(trial.features, where) for trial in trials], dtype=np.float32),
            np.concatenate([_cases(trial.chances, where) for trial in trials]),
        )


def _usable_splits(data: Data, child: str, seed: int) -> list[Split]:
    """The splits without the cases whose child is missing."""
    splits = split_cases(data, child, seed)
    # Word classes are induced from all but the first split's held-out cases.
    if data.layout.shape == "sentences" and data.variables.keys() & INDUCED_CLASSES:
        splits = splits[:1]
    if child in gap_names(data):
        for index, (kept, held, blocks) in enumerate(splits):
            values = Sample(data, child, [kept, held]).columns(Node(child))
            counted, present = (np.flatnonzero(each >= 0) for each in values)
            splits[index] = Split(kept[counted], held[present], present.searchsorted(blocks))
    return [split for split in splits if len(split.kept) and len(split.held)]


def _cases(rows: Array, where: slice | Integers) -> Array:
    """Indexing with an array would give column-major order, which is slow to mix."""
    return rows[:, where] if isinstance(where, slice) else rows.take(where, axis=1)


def _with_repeats(held: Array) -> Array:
    return np.concatenate([held, held[::_ASKED_AGAIN]])


def _try_path(folds: Sequence[_Fold], questions: _Questions, path: BackoffPath) -> _Trial:
    values, contexts, sample, shuffled = questions
    tuning = _tuning(folds, questions, path)
    components = [fold.training.fit(path, {path: tuning}) for fold in folds]
    levels, features = components[0].level_count, components[0].feature_count
    present = [node for node in path.parents if node in shuffled]
    trial = _Trial(
        np.empty((levels, len(values)), dtype=np.float32),
        np.empty((features, len(values)), dtype=np.float16),
        {node: np.empty((levels, len(sample)), dtype=np.float32) for node in present},
        tuning,
    )
    for component, (_, rows, recall) in zip(components, folds, strict=True):
        contexts = contexts._replace(recall=recall)
        lookup = component.look(contexts.only(rows))
        trial.chances[:, rows] = lookup.chances(values[rows])
        trial.features[:, rows] = lookup.features()
        for node in present:
            inside = np.isin(sample, rows, kind="table")
            misled = contexts._replace(columns={**contexts.columns, node: shuffled[node]})
            lookup = component.look(misled.only(sample[inside]))
            trial.shuffled[node][:, inside] = lookup.chances(values[sample[inside]])
    return trial


def _tuning(folds: Sequence[_Fold], questions: _Questions, path: BackoffPath) -> Floats:
    training, columns = folds[0].training, questions.contexts.columns
    if training.smoothing != "tuned" or (counted := training.counted_part(path)) is None:
        return np.empty(0)
    sample, evidence = questions.sample[:: 1 + len(questions.sample) // _MOST_TUNED], []
    for fold in folds:
        cases = sample[np.isin(sample, fold.rows, kind="table")]
        held = Examples(questions.values[cases], {n: columns[n][cases] for n in counted.parents})
        evidence.append(fold.training.evidence(counted, held))
    return tune(evidence, has_unknown=training.has_unknown(path))


def _try_plain(
    ngram: Component, values: Integers, parents: list[Array], rng: np.random.Generator
) -> Plain:
    def chances(*columns: Array) -> Array:
        named = dict(zip(ngram.parents, columns, strict=True))
        contexts = Contexts(named, None, slice(None), len(values), deepest=True)
        return np.asarray(ngram.look(contexts).chances(values)[-1])

    own = chances(*parents)
    if len(parents) < 2:
        return Plain(own, np.zeros(len(own)))
    *nearer, farthest = parents
    keys = joint_keys([c.astype(np.int64) - START for c in nearer], [2**31] * len(nearer))
    places, logs = np.argsort(keys), []
    for _ in range(_SHUFFLES if len(values) < LEAST_GATED else 1):
        order, shuffled = rng.permutation(len(keys)), np.empty_like(farthest)
        shuffled[places] = farthest[order[np.argsort(keys[order], kind="stable")]]
        logs.append(np.log(chances(*nearer, shuffled)))
    return Plain(own, np.log(own) - np.mean(logs, axis=0))
