"""A variable that the network is given, and does not model."""

from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np

from dbnkit.data.variable import Variable
from dbnkit.distributions.base import Outcomes, Prior, Tabular
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError


@attrs.frozen(eq=False, kw_only=True)
class Input(Tabular):
    """A variable that others depend on, but that adds nothing to the likelihood.

    The data must hold all its values. It is discrete, unless it has `dimensions`.
    """

    dimensions: int | None = None

    @property
    def blank(self) -> bool:
        return not self.states and not self.dimensions

    @property
    def cells(self) -> Floats:
        return np.ones(1)

    @property
    def parameter_count(self) -> int:
        return 0

    def variable(self, name: str) -> Variable:
        if self.dimensions is None:
            return Variable(name, self.states, static=self.static)
        return Variable(name, static=self.static, dimensions=self.dimensions)

    def check(self, variable: Variable, parents: Sequence[Variable]) -> None:
        if parents or self.initial:
            raise DbnkitError(f"'{variable.name}' is an input, so it has no parents or `initial`.")
        if self.dimensions is not None and (self.states or self.dimensions < 0):
            raise DbnkitError(f"Give '{variable.name}' either states or a number of dimensions.")

    def shaped(self, variable: Variable, parents: Sequence[Variable]) -> Self:
        if variable.discrete:
            return attrs.evolve(self, states=variable.labels)
        return attrs.evolve(self, dimensions=variable.dimensions)

    def outcomes(self, parents: Sequence[Array], count: int) -> Outcomes:
        case, value = np.divmod(np.arange(count * len(self.states)), len(self.states))
        return Outcomes(case, value, np.zeros_like(case))

    def locate(self, values: Array, parents: Sequence[Array]) -> Integers:
        return np.zeros(len(values), dtype=np.int64)

    def sample(self, parents: Sequence[Array], count: int, rng: np.random.Generator) -> Array:
        raise DbnkitError("An input has no distribution to draw from. Give its value.")

    def update(self, statistics: Floats, prior: Prior) -> Self:
        return self
