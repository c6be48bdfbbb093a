"""The back-off distribution, for families too large for a table."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import ClassVar, NoReturn, Self, get_args

import attrs
import numpy as np
from numpy.typing import ArrayLike

from dbnkit.data.cases import Cases
from dbnkit.data.shards import Shards
from dbnkit.data.variable import Label, Variable
from dbnkit.distributions.base import Discrete, Prior
from dbnkit.distributions.smoothing.cache import CACHE_NODE, has_cache
from dbnkit.distributions.smoothing.component import Contexts, Lookup, Recall
from dbnkit.distributions.smoothing.discounts import FALLBACK_DISCOUNTS, Smoothing
from dbnkit.distributions.smoothing.gate import Gate
from dbnkit.distributions.smoothing.listing import Ngrams, list_ngrams, trie_from_ngrams
from dbnkit.distributions.smoothing.path import BackoffPath, FittedPath, as_paths
from dbnkit.distributions.smoothing.rehearsal import Rehearsal
from dbnkit.distributions.smoothing.running import RunningNgram
from dbnkit.distributions.smoothing.training import Component, Examples, Training, needed_nodes
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError, listing, unknown_name
from dbnkit.runtime.workers import Workers, parallel_map
from dbnkit.structure.node import Node

# Cases are taken in blocks whose levels and features stay in the processor's cache.
_BLOCK = 4_096


@attrs.frozen(eq=False, kw_only=True)
class Backoff(Discrete):
    """Smoothed counts of the contexts that occur, mixed over one or more back-off paths.

    A path is a list of parents, of which the last is dropped first. With no `paths`, the one path
    is the plain n-gram: earlier steps from the nearest, then the other parents. The weights of
    several paths depend on the context's counts, and are fitted on held-out data. `smoothing` is
    "kneser-ney" (interpolated and modified), "witten-bell", or "tuned", which is Kneser-Ney with
    its discounts and the share of `<unk>` fitted on held-out data.
    """

    paths: tuple[BackoffPath, ...] = attrs.field(default=(), converter=as_paths)
    smoothing: Smoothing = "kneser-ney"
    components: tuple[Component, ...] = attrs.field(default=(), repr=False)
    gate: Gate | None = attrs.field(default=None, repr=False)
    # One for each tuned path. Only `counted` reads them; `estimate` finds its own.
    tunings: tuple[Floats, ...] = attrs.field(default=(), repr=False, metadata={"saved": False})

    backs_off: ClassVar[bool] = True

    def __attrs_post_init__(self) -> None:
        if self.smoothing not in get_args(Smoothing):
            raise unknown_name("smoothing", str(self.smoothing), get_args(Smoothing))
        if self.paths:
            self._check_paths()
        if self.components and not self._is_sound():
            raise DbnkitError("The parts of a back-off distribution do not fit together.")

    @classmethod
    def from_ngrams(
        cls, levels: Sequence[Ngrams], *, parents: Sequence[str | Node], states: Sequence[Label]
    ) -> Self:
        """The plain model that lists these n-grams, from the shortest to the longest."""
        path = FittedPath(parents, trie_from_ngrams(levels))
        return cls(parents=path.parents, states=states, paths=[path.parents], components=(path,))

    @property
    def blank(self) -> bool:
        return not self.components

    @property
    def plain(self) -> bool:
        """Whether this is a single back-off path, such as an ARPA file holds."""
        return self.gate is None and not any(path.through for path in self.paths)

    @property
    def parameter_count(self) -> int:
        mixing = self.gate.parameter_count if self.gate else 0
        return mixing + sum(component.parameter_count for component in self.components)

    def notes(self, name: str) -> tuple[str, ...]:
        """What the user should know about how this was estimated for the variable `name`."""
        note = (
            f"Too few rare counts to estimate every discount of '{name}'; "
            f"the others are {', '.join(map(str, FALLBACK_DISCOUNTS))}."
        )
        return (note,) if any(component.fell_back for component in self.components) else ()

    @property
    def estimated_log_likelihood(self) -> float | None:
        path = self._fitted[0]
        return path.log_likelihood if isinstance(path, FittedPath) else None

    def ngrams(self) -> list[Ngrams]:
        """The n-grams of a plain model, from the shortest to the longest."""
        return list_ngrams(self._only_path.trie, len(self.parents))

    @cached_property
    def running(self) -> RunningNgram:
        """A plain n-gram of the variable's own past, in the form that scores a text fastest."""
        return RunningNgram.of(self._only_path.trie, len(self.parents) + 1, len(self.states))

    def check(self, variable: Variable, parents: Sequence[Variable]) -> None:
        if continuous := [parent.name for parent in parents if not parent.discrete]:
            raise DbnkitError(
                f"'{variable.name}' backs off, so its parents must be discrete, but "
                f"{listing(continuous)} is continuous."
            )

    def shaped(self, variable: Variable, parents: Sequence[Variable]) -> Self:
        return attrs.evolve(self, states=variable.labels)

    def log_prob(
        self,
        values: Array,
        parents: Sequence[Array],
        *,
        recall: Recall | None = None,
        rows: Integers | None = None,
        workers: Workers = 1,
    ) -> Floats:
        """The log probability of each value. A missing or unseen parent is dropped.

        `rows` says which context of `parents` each value belongs to; by default, its own.
        Without `recall`, a cache takes the contexts to follow one another in the text.
        """
        values = self._checked(values)
        count = len(parents[0]) if rows is not None and len(parents) else len(values)
        contexts = self._contexts(parents, count, recall)
        if rows is not None and not len(parents):
            rows = None
        if rows is not None and len(rows) != len(values):
            raise DbnkitError(f"There are {len(values):,} values but {len(rows):,} rows.")
        task = partial(self._block_chances, values, contexts, rows)
        chances = np.empty(len(values))
        blocks = list(_blocks(len(values), _BLOCK if self.gate else 4 * _BLOCK))
        for block, found in zip(blocks, parallel_map(task, blocks, workers), strict=True):
            chances[block] = found
        with np.errstate(divide="ignore"):
            return np.log(chances, out=chances)

    def distribution(self, context: Sequence[int], recall: ArrayLike | None = None) -> Floats:
        """The probability of every state, given the parents' codes and the words so far."""
        values = np.arange(len(self.states), dtype=np.int32)
        return self._chances(values, self._one(context, recall), np.zeros_like(values))

    def log_prob_of(
        self, value: int, context: Sequence[int], recall: ArrayLike | None = None
    ) -> float:
        """The log probability of one state, given the parents' codes and the words so far."""
        chance = self._chances(self._checked([value]), self._one(context, recall), None)[0]
        return float(np.log(chance)) if chance else -np.inf

    def sample(
        self,
        parents: Sequence[Array],
        count: int,
        rng: np.random.Generator,
        *,
        recall: Recall | None = None,
    ) -> Array:
        contexts = self._contexts(parents, count, recall)
        drawn = np.empty(count, dtype=np.int32)
        for block in _blocks(count, 16 * _BLOCK):
            drawn[block] = self._draw(contexts.only(block), rng)
        return drawn

    def statistics(
        self, values: Array, parents: Sequence[Array], weights: Floats | None = None
    ) -> NoReturn:
        raise _needs_whole_cases()

    def update(self, statistics: Floats, prior: Prior) -> NoReturn:
        raise _needs_whole_cases()

    def estimate(self, cases: Cases, prior: Prior, workers: Workers = None) -> Self:
        """Count every path on all the cases, and fit their mixture on held-out ones."""
        cached = CACHE_NODE in self.parents and has_cache(cases.data, cases.child)
        paths = self.paths or plain_paths(self.parents, cached)
        if cached:
            _check_cache_paths(paths)
        blank = attrs.evolve(self, paths=paths, components=(), gate=None, tunings=())
        if len(paths) == 1 and self.smoothing != "tuned":
            return blank.counted(cases, None, workers)
        rehearsal = Rehearsal(cases.data, cases.child, 0, self.smoothing)
        blank = attrs.evolve(blank, tunings=rehearsal.tunings(paths, workers))
        return blank.counted(cases, rehearsal.gate(paths, workers) if paths[1:] else None, workers)

    def counted(self, cases: Cases, gate: Gate | None, workers: Workers = None) -> Self:
        """This distribution with its paths counted on the cases, and mixed by `gate`."""
        data, child = cases.data, cases.child
        variable = data.variable(child)
        examples = cases.parts.keep(partial(Examples.of, needed_nodes(self.paths)))
        if not examples.total(Examples.case_count):
            raise DbnkitError(f"'{child}' has no values in {data.source} to count.")
        side_by_side = len(self.paths) > 1 and not isinstance(data, Shards)
        within, across = (1, workers) if side_by_side else (workers, 1)
        cached, gated = has_cache(data, child), gate is not None
        training = Training(examples, variable, self.smoothing, cached, gated, within)
        tunings = dict(zip(self.paths, self.tunings, strict=False))
        components = tuple(parallel_map(partial(training.fit, tunings=tunings), self.paths, across))
        return attrs.evolve(self, states=variable.labels, components=components, gate=gate)

    @property
    def _fitted(self) -> tuple[Component, ...]:
        if self.blank:
            raise DbnkitError("A back-off distribution has no counts yet. Fit it to data first.")
        return self.components

    @property
    def _only_path(self) -> FittedPath:
        path = self._fitted[0]
        if not self.plain or not isinstance(path, FittedPath):
            raise DbnkitError("Only a single back-off path can be listed as n-grams.")
        return path

    def _check_paths(self) -> None:
        for path in self.paths:
            if strangers := [node for node in path.parents if node not in self.parents]:
                raise DbnkitError(
                    f"The back-off path {path} uses {listing(strangers)}. Add that to the parents."
                )
            if len(set(path.parents)) < len(path.parents):
                raise DbnkitError(f"The back-off path {path} lists a parent twice.")
        used = {node for path in self.paths for node in path.parents}
        if idle := [node for node in self.parents if node not in used]:
            raise DbnkitError(
                f"No back-off path uses {listing(idle)}. Put it on a path, or remove the parent."
            )

    def _is_sound(self) -> bool:
        parts, size, gated = self.components, len(self.states), self.gate is not None
        if not all(isinstance(part, Component) and part.suits(size, gated=gated) for part in parts):
            return False
        if [part.parents for part in parts] != [path.parents for path in self.paths]:
            return False
        if not isinstance(self.gate, Gate):
            return not gated and len(parts) == 1
        features = sum(part.feature_count for part in parts)
        return self.gate.suits(features, sum(part.level_count for part in parts))

    def _checked(self, values: ArrayLike) -> Integers:
        codes = np.asarray(values)
        if len(codes) and not 0 <= codes.min() <= codes.max() < len(self.states):
            raise DbnkitError("A case has a missing value, or a state that its variable lacks.")
        return np.require(codes, np.int32, ["C", "W"])

    def _contexts(self, parents: Sequence[Array], count: int, recall: Recall | None) -> Contexts:
        if len(parents) != len(self.parents) or any(len(column) != count for column in parents):
            raise DbnkitError(f"Give {count:,} codes for each of: {listing(self.parents)}.")
        columns = dict(zip(self.parents, parents, strict=True))
        if not all(isinstance(component, FittedPath) for component in self._fitted):
            recall = recall or Recall(columns[CACHE_NODE], np.arange(1, count + 1))
            if len(recall.stops) != count:
                raise DbnkitError(f"The cache needs a stop for each of the {count:,} contexts.")
        return Contexts(columns, recall, slice(None), count, deepest=self.gate is None)

    def _one(self, context: Sequence[int], heard: ArrayLike | None) -> Contexts:
        recall = None
        if CACHE_NODE in self.parents:
            words = np.asarray(() if heard is None else heard)
            recall = Recall(words, [len(words)])
        return self._contexts(list(np.asarray(context).reshape(-1, 1)), 1, recall)

    def _block_chances(
        self, values: Integers, contexts: Contexts, rows: Integers | None, block: slice
    ) -> Floats:
        if rows is None:
            return self._chances(values[block], contexts.only(block), None)
        distinct, local = np.unique(rows[block], return_inverse=True)
        return self._chances(values[block], contexts.only(distinct), local)

    def _chances(self, values: Integers, contexts: Contexts, rows: Integers | None) -> Floats:
        lookups = [component.look(contexts) for component in self.components]
        if self.gate is None:
            return np.asarray(lookups[0].chances(values, rows)[-1])
        weights = _weights(self.gate, lookups)
        chances = np.concatenate([lookup.chances(values, rows) for lookup in lookups])
        if rows is not None and contexts.size > 1:
            weights = weights[:, rows]
        return np.asarray(np.einsum("lc,lc->c", weights, chances))

    def _draw(self, contexts: Contexts, rng: np.random.Generator) -> Integers:
        lookups = [component.look(contexts) for component in self.components]
        levels = [
            (lookup, level)
            for lookup, component in zip(lookups, self.components, strict=True)
            for level in range(component.level_count)
        ]
        chosen = np.full(contexts.size, len(levels) - 1)
        if self.gate is not None:
            edges = np.cumsum(_weights(self.gate, lookups)[:-1], axis=0)
            chosen = (edges <= rng.random(contexts.size)).sum(axis=0)
        drawn = np.empty(contexts.size, dtype=np.int32)
        for choice in np.unique(chosen):
            (lookup, level), rows = levels[choice], np.flatnonzero(chosen == choice)
            drawn[rows] = lookup.draw(level, rows, rng)
        return drawn


def plain_paths(parents: Sequence[Node], cached: bool) -> tuple[BackoffPath, ...]:
    """The n-gram's path: earlier steps from the nearest, then the rest. A cache stands apart."""
    if cached and CACHE_NODE in parents:
        others = [node for node in parents if node != CACHE_NODE]
        return *plain_paths(others, False), BackoffPath([CACHE_NODE])
    return (BackoffPath(sorted(parents, key=lambda node: (not node.lag, node.lag))),)


def _check_cache_paths(paths: Sequence[BackoffPath]) -> None:
    for path in paths:
        placed = path.parents[-1:] == (CACHE_NODE,) and (path.through or len(path.parents) == 1)
        if CACHE_NODE in path.parents and not placed:
            raise DbnkitError(
                f"The cache cannot stand in the path {path}. Make it a path by itself, "
                "['cache'], or the last parent of a path through classes."
            )
    if set(paths) == {BackoffPath([CACHE_NODE])}:
        raise DbnkitError("The cache alone gives new words no chance. Add a path, even [].")


def _weights(gate: Gate, lookups: Sequence[Lookup]) -> Floats:
    return gate.weights(np.concatenate([lookup.features() for lookup in lookups]))


def _blocks(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def _needs_whole_cases() -> DbnkitError:
    return DbnkitError(
        "A back-off distribution is counted from observed cases, so EM cannot update it. "
        "Fit it first and freeze it, or use a table."
    )
