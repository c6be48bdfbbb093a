"""Drawing the missing cells of a dataset, each given its neighbours in the network.

Exact inference needs every combination of the missing cells in a few steps, and cannot do without
a continuous parent. This needs neither, so it suits any network that a search may find.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import START
from dbnkit.distributions.base import Distribution
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask, least
from dbnkit.structure.node import Node

Gaps = Mapping[str, Mask]
"""Where each incomplete column is empty."""

_MOST_OPTIONS = 16


def find_gaps(data: Dataset) -> Gaps:
    gaps = {}
    for name, column in data.columns.items():
        if not data.variables[name].discrete:
            if np.isnan(least(column)):
                gaps[name] = np.isnan(column)
        elif least(column) < 0:
            gaps[name] = column < 0
    return gaps


def filled_at_random(data: Dataset, gaps: Gaps, rng: np.random.Generator) -> Dataset:
    """Each empty cell takes the value of some full cell of its column."""
    columns = dict(data.columns)
    for name, empty in gaps.items():
        columns[name] = columns[name].copy()
        by_dimension = columns[name].reshape(len(empty), -1).T
        for values, lacking in zip(by_dimension, empty.reshape(len(empty), -1).T, strict=True):
            known = values[~lacking]
            values[lacking] = rng.choice(known, lacking.sum()) if known.size else 0
    return attrs.evolve(data, columns=columns)


class _Factor(NamedTuple):
    """Cases of one distribution in which the cells being drawn take part."""

    distribution: Distribution
    columns: list[Array]
    """The child, and then its parents."""
    member: int
    cells: Integers
    """Which of the cells each case holds as that member."""


def redrawn(
    network: Network, data: Dataset, gaps: Gaps, sweeps: int, rng: np.random.Generator
) -> Dataset:
    """The filled `data` after some sweeps of Gibbs sampling over its `gaps`."""
    data = attrs.evolve(data, columns={**data.columns, **{n: data.columns[n].copy() for n in gaps}})
    sampler = _Sampler(network, data, rng)
    period = network.structure.lags + 1
    for _ in range(sweeps):
        for name, empty in gaps.items():
            for dimension, lacking in enumerate(empty.reshape(len(empty), -1).T):
                entries = np.flatnonzero(lacking)
                # Steps this far apart share no family, so they can be drawn together.
                turns = entries % (1 if data.variables[name].static else period)
                for turn in np.unique(turns):
                    sampler.draw(name, entries[turns == turn], dimension)
    return data


class _Sampler:
    def __init__(self, network: Network, data: Dataset, rng: np.random.Generator) -> None:
        self.network, self.data, self.rng = network, data, rng
        self.sequences = np.repeat(np.arange(data.sequence_count), data.lengths)

    def draw(self, name: str, entries: Integers, dimension: int) -> None:
        column, variable = self.data.columns[name], self.data.variables[name]
        factors, current = list(self._factors(name, entries)), column[entries]

        def log_joint(values: Array) -> Floats:
            total = np.zeros(len(entries))
            for distribution, columns, member, cells in factors:
                columns[member] = values[cells]
                logs = distribution.log_prob(columns[0], columns[1:])
                total += np.bincount(cells, logs, minlength=len(entries))
            return total

        if variable.discrete:
            column[entries] = self._label(log_joint, current, variable.size)
        else:
            shift = np.zeros(column.shape[1])
            shift[dimension] = column[:, dimension].std() or 1.0
            column[entries] = self._number(log_joint, current, shift)

    def _label(self, log_joint: Callable[[Array], Floats], current: Array, size: int) -> Array:
        """Of many states, only a random few compete with the current one in each sweep."""
        states = np.arange(min(size, _MOST_OPTIONS), dtype=current.dtype)
        options: Array = np.repeat(states[:, None], len(current), axis=1)
        if size > _MOST_OPTIONS:
            options[0], options[1:] = current, self.rng.integers(size, size=options[1:].shape)
        logs = np.array([log_joint(option) for option in options])
        winners = (logs + self.rng.gumbel(size=logs.shape)).argmax(axis=0)
        return np.asarray(options[winners, np.arange(len(current))])

    def _number(self, log_joint: Callable[[Array], Floats], current: Array, shift: Floats) -> Array:
        """The log density is a parabola in any one number, and three points fix it."""
        below, at, above = (log_joint(current + step * shift) for step in (-1, 0, 1))
        precision = 2 * at - below - above
        steps = (above - below) / 2 / precision + self.rng.normal(size=len(at)) / np.sqrt(precision)
        return np.asarray(current + steps[:, None] * shift)

    def _factors(self, name: str, entries: Integers) -> Iterator[_Factor]:
        for child, family in self.network.distributions.items():
            for distribution, first, stop in family.stages():
                members = Node(child), *distribution.parents
                for member, node in enumerate(members):
                    if node.name != name:
                        continue
                    if family.static:
                        columns = [self.data.columns[each.name][entries] for each in members]
                        yield _Factor(distribution, columns, member, np.arange(len(entries)))
                        continue
                    steps, cells = self._steps(node, entries)
                    positions = self.data.positions[steps]
                    inside = (positions >= max(first, node.lag)) & (positions < (stop or np.inf))
                    if inside.any():
                        columns = [self._at(each, steps[inside]) for each in members]
                        yield _Factor(distribution, columns, member, cells[inside])

    def _steps(self, node: Node, entries: Integers) -> tuple[Integers, Integers]:
        """The steps at which the node may be one of these entries, and which one."""
        if self.data.variables[node.name].static:
            cell_of = np.full(self.data.sequence_count, -1)
            cell_of[entries] = np.arange(len(entries))
            steps = np.flatnonzero(cell_of[self.sequences] >= 0)
            return steps, cell_of[self.sequences[steps]]
        cells = np.flatnonzero(entries + node.lag < self.data.step_count)
        return entries[cells] + node.lag, cells

    def _at(self, node: Node, steps: Integers) -> Array:
        column, variable = self.data.columns[node.name], self.data.variables[node.name]
        if variable.static:
            return column[self.sequences[steps]]
        values: Array = column[np.maximum(steps - node.lag, 0)]
        if variable.discrete:
            values[self.data.positions[steps] < node.lag] = START
        return values
