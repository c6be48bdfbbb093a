"""A dataset as the numbered columns that scores count."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from dbnkit.counting.counts import SparseCounts, dense_counts, sparse_counts
from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data, gap_names, gathered
from dbnkit.data.variable import WORD, code_type
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.runtime.limits import MAX_TABLE_CELLS
from dbnkit.runtime.spread import Result
from dbnkit.runtime.workers import Workers
from dbnkit.structure.candidates import Candidates, Level, Parents


class Columns:
    """Every candidate node's value in every case.

    A family has a case for each group, sequence or step, whichever its most changeable member
    needs. Only the steps at positions from `first` to `stop` count, so that all the families of a
    child are judged on the same cases. The time before a sequence, and an empty cell, are one
    further state of a discrete node.
    """

    def __init__(
        self,
        data: Data,
        lags: int = 0,
        first: int = 0,
        stop: int | None = None,
        *,
        inputs: Iterable[str] = (),
        summaries: Iterable[str] = (),
        workers: Workers = 1,
    ) -> None:
        self.given, self.first, self.stop, self.workers = data, first, stop, workers
        variables = data.variables
        self.candidates = Candidates(
            names=tuple(variables),
            levels=self._levels(),
            static=frozenset(name for name, each in variables.items() if each.static),
            continuous=frozenset(name for name, each in variables.items() if not each.discrete),
            lags=lags,
            word=WORD if has_words(data) else None,
            inputs=frozenset(inputs),
            summaries=frozenset(summaries),
        )
        self._columns: dict[tuple[int, Level], Array] = {}

    @cached_property
    def data(self) -> Dataset:
        """The cases themselves. To know only their variables or their number, ask `given`."""
        return gathered(self.given, "This score or search")

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """Each node's number of states; zero if it is continuous."""
        variables, gaps, sizes = self.given.variables, set(gap_names(self.given)), []
        for name, lag in self.candidates.nodes:
            states = variables[name].states
            sizes.append(0 if states is None else len(states) + (name in gaps or lag > self.first))
        return tuple(sizes)

    def level(self, child: int, parents: Parents = ()) -> Level:
        """What a case of this family is."""
        levels = self.candidates.node_levels
        level = levels[child]
        for parent in parents:
            if levels[parent] > level:
                level = levels[parent]
        return level

    def case_count(self, level: Level) -> int:
        if level == Level.STEP:
            return self.data.step_count if self._steps is None else len(self._steps)
        return self.data.sequence_count if level == Level.SEQUENCE else len(self._group_starts)

    def sequences(self, level: Level) -> Integers:
        """The sequence that each case lies in; for a group, its first."""
        if level == Level.GROUP:
            return self._group_starts
        numbers = np.arange(self.data.sequence_count)
        if level == Level.SEQUENCE:
            return numbers
        return self._counted(np.repeat(numbers, self.data.lengths))

    def column(self, node: int, level: Level) -> Array:
        """Codes below `sizes[node]`, or `(cases, dimensions)` floats for a continuous node."""
        if (node, level) not in self._columns:
            self._columns[node, level] = self.build_column(node, level)
        return self._columns[node, level]

    def build_column(self, node: int, level: Level) -> Array:
        """As `column`, for a caller that keeps the values in a form of its own."""
        name = self.candidates.nodes[node].name
        if level == Level.STEP:
            values = self._counted(self.data.aligned(self.candidates.nodes[node]))
        else:
            values = self.data.columns[name]
            values = values[self._group_starts] if level == Level.GROUP else values
        size = self.sizes[node]
        if size and size > self.data.variables[name].size:
            values = values.astype(code_type(size))
            values[values < 0] = size - 1
        return values

    def family(self, child: int, parents: Parents) -> tuple[list[Array], list[int]]:
        """The columns and sizes of the parents and lastly the child."""
        level, members = self.level(child, parents), (*parents, child)
        return [self.column(node, level) for node in members], [self.sizes[n] for n in members]

    def counts(self, child: int, parents: Parents) -> Integers:
        """A discrete family's table, with an axis for each parent and lastly the child."""
        columns, sizes = self.family(child, parents)
        if math.prod(sizes) > MAX_TABLE_CELLS:
            raise DbnkitError(
                f"A table for '{self.candidates.names[child]}' given "
                f"{listing(self.candidates.family(child, parents))} would have "
                f"{math.prod(sizes):,} cells; the limit is {MAX_TABLE_CELLS:,}. "
                "Allow fewer parents, or use the score 'auto'."
            )
        return dense_counts(columns, sizes)

    def sparse_counts(self, child: int, parents: Parents) -> SparseCounts:
        return sparse_counts(*self.family(child, parents))

    def summed(self, task: Callable[["Columns"], Result]) -> Result:
        """The result of a task that adds up over groups, and so over shards."""
        return task(self)

    def _counted(self, per_step: Array) -> Array:
        return per_step if self._steps is None else per_step[self._steps]

    @cached_property
    def _steps(self) -> Integers | None:
        if self.first == 0 and self.stop is None:
            return None
        positions = self.data.positions
        return np.flatnonzero((positions >= self.first) & (positions < (self.stop or np.inf)))

    @cached_property
    def _group_starts(self) -> Integers:
        if self.data.groups is None:
            return np.arange(self.data.sequence_count)
        return np.flatnonzero(np.diff(self.data.groups, prepend=-1))

    def _levels(self) -> tuple[Level, ...]:
        data = self.given
        has_steps = data.step_count > data.sequence_count
        has_groups = data.group_count not in (None, data.sequence_count)
        levels = []
        for name, variable in data.variables.items():
            if has_steps and not variable.static:
                levels.append(Level.STEP)
            elif has_groups and self._lasts_a_group(name):
                levels.append(Level.GROUP)
            else:
                levels.append(Level.SEQUENCE)
        return tuple(levels)

    def _lasts_a_group(self, name: str) -> bool:
        column, groups = self.data.columns[name], self.data.groups
        return np.array_equal(column, column[self._group_starts][groups], equal_nan=True)


def has_words(data: Data) -> bool:
    """Whether the sequences are sentences, which begin with start markers."""
    return data.layout.shape == "sentences" and WORD in data.variables
