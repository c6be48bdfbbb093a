"""The conditional probability table."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from dbnkit.data.arrays import as_floats
from dbnkit.data.variable import START, Variable
from dbnkit.distributions.base import Distribution, Outcomes, Prior, Tabular, flat_index, spans
from dbnkit.distributions.drawing import Urns
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.limits import MAX_TABLE_CELLS

# Hand-written rows such as 0.33, 0.33, 0.33 are meant to sum to one.
ROUNDING = 0.011


def as_probabilities(values: ArrayLike | None) -> Floats | None:
    """A read-only array whose last axis sums to one."""
    if values is None:
        return None
    array = np.atleast_1d(as_floats(values, "A table's probabilities"))
    if not array.size or not (array >= 0).all():
        raise DbnkitError("A table's probabilities must be numbers from 0 to 1.")
    totals = array.sum(axis=-1, keepdims=True)
    error = np.abs(totals - 1)
    if error.max() > ROUNDING:
        row = [int(index) for index in np.unravel_index(error.argmax(), array.shape[:-1])]
        raise DbnkitError(
            f"{f'Row {row} of a table' if row else 'A table'} sums to "
            f"{totals.flat[error.argmax()]:.6g}, not 1. "
            "A table's axes are its parents in order, then the variable."
        )
    # Rows that are already right stay as they are, so that a saved table reloads bit for bit.
    np.divide(array, totals, out=array, where=error > 1e-12)
    array.flags.writeable = False
    return array


def _as_initial(initial: Distribution | ArrayLike | None, table: "Table") -> Distribution | None:
    """Bare probabilities are over the variable alone, or given its parents in the same step."""
    if initial is None or isinstance(initial, Distribution):
        return initial
    probabilities = as_probabilities(initial)
    assert probabilities is not None
    present = [node for node in table.parents if not node.lag]
    return Table(
        probabilities,
        parents=present if probabilities.ndim > 1 else (),
        states=table.states,
        frozen=table.frozen,
    )


@attrs.frozen(eq=False)
class Table(Tabular):
    """Probabilities with an axis for each parent, in order, and lastly one for the variable."""

    probabilities: Floats | None = attrs.field(default=None, converter=as_probabilities, repr=False)
    initial: Distribution | None = attrs.field(
        default=None,
        converter=attrs.Converter(_as_initial, takes_self=True),  # type: ignore[misc,call-overload]
        kw_only=True,
    )

    def __attrs_post_init__(self) -> None:
        if self.probabilities is not None and not self.states:
            object.__setattr__(self, "states", tuple(range(self.probabilities.shape[-1])))

    @property
    def blank(self) -> bool:
        return self.probabilities is None

    @property
    def cells(self) -> Floats:
        """The probabilities of a table that must have them."""
        if self.probabilities is None:
            raise DbnkitError("A table has no probabilities yet. Fit the network to data first.")
        return self.probabilities

    @property
    def parameter_count(self) -> int:
        return 0 if self.blank else self.cells.size - self.cells.size // self.cells.shape[-1]

    def check(self, variable: Variable, parents: Sequence[Variable]) -> None:
        shape = tuple(member.size for member in (*parents, variable))
        if not self.blank and self.cells.shape != shape:
            axes = ", ".join([*map(str, self.parents), variable.name])
            raise DbnkitError(
                f"The table of '{variable.name}' has shape {self.cells.shape}, but its axes "
                f"({axes}) need {shape}."
            )

    def shaped(self, variable: Variable, parents: Sequence[Variable]) -> Self:
        """Uniform over its own states, which in a branch may be only some of the variable's."""
        own = set(self.states) if set(self.states) <= set(variable.labels) else set()
        allowed = np.array([not own or label in own for label in variable.labels])
        uniform = np.broadcast_to(allowed / allowed.sum(), table_shape(variable, parents))
        return attrs.evolve(self, probabilities=uniform, states=variable.labels)

    def locate(self, values: Array, parents: Sequence[Array]) -> Integers:
        return flat_index([*parents, values], self.cells.shape, len(values))

    def sample(self, parents: Sequence[Array], count: int, rng: np.random.Generator) -> Array:
        rows = flat_index(parents, self.cells.shape[:-1], count)
        return np.asarray(self._urns.draw(rows, rng) % self.cells.shape[-1])

    def outcomes(self, parents: Sequence[Array], count: int) -> Outcomes:
        rows = flat_index(parents, self.cells.shape[:-1], count)
        starts, possible = self._possible
        case, entry = spans(starts[rows], starts[rows + 1])
        cell = possible[entry]
        return Outcomes(case, cell % self.cells.shape[-1], cell)

    def update(self, statistics: Floats, prior: Prior) -> Self:
        counts = statistics.reshape(self.cells.shape) + self._imaginary_cases(prior)
        totals = counts.sum(axis=-1, keepdims=True)
        estimate = np.divide(counts, totals, out=self.cells.copy(), where=totals > 0)
        return attrs.evolve(self, probabilities=estimate)

    def _imaginary_cases(self, prior: Prior) -> Floats | float:
        each = prior.ess / self.cells.size
        return np.where(self.cells > 0, each, 0.0) if prior.keeps_zeros else each

    @cached_property
    def _possible(self) -> tuple[Integers, Integers]:
        """The cells that are not zero, after where each row starts among them."""
        possible = np.flatnonzero(self.cells)
        return np.searchsorted(possible, self._row_starts), possible

    @cached_property
    def _urns(self) -> Urns:
        return Urns.of(self.cells.ravel(), self._row_starts)

    @property
    def _row_starts(self) -> Integers:
        return np.arange(0, self.cells.size + 1, self.cells.shape[-1])


def tabulated(
    distribution: Distribution, variable: Variable, parents: Sequence[Variable | None]
) -> Floats:
    """Any discrete distribution as a full table. A parent that is None lies before the sequence."""
    if isinstance(distribution, Table):
        return distribution.cells
    shape = table_shape(variable, [parent for parent in parents if parent])
    axes = iter(np.indices(shape, dtype=np.int32).reshape(len(shape), -1))
    columns = [next(axes) if parent else np.full(math.prod(shape), START) for parent in parents]
    return np.exp(distribution.log_prob(next(axes), columns)).reshape(shape)


def table_shape(variable: Variable, parents: Sequence[Variable]) -> tuple[int, ...]:
    """The shape of a family's table, if it is small enough to allocate."""
    shape = tuple(member.size for member in (*parents, variable))
    if math.prod(shape) > MAX_TABLE_CELLS:
        raise DbnkitError(
            f"A table for '{variable.name}' given {', '.join(p.name for p in parents)} would have "
            f"{math.prod(shape):,} cells; the limit is {MAX_TABLE_CELLS:,}. Give it fewer parents, "
            "or a back-off distribution, which stores only the contexts that occur."
        )
    return shape
