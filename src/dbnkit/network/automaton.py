"""Stochastic finite automata, which say in what order submodels may follow one another."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import attrs
import numpy as np

from dbnkit.distributions.table import ROUNDING
from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.runtime.errors import DbnkitError, unknown_name

Choice = str | Iterable[str] | Mapping[str, float]
"""One state, several, or a weight for each."""


class Arcs(NamedTuple):
    """One automaton, or many side by side, as arrays."""

    submodel: Integers
    """For each state, the position of its submodel."""
    start: Floats
    final: Floats
    owner: Integers
    """For each state, which of the automata it belongs to."""
    source: Integers
    target: Integers
    weight: Floats


def _as_weights(choice: Choice) -> Mapping[str, float]:
    if isinstance(choice, str) or not isinstance(choice, Iterable):
        return {str(choice): 1.0}
    if not isinstance(choice, Mapping):
        return dict.fromkeys(map(str, choice), 1.0)
    for state, weight in choice.items():
        number = isinstance(weight, int | float | np.number) and not isinstance(weight, bool)
        if not number or not 0 <= weight < 1e300:
            raise DbnkitError(f"The weight of '{state}' must be zero or more, not {weight!r}.")
    return {str(state): float(weight) for state, weight in choice.items()}


def _as_probabilities(choice: Choice) -> Mapping[str, float]:
    weights = _as_weights(choice)
    return (
        weights if isinstance(choice, Mapping) else {state: 1 / len(weights) for state in weights}
    )


def _as_transitions(rows: Mapping[str, Choice]) -> Mapping[str, Mapping[str, float]]:
    return {str(state): _as_probabilities(row) for state, row in rows.items()}


def _as_final(choice: Choice | None) -> Mapping[str, float] | None:
    return None if choice is None else _as_weights(choice)


@attrs.frozen(eq=False)
class Automaton:
    """Each state's successors with their probabilities; a list of them shares out evenly.

    A sequence must end in a `final` state, if there are any. A state's row sums to one, either
    alone or with its final weight; with `normalised=False` the numbers are any weights. A state
    runs the submodel of its own name, or the one that `submodels` gives it. Unless it is
    `frozen`, fitting learns the probabilities too.
    """

    transitions: Mapping[str, Mapping[str, float]] = attrs.field(converter=_as_transitions)
    start: Mapping[str, float] = attrs.field(converter=_as_probabilities, kw_only=True)
    final: Mapping[str, float] | None = attrs.field(default=None, converter=_as_final, kw_only=True)
    submodels: Mapping[str, str] = attrs.field(factory=dict, kw_only=True)
    normalised: bool = attrs.field(default=True, kw_only=True)
    frozen: bool = attrs.field(default=True, kw_only=True)

    def __attrs_post_init__(self) -> None:
        known = set(self.states)
        for state in (*(self.final or ()), *self.submodels):
            if state not in known:
                raise unknown_name("state", state, self.states, "the automaton")
        if self.normalised:
            _check_total(self.start, 0, "start")
            for state, row in self.transitions.items():
                _check_total(row, (self.final or {}).get(state, 0), f"row '{state}'")
        reached = self._reachable()
        if not any(self.final is None or self.final.get(state) for state in reached):
            raise DbnkitError("No path of the automaton leads from its start to a final state.")

    @cached_property
    def states(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(chain(self.transitions, self.start, *self.transitions.values())))

    def arcs(self, submodels: Mapping[str, int]) -> Arcs:
        """The automaton as arrays, given each submodel's position."""
        code = {state: number for number, state in enumerate(self.states)}
        moves = [
            (code[a], code[b], p) for a, row in self.transitions.items() for b, p in row.items()
        ]
        source, target, weight = np.array(moves).reshape(-1, 3).T
        return Arcs(
            _positions([self.submodels.get(state, state) for state in code], submodels),
            np.array([self.start.get(state, 0.0) for state in code]),
            np.array([1.0 if self.final is None else self.final.get(state, 0.0) for state in code]),
            np.zeros(len(code), dtype=np.int64),
            source.astype(np.int64),
            target.astype(np.int64),
            weight,
        )

    def _reachable(self) -> set[str]:
        waiting = [state for state, weight in self.start.items() if weight]
        reached = set(waiting)
        while waiting:
            row = self.transitions.get(waiting.pop(), {})
            new = [state for state, weight in row.items() if weight and state not in reached]
            reached.update(new)
            waiting += new
        return reached


def _check_total(row: Mapping[str, float], final: float, what: str) -> None:
    total = sum(row.values())
    if row and min(abs(total - 1), abs(total + final - 1)) > ROUNDING:
        raise DbnkitError(
            f"The automaton's {what} sums to {total:.6g}, not 1. "
            "Mend it, or set `normalised` to false if these are weights."
        )


def _positions(names: Iterable[str], submodels: Mapping[str, int]) -> Integers:
    try:
        return np.fromiter(map(submodels.__getitem__, names), dtype=np.int64)
    except KeyError as error:
        raise unknown_name("submodel", str(error.args[0]), submodels) from None


def chains(transcripts: Sequence[Sequence[str]], submodels: Mapping[str, int]) -> Arcs:
    """For each transcript, the automaton that runs its submodels in order."""
    lengths = np.fromiter(map(len, transcripts), dtype=np.int64)
    owner = np.repeat(np.arange(len(lengths)), lengths)
    first, last = np.diff(owner, prepend=-1) > 0, np.diff(owner, append=len(lengths)) > 0
    source = np.flatnonzero(~last)
    submodel = _positions(chain.from_iterable(transcripts), submodels)
    start, final = first.astype(np.float64), last.astype(np.float64)
    return Arcs(submodel, start, final, owner, source, source + 1, np.ones(len(source)))


def side_by_side(automata: Sequence[Arcs]) -> Arcs:
    """Single automata as one, each with states of its own."""
    sizes = [len(each.submodel) for each in automata]
    joined = Arcs(*map(np.concatenate, zip(*automata, strict=True)))
    shift = np.repeat(np.cumsum(sizes) - sizes, [len(each.source) for each in automata])
    owner = np.repeat(np.arange(len(automata)), sizes)
    return joined._replace(owner=owner, source=joined.source + shift, target=joined.target + shift)
