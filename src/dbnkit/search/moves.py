"""A graph that changes an arc at a time, with the gain of every move kept up to date."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dbnkit.runtime.arrays import Floats, Integers, Mask
from dbnkit.runtime.kernels import kernel
from dbnkit.search.problem import Problem
from dbnkit.structure.candidates import Graph, toggled


class Move(NamedTuple):
    """Add the arc, or take it away if it is there and, if `reverse`, add its opposite."""

    gain: float
    child: int
    parent: int
    reverse: bool


class Walk:
    def __init__(self, problem: Problem, graph: Graph, *, frugal: bool = False) -> None:
        self.problem, self.frugal, self.parents = problem, frugal, list(graph)
        self.gains = np.empty(problem.rules.allowed.shape)
        self.arcs = np.zeros(self.gains.shape, dtype=np.bool_)
        # Each child's parents, and the best gain of its row, which spares most rows a scan.
        self._lists = np.empty(self.gains.shape, dtype=np.int32)
        self._counts = np.zeros(problem.size, dtype=np.int64)
        self._bounds = np.empty(problem.size)
        for child in range(problem.size):
            self._refresh(child)

    @property
    def graph(self) -> Graph:
        return tuple(self.parents)

    def best_move(self, barred: Iterable[Move] = ()) -> Move | None:
        """The best move that makes no cycle and touches none of the arcs of the `barred` moves.

        Of tied moves it is the one whose child comes last, and then whose parent comes first.
        """
        hidden = {(move.child, move.parent): 0.0 for move in barred}
        for child, parent in list(hidden):
            hidden[child, parent] = self.gains[child, parent]
            if parent < self.problem.size:
                hidden[parent, child] = self.gains[parent, child]
        for pair in hidden:
            self.gains[pair] = -np.inf
        tolerance = self.problem.tolerance
        found = _best_move(
            self.gains, self.arcs, self._lists, self._counts, self._bounds, tolerance
        )
        for pair, gain in hidden.items():
            self.gains[pair] = gain
        return Move(*found) if found[1] >= 0 else None

    def make(self, move: Move) -> None:
        self._toggle(move.child, move.parent)
        if move.reverse:
            self._toggle(move.parent, move.child)

    def _toggle(self, child: int, parent: int) -> None:
        self.parents[child] = toggled(self.parents[child], parent)
        self.arcs[child, parent] = False
        self._refresh(child)

    def _refresh(self, child: int) -> None:
        parents = self.parents[child]
        self.gains[child] = gains = self.problem.gains(child, parents, frugal=self.frugal)
        self._bounds[child], self._counts[child] = gains[gains.argmax()], len(parents)
        for index, parent in enumerate(parents):
            self.arcs[child, parent], self._lists[child, index] = True, parent


@kernel
def _reaches(source: int, target: int, lists: Integers, counts: Integers, room: Integers) -> bool:
    """Whether a path of two or more arcs leads from `source` to `target`."""
    seen, waiting = room[0], room[1]
    for variable in range(len(seen)):
        seen[variable] = 0
    waiting[0], length = target, 1
    while length:
        length -= 1
        variable = waiting[length]
        for parent in lists[variable, : counts[variable]]:
            if parent == source:
                if variable != target:
                    return True
            elif parent < len(seen) and not seen[parent]:
                seen[parent], waiting[length] = 1, parent
                length += 1
    return False


@kernel
def _best_move(
    gains: Floats, arcs: Mask, lists: Integers, counts: Integers, bounds: Floats, tolerance: float
) -> tuple[float, int, int, bool]:
    size = len(gains)
    room = np.empty((2, size), np.int64)
    best, best_child, best_parent, reverse = -np.inf, -1, -1, False
    for child in range(size - 1, -1, -1):
        if bounds[child] > best + tolerance:
            for parent in range(gains.shape[1]):
                if gains[child, parent] > best + tolerance and (
                    arcs[child, parent]
                    or parent >= size
                    or not (arcs[parent, child] or _reaches(child, parent, lists, counts, room))
                ):
                    best, best_child, best_parent = gains[child, parent], child, parent
    for child in range(size - 1, -1, -1):
        for index in range(counts[child]):
            parent = np.int64(lists[child, index])
            if parent < size:
                gain = gains[child, parent] + gains[parent, child]
                if gain > best + tolerance and not _reaches(parent, child, lists, counts, room):
                    best, best_child, best_parent, reverse = gain, child, parent, True
    return best, best_child, best_parent, reverse
