"""The score of a given structure."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from dbnkit.counting.columns import has_words
from dbnkit.data.shards import Data
from dbnkit.learning.options import Options
from dbnkit.scores.base import FamilyScore
from dbnkit.structure.node import Node, longest_lag
from dbnkit.structure.structure import Structure


class Scores(NamedTuple):
    """A structure's score in nats, and each variable's share. Higher is better."""

    total: float
    nodes: Mapping[str, float]


def score_complete(
    structure: Structure, data: Data, options: Options, whole: FamilyScore | None = None
) -> Scores:
    """Every step counts once, under the family that a fitted network would use for it.

    `whole` is a score over all the steps, if there is one already.
    """
    whole = whole or options.scorer(data, structure.lags, 0)
    candidates = whole.candidates
    scorers: dict[tuple[int, int | None], FamilyScore] = {}
    nodes = {}
    for name, family in structure.parents.items():
        if name in candidates.inputs:
            continue
        child, parents = candidates.number(name), candidates.parents(family)
        plain = name not in structure.initial and not longest_lag(family)
        if plain or has_words(data) or whole.costly(child)[list(parents)].any():
            nodes[name] = whole(child, parents)
            continue
        nodes[name] = 0.0
        for members, first, stop in _stages(family, structure.initial.get(name)):
            if first < data.lengths.max():
                if (first, stop) not in scorers:
                    scorers[first, stop] = options.scorer(data, candidates.lags, first, stop)
                nodes[name] += scorers[first, stop](child, candidates.parents(members))
    return Scores(math.fsum(nodes.values()), nodes)


def _stages(
    family: tuple[Node, ...], initial: tuple[Node, ...] | None
) -> Iterator[tuple[tuple[Node, ...], int, int | None]]:
    """The parents, and the positions that they govern, from late to early."""
    stop = None
    while lag := longest_lag(family):
        yield family, lag, stop
        family, stop = tuple(node for node in family if node.lag < lag), lag
    if initial is not None and stop != 1:
        yield family, 1, stop
        stop = 1
    yield family if initial is None else initial, 0, stop
