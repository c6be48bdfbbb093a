"""Switching parents: some parents choose which distribution, with which other parents, applies."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self

import attrs
import numpy as np

from dbnkit.data.variable import Label, Variable, as_states, empty_column
from dbnkit.distributions.base import Distribution, Prior, Route
from dbnkit.distributions.sparse import Deterministic
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.errors import DbnkitError
from dbnkit.structure.node import Node, as_nodes


@attrs.frozen(eq=False, init=False)
class Switching(Distribution):
    """A distribution for each state of the parents `by`, with parents of its own.

    `Switching({"dry": Table(...), "wet": Table(..., parents=["tyres"])}, by="road")`. States
    that map to the same object share its parameters. In place of the mapping, `branches` may be
    a list, and `by` a Deterministic that gives the position in it.
    """

    branches: tuple[Distribution, ...]
    by: Deterministic
    states: tuple[Label, ...] = attrs.field(default=(), converter=as_states, kw_only=True)
    parents: tuple[Node, ...] = attrs.field(init=False)

    def __init__(
        self,
        branches: Mapping[Any, Distribution] | Sequence[Distribution],
        by: Deterministic | Iterable[str | Node],
        states: int | Iterable[Label] = (),
        **common: Any,
    ) -> None:
        if isinstance(branches, Mapping) and not isinstance(by, Deterministic):
            distinct = list({id(branch): branch for branch in branches.values()}.values())
            position = {id(branch): index for index, branch in enumerate(distinct)}
            rule = {labels: position[id(branch)] for labels, branch in branches.items()}
            branches, by = distinct, Deterministic(rule, parents=as_nodes(by))
        if not branches or not all(isinstance(branch, Distribution) for branch in branches):
            raise DbnkitError("A Switching needs a distribution for each state of its switch.")
        if not isinstance(by, Deterministic) or by.states != tuple(range(len(by.states))):
            raise DbnkitError("Give a Switching a mapping from its switch's states to branches.")
        self.__attrs_init__(tuple(branches), by, states=states, **common)
        nodes = [node for part in (by, *branches) for node in part.parents]
        object.__setattr__(self, "parents", tuple(dict.fromkeys(nodes)))

    @property
    def blank(self) -> bool:
        return self.by.blank or any(branch.blank for branch in self.branches)

    @property
    def unbound(self) -> bool:
        return self.by.unbound or any(branch.unbound for branch in self.branches)

    @property
    def parameter_count(self) -> int:
        return sum(branch.parameter_count for branch in self.branches)

    @property
    def statistics_size(self) -> int:
        return sum(branch.statistics_size for branch in self.branches)

    def variable(self, name: str) -> Variable:
        """Without `states`, the variable is that of the first branch to know most about it."""
        if self.states:
            return Variable(name, self.states, static=self.static)
        variables = (branch.variable(name) for branch in self.branches)
        return attrs.evolve(max(variables, key=_detail), static=self.static)

    def bound(self, name: str, variables: Mapping[str, Variable]) -> Self:
        switch = f"the switch of {name}"
        by = self.by.bound(switch, {**variables, switch: self.by.variable(switch)})
        branches = [branch.bound(name, variables) for branch in self.branches]
        return attrs.evolve(self, branches=branches, by=by)

    def check(self, variable: Variable, parents: Sequence[Variable]) -> None:
        choice = Variable(variable.name, tuple(range(len(self.branches))))
        self.by.check(choice, self._pick(self.by, parents))
        for branch in self.branches:
            if branch.initial or branch.backs_off:
                raise DbnkitError(
                    f"A branch of '{variable.name}' cannot back off or have an `initial`. "
                    "Give the `initial` to the Switching itself."
                )
            own = branch.variable(variable.name)
            named = _detail(own)[0] > 1 and not branch.blank
            if own.discrete != variable.discrete or (named and own.states != variable.states):
                raise DbnkitError(f"The branches of '{variable.name}' must have the same states.")
            branch.check(variable, self._pick(branch, parents))

    def shaped(self, variable: Variable, parents: Sequence[Variable]) -> Self:
        def filled(part: Any, child: Variable) -> Any:
            return part.shaped(child, self._pick(part, parents)) if part.blank else part

        branches = [filled(branch, variable) for branch in self.branches]
        by = filled(self.by, self.by.variable(variable.name))
        return attrs.evolve(self, branches=branches, by=by)

    def leaves(self) -> tuple[Distribution, ...]:
        return tuple(leaf for branch in self.branches for leaf in branch.leaves())

    def with_leaves(self, leaves: Sequence[Distribution]) -> Self:
        rest = iter(leaves)
        branches = [
            branch.with_leaves(list(islice(rest, len(branch.leaves())))) for branch in self.branches
        ]
        return attrs.evolve(self, branches=branches)

    def routes(self, parents: Sequence[Array], count: int) -> Iterator[Route]:
        choices = self.by.apply(self._pick(self.by, parents), count)
        order = np.argsort(choices, kind="stable")
        starts = np.searchsorted(choices[order], np.arange(len(self.branches) + 1))
        first_leaf = 0
        for index, branch in enumerate(self.branches):
            if (cases := order[starts[index] : starts[index + 1]]).size:
                columns = [column[cases] for column in self._pick(branch, parents)]
                for route in branch.routes(columns, len(cases)):
                    yield Route(first_leaf + route.leaf, cases[route.cases], route.parents)
            first_leaf += len(branch.leaves())

    def log_prob(self, values: Array, parents: Sequence[Array]) -> Floats:
        leaves, result = self.leaves(), np.full(len(values), -np.inf)
        for leaf, cases, columns in self.routes(parents, len(values)):
            result[cases] = leaves[leaf].log_prob(values[cases], columns)
        return result

    def sample(self, parents: Sequence[Array], count: int, rng: np.random.Generator) -> Array:
        leaves, result = self.leaves(), empty_column(self.variable(""), count)
        for leaf, cases, columns in self.routes(parents, count):
            result[cases] = leaves[leaf].sample(columns, len(cases), rng)
        return result

    def statistics(
        self, values: Array, parents: Sequence[Array], weights: Floats | None = None
    ) -> Floats:
        leaves = self.leaves()
        parts = [np.zeros(leaf.statistics_size) for leaf in leaves]
        for leaf, cases, columns in self.routes(parents, len(values)):
            shares = None if weights is None else weights[cases]
            parts[leaf] += leaves[leaf].statistics(values[cases], columns, shares).ravel()
        return np.concatenate(parts)

    def update(self, statistics: Floats, prior: Prior) -> Self:
        return self.with_leaves(
            [
                leaf if leaf.frozen else leaf.update(part, prior)
                for leaf, part in by_leaf(self, statistics)
            ]
        )

    def _pick(self, part: Distribution, per_parent: Sequence[Any]) -> list[Any]:
        """Of something for each of this distribution's parents, that for the part's."""
        return [per_parent[self.parents.index(node)] for node in part.parents]


def by_leaf(distribution: Distribution, statistics: Floats) -> list[tuple[Distribution, Floats]]:
    """Each leaf with its share of the distribution's statistics."""
    leaves = distribution.leaves()
    ends = np.cumsum([leaf.statistics_size for leaf in leaves])
    return list(zip(leaves, np.split(statistics.ravel(), ends[:-1]), strict=True))


def _detail(variable: Variable) -> tuple[int, int]:
    """2 for named states, 1 for numbered ones, 0 if the data is to tell; and then the size."""
    if not variable.discrete:
        return 0, variable.dimensions
    return bool(variable.labels) + (variable.labels != tuple(range(variable.size))), variable.size
