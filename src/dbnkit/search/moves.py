"""A graph that changes an arc at a time, with the gain of every move kept up to date."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from dbnkit.runtime.arrays import Floats, Integers, Mask
from dbnkit.runtime.kernels import kernel, lean_kernel
from dbnkit.search.problem import Problem
from dbnkit.structure.candidates import Graph, Parents, toggled


class Move(NamedTuple):
    """Add the arc, or take it away if it is there and, if `reverse`, add its opposite."""

    gain: float
    child: int
    parent: int
    reverse: bool


class Walk:
    """`gains_of` stands in for `Problem.gains`, to leave some moves out."""

    def __init__(
        self,
        problem: Problem,
        graph: Graph,
        gains_of: Callable[[int, Parents], Floats] | None = None,
    ) -> None:
        self.problem, self.parents, self._gains_of = problem, list(graph), gains_of or problem.gains
        self.gains = np.array([self._gains_of(*family) for family in enumerate(graph)])
        self.arcs = np.zeros(self.gains.shape, dtype=np.bool_)
        # Each child's parents, and lastly their number.
        self._lists = np.zeros((problem.size, self.gains.shape[1] + 1), dtype=np.int64)
        # What each child can gain at most by a change, and by a reversal. Most are spared a scan.
        self._bounds = np.full((problem.size, 2), np.inf)
        for child, parents in enumerate(graph):
            for parent in parents:
                flip(child, parent, self.arcs, self._lists, self._bounds)

    @property
    def graph(self) -> Graph:
        return tuple(self.parents)

    def best_move(self) -> Move | None:
        """The best move that makes no cycle.

        Of tied moves it is the one whose child comes last, and then whose parent comes first.
        """
        found = best_move(self.gains, self.arcs, self._lists, self._bounds, self.problem.tolerance)
        return Move(*found) if found[1] >= 0 else None

    def best_move_but(self, barred: Iterable[Move]) -> Move | None:
        """The best move that touches none of the arcs of the `barred` moves."""
        pairs = [(move.child, move.parent) for move in barred]
        pairs += [(parent, child) for child, parent in pairs if parent < self.problem.size]
        hidden = {pair: self.gains[pair] for pair in pairs}
        for pair in hidden:
            self.gains[pair] = -np.inf
        move = self.best_move()
        for pair, gain in hidden.items():
            self.gains[pair] = gain
            self._bounds[pair[0]] = np.inf
        return move

    def make(self, move: Move) -> None:
        self._toggle(move.child, move.parent)
        if move.reverse:
            self._toggle(move.parent, move.child)

    def _toggle(self, child: int, parent: int) -> None:
        parents = self.parents[child] = toggled(self.parents[child], parent)
        self.gains[child] = self._gains_of(child, parents)
        flip(child, parent, self.arcs, self._lists, self._bounds)


@lean_kernel
def flip(child: int, parent: int, arcs: Mask, lists: Integers, bounds: Floats) -> None:
    """Add or remove an arc, and drop the bounds that this may have raised."""
    arcs[child, parent] = not arcs[child, parent]
    count = 0
    for node in range(arcs.shape[1]):
        lists[child, count] = node
        count += arcs[child, node]
    lists[child, -1] = count
    for other in range(len(arcs)):
        if other in (child, parent):  # The opposite arc may have become possible.
            bounds[other, 0] = bounds[other, 1] = np.inf
        elif arcs[other, child]:
            bounds[other, 1] = np.inf


@lean_kernel
def _reaches(source: int, target: int, lists: Integers, room: Integers) -> bool:
    """Whether a path of two or more arcs leads from `source` to `target`."""
    seen, waiting = room[0], room[1]
    for variable in range(len(seen)):
        seen[variable] = 0
    waiting[0], length = target, 1
    while length:
        length -= 1
        variable = waiting[length]
        for parent in lists[variable, : lists[variable, -1]]:
            if parent == source:
                if variable != target:
                    return True
            elif parent < len(seen) and not seen[parent]:
                seen[parent], waiting[length] = 1, parent
                length += 1
    return False


@kernel
def best_move(
    gains: Floats, arcs: Mask, lists: Integers, bounds: Floats, tolerance: float
) -> tuple[float, int, int, bool]:
    size = len(gains)
    room = np.empty((2, size), np.int64)
    best, best_child, best_parent, reverse = -np.inf, -1, -1, False
    for child in range(size - 1, -1, -1):
        if bounds[child, 0] > best + tolerance:
            bound = -np.inf
            for parent in range(gains.shape[1]):
                gain = gains[child, parent]
                if gain <= min(bound, best + tolerance) or (parent < size and arcs[parent, child]):
                    continue
                safe = arcs[child, parent] or parent >= size
                if gain > best + tolerance and (safe or not _reaches(child, parent, lists, room)):
                    best, best_child, best_parent = gain, child, parent
                bound = max(bound, gain)
            bounds[child, 0] = bound
    for child in range(size - 1, -1, -1):
        if bounds[child, 1] <= best + tolerance:
            continue
        bounds[child, 1] = -np.inf
        for index in range(lists[child, -1]):
            parent = lists[child, index]
            if parent < size:
                gain = gains[child, parent] + gains[parent, child]
                bounds[child, 1] = max(bounds[child, 1], gain)
                if gain > best + tolerance and not _reaches(parent, child, lists, room):
                    best, best_child, best_parent, reverse = gain, child, parent, True
    return best, best_child, best_parent, reverse
