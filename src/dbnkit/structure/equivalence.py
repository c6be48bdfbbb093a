"""Structures that no data can tell apart, and the distance between two structures."""

from collections.abc import Iterable
from itertools import combinations
from typing import Protocol

import attrs

from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.structure.node import Arc
from dbnkit.structure.pattern import Pattern
from dbnkit.structure.structure import Structure


class Structured(Protocol):
    """A network, as far as its arcs go."""

    @property
    def structure(self) -> Structure: ...


@attrs.frozen
class Comparison:
    """How a second structure differs from a first. Arcs are spelled as the first has them."""

    kept: list[Arc]
    reversed: list[Arc]
    missing: list[Arc]
    """Only in the first."""
    extra: list[Arc]
    """Only in the second."""
    shd: int
    """The structural Hamming distance: pairs of variables that the equivalence classes join
    differently. An arc reversed to no effect on the distributions does not count."""

    def __str__(self) -> str:
        lines = []
        for kind in ("kept", "reversed", "missing", "extra"):
            arcs = getattr(self, kind)
            lines += [f"{kind.capitalize()}: {len(arcs)}", *(f"  {a} -> {b}" for a, b in arcs)]
        return "\n".join([*lines, f"Distance between the equivalence classes (SHD): {self.shd}"])


def as_structure(model: Structure | Structured) -> Structure:
    """A structure itself, or that of a network."""
    structure = getattr(model, "structure", model)
    if not isinstance(structure, Structure):
        raise DbnkitError(
            f"A structure or a network is needed, not {model!r}. Open a file with dbnkit.load."
        )
    return structure


def undecided_arcs(structure: Structure, known: Iterable[Arc] = ()) -> list[Arc]:
    """The arcs that an equivalent structure has the other way round.

    Time directs the arcs from earlier steps and from static to temporal variables. The directions
    of the `known` arcs are settled too.
    """
    arcs, static = structure.arcs, set(structure.static)
    pattern = Pattern(arcs)
    for child, parents in structure.parents.items():
        for parent in parents:
            if parent.lag or (parent.name in static and child not in static):
                pattern.direct(str(parent), child)
        for one, other in combinations(map(str, parents), 2) if len(parents) > 1 else ():
            if other not in pattern.neighbours[one]:
                pattern.direct(one, child)
                pattern.direct(other, child)
    for arc in set(known).intersection(arcs):
        pattern.direct(*arc)
    pattern.propagate()
    return [arc for arc in arcs if arc[0] in pattern.undirected[arc[1]]]


def cpdag(structure: Structure) -> set[Arc]:
    """The equivalence class: the arcs, with the undecided ones listed both ways."""
    return {*structure.arcs, *((child, parent) for parent, child in undecided_arcs(structure))}


def compare(first: Structure | Structured, second: Structure | Structured) -> Comparison:
    """The arcs of `first` that `second` keeps, reverses or misses, and those that it adds.

    Either may be a structure or a network. Arcs used only at a sequence's first step are left out.
    """
    first, second = as_structure(first), as_structure(second)
    if first.parents and second.parents and first.parents.keys().isdisjoint(second.parents):
        raise DbnkitError(
            f"The models share no variable: one has {listing(first.parents)}, the other "
            f"{listing(second.parents)}. Compare models of the same variables."
        )
    ours, theirs = set(first.arcs), set(second.arcs)
    return Comparison(
        kept=[arc for arc in first.arcs if arc in theirs],
        reversed=[arc for arc in first.arcs if arc[::-1] in theirs],
        missing=[arc for arc in first.arcs if theirs.isdisjoint((arc, arc[::-1]))],
        extra=[arc for arc in second.arcs if ours.isdisjoint((arc, arc[::-1]))],
        shd=len({frozenset(arc) for arc in cpdag(first) ^ cpdag(second)}),
    )
