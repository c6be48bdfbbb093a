"""Tables that list only what can happen: sparse ones, and deterministic ones."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from dbnkit.data.arrays import as_floats
from dbnkit.data.variable import MISSING, Label, Variable
from dbnkit.distributions.base import Outcomes, Prior, Tabular, spans
from dbnkit.distributions.drawing import Urns
from dbnkit.distributions.entries import RowIndex, as_entries, check_entries, coded, in_order
from dbnkit.distributions.table import ROUNDING
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.limits import MAX_STATES

Rule = Mapping[Any, Any] | Callable[..., Any] | Array
"""What follows from the parents' labels: a mapping from one label or a tuple, or a function."""


@attrs.frozen(eq=False)
class Listed(Tabular):
    """A table of `entries`: the codes of the parents and of the variable, for each possible case.

    A `rule` in labels becomes entries once a network knows the parents' states. Where a
    combination of the parents has no entry, the sequence is impossible.
    """

    rule: Rule | None = attrs.field(default=None, repr=False)
    entries: Integers | None = attrs.field(
        default=None, converter=as_entries, kw_only=True, repr=False
    )

    def __attrs_post_init__(self) -> None:
        if (self.rule is None) == (self.entries is None):
            raise DbnkitError(f"A {type(self).__name__} needs either a rule or its entries.")
        if self.entries is not None:
            if self.entries.shape[1] != len(self.parents) + 1:
                raise DbnkitError("An entry needs a code for each parent, then the variable's.")
            self._set(states=self.states or tuple(range(min(self._values.max() + 1, MAX_STATES))))
        elif isinstance(self.rule, Mapping):
            self._set(states=self.states or _states_in(self._cases(self.rule.items())))
        elif not callable(self.rule):
            raise DbnkitError(f"The rule of a {type(self).__name__} is a mapping or a function.")

    @property
    def blank(self) -> bool:
        return self.entries is None

    @property
    def unbound(self) -> bool:
        return self.entries is None

    @property
    def listed(self) -> Integers:
        """The entries of a table that must have them, in order."""
        if self.entries is None:
            raise DbnkitError("A rule needs its parents' states. Fit the network to data first.")
        return self.entries

    @property
    def widest_row(self) -> int:
        return int(np.diff(self._rows.starts).max())

    def bound(self, name: str, variables: Mapping[str, Variable]) -> Self:
        parents = [variables.get(node.name) for node in self.parents]
        known = [parent for parent in parents if parent is not None and parent.labels]
        if self.rule is None or len(known) < len(parents):
            return self
        return self.shaped(variables[name], known)

    def shaped(self, variable: Variable, parents: Sequence[Variable]) -> Self:
        cases = list(self._cases(self._results(variable.name, parents)))
        if not cases:
            raise DbnkitError(f"The rule of '{variable.name}' allows nothing. Give it a row.")
        variable = attrs.evolve(variable, states=variable.labels or _states_in(iter(cases)))
        entries = coded([labels for labels, _ in cases], [*parents, variable])
        return self._filled(variable.labels, entries, [weight for _, weight in cases])

    def check(self, variable: Variable, parents: Sequence[Variable]) -> None:
        if self.entries is not None:
            check_entries(self.entries, [*parents, variable])

    def outcomes(self, parents: Sequence[Array], count: int) -> Outcomes:
        case, entry = spans(*self._rows.bounds(parents, count))
        cell = self._cell(entry)
        possible = self.cells[cell] > 0
        return Outcomes(case[possible], self._values[entry[possible]], cell[possible])

    def locate(self, values: Array, parents: Sequence[Array]) -> Integers:
        entry = self._whole.find([*parents, values], len(values))
        return np.where(entry >= 0, self._cell(entry), -1)

    @abstractmethod
    def _cell(self, entry: Integers) -> Integers:
        """Where these entries' probabilities are."""

    @abstractmethod
    def _weights(self, result: Any) -> Mapping[Label, float]:
        """The probability of each label, for one result of the rule."""

    @abstractmethod
    def _filled(self, states: tuple[Label, ...], entries: Integers, weights: list[float]) -> Self:
        """A copy with these entries in the place of its rule."""

    def _results(self, name: str, parents: Sequence[Variable]) -> Iterator[tuple[Any, Any]]:
        if isinstance(self.rule, Mapping):
            return iter(self.rule.items())
        if (calls := math.prod(parent.size for parent in parents)) > MAX_STATES:
            raise DbnkitError(
                f"The function of '{name}' would be called {calls:,} times; the limit is "
                f"{MAX_STATES:,}. List the combinations that can occur, as a mapping or entries."
            )
        function = self.rule
        assert callable(function)
        combinations = itertools.product(*(parent.labels for parent in parents))
        return ((labels, function(*labels)) for labels in combinations)

    def _cases(self, results: Any) -> Iterator[tuple[tuple[Label, ...], float]]:
        for given, result in results:
            labels = given if isinstance(given, tuple) else (given,)
            if len(labels) != len(self.parents):
                raise DbnkitError(
                    f"The row {given!r} needs a label for each of {len(self.parents)} parents."
                )
            if result is not None:
                yield from (((*labels, key), p) for key, p in self._weights(result).items())

    def _set(self, **fields: object) -> None:
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    @cached_property
    def _values(self) -> Integers:
        return np.ascontiguousarray(self.listed[:, -1])

    @cached_property
    def _rows(self) -> RowIndex:
        return RowIndex.of(self.listed[:, :-1])

    @cached_property
    def _whole(self) -> RowIndex:
        return RowIndex.of(self.listed)


def _states_in(cases: Iterator[tuple[tuple[Label, ...], float]]) -> tuple[Label, ...]:
    """The variable's labels: numbers in order, text as it first appears."""
    found = tuple(dict.fromkeys(labels[-1] for labels, _ in cases))
    return found if any(isinstance(label, str) for label in found) else tuple(sorted(found))


def _as_weights(values: ArrayLike | None) -> Floats | None:
    if values is None:
        return None
    weights = np.atleast_1d(as_floats(values, "A sparse table's probabilities"))
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise DbnkitError("A sparse table's probabilities must be finite, and none negative.")
    return weights


@attrs.frozen(eq=False)
class SparseTable(Listed):
    """A table that stores only its possible cases, and that fitting never adds to.

    `SparseTable({"new": {"new": 0.9, "worn": 0.1}, "worn": {"worn": 1}}, parents=["part[-1]"])`,
    or arrays of `entries` and their `probabilities`. With `normalised=False` these are weights:
    a row may have any total, which fitting keeps.
    """

    probabilities: Floats | None = attrs.field(
        default=None, converter=_as_weights, kw_only=True, repr=False
    )
    normalised: bool = attrs.field(default=True, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.entries is not None:
            if self.probabilities is None or self.probabilities.shape != (len(self.entries),):
                raise DbnkitError("A sparse table needs one probability for each entry.")
            order = in_order(self.entries)
            self._set(entries=self.entries[order], probabilities=self.probabilities[order])
        super().__attrs_post_init__()
        if self.entries is not None and self.normalised:
            self._normalise()

    @property
    def cells(self) -> Floats:
        assert self.listed is not None
        assert self.probabilities is not None
        return self.probabilities

    @property
    def parameter_count(self) -> int:
        return 0 if self.blank else len(self.listed) - self._rows.row_count

    def sample(self, parents: Sequence[Array], count: int, rng: np.random.Generator) -> Array:
        rows = self._rows.find(parents, count)
        alive = (rows >= 0) & (self._totals[rows] > 0)
        values = np.full(count, MISSING, dtype=np.int32)
        values[alive] = self._values[self._urns.draw(rows[alive], rng)]
        return values

    def update(self, statistics: Floats, prior: Prior) -> Self:
        counts = statistics + prior.ess / self.cells.size * (self.cells > 0)
        row = self._rows.row_of_entry
        totals = np.bincount(row, counts)[row]
        shares = counts * self._totals[row]
        estimate = np.divide(shares, totals, out=self.cells.copy(), where=totals > 0)
        return attrs.evolve(self, probabilities=estimate)

    def _cell(self, entry: Integers) -> Integers:
        return entry

    def _weights(self, result: Any) -> Mapping[Label, float]:
        if not isinstance(result, Mapping):
            raise DbnkitError(f"A row maps states to probabilities; {result!r} does not.")
        return result

    def _filled(self, states: tuple[Label, ...], entries: Integers, weights: list[float]) -> Self:
        return attrs.evolve(self, rule=None, states=states, entries=entries, probabilities=weights)

    def _normalise(self) -> None:
        error = np.abs(self._totals - 1)
        if error.max() > ROUNDING:
            row = self.listed[self._rows.starts[error.argmax()], :-1].tolist()
            raise DbnkitError(
                f"Row {row} of a sparse table sums to {self._totals[error.argmax()]:.6g}, not 1. "
                "Mend it, or set `normalised` to false if these are weights."
            )
        divisors = np.where(error > 1e-12, self._totals, 1)
        self._set(probabilities=self.cells / divisors[self._rows.row_of_entry])
        self._totals[:] = 1

    @cached_property
    def _totals(self) -> Floats:
        return np.add.reduceat(self.cells, self._rows.starts[:-1])

    @cached_property
    def _urns(self) -> Urns:
        return Urns.of(self.cells, self._rows.starts)


@attrs.frozen(eq=False)
class Deterministic(Listed):
    """A variable that its parents fix: `Deterministic(lambda a, b: a ^ b, parents=["a", "b"])`.

    The rule may also be an array of codes with an axis for each parent. A result of None, or a
    negative code, makes that combination impossible. A function is stored as its results.
    """

    def __attrs_post_init__(self) -> None:
        if isinstance(self.rule, np.ndarray | list):
            codes = np.asarray(self.rule)
            if codes.dtype.kind not in "iub":
                raise DbnkitError(
                    "A deterministic rule that is an array holds codes: whole numbers, -1 for "
                    "what is impossible. For labels, give a mapping or a function."
                )
            entries = np.column_stack([np.argwhere(codes >= 0), codes[codes >= 0]])
            self._set(rule=None, entries=as_entries(entries))
        if self.entries is not None:
            self._set(entries=self.entries[in_order(self.entries)])
        super().__attrs_post_init__()
        if self.entries is not None and self._rows.row_count < len(self.entries):
            raise DbnkitError("A deterministic table gives two values for the same parents.")

    @property
    def cells(self) -> Floats:
        return np.ones(1)

    @property
    def parameter_count(self) -> int:
        return 0

    def apply(self, parents: Sequence[Array], count: int) -> Integers:
        """The value in each case, or MISSING where there is none."""
        rows = self._rows.find(parents, count)
        return np.where(rows >= 0, self._values[rows], MISSING)

    def sample(self, parents: Sequence[Array], count: int, rng: np.random.Generator) -> Array:
        return self.apply(parents, count)

    def outcomes(self, parents: Sequence[Array], count: int) -> Outcomes:
        rows = self._rows.find(parents, count)
        case = np.flatnonzero(rows >= 0)
        return Outcomes(case, self._values[rows[case]], np.zeros_like(case))

    def update(self, statistics: Floats, prior: Prior) -> Self:
        return self

    def _cell(self, entry: Integers) -> Integers:
        return np.zeros_like(entry)

    def _weights(self, result: Any) -> Mapping[Label, float]:
        label = result.item() if isinstance(result, np.generic) else result
        if not isinstance(label, str | int):
            raise DbnkitError(f"A state is text or a whole number, not {result!r}.")
        return {int(label) if isinstance(label, bool) else label: 1.0}

    def _filled(self, states: tuple[Label, ...], entries: Integers, weights: list[float]) -> Self:
        return attrs.evolve(self, rule=None, states=states, entries=entries)
