"""What every conditional distribution can do. All of it is vectorised, over integer codes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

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
    variance_floor: float = 1e-9
    """The least variance, as a share of the data's own."""
    shrinkage: float = 0.0
    """Imaginary cases that draw each variance towards the pooled one."""
    keeps_zeros: bool = False
    """Whether a probability of zero forbids its cell, which then gets no imaginary cases."""

    def __attrs_post_init__(self) -> None:
        for name in ("ess", "variance_floor", "shrinkage"):
            if not 0 <= getattr(self, name) < math.inf:
                raise DbnkitError(f"{name} must be zero or more, not {getattr(self, name)}.")


class Stage(NamedTuple):
    """A distribution, and the positions in a sequence that it governs."""

    distribution: "Distribution"
    first: int
    stop: int | None


class Route(NamedTuple):
    """The cases that one leaf of a distribution governs, and that leaf's parents in them."""

    leaf: int
    cases: Integers
    parents: tuple[Array, ...]


class Outcomes(NamedTuple):
    """Every value that each case can take, in order of case, and the cell of its probability."""

    case: Integers
    value: Integers
    cell: Integers


def _check_initial(owner: "Distribution", _: object, initial: Any) -> None:
    if not isinstance(initial, Distribution | None):
        raise DbnkitError(
            f"The `initial` of a {type(owner).__name__} is a distribution, such as a Table or a "
            "Gaussian, and not bare numbers."
        )


@attrs.frozen(eq=False, kw_only=True)
class Distribution(ABC):
    """The distribution of a variable given its parents.

    `initial` stands in at the first step, and until every parent lies inside the sequence. It may
    have an `initial` of its own. `frozen` parameters are left alone by fitting. A distribution
    without parameters is blank: it states a structure, and fitting fills it in. Distributions
    with the same `tie` share their parameters.
    """

    parents: tuple[Node, ...] = attrs.field(default=(), converter=as_nodes)
    initial: "Distribution | None" = attrs.field(default=None, validator=_check_initial)
    static: bool = False
    frozen: bool = False
    tie: str | None = None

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

    @property
    def estimated_log_likelihood(self) -> float | None:
        """That of the cases which `estimate` made this from, if it came at no cost."""
        return None

    def log_prior(self, prior: Prior) -> float:
        """What `update` maximises besides the likelihood, up to a constant."""
        return 0.0

    @property
    def statistics_size(self) -> int:
        return 0

    def leaves(self) -> tuple["Distribution", ...]:
        """The distributions that hold this one's parameters. Its statistics are theirs in a row."""
        return (self,)

    def with_leaves(self, leaves: Sequence["Distribution"]) -> "Distribution":
        """A copy with others in the place of `leaves()`."""
        return leaves[0]

    def routes(self, parents: Sequence[Array], count: int) -> Iterable[Route]:
        """Which leaf governs each of `count` cases. A case that none governs is impossible."""
        return [Route(0, np.arange(count), tuple(parents))]

    @property
    def unbound(self) -> bool:
        """Whether it is still written in labels, which only a network can turn into codes."""
        return False

    def bound(self, name: str, variables: Mapping[str, Variable]) -> Self:
        """A copy in codes, once the states of `name` and of the parents are known."""
        return self

    def with_stages(self, change: Callable[["Distribution"], "Distribution"]) -> "Distribution":
        """A copy with `change` made to this distribution and to each initial one."""
        return chained([change(stage.distribution) for stage in self.stages()])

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


@attrs.frozen(eq=False, kw_only=True)
class Tabular(Discrete):
    """A discrete distribution whose probabilities are `cells`. It counts cases by cell."""

    @property
    @abstractmethod
    def cells(self) -> Floats: ...

    @abstractmethod
    def outcomes(self, parents: Sequence[Array], count: int) -> Outcomes:
        """The values of positive probability for each of `count` cases."""

    @abstractmethod
    def locate(self, values: Array, parents: Sequence[Array]) -> Integers:
        """The cell of each complete case, or -1 if the table has none for it."""

    def log_prob(self, values: Array, parents: Sequence[Array]) -> Floats:
        cells = self.locate(values, parents)
        with np.errstate(divide="ignore"):
            return np.log(np.where(cells >= 0, self.cells.ravel()[cells], 0))

    def statistics(
        self, values: Array, parents: Sequence[Array], weights: Floats | None = None
    ) -> Floats:
        counts = np.bincount(self.locate(values, parents) + 1, weights, self.cells.size + 1)
        return counts[1:].astype(np.float64, copy=False).reshape(self.cells.shape)

    def log_prior(self, prior: Prior) -> float:
        return prior.ess / self.cells.size * float(np.log(self.cells[self.cells > 0]).sum())

    @property
    def widest_row(self) -> int:
        """The most outcomes that a case can have."""
        return len(self.states)

    @property
    def statistics_size(self) -> int:
        return self.cells.size


def chained(stages: Sequence[Distribution]) -> Distribution:
    """The first distribution, with each of the others as the `initial` of the one before."""
    later: Distribution | None = None
    for each in reversed(stages):
        later = each if each.initial is later else attrs.evolve(each, initial=later)
    assert later is not None
    return later


def bind(distributions: Mapping[str, Distribution]) -> dict[str, Distribution]:
    """The distributions, with labels turned into codes wherever the states are known."""
    result = dict(distributions)
    waiting = [name for name, each in result.items() if _unbound_stages(each)]
    while waiting:
        variables = {name: each.variable(name) for name, each in result.items()}
        before = sum(_unbound_stages(result[name]) for name in waiting)
        for name in waiting:
            stages = result[name].stages()
            result[name] = chained([stage.distribution.bound(name, variables) for stage in stages])
        waiting = [name for name in waiting if _unbound_stages(result[name])]
        if sum(_unbound_stages(result[name]) for name in waiting) == before:
            break
    return result


def _unbound_stages(distribution: Distribution) -> int:
    return sum(stage.distribution.unbound for stage in distribution.stages())


def flat_index(columns: Sequence[Array], sizes: Sequence[int], count: int) -> Integers:
    """Each case's cell in a C-ordered array of shape `sizes`."""
    if not columns:
        return np.zeros(count, dtype=np.int64)
    try:
        return np.asarray(np.ravel_multi_index(tuple(columns), tuple(sizes)))
    except ValueError:
        raise DbnkitError("A case has a missing value, or a state that its table lacks.") from None


def spans(starts: Integers, stops: Integers) -> tuple[Integers, Integers]:
    """Every index from each start up to its stop, after the number of the span that it is in."""
    lengths = stops - starts
    span = np.repeat(np.arange(len(starts)), lengths)
    return span, np.arange(len(span)) + (stops - np.cumsum(lengths))[span]
