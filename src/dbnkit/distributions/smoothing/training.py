"""Counting a path, of whichever kind, on cases."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import START
from dbnkit.distributions.smoothing.adapted import AdaptedPath
from dbnkit.distributions.smoothing.cache import CACHE_NODE, Cache
from dbnkit.distributions.smoothing.discounts import Smoothing, smooth
from dbnkit.distributions.smoothing.path import BackoffPath, FittedPath, fit_path
from dbnkit.runtime.arrays import Array
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.workers import Workers
from dbnkit.structure.node import Node

Component = FittedPath | Cache | AdaptedPath


class Training(NamedTuple):
    """A child's values, and the columns that its paths need."""

    values: Array
    columns: Mapping[Node, Array]
    size: int
    smoothing: Smoothing
    has_cache: bool
    gated: bool
    workers: Workers = 1
    """Those that share the counting of one path."""

    def fit(self, path: BackoffPath) -> Component:
        if not self.has_cache or CACHE_NODE not in path.parents:
            return self._counted(path)
        if path.through is None:
            return Cache(self.size)
        return AdaptedPath(self._counted(BackoffPath(path.parents[:-1], path.through)))

    def _counted(self, path: BackoffPath) -> FittedPath:
        smoothed = partial(smooth, smoothing=self.smoothing, gated=self.gated, workers=self.workers)
        return fit_path(path, self.values, self.columns, self.size, smoothed)


def needed_nodes(paths: Iterable[BackoffPath]) -> list[Node]:
    """The columns that counting these paths needs."""
    nodes: dict[Node, None] = {}
    for path in paths:
        nodes |= dict.fromkeys([*path.parents, *([Node(path.through)] if path.through else [])])
    return list(nodes)


def case_column(data: Dataset, child: str, node: Node) -> Array:
    """The node's value beside each entry of the child's column, in as few bytes as hold it."""
    variable = data.variable(node.name)
    if not variable.discrete:
        raise DbnkitError(f"'{child}' backs off, so it cannot depend on the continuous '{node}'.")
    column = data.columns[node.name] if data.variable(child).static else data.aligned(node)
    return column.astype(np.min_scalar_type(min(START, -variable.size)), copy=False)
