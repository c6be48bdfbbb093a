"""A plan as the list of operations that the forward kernel runs."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from dbnkit.inference.evidence import Evidence
from dbnkit.inference.layout import (
    COMBINE,
    GATHER,
    LEFT,
    LINK,
    LOOK_UP,
    MIX,
    OPEN,
    OPERATION_WIDTH,
    PUSH,
    RIGHT,
    SCORE,
    SUM,
)
from dbnkit.inference.plan import Phase, Stop
from dbnkit.runtime.arrays import Array
from dbnkit.structure.node import Node

Operation = tuple[int, ...]
AS_ASKED = -1
"""The mode of a table that sums, maximises or draws as the query does."""


def program(
    phases: Sequence[Phase],
    tables: Mapping[Stop, int],
    contexts: Sequence[tuple[Node, ...]],
    evidence: Evidence,
) -> tuple[Array, Array]:
    """The operations and the phases of a circuit."""
    context_numbers = {nodes: number for number, nodes in enumerate(contexts)}

    def steps(stop: Stop) -> Iterator[Operation | Stop]:
        table = tables[stop]
        if stop.scores is not None:
            scorer = evidence.scorers[table]
            yield SCORE if scorer.direct else LOOK_UP, table, *scorer.arguments
            return
        context, out = context_numbers[stop.moves[0].context], tables[stop.target or stop]
        mode = SUM if stop.summed else AS_ASKED
        if _is_mixture(stop) and (scorer := evidence.scorers[tables[stop.links[0]]]).direct:
            yield MIX, table, *scorer.arguments, mode
        yield PUSH if stop.target else OPEN, table, context, out
        sides = [RIGHT] if stop.target else [LEFT, RIGHT]
        for side, link in zip(sides, stop.links, strict=False):
            yield LINK, table, side, tables[link]
            yield link
            yield GATHER, table, side, bool(stop.target)
        used = sum(sides[: len(stop.links)]) + LEFT * bool(stop.target)
        yield COMBINE, table, out, used, mode

    operations: list[Operation] = []
    bounds = []
    for phase in phases:
        start = len(operations)
        waiting: list[Operation | Stop] = list(reversed(phase.layers))
        while waiting:
            if isinstance(item := waiting.pop(), Stop):
                waiting += reversed(list(steps(item)))
            else:
                operations.append((*item, *[0] * (OPERATION_WIDTH - len(item))))
        bounds.append((start, len(operations), tables[phase.exit]))
    return np.array(operations, dtype=np.int64), np.array(bounds, dtype=np.int64)


def _is_mixture(stop: Stop) -> bool:
    """Whether it is a sum that reports nothing, and in which each arc has a Gaussian of its own."""
    if stop.target or stop.labels or stop.moves[0].context or len(stop.links) != 1:
        return False
    factor, members = stop.links[0].scores, {*stop.scope, stop.moves[0].variable}
    if factor is None or len(factor.leaves) != 1:
        return False
    # A switch's states may share one branch, and their arcs would overrun the room for terms.
    return members == {*factor.unknown} <= {*factor.leaves[0].parents}
