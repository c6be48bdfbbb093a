"""Counting on shards. Each counts its own cases as a Dataset does, and the results are added."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np

from dbnkit.counting.columns import Columns
from dbnkit.counting.counts import LARGEST_KEY, SparseCounts, joint_keys
from dbnkit.counting.moments import Moments
from dbnkit.counting.packed import Packed
from dbnkit.counting.tally import Tally
from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data, Shards
from dbnkit.data.summaries import Summary
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.spread import Result, Spread, spread
from dbnkit.structure.candidates import Candidates, Level, Parents


def columns_of(data: Data, *positions: Any, **options: Any) -> Columns:
    return (ShardedColumns if isinstance(data, Shards) else Columns)(data, *positions, **options)


def packed_of(columns: Columns, level: Level) -> Packed:
    return (_ShardedPacked if isinstance(columns, ShardedColumns) else Packed)(columns, level)


def moments_of(columns: Columns, level: Level) -> Moments:
    return (_ShardedMoments if isinstance(columns, ShardedColumns) else Moments)(columns, level)


def column_parts(columns: Columns) -> Spread[Columns]:
    return columns.parts if isinstance(columns, ShardedColumns) else spread([columns], 1)


def family_tally(columns: Columns, child: int, parents: Parents) -> Tally:
    """The distinct cases of the parents and lastly the child."""
    return columns.summed(partial(_tally, child, parents))


class ShardedColumns(Columns):
    """Counts come from the workers. Whatever asks for the cases themselves gets them gathered."""

    given: Shards

    @cached_property
    def parts(self) -> Spread[Columns]:
        task = partial(_part, self.candidates, self.sizes, self.first, self.stop)
        return self.given.parts.keep(task)

    def summed(self, task: Callable[[Columns], Result]) -> Result:
        return self.parts.total(task)

    def case_count(self, level: Level) -> int:
        if level == Level.STEP:
            return self._step_count
        return (level == Level.GROUP and self.given.group_count) or self.given.sequence_count

    def counts(self, child: int, parents: Parents) -> Integers:
        return self.parts.total(partial(Columns.counts, child=child, parents=parents))

    def sparse_counts(self, child: int, parents: Parents) -> SparseCounts:
        cells = family_tally(self, child, parents)
        keys = joint_keys(cells.columns, [self.sizes[node] for node in (*parents, child)])
        return SparseCounts.of(keys, cells.counts, self.sizes[child])

    @cached_property
    def _step_count(self) -> int:
        return self.parts.total(partial(Columns.case_count, level=Level.STEP))

    def _lasts_a_group(self, name: str) -> bool:
        return all(self.given.parts.map(partial(_lasts_a_group, name)))


def _part(
    candidates: Candidates, sizes: tuple[int, ...], first: int, stop: int | None, shard: Dataset
) -> Columns:
    """A shard's columns, with the levels and states of the whole."""
    columns = Columns(shard, candidates.lags, first, stop)
    columns.candidates, columns.sizes = candidates, sizes
    return columns


def _lasts_a_group(name: str, shard: Dataset) -> bool:
    return Columns(shard.select([name]))._lasts_a_group(name)


class _Keyed(NamedTuple):
    """Sums for the cells of a table that occur. They lie along the last axis, in rising order."""

    cells: Integers
    sums: Array

    def joined(self, other: "_Keyed") -> "_Keyed":
        cells = np.union1d(self.cells, other.cells)
        sums = np.zeros((*self.sums.shape[:-1], len(cells)), self.sums.dtype)
        for each in (self, other):
            sums[..., cells.searchsorted(each.cells)] += each.sums
        return _Keyed(cells, sums)


def _tally(child: int, parents: Parents, columns: Columns) -> Tally:
    return Tally.of(columns.family(child, parents)[0])


class _ShardedPacked(Packed):
    def _load(self, columns: Columns, level: Level) -> None:
        assert isinstance(columns, ShardedColumns)
        self._parts = columns.parts.keep(partial(Packed, level=level))
        self.totals = self._parts.total(attrgetter("totals"))

    def count(
        self, members: Integers, *, extended: bool, among: Integers | None = None
    ) -> Integers:
        return self._parts.total(
            partial(Packed.count, members=members, extended=extended, among=among)
        )


class _ShardedMoments(Moments):
    columns: ShardedColumns

    def _load(self) -> Floats:
        summary = self.columns.summed(partial(_summary, list(self.rows), self.level))
        self.means[1:] = summary.mean
        self.scales[1:] = np.sqrt(np.where(summary.variance > 0, summary.variance, 1))
        task = partial(_MomentsInUnits, self.level, self.means, self.scales)
        self._parts = self.columns.parts.keep(task)
        return np.asarray(self._parts.total(attrgetter("_whole")))

    def extended_products(self, discrete: Parents, rows: Integers, added: Parents) -> Floats:
        return np.asarray(
            self._parts.total(methodcaller("extended_products", discrete, rows, added))
        )

    def power_sums(self, combinations: Floats) -> Floats:
        return np.asarray(self._parts.total(methodcaller("power_sums", combinations)))

    def _sums(self, discrete: Parents, left: Integers, right: Integers) -> tuple[Integers, Floats]:
        if math.prod(self.columns.sizes[node] for node in discrete) > LARGEST_KEY:
            raise DbnkitError("On shards, a Gaussian cannot have so many discrete parents.")
        return self._parts.total(methodcaller("keyed", discrete, left, right), _Keyed.joined)


class _MomentsInUnits(Moments):
    """A shard's moments, in the standard units of the whole."""

    def __init__(self, level: Level, means: Floats, scales: Floats, columns: Columns) -> None:
        self._units = list(zip(means.tolist(), scales.tolist(), strict=True))
        super().__init__(columns, level)

    def keyed(self, discrete: Parents, left: Integers, right: Integers) -> _Keyed:
        return _Keyed(*self._sums(discrete, left, right))

    def _units_of(self, row: int) -> tuple[float, float]:
        return self._units[row]


def _summary(nodes: list[int], level: Level, columns: Columns) -> Summary:
    return Summary.of(np.hstack([columns.build_column(node, level) for node in nodes]))
