"""Variables, and the integer codes that stand for their labels."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any

import attrs
import numpy as np

from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.limits import MAX_STATES

Label = str | int

# A state's code is its position. These codes stand for no state.
MISSING = -1  # An empty cell, to be summed out.
UNSEEN = -2  # A label that training never met; distributions that back off ignore that parent.
START = -3  # A step before the sequence began.

# The variable of a text, whose first two states are always these two.
WORD = "word"
UNKNOWN_WORD, SENTENCE_END = "<unk>", "</s>"
UNKNOWN_CODE, END_CODE = 0, 1
SENTENCE_START = "<s>"


def as_states(states: int | Iterable[Label]) -> tuple[Label, ...]:
    """Labels as given, or 0, 1, ... for a number of states."""
    if not isinstance(states, Iterable):
        if not isinstance(states, Integral) or not 0 < states <= MAX_STATES:
            raise DbnkitError(f"A variable has from 1 to {MAX_STATES:,} states, not {states!r}.")
        return tuple(range(states))
    if isinstance(states, str):
        raise DbnkitError(f"States are a number or a list of labels, not the text '{states}'.")
    labels = tuple(states.tolist() if isinstance(states, np.ndarray) else states)
    alike = set(map(type, labels)) in ({int}, {str})  # Then they differ just if their texts do.
    if not alike:
        labels = tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
    if len(set(labels if alike else map(str, labels))) < len(labels):
        [(twice, _)] = Counter(map(str, labels)).most_common(1)
        raise DbnkitError(f"The state '{twice}' is listed twice. List each state once.")
    return labels


def code_type(state_count: int) -> type[np.signedinteger[Any]]:
    """The type of a column of codes. There are only two, so that kernels compile twice at most."""
    return np.int8 if state_count < 2**7 else np.int32


@attrs.frozen(cache_hash=True)
class Variable:
    """A discrete variable has `states`; a continuous one has None there, and `dimensions`.

    No states, or no dimensions, means that they are still to be taken from data.
    """

    name: str
    states: tuple[Label, ...] | None = None
    static: bool = attrs.field(default=False, kw_only=True)
    dimensions: int = attrs.field(default=1, kw_only=True)

    @property
    def discrete(self) -> bool:
        return self.states is not None

    @property
    def labels(self) -> tuple[Label, ...]:
        """The states of a variable that must be discrete."""
        if self.states is None:
            raise DbnkitError(f"'{self.name}' is continuous, but a discrete variable is needed.")
        return self.states

    @property
    def size(self) -> int:
        """The number of states."""
        return len(self.labels)

    @property
    def numbered(self) -> bool:
        """Whether the labels are 0, 1, ..., and not False and True, which equal those."""
        return self.labels == tuple(range(self.size)) and {*map(type, self.labels[:2])} <= {int}

    @cached_property
    def codes(self) -> Mapping[str, int]:
        """Each state's code, by its text."""
        return {str(label): code for code, label in enumerate(self.labels)}

    def decode(self, codes: Integers) -> Array:
        """The labels of `codes`, with None where a code stands for no state."""
        if self.numbered and codes.min(initial=0) >= 0:
            return codes.astype(np.int64)
        labels = np.array([*self.labels, *[None] * -START], dtype=object)
        return labels[codes]


def empty_column(variable: Variable, count: int) -> Array:
    """A column in which every value is missing."""
    if variable.discrete:
        return np.full(count, MISSING, dtype=code_type(variable.size))
    return np.full((count, variable.dimensions), np.nan)
