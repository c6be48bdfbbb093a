"""How much each arc matters, by the best measure that a network has."""

import math
from typing import NamedTuple

import numpy as np

from dbnkit.distributions.table import Table
from dbnkit.network.network import Network
from dbnkit.structure.node import Arc


class Strengths(NamedTuple):
    """Weights from 0 to 1 for the arcs that have one, and what they measure."""

    weights: dict[Arc, float]
    measure: str


def arc_strengths(network: Network) -> Strengths:
    search = network.history.search
    if search and search.confidence:
        return Strengths(dict(search.confidence), "confidence")
    if search and search.gain:
        gains = {arc: math.log1p(max(g, 0)) for arc, g in search.gain.items() if math.isfinite(g)}
        largest = max(gains.values(), default=0) or 1
        return Strengths(
            {arc: (gain / largest) ** 2 for arc, gain in gains.items()}, "score gained"
        )
    return Strengths(table_influences(network), "influence on the table")


def table_influences(network: Network) -> dict[Arc, float]:
    """How far a parent moves its child's table: mean total variation, as a share of the most."""
    influences = {}
    for child, table in network.distributions.items():
        if isinstance(table, Table) and not table.blank:
            for axis, parent in enumerate(table.parents):
                spread = np.abs(table.cells - table.cells.mean(axis=axis, keepdims=True))
                most = 1 - 1 / max(min(table.cells.shape[axis], table.cells.shape[-1]), 2)
                influences[str(parent), child] = float(spread.sum(axis=-1).mean() / 2 / most)
    return influences
