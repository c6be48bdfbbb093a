"""The data as inference reads it: numbered contexts, cut into batches of whole sequences."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.inference.numbering import Numbering
from dbnkit.runtime.arrays import Array, Floats, Mask
from dbnkit.structure.node import Node

FEW_STATES = 64


class Context(NamedTuple):
    """The distinct combinations of some observed nodes, and which of them each step has."""

    columns: Mapping[Node, Array]
    size: int
    steps: Array


class Batch(NamedTuple):
    """Consecutive steps, and all that a graph reads at them."""

    start: int
    positions: Array
    ends: Mask
    contexts: Sequence[Array]
    vectors: Mapping[Node, Array]
    soft: Mapping[str, Floats]
    posteriors: Floats | None = None
    """The batch's rows of a larger result, if it is to be written there."""

    @property
    def size(self) -> int:
        return len(self.positions)

    @property
    def steps(self) -> slice:
        return slice(self.start, self.start + self.size)

    def cut(self, start: int, stop: int) -> "Batch":
        return self.take(slice(start, stop))._replace(start=self.start + start)

    def take(self, steps: slice | Array) -> "Batch":
        return Batch(
            self.start,
            self.positions[steps],
            self.ends[steps],
            [context[steps] for context in self.contexts],
            {node: column[steps] for node, column in self.vectors.items()},
            {name: evidence[steps] for name, evidence in self.soft.items()},
        )


def context_of(data: Dataset, nodes: tuple[Node, ...]) -> Context:
    if not nodes:
        return Context({}, 1, np.broadcast_to(np.uint8(0), data.step_count))
    if len(nodes) == 1 and not nodes[0].lag and data.variables[nodes[0].name].size <= FEW_STATES:
        return _own_codes(nodes[0], data.aligned(nodes[0]))
    numbering = Numbering([data.variables[node.name].size for node in nodes])
    steps = numbering.number([data.aligned(node) for node in nodes], data.step_count)
    columns = dict(zip(nodes, numbering.columns(), strict=True))
    return Context(columns, len(numbering), steps.astype(np.min_scalar_type(len(numbering))))


def _own_codes(node: Node, codes: Array) -> Context:
    """A context for every code in the column's range, which saves looking each step up."""
    low, high = int(codes.min()), int(codes.max())
    steps = codes.astype(np.uint8) - np.uint8(low % 256)
    return Context({node: np.arange(low, high + 1, dtype=np.int32)}, high + 1 - low, steps)


def whole_batch(
    data: Dataset, contexts: Iterable[Context], vectors: Iterable[Node], soft: Mapping[str, bool]
) -> Batch:
    """All the steps. `soft` tells for each variable with soft evidence whether it is static."""
    ends = np.zeros(data.step_count, dtype=bool)
    ends[data.offsets[1:] - 1] = True
    return Batch(
        0,
        data.positions,
        ends,
        [context.steps for context in contexts],
        {node: data.aligned(node) for node in vectors},
        {
            name: np.repeat(data.soft[name], data.lengths, axis=0) if static else data.soft[name]
            for name, static in soft.items()
        },
    )


def spans_of(data: Dataset, steps: int, kept: Mask | None) -> Iterator[tuple[int, int]]:
    """Stretches of about so many steps, which together hold the sequences that are kept."""
    starts = np.diff(data.offsets[:-1] // steps, prepend=-1) > 0
    if kept is not None:
        starts[1:] |= kept[1:] != kept[:-1]
    firsts = np.flatnonzero(starts)
    bounds = [*data.offsets[firsts].tolist(), data.step_count]
    for first, start, stop in zip(firsts, bounds, bounds[1:], strict=False):
        if kept is None or kept[first]:
            yield start, stop
