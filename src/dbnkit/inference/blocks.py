"""Continuous parents with gaps, integrated out within a step.

Gaussians that are linear in one another are, given their other parents, one Gaussian with a full
covariance. A missing parent is then only a missing dimension.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import Variable, empty_column
from dbnkit.distributions.base import Distribution, chained, flat_index
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.input import Input
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.structure.node import Node

# Every combination of a block's discrete parents is scored at every step.
MOST_ROWS = 1_000


class _Member(NamedTuple):
    """Where one variable's Gaussian lies in a block's."""

    gaussian: Gaussian
    rows: Integers
    """Its row, for each of the block's."""
    reads: Integers
    """Its continuous parents' places among the block's inputs and then dimensions."""
    own: slice


@attrs.frozen(eq=False, slots=False)
class _Stage:
    """A block's equations at one position of a sequence."""

    network: Network
    names: Sequence[str]
    position: int

    @cached_property
    def outer(self) -> list[Node]:
        """The parents from outside the block."""
        nodes = (node for name in self.names for node in self._gaussian(name).parents)
        return [node for node in dict.fromkeys(nodes) if node.lag or node.name not in self.names]

    @cached_property
    def sizes(self) -> dict[Node, int]:
        variables = self.network.variables
        return {node: variables[node.name].size for node in self.outer if self._discrete(node)}

    @cached_property
    def joint(self) -> Gaussian:
        mean, weights, noise = self._equations
        size, shape = mean.shape[1], tuple(self.sizes.values())
        spread = np.linalg.inv(np.eye(size) - weights[..., -size:])
        slopes = (spread @ weights[..., :-size]).reshape(*shape, size, weights.shape[2] - size)
        return Gaussian(
            (spread @ mean[..., None]).reshape(*shape, size),
            (spread @ noise @ spread.swapaxes(1, 2)).reshape(*shape, size, size),
            weights=slopes if slopes.size else None,
            parents=self.outer,
            static=self.network.variables[self.names[0]].static,
        )

    def statistics(self, joint_statistics: Floats) -> Iterator[Floats]:
        """Each member's share of the joint Gaussian's statistics."""
        weights = self._equations[1]
        count, size, width = weights.shape
        grams = joint_statistics.reshape(count, 1 + width, 1 + width)
        # The joint's statistics are of (1, inputs, residuals). These maps are linear in that.
        values = np.tile(np.eye(1 + width), (count, 1, 1))
        values[:, -size:, 0] = self.joint.row_means
        if self.joint.weights is not None:
            values[:, -size:, 1:-size] = self.joint.weights.reshape(count, size, -1)
        residuals = np.zeros((count, size, 1 + width))
        residuals[..., -size:] = np.eye(size) - weights[..., -size:]
        for gaussian, rows, reads, own in self._members:
            linear = np.concatenate([values[:, [0, *(1 + reads)]], residuals[:, own]], axis=1)
            total = np.zeros((len(gaussian.row_means), linear.shape[1], linear.shape[1]))
            np.add.at(total, rows, linear @ grams @ linear.swapaxes(1, 2))
            yield gaussian.statistics_of_products(total)

    @cached_property
    def _equations(self) -> tuple[Floats, Floats, Floats]:
        """For each row: the intercepts, the weights of inputs and dimensions, and the noise."""
        count, size = math.prod(self.sizes.values()), self._members[-1].own.stop
        mean, noise = np.zeros((count, size)), np.zeros((count, size, size))
        weights = np.zeros((count, size, sum(map(len, self._places.values()))))
        for gaussian, rows, reads, own in self._members:
            mean[:, own] = gaussian.row_means[rows]
            noise[:, own, own] = [gaussian.covariance(row) for row in rows]
            if gaussian.weights is not None:
                weights[:, own, reads] = gaussian.weights.reshape(
                    -1, own.stop - own.start, len(reads)
                )[rows]
        return mean, weights, noise

    @cached_property
    def _places(self) -> dict[Node, range]:
        nodes = [*(each for each in self.outer if each not in self.sizes), *map(Node, self.names)]
        ends = np.cumsum([0, *(self.network.variables[node.name].dimensions for node in nodes)])
        return {node: range(ends[at], ends[at + 1]) for at, node in enumerate(nodes)}

    @cached_property
    def _members(self) -> list[_Member]:
        count = math.prod(self.sizes.values())
        grid = np.indices(tuple(self.sizes.values())).reshape(len(self.sizes), count)
        codes = dict(zip(self.sizes, grid, strict=True))
        members, start = [], 0
        for name in self.names:
            gaussian = self._gaussian(name)
            assert isinstance(gaussian, Gaussian)
            chosen = [codes[node] for node in gaussian.parents if node in codes]
            reads = [at for node in gaussian.parents for at in self._places.get(node, ())]
            rows, stop = flat_index(chosen, gaussian.shape[:-1], count), start + gaussian.shape[-1]
            members.append(_Member(gaussian, rows, np.array(reads, dtype=int), slice(start, stop)))
            start = stop
        return members

    def _gaussian(self, name: str) -> Distribution:
        return self.network[name].at(self.position)

    def _discrete(self, node: Node) -> bool:
        return self.network.variables[node.name].discrete


@attrs.frozen
class Block:
    """Continuous variables as one, called `name`. Those that others read stay on as `inputs`."""

    name: str
    members: tuple[str, ...]
    inputs: tuple[str, ...]

    def joined(self, network: Network) -> Network:
        """The network with one distribution for all the members."""
        kept = {name: network[name] for name in network if name not in self.members}
        for variable in map(network.variable, self.inputs):
            kept[variable.name] = Input(dimensions=variable.dimensions, static=variable.static)
        kept[self.name] = chained([stage.joint for stage in _stages(network, self.members)])
        return attrs.evolve(network, distributions=kept)

    def with_column(self, network: Network, data: Dataset) -> Dataset:
        """The data with the members side by side in one more column."""
        variables = [network.variables[name] for name in self.members]
        static = variables[0].static
        count = data.sequence_count if static else data.step_count
        column = np.hstack([data.columns.get(v.name, empty_column(v, count)) for v in variables])
        variable = Variable(self.name, static=static, dimensions=column.shape[1])
        return data.with_column(variable, column)

    def values(self, network: Network, found: Mapping[str, Array]) -> dict[str, Array]:
        """Each member's means, if the block's were found."""
        if self.name not in found:
            return {}
        ends = np.cumsum([network.variables[name].dimensions for name in self.members])
        return dict(zip(self.members, np.hsplit(found[self.name], ends[:-1]), strict=True))

    def statistics(self, network: Network, joint: Sequence[Floats]) -> dict[str, list[Floats]]:
        """The statistics of each stage of each member, from those of the block's stages."""
        stages = {name: list(network[name].stages()) for name in self.members}
        totals = {
            name: [np.zeros(each.distribution.statistics_size) for each in own]
            for name, own in stages.items()
        }
        for stage, statistics in zip(_stages(network, self.members), joint, strict=True):
            for name, share in zip(self.members, stage.statistics(statistics), strict=True):
                totals[name][sum(each.first > stage.position for each in stages[name])] += share
        return totals


def blocks_of(network: Network, has_gaps: Callable[[str], bool]) -> list[Block]:
    """The groups of Gaussians in which a parent has gaps, where joining them is exact."""
    variables = network.variables
    modelled = [
        name
        for name in network
        if not variables[name].discrete and not isinstance(network[name], Input)
    ]
    groups = {name: {name} for name in modelled}
    within, across = set(), set()
    for child in modelled:
        for parent, lag in _parents(network[child]):
            if parent not in groups:
                continue
            if lag or variables[parent].static != variables[child].static:
                across.add(parent)
            else:
                within.add(parent)
                group = groups[parent] | groups[child]
                groups |= dict.fromkeys(group, group)
    needed = (groups[name] for name in modelled if name in within and has_gaps(name))
    blocks = []
    for names in dict.fromkeys(tuple(filter(group.__contains__, modelled)) for group in needed):
        inputs = tuple(name for name in names if name in across)
        if not any(map(has_gaps, inputs)) and _can_join(network, names):
            blocks.append(Block(f"({', '.join(names)})", names, inputs))
    return blocks


def _parents(distribution: Distribution) -> set[Node]:
    return {node for stage in distribution.stages() for node in stage.distribution.parents}


def _stages(network: Network, names: Sequence[str]) -> list[_Stage]:
    firsts = {stage.first for name in names for stage in network[name].stages()}
    return [_Stage(network, names, first) for first in sorted(firsts, reverse=True)]


def _can_join(network: Network, names: Sequence[str]) -> bool:
    own = (stage.distribution for name in names for stage in network[name].stages())
    return all(isinstance(each, Gaussian) for each in own) and all(
        math.prod(stage.sizes.values()) <= MOST_ROWS for stage in _stages(network, names)
    )
