"""Data in parts that stay with the workers. To an algorithm, a Dataset is a single such part."""

import os
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate
from operator import attrgetter, methodcaller
from typing import NamedTuple, Self, TypeVar

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.joining import joined
from dbnkit.data.layout import Layout
from dbnkit.data.static import has_gaps
from dbnkit.data.variable import Variable
from dbnkit.runtime.arrays import Integers, Mask
from dbnkit.runtime.errors import DbnkitError, unknown_name, warn
from dbnkit.runtime.progress import tell
from dbnkit.runtime.spread import Spread, itself, spread
from dbnkit.runtime.workers import Workers, at_home

Change = Callable[[Dataset], Dataset]


class Extent(NamedTuple):
    """What is known of a shard without asking its worker."""

    sequences: int
    steps: int
    groups: int | None
    bytes_by_variable: Mapping[str, int]
    gaps: frozenset[str]
    """The variables that have an empty cell."""
    soft: frozenset[str]

    @classmethod
    def of(cls, data: Dataset) -> "Extent":
        return cls(
            data.sequence_count,
            data.step_count,
            data.group_count,
            {name: column.nbytes for name, column in data.columns.items()},
            frozenset(gap_names(data)),
            frozenset(data.soft),
        )


@attrs.define(eq=False, repr=False)
class Shards:
    """Datasets with the same variables, each of whole sequences and groups, held by workers.

    `read_shards` makes them. `learn`, `score`, `fit` and `evaluate` leave them where they are; any
    other verb brings them to this machine, with a warning.
    """

    parts: Spread[Dataset]
    extents: tuple[Extent, ...]
    variables: Mapping[str, Variable]
    layout: Layout
    source: str
    origin: Dataset | None = None
    """All of them as one Dataset, if this machine has it."""
    _excused: set[str] = attrs.field(factory=set)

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
        """Each sequence's, but in rising order: the workers say only how many have each length."""
        if self.step_count == self.sequence_count:
            return np.broadcast_to(np.int64(1), self.sequence_count)
        lengths, counts = zip(*sorted(self.parts.total(_length_counts).items()), strict=True)
        return np.repeat(lengths, counts)

    @property
    def soft(self) -> frozenset[str]:
        """The variables that have soft evidence."""
        return self.extents[0].soft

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
        return joined(list(parts.map(itself)), self.source, renumber_rows=False)

    def only(self, sequences: Integers) -> "Shards":
        """As `take`, but they stay where they are."""
        return self.changed([partial(_taken, *choice) for choice in self._by_shard(sequences)])

    def without(self, sequences: Integers) -> "Shards":
        """All sequences but these, which are given in rising order."""
        rest = self.changed([partial(_without, *choice) for choice in self._by_shard(sequences)])
        return attrs.evolve(rest, origin=self.origin and self.origin.without(sequences))

    def changed(self, tasks: Sequence[Change]) -> "Shards":
        """What each shard's task makes of it. Those left without a sequence are dropped."""
        parts = self.parts.keep_each(tasks)
        extents = {place: each for place, each in enumerate(parts.map(_extent_if_any)) if each}
        variables, layout = next(parts.only([0]).map(attrgetter("variables", "layout")))
        return Shards(parts.only(extents), tuple(extents.values()), variables, layout, self.source)

    def whole(self, job: str = "This") -> Dataset:
        """Everything, on this machine, for a job that cannot run on shards. The user is told."""
        reason = f"{job} cannot run on shards"
        if self.origin is None:
            self.origin = self._brought(reason)
        elif job not in self._excused:
            tell(f"{reason}, so it runs on this machine.")
        self._excused.add(job)
        return self.origin

    def _brought(self, reason: str) -> Dataset:
        if (size := byte_count(self)) > _memory() / 2:
            raise DbnkitError(
                f"{reason}, and the {size / 1e9:,.1f} GB of {self.source} are more than "
                "half of this machine's memory. Use fewer shards or columns."
            )
        warn(f"{reason}, so they are brought to this machine.")
        return self.fetched()

    def fetched(self) -> Dataset:
        """As `whole`, without a word, for a caller who knows them to be small."""
        return self.origin or joined(list(self.parts.map(itself)), self.source, renumber_rows=True)

    def _by_shard(self, sequences: Integers) -> Iterator[tuple[int, Integers]]:
        """Each shard's first sequence, and those of `sequences` that it holds."""
        pieces = np.split(sequences, sequences.searchsorted(self.bounds[1:-1]))
        return zip(self.bounds.tolist(), pieces, strict=False)


Data = Dataset | Shards
Kind = TypeVar("Kind", Dataset, Shards, Data)


def parts_of(data: Data) -> Spread[Dataset]:
    return data.parts if isinstance(data, Shards) else spread([data], 1)


def changed(data: Kind, task: Change | Sequence[Change]) -> Kind:
    """What the task, or each part's own, makes of the data. All must give the same variables."""
    tasks = task if isinstance(task, Sequence) else [task] * len(parts_of(data))
    return data.changed(tasks) if isinstance(data, Shards) else tasks[0](data)


def entry_bounds(data: Data, name: str) -> Integers:
    """Each part's first entry in this variable's whole column, and lastly the column's length."""
    if data.variable(name).static:
        return np.array([*first_sequences(data), data.sequence_count])
    return np.array([*first_steps(data), data.step_count])


def gap_names(data: Data, among: Container[str] | None = None) -> list[str]:
    """The variables that have an empty cell."""
    names = [name for name in data.variables if among is None or name in among]
    if isinstance(data, Shards):
        lacking = frozenset().union(*(extent.gaps for extent in data.extents))
        return [name for name in names if name in lacking]
    return [name for name in names if has_gaps(data.columns[name])]


class LedIn(NamedTuple):
    """A part of the data, whose first `lead` steps belong to the parts before it."""

    lead: int
    data: Dataset


def with_lead_in(data: Data, steps: int) -> Spread[LedIn]:
    """Each part after the sequences that hold so many steps before it, unless groups part them."""
    parts = parts_of(data)
    if not steps or data.group_count or len(parts) == 1:
        return parts.keep(partial(LedIn, 0))
    ends = list(parts.map(partial(_ending, steps)))
    leads = accumulate(ends[:-1], lambda lead, end: _ending(steps, _led_in(lead, end).data))
    return parts.keep_each([partial(LedIn, 0), *(partial(_led_in, lead) for lead in leads)])


def byte_count(data: Data) -> int:
    if isinstance(data, Dataset):
        return sum(column.nbytes for column in data.columns.values())
    return sum(extent.bytes_by_variable[name] for extent in data.extents for name in data.variables)


def first_sequences(data: Data) -> list[int]:
    """The number, in the whole, of each part's first sequence."""
    return list(accumulate((each.sequences for each in _all_but_last(data)), initial=0))


def first_steps(data: Data) -> list[int]:
    """The same for each part's first step."""
    return list(accumulate((each.steps for each in _all_but_last(data)), initial=0))


def first_units(data: Data) -> list[int]:
    """The same for each part's first group or, if there are none, sequence."""
    return list(accumulate((e.groups or e.sequences for e in _all_but_last(data)), initial=0))


def sequences_where(data: Data, test: Callable[[Dataset], Mask]) -> Integers:
    found = zip(first_sequences(data), parts_of(data).map(partial(_where, test)), strict=True)
    return np.concatenate([first + own for first, own in found])


def sequence_names(data: Data, sequences: Integers) -> tuple[str, ...]:
    if isinstance(data, Shards) and len(sequences):
        data, sequences = data.select([]).take(sequences), np.arange(len(sequences))
    return tuple(map(data.sequence_name, sequences.tolist())) if isinstance(data, Dataset) else ()


def identifiers(data: Data) -> Dataset:
    """What tells the steps apart, without any variable, on this machine."""
    return data.select([]).fetched() if isinstance(data, Shards) else data.select([])


def gathered(data: Data, job: str = "This") -> Dataset:
    """The data on this machine, for a job that cannot run on shards."""
    return data.whole(job) if isinstance(data, Shards) else data


def workers_within(data: Data, workers: Workers) -> Workers:
    """The workers for a task on one part. Shards are themselves worked on side by side."""
    return 1 if isinstance(data, Shards) else at_home(workers)


def _all_but_last(data: Data) -> Sequence[Extent]:
    return data.extents[:-1] if isinstance(data, Shards) else ()


def _ending(steps: int, data: Dataset) -> Dataset:
    first = max(0, int(data.offsets.searchsorted(data.step_count - steps, "right")) - 1)
    return attrs.evolve(data.take(np.arange(first, data.sequence_count)), sequence_names=None)


def _led_in(lead: Dataset, data: Dataset) -> LedIn:
    return LedIn(lead.step_count, joined([lead, data], data.source, renumber_rows=False))


def _where(test: Callable[[Dataset], Mask], data: Dataset) -> Integers:
    return np.flatnonzero(test(data))


def _extent_if_any(data: Dataset) -> Extent | None:
    return Extent.of(data) if data.sequence_count else None


def _length_counts(data: Dataset) -> Counter[int]:
    lengths, counts = np.unique(data.lengths, return_counts=True)
    return Counter(dict(zip(lengths.tolist(), counts.tolist(), strict=True)))


def _taken(first: int, sequences: Integers, data: Dataset) -> Dataset:
    taken = data.take(sequences - first)
    return attrs.evolve(taken, sequence_names=sequences) if data.sequence_names is None else taken


def _without(first: int, sequences: Integers, data: Dataset) -> Dataset:
    if not len(sequences) and data.sequence_names is not None:
        return data
    return _taken(first, first + np.delete(np.arange(data.sequence_count), sequences - first), data)


def _memory() -> float:
    if not hasattr(os, "sysconf"):
        return np.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
