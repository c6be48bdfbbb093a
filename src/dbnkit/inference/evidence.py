"""The factors whose values follow the data from step to step: Gaussians and soft evidence."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from dbnkit.counting.rows import places_by_key
from dbnkit.data.variable import Variable
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.normal import LOG_TWO_PI
from dbnkit.inference.batches import Batch
from dbnkit.inference.factors import Factor
from dbnkit.inference.lanes import BYTES
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.structure.node import Node


class Uses(NamedTuple):
    """The posterior of some of a factor's scores at some steps."""

    steps: Integers
    keys: Integers
    weights: Floats

    def take(self, chosen: Array) -> "Uses":
        return Uses(self.steps[chosen], self.keys[chosen], self.weights[chosen])


class Scorer(NamedTuple):
    """One factor, with the `width` columns from `column` of each step's values.

    If it is `direct`, those hold the observation, and the kernel scores only the Gaussians that it
    needs, from their packed rows at `base`. Otherwise they hold every score.
    """

    factor: Factor
    gaussians: Sequence[Gaussian]
    inputs: Sequence[Sequence[Node]]
    direct: bool
    column: int
    width: int
    base: int
    first: int
    """How many Gaussians the direct scorers before it have."""

    @property
    def arguments(self) -> tuple[int, int, int, int]:
        """Those of the operation that reads this factor's scores."""
        return self.column, self.base, self.width, self.first

    def fill(self, values: Array, batch: Batch) -> None:
        own = batch.vectors[self.factor.child].T if self.direct else self.scores(batch)
        values[self.column : self.column + len(own), : batch.size] = own

    def scores(self, batch: Batch) -> Floats:
        """The log of each of the factor's scores, as a row of steps."""
        if not self.gaussians:
            with np.errstate(divide="ignore"):
                return np.log(batch.soft[self.factor.name].T)
        last = np.inf if self.factor.stop is None else self.factor.stop
        steps = np.flatnonzero((batch.positions >= self.factor.first) & (batch.positions < last))
        observed = np.asarray(batch.vectors[self.factor.child][steps], dtype=np.float64)
        scores = np.zeros((self.width, batch.size))
        rows = iter(scores)
        for index, gaussian in enumerate(self.gaussians):
            inputs = self._inputs(index, batch)[steps]
            for row in range(len(gaussian.row_means)):
                next(rows)[steps] = gaussian.row_log_prob(row, observed, inputs)
        return scores

    def rows(self, packed: Array) -> Array:
        """A direct scorer's share of the packed Gaussians."""
        count, size = sum(len(each.row_means) for each in self.gaussians), 3 * self.width + 1
        return packed[self.base : self.base + count * size].reshape(count, size)

    def add_statistics(self, batch: Batch, uses: Uses, total: Floats | None) -> Floats:
        ends = np.cumsum([gaussian.statistics_size for gaussian in self.gaussians])
        total = np.zeros(ends[-1]) if total is None else total
        parts, observed = np.split(total, ends[:-1]), batch.vectors[self.factor.child]
        for index, own in self._by_gaussian(uses):
            inputs = self._inputs(index, batch)
            self.gaussians[index].add_statistics(parts[index], observed, inputs, *own)
        return total

    def add_expectations(self, batch: Batch, uses: Uses, means: Floats) -> None:
        """Add the share of these uses to the means of the steps at which a value is missing."""
        observed = batch.vectors[self.factor.child]
        missing = np.flatnonzero(np.isnan(observed[uses.steps]).any(axis=1))
        for index, own in self._by_gaussian(uses.take(missing)):
            inputs = self._inputs(index, batch)
            for row, chosen in places_by_key(own.keys):
                steps = own.steps[chosen]
                expected = self.gaussians[index].row_expectation(
                    row, observed[steps], inputs[steps]
                )
                means[steps] += own.weights[chosen, None] * expected

    def _by_gaussian(self, uses: Uses) -> Iterator[tuple[int, Uses]]:
        if len(self.gaussians) == 1:
            yield 0, uses
            return
        start = 0
        for index, gaussian in enumerate(self.gaussians):
            stop = start + len(gaussian.row_means)
            own = uses.take((uses.keys >= start) & (uses.keys < stop))
            yield index, own._replace(keys=own.keys - start)
            start = stop

    def _inputs(self, index: int, batch: Batch) -> Array:
        columns = (batch.vectors[node] for node in self.inputs[index])
        return np.hstack([np.empty((batch.size, 0)), *columns])


class Evidence(NamedTuple):
    """The scorers by the number of their table, and the packed rows of the direct ones."""

    scorers: Mapping[int, Scorer]
    packed: Array
    width: int
    packed_count: int

    @classmethod
    def of(cls, tables: Mapping[int, Factor], network: Network) -> Self:
        scorers: dict[Factor, Scorer] = {}
        packed, column, count = [np.empty(0)], 0, 0
        for factor in dict.fromkeys(tables.values()):
            gaussians = [each for each in factor.leaves_in(network) if isinstance(each, Gaussian)]
            inputs = [continuous(each.parents, network.variables) for each in gaussians]
            variable, base = network.variables[factor.name], sum(map(len, packed))
            direct = bool(gaussians) and all(each.plain for each in gaussians)
            if direct:
                width = variable.dimensions + variable.dimensions % 2
                packed += [_packed(each, width) for each in gaussians]
            else:
                width = sum(len(each.row_means) for each in gaussians) or variable.size
            scorers[factor] = Scorer(factor, gaussians, inputs, direct, column, width, base, count)
            count += direct * sum(len(each.row_means) for each in gaussians)
            column += width
        by_table = {table: scorers[factor] for table, factor in tables.items()}
        return cls(by_table, np.concatenate(packed), column, count)

    @property
    def distinct(self) -> list[Scorer]:
        """Each factor's scorer once, though several phases may have a table for it."""
        return list({scorer.column: scorer for scorer in self.scorers.values()}.values())

    def values(self, batch: Batch) -> Array:
        """A row of steps for each column, as the scorers lay them out, and a block of zeros."""
        # Rows that are an odd number of cache lines long do not evict each other.
        line = BYTES // self.packed.itemsize
        values = np.zeros((self.width, ((batch.size // line + 2) | 1) * line), self.packed.dtype)
        for scorer in self.distinct:
            scorer.fill(values, batch)
        return values

    def uses(self, listed: Array, weights: Floats) -> Iterator[tuple[Scorer, Uses]]:
        """The backward pass's list, by factor."""
        uses, distinct = Uses(listed[1], listed[2], weights), self.distinct
        if len(distinct) == 1:
            yield distinct[0], uses
            return
        columns = np.zeros(max(self.scorers, default=0) + 1, dtype=np.int64)
        columns[list(self.scorers)] = [scorer.column for scorer in self.scorers.values()]
        by_column = {scorer.column: scorer for scorer in distinct}
        for column, chosen in places_by_key(columns[listed[0]]):
            yield by_column[column], uses.take(chosen)


def continuous(nodes: Sequence[Node], variables: Mapping[str, Variable]) -> list[Node]:
    return [node for node in nodes if not variables[node.name].discrete]


def _packed(gaussian: Gaussian, width: int) -> Floats:
    """For each row and dimension: the mean, half the precision and the log density at the mean.

    The sum of those logs ends the row.
    """
    count, size = gaussian.row_means.shape
    variances, parts = gaussian.row_variances, np.zeros((3, count, width))
    parts[:, :, :size] = (
        gaussian.row_means,
        0.5 / variances,
        -0.5 * (np.log(variances) + LOG_TWO_PI),
    )
    return np.column_stack([*parts, parts[2].sum(axis=1)]).ravel()
