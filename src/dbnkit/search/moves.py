"""A graph that changes an arc at a time, with the gain of every move kept up to date."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from dbnkit.runtime.arrays import Floats, Integers, Mask
from dbnkit.runtime.kernels import kernel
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
        self.gains = np.empty(problem.rules.allowed.shape)
        self.arcs = np.zeros(self.gains.shape, dtype=np.bool_)
        self._lists = np.empty(self.gains.shape, dtype=np.int64)
        self._counts = np.zeros(problem.size, dtype=np.int64)
        self._children: list[set[int]] = [set() for _ in problem.candidates.nodes]
        # What each child can gain at most by a change, and by a reversal. Most are spared a scan.
        self._bounds = np.empty((problem.size, 2))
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
            self._bounds[pair[0]] = np.inf
        return Move(*found) if found[1] >= 0 else None

    def make(self, move: Move) -> None:
        self._toggle(move.child, move.parent)
        if move.reverse:
            self._toggle(move.parent, move.child)

    def _toggle(self, child: int, parent: int) -> None:
        self.parents[child] = toggled(self.parents[child], parent)
        self.arcs[child, parent] = False
        self._children[parent].discard(child)
        if parent < self.problem.size:  # The opposite arc may have become possible.
            self._bounds[parent] = np.inf
        self._refresh(child)

    def _refresh(self, child: int) -> None:
        parents = self.parents[child]
        self.gains[child], self._counts[child] = self._gains_of(child, parents), len(parents)
        self._bounds[child] = np.inf
        for other in self._children[child]:
            self._bounds[other, 1] = np.inf
        for index, parent in enumerate(parents):
            self.arcs[child, parent], self._lists[child, index] = True, parent
            self._children[parent].add(child)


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
        if bounds[child, 0] > best + tolerance:
            bound = -np.inf
            for parent in range(gains.shape[1]):
                gain = gains[child, parent]
                if gain <= min(bound, best + tolerance) or (parent < size and arcs[parent, child]):
                    continue
                safe = arcs[child, parent] or parent >= size
                if gain > best + tolerance and (
                    safe or not _reaches(child, parent, lists, counts, room)
                ):
                    best, best_child, best_parent = gain, child, parent
                bound = max(bound, gain)
            bounds[child, 0] = bound
    for child in range(size - 1, -1, -1):
        if bounds[child, 1] <= best + tolerance:
            continue
        bounds[child, 1] = -np.inf
        for index in range(counts[child]):
            parent = lists[child, index]
            if parent < size:
                gain = gains[child, parent] + gains[parent, child]
                bounds[child, 1] = max(bounds[child, 1], gain)
                if gain > best + tolerance and not _reaches(parent, child, lists, counts, room):
                    best, best_child, best_parent, reverse = gain, child, parent, True
    return best, best_child, best_parent, reverse
