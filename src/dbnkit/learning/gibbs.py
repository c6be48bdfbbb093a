"""Drawing the missing cells of a dataset, each given its neighbours in the network.

Exact inference needs every combination of the missing cells in a few steps, and cannot do without
a continuous parent. This needs neither, so it suits any network that a search may find.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Self

import attrs
import numpy as np
from numpy.random import PCG64, Generator
from numpy.typing import ArrayLike

from dbnkit.counting.rows import places_by_key
from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data, changed, first_sequences, first_steps, parts_of
from dbnkit.data.static import observed
from dbnkit.data.summaries import Summary, summary_of
from dbnkit.data.variable import START
from dbnkit.data.vocabulary import state_counts
from dbnkit.distributions.base import Distribution
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask
from dbnkit.structure.node import Node

LogJoint = Callable[[Array], Floats]

_MOST_OPTIONS = 16


class _Gaps(NamedTuple):
    """What a part knows of an incomplete column as a whole."""

    before: Integers
    """For each dimension, the number of empty cells in the parts before this one."""
    margin: Integers | Summary
    """Of the full cells: each state's count, or else the mean and the variance."""


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Filled(Dataset):
    """A part of the data, with values in the cells that are empty in the `original`.

    A cell's random numbers depend on its place in the whole, and not on how that is sharded.
    """

    original: Dataset
    gaps: Mapping[str, _Gaps]
    first_step: int
    """The number of its first step in the whole."""

    def take(self, sequences: ArrayLike) -> Self:
        return attrs.evolve(super().take(sequences), original=self.original.take(sequences))

    def empty_cells(self, seed: Sequence[int]) -> Iterator[tuple[str, int, Integers, Floats]]:
        """Each variable and dimension, its empty entries, and a row of chances for each."""
        for name in filter(self.variables.__contains__, self.gaps):
            variable = self.variables[name]
            width = _MOST_OPTIONS if len(variable.states or ()) > _MOST_OPTIONS else 2
            for dimension, empty in enumerate(_empty(self.original.columns[name]).T):
                entries, bits = np.flatnonzero(empty), PCG64([*seed, dimension, *name.encode()])
                bits.advance(int(self.gaps[name].before[dimension]) * width)
                yield name, dimension, entries, Generator(bits).random((len(entries), width))

    def writable(self) -> Self:
        """A copy that has the incomplete columns to itself."""
        own = {name: self.columns[name].copy() for name in self.gaps.keys() & self.columns.keys()}
        return attrs.evolve(self, columns={**self.columns, **own})


def filled_at_random(data: Data, names: Sequence[str], rng: Generator) -> Data:
    """The data in `Filled` parts. These variables' empty cells are drawn from their margins."""
    parts, gaps = parts_of(data), [dict[str, _Gaps]() for _ in first_sequences(data)]
    for name in names:
        discrete = data.variables[name].discrete
        margin = state_counts(data, name) if discrete else summary_of(data, name)
        counts = np.array(list(parts.map(partial(_empty_counts, name))))
        for own, before in zip(gaps, counts.cumsum(axis=0) - counts, strict=True):
            own[name] = _Gaps(before, margin)
    fill = partial(_filled, int(rng.integers(2**63)))
    return changed(
        data, [partial(fill, *each) for each in zip(gaps, first_steps(data), strict=True)]
    )


def redrawn(network: Network, filled: Data, sweeps: int, rng: Generator) -> Data:
    """The data after some sweeps of Gibbs sampling over the cells that were empty."""
    return changed(filled, partial(_redrawn, network, sweeps, int(rng.integers(2**63))))


def repeated(filled: Data, copies: int) -> Data:
    """The data with so many copies of each sequence, which will be drawn apart."""
    return changed(filled, partial(_repeated, copies))


def _empty(column: Array) -> Mask:
    """By entry and dimension."""
    return ~observed(column).reshape(len(column), -1)


def _empty_counts(name: str, data: Dataset) -> Integers:
    return np.asarray(_empty(data.columns[name]).sum(axis=0))


def _filled(seed: int, gaps: Mapping[str, _Gaps], first_step: int, data: Dataset) -> Dataset:
    fields = {field.name: getattr(data, field.name) for field in attrs.fields(Dataset)}
    filled = Filled(**fields, original=data, gaps=gaps, first_step=first_step).writable()
    for name, dimension, entries, chances in filled.empty_cells([seed]):
        column, margin = filled.columns[name], gaps[name].margin
        if isinstance(margin, Summary):
            spread = np.sqrt(margin.variance[dimension])
            column[entries, dimension] = margin.mean[dimension] + spread * _normal(chances)
        elif margin.any():
            column[entries] = margin.cumsum().searchsorted(chances[:, 0] * margin.sum(), "right")
        else:
            column[entries] = 0
    return filled


def _redrawn(network: Network, sweeps: int, seed: int, filled: Dataset) -> Dataset:
    assert isinstance(filled, Filled)
    filled = filled.writable()
    sampler, period = _Sampler(network, filled), network.structure.lags + 1
    for sweep in range(sweeps):
        for name, dimension, entries, chances in filled.empty_cells([seed, sweep]):
            # Steps this far apart share no family, so they can be drawn together.
            static = filled.variables[name].static
            turns = np.zeros_like(entries) if static else filled.positions[entries] % period
            for _, cells in places_by_key(turns):
                sampler.draw(name, entries[cells], dimension, chances[cells])
    return filled


def _repeated(copies: int, filled: Dataset) -> Dataset:
    assert isinstance(filled, Filled)
    gaps = {name: each._replace(before=each.before * copies) for name, each in filled.gaps.items()}
    taken = filled.take(np.arange(filled.sequence_count).repeat(copies))
    return attrs.evolve(taken, gaps=gaps, first_step=filled.first_step * copies)


def _normal(chances: Floats) -> Floats:
    """Box and Muller's normal draw from each row's first two chances."""
    radii = np.sqrt(-2 * np.log1p(-chances[:, 0]))
    return np.asarray(radii * np.cos(2 * np.pi * chances[:, 1]))


class _Factor(NamedTuple):
    """Cases of one distribution in which the cells being drawn take part."""

    distribution: Distribution
    columns: list[Array]
    """The child, and then its parents."""
    member: int
    cells: Integers
    """Which of the cells each case holds as that member."""


class _Sampler:
    def __init__(self, network: Network, data: Filled) -> None:
        self.network, self.data = network, data
        self.sequences = np.repeat(np.arange(data.sequence_count), data.lengths)

    def draw(self, name: str, entries: Integers, dimension: int, chances: Floats) -> None:
        column, margin = self.data.columns[name], self.data.gaps[name].margin
        factors, current = list(self._factors(name, entries)), column[entries]

        def log_joint(values: Array) -> Floats:
            total = np.zeros(len(entries))
            for distribution, columns, member, cells in factors:
                columns[member] = values[cells]
                logs = distribution.log_prob(columns[0], columns[1:])
                total += np.bincount(cells, logs, minlength=len(entries))
            return total

        if isinstance(margin, Summary):
            shift = np.zeros(column.shape[1])
            shift[dimension] = np.sqrt(margin.variance[dimension]) or 1.0
            column[entries] = _number(log_joint, current, shift, chances)
        else:
            column[entries] = _label(log_joint, current, len(margin), chances)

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


def _label(log_joint: LogJoint, current: Array, size: int, chances: Floats) -> Array:
    """Of many states, only a random few compete with the current one in each sweep."""
    states = np.arange(min(size, _MOST_OPTIONS), dtype=current.dtype)
    options: Array = np.repeat(states[:, None], len(current), axis=1)
    if size > _MOST_OPTIONS:
        options[0], options[1:] = current, chances.T[1:] * size
    edges = np.logaddexp.accumulate([log_joint(option) for option in options])
    winners = (edges < edges[-1] + np.log1p(-chances[:, 0])).sum(axis=0)
    return np.asarray(options[winners, np.arange(len(current))])


def _number(log_joint: LogJoint, current: Array, shift: Floats, chances: Floats) -> Array:
    """The log density is a parabola in any one number, and three points fix it."""
    below, at, above = (log_joint(current + step * shift) for step in (-1, 0, 1))
    precision = 2 * at - below - above
    steps = (above - below) / 2 / precision + _normal(chances) / np.sqrt(precision)
    return np.asarray(current + steps[:, None] * shift)
