"""Applying a plan's moves to many assignments at once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dbnkit.data.variable import MISSING, START, Variable
from dbnkit.distributions.base import Distribution, Outcomes, Route, Tabular
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.inference.factors import Factor
from dbnkit.inference.numbering import Growing
from dbnkit.inference.plan import Move
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.structure.node import Node

CERTAIN = 0
"""The cell whose weight is one."""


class Rows(NamedTuple):
    """Assignments, each with the row that it came from and the cell of its weight."""

    columns: Mapping[Node, Array]
    origin: Integers
    cell: Integers

    @property
    def size(self) -> int:
        return len(self.origin)

    def take(self, rows: Integers) -> "Rows":
        columns = {node: column[rows] for node, column in self.columns.items()}
        return Rows(columns, self.origin[rows], self.cell[rows])


class Weights:
    """The log weights that arcs index: every table's cells, then those that no table holds."""

    def __init__(self, factors: Sequence[Factor], variables: Mapping[str, Variable]) -> None:
        self.variables = variables
        self.logs = Growing(np.float64)
        self.logs.append(0, 1)
        self._starts = {
            factor: [self.logs.append(0, leaf.statistics_size) for leaf in factor.leaves]
            for factor in factors
            if not factor.scored
        }
        self.cell_count = self.logs.size

    def load(self, network: Network) -> None:
        """Take the parameters of a network with the same structure."""
        for factor, starts in self._starts.items():
            for start, leaf in zip(starts, factor.leaves_in(network), strict=True):
                if isinstance(leaf, Tabular):
                    cells = self.logs.buffer[start : start + leaf.cells.size]
                    chances = leaf.cells.ravel()
                    cells.fill(-np.inf)  # The log of zero is many times slower than any other.
                    np.log(chances, out=cells, where=chances != 0)

    def statistics(self, counts: Floats) -> dict[Factor, Floats]:
        """Each factor's share of the counts of all cells."""
        return {
            factor: counts[starts[0] : starts[-1] + factor.leaves[-1].statistics_size]
            for factor, starts in self._starts.items()
        }

    def apply(self, move: Move, rows: Rows) -> Rows:
        """The assignments that the move turns `rows` into, in the same order."""
        if move.variable is not None:
            rows = self._branch(move.variable, move.factor, rows)
        elif move.factor is not None:
            rows = self._weigh(move.factor, rows)
        return rows

    def score_keys(self, factor: Factor, rows: Rows) -> Integers:
        """Which of a scored factor's Gaussians or states each row needs, or -1 for none."""
        if factor.distribution is None:
            return rows.columns[factor.child]
        keys = np.full(rows.size, -1, dtype=np.int32)
        gaussians = [leaf for leaf in factor.leaves if isinstance(leaf, Gaussian)]
        starts = np.cumsum([0, *(len(leaf.row_means) for leaf in gaussians)])
        for leaf, cases, parents in self._routes(factor, rows):
            keys[cases] = starts[leaf] + gaussians[leaf].rows(parents, len(cases))
        return keys

    def _branch(self, variable: Node, factor: Factor | None, rows: Rows) -> Rows:
        if variable in rows.columns:
            # The data gives the value, except where it is missing.
            missing = rows.columns[variable] <= MISSING
            seen = self.apply(Move(None, factor), rows.take(np.flatnonzero(~missing)))
            others = {node: each for node, each in rows.columns.items() if node != variable}
            unseen = rows._replace(columns=others).take(np.flatnonzero(missing))
            return _merged(seen, self._branch(variable, factor, unseen))
        if factor and factor.child == variable and all(map(_tabular, factor.leaves)):
            case, value, cell = self._outcomes(factor, rows)
            rows = rows.take(case)
            cell = rows.cell if factor.deterministic else cell
            return Rows({**rows.columns, variable: value}, rows.origin, cell)
        size = self.variables[variable.name].size
        case, value = np.divmod(np.arange(rows.size * size), size)
        rows = rows.take(case)
        rows = rows._replace(columns={**rows.columns, variable: value})
        return self.apply(Move(None, factor), rows)

    def _outcomes(self, factor: Factor, rows: Rows) -> Outcomes:
        found = [Outcomes(*np.empty((3, 0), dtype=np.int64))]
        for index, cases, parents in self._routes(factor, rows):
            leaf = factor.leaves[index]
            assert isinstance(leaf, Tabular)
            case, value, cell = leaf.outcomes(parents, len(cases))
            found.append(Outcomes(cases[case], value, cell + self._starts[factor][index]))
        if len(found) <= 2:
            return found[-1]
        case, value, cell = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(case, kind="stable")
        return Outcomes(case[order], value[order], cell[order])

    def _weigh(self, factor: Factor, rows: Rows) -> Rows:
        cells, values = np.full(rows.size, -1), rows.columns[factor.child]
        for index, cases, parents in self._routes(factor, rows):
            leaf = factor.leaves[index]
            if isinstance(leaf, Tabular):
                cell = leaf.locate(values[cases], parents)
                possible = (cell >= 0) & (leaf.cells.ravel()[cell] > 0)
                cells[cases[possible]] = cell[possible] + self._starts[factor][index]
            else:
                start = self.logs.append(leaf.log_prob(values[cases], parents), len(cases))
                cells[cases] = start + np.arange(len(cases))
        rows = rows._replace(cell=cells)
        return rows if cells.min(initial=0) >= 0 else rows.take(np.flatnonzero(cells >= 0))

    def _routes(self, factor: Factor, rows: Rows) -> list[Route]:
        distribution = factor.distribution
        assert distribution is not None
        # The data's contexts include those of positions that this stage does not govern.
        checked = [] if distribution.backs_off else [rows.columns[node] for node in factor.given]
        if any(column.min(initial=0) < 0 for column in checked):
            valid = np.flatnonzero(np.minimum.reduce(checked) >= 0)
            routes = self._routes(factor, rows.take(valid))
            return [route._replace(cases=valid[route.cases]) for route in routes]
        parents = [self._column(node, rows) for node in distribution.parents]
        return list(distribution.routes(parents, rows.size)) if rows.size else []

    def _column(self, node: Node, rows: Rows) -> Array:
        if node in rows.columns:
            return rows.columns[node]
        discrete = self.variables[node.name].discrete
        return np.full(rows.size, START) if discrete else np.empty((rows.size, 0))


def _tabular(leaf: Distribution) -> bool:
    return isinstance(leaf, Tabular)


def _merged(first: Rows, second: Rows) -> Rows:
    origin = np.concatenate([first.origin, second.origin])
    columns = {
        node: np.concatenate([column, second.columns[node]])
        for node, column in first.columns.items()
    }
    joined = Rows(columns, origin, np.concatenate([first.cell, second.cell]))
    return joined.take(np.argsort(origin, kind="stable"))
