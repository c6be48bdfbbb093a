"""What the user demands of a structure, and the rules that a search gets from it."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

import attrs
import numpy as np

from dbnkit.runtime.arrays import Mask
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.structure.candidates import Candidates, Graph, Parents
from dbnkit.structure.node import Arc, Node, as_node
from dbnkit.structure.structure import topological_order

ANY, ANY_LAG = "*", "[*]"
_ARROW = re.compile(r"\s*(?:-+>|→)\s*")

Arcs = Iterable[str | Arc]


def as_arc(arc: str | Arc) -> Arc:
    """The parent and child of `"a -> b"` or `("a", "b")`."""
    ends = _ARROW.split(arc.strip()) if isinstance(arc, str) else [str(end) for end in arc]
    if len(ends) != 2 or not all(ends):
        raise DbnkitError(f"{arc!r} is not an arc. Write one as 'a -> b' or 'a[-1] -> b'.")
    return ends[0], ends[1]


def as_arcs(arcs: Arcs) -> tuple[Arc, ...]:
    """Several arcs; a lone string is one arc."""
    return tuple(map(as_arc, [arcs] if isinstance(arcs, str) else arcs))


@attrs.frozen(kw_only=True)
class Constraints:
    """Demands, by name. In a forbidden arc `*` is any node and `a[*]` is `a` at any step."""

    require: tuple[Arc, ...] = attrs.field(default=(), converter=as_arcs)
    forbid: tuple[Arc, ...] = attrs.field(default=(), converter=as_arcs)
    permit: tuple[Arc, ...] = attrs.field(default=(), converter=as_arcs)
    """Arcs out of the word that the search may take, although by default it may not."""
    one_of: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Children, each with nodes of which at least one must be its parent."""
    max_parents: int | None = None
    start: tuple[Arc, ...] = attrs.field(default=(), converter=as_arcs)
    log_odds: Mapping[Arc, float] = attrs.field(factory=dict)
    """What an arc's presence adds to the log prior of a structure."""
    other_log_odds: float = 0.0
    """The same for every arc that `log_odds` does not list."""


@attrs.frozen(eq=False, slots=False)
class Rules:
    """Constraints in numbers. Only acyclicity is left to the search."""

    allowed: Mask
    """Whether each variable (row) may have each node (column) as a parent."""
    required: Graph
    one_of: tuple[tuple[frozenset[int], ...], ...]
    max_parents: int

    @cached_property
    def _rows(self) -> list[Mask]:
        return list(self.allowed)

    @cached_property
    def _allows(self) -> list[Callable[[int], int]]:
        """Each child's row of `allowed`, in a form that is far quicker to look into."""
        return [row.tobytes().__getitem__ for row in self._rows]

    def admits(self, child: int, parents: Parents) -> bool:
        required, choices = self.required[child], self.one_of[child]
        return (
            len(parents) <= self.max_parents
            and all(map(self._allows[child], parents))
            and (not required or set(parents).issuperset(required))
            and not (choices and any(choice.isdisjoint(parents) for choice in choices))
        )

    def changeable(self, child: int, parents: Parents) -> Mask:
        """The nodes that may be added to these parents, or taken from them. It may be shared."""
        if len(parents) < self.max_parents and not (self.required[child] or self.one_of[child]):
            return self._rows[child]
        free: Mask = self.allowed[child].copy()
        if len(parents) >= self.max_parents:
            free[:] = False
        for parent in parents:
            free[parent] = parent not in self.required[child]
        for choice in self.one_of[child]:
            if len(chosen := choice.intersection(parents)) == 1:
                free[min(chosen)] = False
        return free


def rules_for(candidates: Candidates, constraints: Constraints) -> Rules:
    """The rules that always hold together with the user's, unless they contradict each other."""
    limit = len(candidates.nodes) if constraints.max_parents is None else constraints.max_parents
    if limit < 0:
        raise DbnkitError(f"The most parents that a variable may have cannot be {limit}.")
    allowed = _possible(candidates)
    permitted = [_matching(candidates, arc) for arc in constraints.permit]
    if candidates.word is not None or len(set(candidates.levels)) > 1:
        usual = _usual(candidates)
        for entries in permitted:
            usual[entries] = True
        allowed &= usual
    for arc in constraints.forbid:
        allowed[_matching(candidates, arc)] = False
    required = _required(candidates, constraints, limit)
    one_of: list[tuple[frozenset[int], ...]] = [()] * len(required)
    for child, parents in enumerate(required):
        for parent in parents:
            allowed[child, parent] = True
    for name, nodes in constraints.one_of:
        child = child_number(candidates, name)
        choice = frozenset(node for node in candidates.parents(nodes) if allowed[child, node])
        if not choice:
            raise DbnkitError(
                f"'{name}' must have a parent among {listing(nodes) or 'no variables'}, but all "
                "those arcs are forbidden or impossible. Drop one of the two demands."
            )
        one_of[child] += (choice,)
    return Rules(allowed, required, tuple(one_of), limit)


def child_number(candidates: Candidates, name: str) -> int:
    if as_node(name).lag:
        raise DbnkitError(
            f"An arc cannot end at '{name}': the arcs are the same at every step, and none comes "
            "from the future. End it at the present step, as in 'a[-1] -> b'."
        )
    return candidates.number(name)


def check_possible(candidates: Candidates, arcs: Iterable[Arc], demand: str) -> None:
    """Refuse the arcs that no network can hold."""
    possible = _possible(candidates)
    for parent, child in arcs:
        if not possible[child_number(candidates, child), candidates.number(parent)]:
            reason = _why_impossible(candidates, as_node(parent), child)
            raise DbnkitError(f"The arc '{parent} -> {child}' {demand}, but {reason}")


def _having(candidates: Candidates, names: Iterable[str | None]) -> Mask:
    chosen = set(names)
    return np.array([node.name in chosen for node in candidates.nodes])


def _possible(candidates: Candidates) -> Mask:
    """The arcs that a network can hold."""
    count = len(candidates.names)
    possible: Mask = np.arange(count)[:, None] != np.arange(len(candidates.nodes))
    for kind, may_be_child in ((candidates.static, False), (candidates.continuous, True)):
        if kind:
            members = _having(candidates, kind) == may_be_child
            possible[np.ix_(~members[:count], members)] = False
    if candidates.inputs:
        inputs = _having(candidates, candidates.inputs)[:count]
        possible[inputs] = False
        present = np.arange(len(candidates.nodes)) < count
        wrong_step = present != _having(candidates, candidates.summaries)
        possible[:, _having(candidates, candidates.inputs) & wrong_step] = False
    return possible


def _usual(candidates: Candidates) -> Mask:
    """The arcs that are searched unasked: none from the word to its context, or up a level."""
    count, levels = len(candidates.names), np.frombuffer(bytes(candidates.node_levels), np.int8)
    usual: Mask = levels[:count, None] >= levels
    if candidates.word is not None:
        others = ~_having(candidates, [candidates.word])[:count]
        usual[np.ix_(others, _having(candidates, [candidates.word, *candidates.inputs]))] = False
    return usual


def _matching(candidates: Candidates, arc: Arc) -> tuple[int | slice, int | slice | Mask]:
    """The entries of `Rules.allowed` that an arc with wildcards stands for."""
    parent, child = arc
    children = slice(None) if child == ANY else child_number(candidates, child)
    if parent == ANY:
        return children, slice(None)
    node = as_node(parent.removesuffix(ANY_LAG))
    candidates.number(node if node.name in candidates.static else node.name)
    if parent.endswith(ANY_LAG):
        return children, _having(candidates, [node.name])
    return children, candidates.numbers.get(node, slice(0))


def _required(candidates: Candidates, constraints: Constraints, limit: int) -> Graph:
    if not constraints.require:
        return ((),) * len(candidates.names)
    families: dict[str, tuple[Node, ...]] = dict.fromkeys(candidates.names, ())
    check_possible(candidates, constraints.require, "is required")
    for parent, child in dict.fromkeys(constraints.require):
        families[child] += (as_node(parent),)
        if len(families[child]) > limit:
            raise DbnkitError(
                f"'{child}' is required to have the parents {listing(families[child])}, but the "
                f"most allowed is {limit}. Raise the limit or require fewer."
            )
    # A wildcard leaves room for exceptions: forbid '* -> b' and require 'a -> b'.
    if clashes := set(constraints.require) & set(constraints.forbid):
        arcs = listing(" -> ".join(arc) for arc in sorted(clashes))
        raise DbnkitError(f"The arc {arcs} is both required and forbidden. Drop one demand.")
    try:
        topological_order(families)
    except DbnkitError as error:
        raise DbnkitError(f"The required arcs cannot all hold. {error}") from None
    return candidates.graph(families)


def _why_impossible(candidates: Candidates, parent: Node, child: str) -> str:
    if parent == Node(child):
        return f"it is a cycle. The step before is '{child}[-1]'."
    if child in candidates.static and parent.name not in candidates.static:
        return f"'{child}' is static and '{parent}' changes from step to step. Reverse the arc."
    if parent.name in candidates.continuous and child not in candidates.continuous:
        return f"the discrete '{child}' cannot have a continuous parent. Reverse the arc."
    return "a variable derived from the word has no parents, and is one only at earlier steps."
