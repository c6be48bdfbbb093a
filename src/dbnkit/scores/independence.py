"""Likelihood-ratio tests of conditional independence, many at a time."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from dbnkit.counting.columns import Columns
from dbnkit.counting.counts import sparse_counts
from dbnkit.counting.evidence import N_LOG_N
from dbnkit.counting.packed import MAX_PACKED_STATES, Packed
from dbnkit.counting.sharded import family_tally, packed_of
from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.runtime.kernels import inline_kernel, kernel
from dbnkit.scores.counted import CountScore
from dbnkit.scores.gaussian import GaussianLikelihood
from dbnkit.structure.candidates import Level, Parents

_TINY = 1e-300


class IndependenceTests:
    """The G test for a discrete variable, and a test of nested regressions for a continuous one.

    The G test's degrees of freedom count only the states that occur in each configuration.
    """

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self._tables, self._regressions = CountScore(columns), GaussianLikelihood(columns)
        self._packed: dict[Level, Packed] = {}
        self._sizes = np.array(columns.sizes, dtype=np.float64)
        variables = [columns.given.variables[node.name] for node in columns.candidates.nodes]
        self._dimensions = np.array([0 if each.discrete else each.dimensions for each in variables])

    def log_p_values(self, variable: int, others: Integers, sets: Sequence[Parents]) -> Floats:
        """For each set (row), all of one size, that of independence from each of the `others`.

        It is minus infinity where nothing is tested: for a member of the set, and where several
        members together determine one of the two, which is then their effect and no mere copy.
        """
        test = self._discrete if self.columns.sizes[variable] else self._continuous
        gains, freedom = test(variable, others, sets)
        gains = np.fmax(gains, 0)
        p_values = chdtrc(np.maximum(freedom, 1), 2 * gains)
        # Past underflow the gain still orders the tests.
        logs: Floats = np.log(np.maximum(p_values, _TINY)) - gains * (p_values < _TINY)
        logs[(np.array(sets)[:, :, None] == others).any(axis=1)] = -np.inf
        if len(sets[0]) > 1:
            logs[freedom == 0] = -np.inf
        return logs

    def _discrete(self, variable: int, others: Integers, sets: Sequence[Parents]) -> Floats:
        """The gains in log-likelihood, and then the degrees of freedom."""
        level, states = self.columns.level(variable), self.columns.sizes[variable]
        if level not in self._packed:
            self._packed[level] = packed_of(self.columns, level)
        packed, nodes = self._packed[level], others.tolist()
        rows = np.array([packed.rows.get(node, -1) for node in nodes])
        unpacked = np.flatnonzero(rows < 0).tolist()
        results = np.zeros((2, len(sets), len(nodes)))
        for index, given in enumerate(sets):
            members = packed.members((*given, variable))
            if members is not None:
                table = packed.count(members, extended=True)
                _g_tests(table, states, rows, packed.sizes, packed.slots, N_LOG_N, results, index)
            for place in range(len(nodes)) if members is None else unpacked:
                if nodes[place] not in given:
                    results[:, index, place] = self._large(variable, nodes[place], given)
        return results

    def _large(self, variable: int, other: int, given: Parents) -> tuple[float, float]:
        """One test, from only the cells that occur."""
        extended = tuple(sorted((*given, other)))
        gain = self._tables(variable, extended) - self._tables(variable, given)
        columns = family_tally(self.columns, variable, (*given, other)).columns
        sizes = [self.columns.sizes[node] for node in (*given, other, variable)]
        spare = []
        for member in (-2, -1):
            cells = sparse_counts([*columns[:-2], columns[member]], [*sizes[:-2], sizes[member]])
            spare.append(np.diff(cells.starts, append=len(cells.counts)) - 1)
        return gain, float(spare[0] @ spare[1])

    def _continuous(self, variable: int, others: Integers, sets: Sequence[Parents]) -> Floats:
        results = np.zeros((2, len(sets), len(others)))
        sizes, dimensions = self._sizes[others], self._dimensions
        own = dimensions[variable]
        for index, given in enumerate(sets):
            wanted = np.zeros(len(dimensions), dtype=np.bool_)
            wanted[others], wanted[list(given)] = True, False
            scores = self._regressions.neighbours(variable, given, wanted)[others]
            each = own * (dimensions[list(given)].sum() + 1) + own * (own + 1) / 2
            added = np.where(sizes, each * (sizes - 1), own * dimensions[others])
            configurations = np.maximum(self._sizes[list(given)], 1).prod()
            results[0, index] = scores - self._regressions(variable, given)
            results[1, index] = configurations * added
        return results


@kernel
def _g_tests(
    table: Integers,
    states: int,
    rows: Integers,
    sizes: Integers,
    slots: Integers,
    n_log_n: Floats,
    results: Floats,
    index: int,
) -> None:
    """Add up each packed node's gain and freedom over the configurations of a `Packed.count`."""
    totals = np.empty(MAX_PACKED_STATES, np.int64)
    for first in range(0, len(table), states):
        cases, present, own = 0, 0, 0.0
        for cell in range(first, first + states):
            cases += table[cell, -1]
            present += table[cell, -1] > 0
            own += _n_log_n(table[cell, -1], n_log_n)
        for place in range(len(rows) if present > 1 else 0):
            if rows[place] < 0:
                continue
            size, slot = sizes[rows[place]], slots[rows[place]]
            gain, seen = _n_log_n(cases, n_log_n) - own, 0
            for state in range(size):
                totals[state] = 0
            for cell in range(first, first + states):
                rest = table[cell, -1]
                for state in range(size):
                    count = table[cell, slot + state] if state < size - 1 else rest
                    gain += _n_log_n(count, n_log_n)
                    totals[state] += count
                    rest -= count
            for state in range(size):
                gain -= _n_log_n(totals[state], n_log_n)
                seen += totals[state] > 0
            results[0, index, place] += gain
            results[1, index, place] += (present - 1) * (seen - 1)


@inline_kernel
def _n_log_n(count: int, n_log_n: Floats) -> float:
    return float(n_log_n[count]) if count < len(n_log_n) else count * math.log(count)
