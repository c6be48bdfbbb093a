"""What every conditional distribution can do. All of it is vectorised, over integer codes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple, Self

import attrs
import numpy as np

from dbnkit.data.cases import Cases
from dbnkit.data.variable import Label, Variable, as_states
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.workers import Workers
from dbnkit.structure.node import Node, as_nodes, longest_lag


@attrs.frozen(kw_only=True)
class Prior:
    """What keeps estimates sane where data is scarce."""

    ess: float = 0.0
    """Imaginary cases, spread evenly over a table's cells. Zero gives maximum likelihood."""
    variance_floor: float = 1e-3
    """The least variance, as a share of the data's own."""


class Stage(NamedTuple):
    """A distribution, and the positions in a sequence that it governs."""

    distribution: "Distribution"
    first: int
    stop: int | None


@attrs.frozen(eq=False, kw_only=True)
class Distribution(ABC):
    """The distribution of a variable given its parents.

    `initial` stands in at the first step, and until every parent lies inside the sequence. It may
    have an `initial` of its own. `frozen` parameters are left alone by fitting. A distribution
    without parameters is blank: it states a structure, and fitting fills it in.
    """

    parents: tuple[Node, ...] = attrs.field(default=(), converter=as_nodes)
    initial: "Distribution | None" = None
    static: bool = False
    frozen: bool = False

    backs_off: ClassVar[bool] = False
    """Whether parents may be START or UNSEEN, so that no `initial` is needed."""

    @property
    @abstractmethod
    def blank(self) -> bool: ...

    @property
    @abstractmethod
    def parameter_count(self) -> int:
        """The number of free parameters, without those of `initial`."""

    @abstractmethod
    def variable(self, name: str) -> Variable:
        """The variable that this is a distribution of."""

    @abstractmethod
    def check(self, variable: Variable, parents: Sequence[Variable]) -> None:
        """Refuse parameters that do not suit these variables."""

    @abstractmethod
    def shaped(self, variable: Variable, parents: Sequence[Variable]) -> Self:
        """A blank distribution with neutral parameters for these variables."""

    @abstractmethod
    def log_prob(self, values: Array, parents: Sequence[Array]) -> Floats:
        """The log probability, or density, of each complete case."""

    @abstractmethod
    def sample(self, parents: Sequence[Array], count: int, rng: np.random.Generator) -> Array:
        """A value for each of `count` cases."""

    @abstractmethod
    def statistics(
        self, values: Array, parents: Sequence[Array], weights: Floats | None = None
    ) -> Floats:
        """Sufficient statistics of complete cases. Those of several batches add up."""

    @abstractmethod
    def update(self, statistics: Floats, prior: Prior) -> Self:
        """The best distribution for these statistics. What has no data keeps its parameters."""

    def estimate(self, cases: Cases, prior: Prior, workers: Workers = None) -> Self:
        """The best distribution for complete cases."""
        return self.update(self.statistics(cases.values, cases.parents), prior)

    def stages(self) -> Iterator[Stage]:
        """This distribution and its chain of initial ones, from late positions to early."""
        distribution, stop = self, None
        while distribution.initial is not None:
            first = max(1, longest_lag(distribution.parents))
            yield Stage(distribution, first, stop)
            distribution, stop = distribution.initial, first
        yield Stage(distribution, 0, stop)

    def at(self, position: int) -> "Distribution":
        """The distribution that governs this position of a sequence."""
        return next(stage.distribution for stage in self.stages() if stage.first <= position)


@attrs.frozen(eq=False, kw_only=True)
class Discrete(Distribution):
    """A distribution over labelled states."""

    states: tuple[Label, ...] = attrs.field(default=(), converter=as_states)

    def variable(self, name: str) -> Variable:
        return Variable(name, self.states, static=self.static)


def flat_index(columns: Sequence[Array], sizes: Sequence[int], count: int) -> Integers:
    """Each case's cell in a C-ordered array of shape `sizes`."""
    if not columns:
        return np.zeros(count, dtype=np.int64)
    try:
        return np.asarray(np.ravel_multi_index(tuple(columns), tuple(sizes)))
    except ValueError:
        raise DbnkitError("A case has a missing value, or a state that its table lacks.") from None
