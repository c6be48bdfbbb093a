"""Sequences of steps, held as one array for each variable."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from dbnkit.data.arrays import as_floats, column_from_array, offsets_from_lengths
from dbnkit.data.layout import Layout
from dbnkit.data.variable import START, Label, Variable
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError, listing, unknown_name, warn
from dbnkit.structure.node import Node


@attrs.frozen(eq=False, repr=False)
class Dataset:
    """Sequences, laid end to end. An independent row is a sequence of one step.

    A temporal variable's column has an entry for each step, a static one's for each sequence.
    Discrete columns hold codes; continuous ones are `(entries, dimensions)`, NaN where missing.
    A sentence's steps are its words and then its end.
    """

    variables: Mapping[str, Variable]
    columns: Mapping[str, Array]
    offsets: Integers
    """Where each sequence starts, and lastly the number of steps."""
    layout: Layout = attrs.field(factory=Layout, kw_only=True)
    groups: Integers | None = attrs.field(default=None, kw_only=True)
    """Each sequence's group, numbered from zero. A group's sequences are adjacent and in order."""
    soft: Mapping[str, Floats] = attrs.field(factory=dict, kw_only=True)
    """Soft evidence: a likelihood for each entry and state of a discrete variable."""
    sequence_names: Array | None = attrs.field(default=None, kw_only=True)
    group_names: Array | None = attrs.field(default=None, kw_only=True)
    times: Array | None = attrs.field(default=None, kw_only=True)
    """Each step's cell of the time column, as typed."""
    rows: Integers | None = attrs.field(default=None, kw_only=True)
    """The table row, from zero, of each step (for text, each sentence); None if in order."""
    source: str = attrs.field(default="the data", kw_only=True)

    @classmethod
    def from_arrays(
        cls,
        arrays: Mapping[str, ArrayLike],
        lengths: ArrayLike | None = None,
        *,
        static: Mapping[str, ArrayLike] | None = None,
        states: Mapping[str, int | Iterable[Label]] | None = None,
        soft: Mapping[str, ArrayLike] | None = None,
    ) -> Self:
        """Sequences of the given `lengths` (by default, one) from arrays with an entry per step.

        Floats are continuous; anything else is a label. None, NaN and masked entries are missing.
        `static` arrays have an entry per sequence. `states` declares a variable's states.
        """
        static, states, variables, columns = static or {}, states or {}, {}, {}
        if twice := [name for name in static if name in arrays]:
            raise DbnkitError(f"'{twice[0]}' is given both by step and as static. Give it once.")
        if idle := [name for name in states if name not in {*arrays, *static, *(soft or ())}]:
            warn(f"States are declared for {listing(idle)}, but no array has such a name.")
        for is_static, given in ((False, arrays), (True, static)):
            for name, values in given.items():
                variables[name], columns[name] = column_from_array(
                    name, values, states.get(name), static=is_static
                )
        likelihoods = {
            name: np.atleast_1d(as_floats(values, f"The soft evidence for '{name}'"))
            for name, values in (soft or {}).items()
        }
        per_step = [*(columns[name] for name in arrays), *likelihoods.values()]
        if lengths is None and not per_step:
            raise DbnkitError("Give at least one array, or the sequences' lengths.")
        offsets = offsets_from_lengths([len(per_step[0])] if lengths is None else lengths)
        return cls(
            variables, columns, offsets, layout=Layout(sequence="sequence"), soft=likelihoods
        )

    def __attrs_post_init__(self) -> None:
        sequences, steps = self.sequence_count, self.step_count
        for name, variable in self.variables.items():
            expected = sequences if variable.static else steps
            if len(self.columns[name]) != expected:
                unit = "sequences" if variable.static else "steps"
                raise DbnkitError(
                    f"'{name}' has {len(self.columns[name]):,} entries, but there are "
                    f"{expected:,} {unit}. Check the arrays and their lengths."
                )

    def __repr__(self) -> str:
        return (
            f"<Dataset of {self.sequence_count:,} sequences, {self.step_count:,} steps: "
            f"{', '.join(self.variables)}>"
        )

    @property
    def sequence_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def step_count(self) -> int:
        return int(self.offsets[-1])

    @property
    def group_count(self) -> int | None:
        return None if self.groups is None else int(self.groups[-1]) + 1

    @cached_property
    def lengths(self) -> Integers:
        return np.diff(self.offsets)

    @cached_property
    def positions(self) -> Integers:
        """Each step's position in its sequence, from zero."""
        moves = np.ones(self.step_count, dtype=np.int32)
        moves[:1] = 0
        moves[self.offsets[1:-1]] = 1 - self.lengths[:-1]
        return np.cumsum(moves, out=moves)

    def variable(self, name: str) -> Variable:
        if name not in self.variables:
            raise unknown_name("column", name, self.variables, self.source)
        return self.variables[name]

    def sequence_name(self, sequence: int) -> str:
        """What to call a sequence in a message."""
        return str(sequence if self.sequence_names is None else self.sequence_names[sequence])

    def aligned(self, node: Node) -> Array:
        """The node's value at every step: START, or NaN, before its sequence began."""
        variable, column = self.variable(node.name), self.columns[node.name]
        if variable.static:
            return np.repeat(column, self.lengths, axis=0)
        if not node.lag:
            return column
        shifted = np.roll(column, node.lag, axis=0)
        for position in range(node.lag):
            early = self.offsets[:-1][self.lengths > position] + position
            shifted[early] = START if variable.discrete else np.nan
        return shifted

    def digest(self) -> str:
        """A checksum of the variables and their values, to tell whether a job may be resumed."""
        checksum = hashlib.sha256(repr(list(self.variables.values())).encode())
        for array in (self.offsets, self.groups, *self.columns.values(), *self.soft.values()):
            if array is not None:
                checksum.update(np.ascontiguousarray(array).data)
        return checksum.hexdigest()

    def with_column(self, variable: Variable, column: Array) -> Self:
        """A copy with this variable added or replaced."""
        return attrs.evolve(
            self,
            variables={**self.variables, variable.name: variable},
            columns={**self.columns, variable.name: column},
        )

    def select(self, names: Iterable[str]) -> Self:
        """A copy with only these variables."""
        variables = {name: self.variable(name) for name in names}
        return attrs.evolve(
            self, variables=variables, columns={name: self.columns[name] for name in variables}
        )

    def without(self, sequences: ArrayLike) -> Self:
        """A copy with all sequences but these."""
        return self.take(np.delete(np.arange(self.sequence_count), self._numbered(sequences)))

    def _numbered(self, sequences: ArrayLike) -> Integers:
        """Sequences' numbers from zero, given whatever NumPy would choose them by."""
        try:
            chosen = np.asarray(sequences)
            return np.arange(self.sequence_count)[np.ravel(chosen) if chosen.size else []]
        except (IndexError, ValueError):
            raise DbnkitError(
                f"Choose among the {self.sequence_count:,} sequences of {self.source} by whole "
                f"numbers from 0 to {self.sequence_count - 1:,}, or by a truth value for each."
            ) from None

    def take(self, sequences: ArrayLike) -> Self:
        """A copy with only these sequences, in this order."""
        sequences = self._numbered(sequences)
        lengths = self.lengths[sequences]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        steps = np.repeat(self.offsets[sequences] - offsets[:-1], lengths) + np.arange(offsets[-1])

        def entries(array: Array) -> Array:
            per_step = len(array) == self.step_count
            return array[steps if per_step else sequences]

        groups, group_names = None, None
        if self.groups is not None:
            taken = self.groups[sequences]
            starts_group = np.diff(taken, prepend=-1) != 0
            groups = np.cumsum(starts_group) - 1
            if self.group_names is not None:
                group_names = self.group_names[taken[starts_group]]
        names = self.sequence_names
        return attrs.evolve(
            self,
            columns={name: entries(column) for name, column in self.columns.items()},
            offsets=offsets,
            groups=groups,
            group_names=group_names,
            soft={name: entries(evidence) for name, evidence in self.soft.items()},
            sequence_names=sequences if names is None else names[sequences],
            times=None if self.times is None else self.times[steps],
            rows=None if self.rows is None else entries(self.rows),
        )
