"""What a forecast adds to filtering: empty steps, and means that depend on forecast values."""

from collections.abc import Mapping

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import empty_column
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.structure.node import Node


def extended(network: Network, data: Dataset, steps: int) -> Dataset:
    """The data with so many empty steps after each sequence."""
    offsets = data.offsets + steps * np.arange(len(data.offsets))
    past = np.repeat(offsets[:-1], data.lengths) + data.positions

    def padded(name: str, values: Array, blank: Array) -> Array:
        if network.variables[name].static:
            return values
        longer = np.repeat(blank.astype(values.dtype), offsets[-1], axis=0)
        longer[past] = values
        return longer

    columns = {
        name: padded(name, column, empty_column(data.variables[name], 1))
        for name, column in data.columns.items()
    }
    soft = {name: padded(name, each, np.ones_like(each[:1])) for name, each in data.soft.items()}
    return attrs.evolve(data, columns=columns, offsets=offsets, soft=soft, times=None, rows=None)


def carry_means(
    network: Network, data: Dataset, means: Mapping[str, Array], steps: Integers
) -> None:
    """Fill in the means at these steps that are linear in other means.

    That is exact only where the discrete parents are known, so the others stay NaN.
    """
    sequences = np.searchsorted(data.offsets, steps, side="right") - 1

    def parent(node: Node, chosen: Integers) -> Array:
        if node.name in means:
            return means[node.name][steps[chosen] - node.lag]
        variable = network.variables[node.name]
        if node.name not in data.columns:
            return empty_column(variable, len(chosen))
        return data.columns[node.name][
            sequences[chosen] if variable.static else steps[chosen] - node.lag
        ]

    def fill(name: str) -> int:
        gaps, filled = np.flatnonzero(np.isnan(means[name][steps]).any(axis=1)), 0
        for distribution, first, stop in network[name].stages():
            positions = data.positions[steps[gaps]]
            chosen = gaps[(positions >= first) & (positions < (stop or np.inf))]
            columns = [parent(node, chosen) for node in distribution.parents]
            known = [
                each >= 0 if each.ndim == 1 else ~np.isnan(each).any(axis=1) for each in columns
            ]
            ready = np.flatnonzero(np.logical_and.reduce([chosen >= 0, *known]))
            for leaf, cases, parents in distribution.routes(
                [each[ready] for each in columns], len(ready)
            ):
                gaussian = distribution.leaves()[leaf]
                assert isinstance(gaussian, Gaussian)
                means[name][steps[chosen[ready[cases]]]] = gaussian.means(parents, len(cases))
                filled += len(cases)
        return filled

    while sum(map(fill, means)):
        pass
