"""Data in parts that stay with the workers. To an algorithm, a Dataset is a single such part."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial, reduce
from operator import add, attrgetter, methodcaller
from typing import NamedTuple, Self

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.joining import joined
from dbnkit.data.layout import Layout
from dbnkit.data.static import observed
from dbnkit.data.variable import Variable
from dbnkit.runtime.arrays import Integers
from dbnkit.runtime.errors import DbnkitError, DbnkitWarning, unknown_name
from dbnkit.runtime.progress import tell
from dbnkit.runtime.spread import Result, Spread, spread


class Extent(NamedTuple):
    """What is known of a shard without asking its worker."""

    sequences: int
    steps: int
    groups: int | None
    bytes_by_variable: Mapping[str, int]
    gaps: frozenset[str]

    @classmethod
    def of(cls, data: Dataset) -> "Extent":
        return cls(
            data.sequence_count,
            data.step_count,
            data.group_count,
            {name: column.nbytes for name, column in data.columns.items()},
            frozenset(name for name, column in data.columns.items() if not observed(column).all()),
        )


@attrs.frozen(eq=False, repr=False)
class Shards:
    """Datasets with the same variables, each of whole sequences and groups, held by workers.

    `read_shards` makes them, and any verb takes them as its data.
    """

    parts: Spread[Dataset]
    extents: tuple[Extent, ...]
    variables: Mapping[str, Variable]
    layout: Layout
    source: str
    origin: Dataset | None = None
    """The Dataset that they were cut from, if this machine has it."""

    def __repr__(self) -> str:
        return (
            f"<{len(self.parts):,} shards of {self.sequence_count:,} sequences, "
            f"{self.step_count:,} steps: {', '.join(self.variables)}>"
        )

    @cached_property
    def bounds(self) -> Integers:
        """Each shard's first sequence, and lastly the number of sequences."""
        return np.cumsum([0, *(extent.sequences for extent in self.extents)])

    @property
    def sequence_count(self) -> int:
        return int(self.bounds[-1])

    @cached_property
    def step_count(self) -> int:
        return sum(extent.steps for extent in self.extents)

    @cached_property
    def group_count(self) -> int | None:
        return sum(extent.groups or 0 for extent in self.extents) or None

    @cached_property
    def lengths(self) -> Integers:
        if self.step_count == self.sequence_count:
            return np.broadcast_to(np.int64(1), self.sequence_count)
        return np.concatenate(list(self.parts.map(attrgetter("lengths"))))

    @cached_property
    def gaps(self) -> list[str]:
        """The variables that have an empty cell."""
        lacking = frozenset().union(*(extent.gaps for extent in self.extents))
        return [name for name in self.variables if name in lacking]

    def variable(self, name: str) -> Variable:
        if name not in self.variables:
            raise unknown_name("column", name, self.variables, self.source)
        return self.variables[name]

    def digest(self) -> str:
        return " ".join(self.parts.map(Dataset.digest))

    def select(self, names: Iterable[str]) -> Self:
        """These variables only."""
        variables = {name: self.variable(name) for name in names}
        if list(variables) == list(self.variables):
            return self
        selection = methodcaller("select", list(variables))
        origin = self.origin and selection(self.origin)
        parts = self.parts.keep(selection)
        return attrs.evolve(self, parts=parts, variables=variables, origin=origin)

    def take(self, sequences: Integers) -> Dataset:
        """A few sequences, given in rising order, brought to this machine."""
        tasks = [partial(_taken, *choice) for choice in self._by_shard(sequences)]
        holders = np.flatnonzero(np.diff(sequences.searchsorted(self.bounds))).tolist()
        parts = self.parts.only(holders).keep_each([tasks[holder] for holder in holders])
        return joined(list(parts.map(_itself)), self.source, renumber_rows=False)

    def without(self, sequences: Integers) -> Self:
        """All sequences but these, which are given in rising order."""
        tasks = [partial(_without, *choice) for choice in self._by_shard(sequences)]
        left = np.flatnonzero(np.diff(self.bounds - sequences.searchsorted(self.bounds))).tolist()
        parts = self.parts.only(left).keep_each([tasks[holder] for holder in left])
        origin = self.origin and self.origin.without(sequences)
        return attrs.evolve(self, parts=parts, extents=tuple(parts.map(Extent.of)), origin=origin)

    def whole(self) -> Dataset:
        """Everything, brought to this machine."""
        if self.origin is not None:
            return self.origin
        if self.byte_count > _memory() / 2:
            raise DbnkitError(
                f"That needs {self.source} on one machine, but its {self.byte_count / 1e9:,.1f} GB "
                "are more than half of this one's memory. Use fewer shards or columns."
            )
        return joined(list(self.parts.map(_itself)), self.source, renumber_rows=True)

    @property
    def byte_count(self) -> int:
        sizes = (extent.bytes_by_variable for extent in self.extents)
        return sum(size[name] for size in sizes for name in self.variables)

    def _by_shard(self, sequences: Integers) -> Iterator[tuple[int, Integers]]:
        """Each shard's first sequence, and those of `sequences` that it holds."""
        pieces = np.split(sequences, sequences.searchsorted(self.bounds[1:-1]))
        return zip(self.bounds.tolist(), pieces, strict=False)


Data = Dataset | Shards


def parts_of(data: Data) -> Spread[Dataset]:
    return data.parts if isinstance(data, Shards) else spread([data], 1)


def summed(data: Data, task: Callable[[Dataset], Result]) -> Result:
    """The sum of the task's results, always in the order of the shards."""
    return reduce(add, parts_of(data).map(task))


def numbered(data: Data, sequences: Iterable[Integers]) -> Integers:
    """Some sequences of each shard, by their numbers in the whole."""
    firsts = data.bounds if isinstance(data, Shards) else [0]
    return np.concatenate([own + first for own, first in zip(sequences, firsts, strict=False)])


def sequence_names(data: Data, sequences: Integers) -> tuple[str, ...]:
    if isinstance(data, Shards) and len(sequences):
        data, sequences = data.select([]).take(sequences), np.arange(len(sequences))
    return tuple(map(data.sequence_name, sequences.tolist())) if isinstance(data, Dataset) else ()


def gathered(data: Data, job: str = "This") -> Dataset:
    """The data on this machine, for a job that cannot run on shards. The user is told."""
    if isinstance(data, Dataset):
        return data
    reason = f"{job} cannot run on shards"
    if data.origin is not None:
        tell(f"{reason}, so it runs on this machine.")
        return data.origin
    try:
        whole = data.whole()
    except DbnkitError as error:
        raise DbnkitError(f"{reason}. {error}") from None
    message = f"{reason}, so {data.byte_count / 1e6:,.1f} MB of them were brought to this machine."
    warnings.warn(message, DbnkitWarning, stacklevel=2)
    return whole


def _taken(first: int, sequences: Integers, data: Dataset) -> Dataset:
    taken = data.take(sequences - first)
    return attrs.evolve(taken, sequence_names=sequences) if data.sequence_names is None else taken


def _without(first: int, sequences: Integers, data: Dataset) -> Dataset:
    return _taken(first, first + np.delete(np.arange(data.sequence_count), sequences - first), data)


def _itself(data: Dataset) -> Dataset:
    return data


def _memory() -> float:
    if not hasattr(os, "sysconf"):
        return np.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
