"""The arcs of a dynamic network."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Self

import attrs

from dbnkit.runtime.errors import DbnkitError, unknown_name
from dbnkit.structure.history import History
from dbnkit.structure.node import Arc, Node, as_nodes, longest_lag

Families = Mapping[str, tuple[Node, ...]]


def _as_families(families: Mapping[str, Iterable[str | Node]]) -> Families:
    return {name: as_nodes(parents) for name, parents in families.items()}


def _as_names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names)))


@attrs.frozen
class Structure:
    """Each variable's parents, the same at every step.

    `initial` gives the parents at a sequence's first step, for the variables where they are not
    simply the usual parents of lag zero.
    """

    parents: Families = attrs.field(converter=_as_families)
    static: tuple[str, ...] = attrs.field(default=(), converter=_as_names, kw_only=True)
    initial: Families = attrs.field(factory=dict, converter=_as_families, kw_only=True)
    history: History = attrs.field(factory=History, eq=False, repr=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        static = set(self.static)
        for child, parents in (*self.parents.items(), *self.initial.items()):
            self._check_family(child, parents, static)
        for child, parents in self.initial.items():
            if longest_lag(parents):
                raise DbnkitError(f"At the first step '{child}' cannot have an earlier parent.")
        topological_order(self.parents)
        if self.initial:
            topological_order(self.first_parents)

    @classmethod
    def from_arcs(
        cls, arcs: Iterable[Arc], variables: Iterable[str] = (), static: Iterable[str] = ()
    ) -> Self:
        """The structure with these arcs; `variables` adds those that have none."""
        parents: dict[str, list[Node]] = {name: [] for name in variables}
        for parent, child in map(as_nodes, arcs):
            if child.lag:
                raise DbnkitError(f"An arc must end at the present step, not at '{child}'.")
            parents.setdefault(parent.name, [])
            parents.setdefault(child.name, []).append(parent)
        return cls(parents, static=static)

    @property
    def arcs(self) -> list[Arc]:
        return _arcs(self.parents)

    @property
    def initial_arcs(self) -> list[Arc]:
        """The arcs at a sequence's first step."""
        return _arcs(self.first_parents)

    @property
    def first_parents(self) -> Families:
        """Every variable's parents at a sequence's first step."""
        return {
            name: self.initial.get(name, tuple(node for node in parents if not node.lag))
            for name, parents in self.parents.items()
        }

    @property
    def lags(self) -> int:
        """How many steps back the longest arc reaches."""
        return max(map(longest_lag, self.parents.values()), default=0)

    def with_history(self, history: History) -> Self:
        """A copy with this record. The arcs are not checked again."""
        changed = copy(self)
        object.__setattr__(changed, "history", history)
        return changed

    def _check_family(self, child: str, parents: tuple[Node, ...], static: set[str]) -> None:
        if child not in self.parents:
            raise unknown_name("variable", child, self.parents)
        if len(set(parents)) < len(parents):
            raise DbnkitError(f"'{child}' lists a parent twice. List each once.")
        for parent in parents:
            if parent.name not in self.parents:
                raise unknown_name("variable", parent.name, self.parents, "the network")
            if parent.name in static and parent.lag:
                raise DbnkitError(
                    f"'{parent.name}' is static, so it has no earlier value. "
                    f"Write '{parent.name} -> {child}'."
                )
            if child in static and parent.name not in static:
                raise DbnkitError(
                    f"'{child}' is static, so '{parent}', which changes from step to step, "
                    "cannot be its parent. Reverse or remove the arc."
                )


def topological_order(families: Families) -> list[str]:
    """The variables, each after its parents in the same step."""
    children: dict[str, list[str]] = {}
    waiting: dict[str, int] = {}
    for name, parents in families.items():
        waiting[name] = 0
        for parent, lag in parents:
            if not lag:
                waiting[name] += 1
                waiting.setdefault(parent, 0)
                children.setdefault(parent, []).append(name)
    order = [name for name, count in waiting.items() if not count]
    for name in order:
        for child in children.get(name, ()):
            waiting[child] -= 1
            if not waiting[child]:
                order.append(child)
    if len(order) < len(waiting):
        cycle = " -> ".join(_cycle(families, set(order)))
        raise DbnkitError(f"The arcs form a cycle: {cycle}. Remove one of them.")
    return order


def _cycle(families: Families, ordered: set[str]) -> list[str]:
    """Every variable that could not be ordered has such a parent, so going back must repeat one."""
    path = [next(name for name in families if name not in ordered)]
    while path[-1] not in path[:-1]:
        path.append(next(n for n, lag in families[path[-1]] if not lag and n not in ordered))
    return path[path.index(path[-1]) :][::-1]


def _arcs(families: Families) -> list[Arc]:
    return [(str(parent), child) for child, parents in families.items() for parent in parents]
