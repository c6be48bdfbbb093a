"""Sums of products of the continuous columns, for each configuration of some discrete ones."""

import math
from functools import cached_property, partial

import numpy as np

from dbnkit.counting.columns import Columns
from dbnkit.counting.counts import joint_keys
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.kernels import kernel
from dbnkit.structure.candidates import Level, Parents

NEGLIGIBLE = 1e-10
"""A residual variance below this share of the column's own is rounding error."""
_CACHED_NUMBERS = 2**25
_TINY = 1e-300


class Moments:
    """The cases of one level, in standard units. Row 0 is all ones; then a row per dimension."""

    def __init__(self, columns: Columns, level: Level) -> None:
        self.columns, self.level, self.cases = columns, level, columns.case_count(level)
        self.rows: dict[int, list[int]] = {}
        count = 1
        for node, (name, _) in enumerate(columns.candidates.nodes):
            if not columns.sizes[node] and columns.level(node) <= level:
                dimensions = columns.given.variables[name].dimensions
                self.rows[node], count = list(range(count, count + dimensions)), count + dimensions
        self.means, self.scales = np.zeros(count), np.ones(count)
        self._whole = self._load()
        self._split: dict[Parents, tuple[Integers, Floats]] = {}
        self._cached = 0
        self._kurtoses: dict[int, float] = {}

    def kurtosis(self, row: int) -> float:
        """That of a row or, if higher, of what regression on all the others leaves of it."""
        if row not in self._kurtoses:
            views = np.eye(1, len(self._whole), row)
            if self.cases > 2 * len(self._whole):
                views = np.vstack([views, self._precision[row]])
            second, fourth = self.power_sums(views) / max(self.cases, 1)
            self._kurtoses[row] = float((fourth / np.maximum(second**2, _TINY)).max())
        return self._kurtoses[row]

    def power_sums(self, combinations: Floats) -> Floats:
        """The sums of the squares, and of the fourth powers, of these combinations of the rows."""
        squares = np.square(combinations @ self.values)
        return np.array([squares.sum(axis=1), np.square(squares).sum(axis=1)])

    @cached_property
    def _precision(self) -> Floats:
        return np.asarray(np.linalg.pinv(self._whole, NEGLIGIBLE, hermitian=True), np.float64)

    def configurations(self, discrete: Parents) -> int:
        """How many matrices `products` gives, at most."""
        return min(math.prod(self.columns.sizes[node] for node in discrete), self.cases + 1)

    def products(self, discrete: Parents, rows: Integers) -> Floats:
        """For each list of `rows` and each configuration, the matrix of their summed products."""
        left, right = rows[:, :, None], rows[:, None, :]
        if not discrete:
            return self._whole[left, right][:, None]
        if discrete not in self._split:
            if self._cached > _CACHED_NUMBERS:
                self._split, self._cached = {}, 0
            self._split[discrete] = np.full(self._whole.shape, -1, np.int32), np.empty((0, 0))
            self._cached += self._whole.size
        slots = self._split[discrete][0]
        if (unknown := slots[left, right] < 0).any():
            pairs = np.minimum(left, right) * len(slots) + np.maximum(left, right)
            self._add_sums(discrete, *np.divmod(np.unique(pairs[unknown]), len(slots)))
        sums = self._split[discrete][1][slots[left, right]]
        return np.ascontiguousarray(sums.transpose(0, 3, 1, 2))

    def extended_products(self, discrete: Parents, rows: Integers, added: Parents) -> Floats:
        """As `products` of one list of rows, for each of some nodes of one size added in turn."""
        sizes, column = self.columns.sizes, partial(self.columns.column, level=self.level)
        keys = np.zeros(self.cases, np.int64)
        if discrete:
            keys = joint_keys(list(map(column, discrete)), [sizes[node] for node in discrete])
        left, right = np.triu_indices(len(rows))
        configurations = math.prod(sizes[node] for node in (*discrete, added[0]))
        sums = np.zeros((len(added), configurations, len(left)))
        codes = np.array([column(node) for node in added], dtype=np.int8)
        _sum_extensions(self.values, keys * sizes[added[0]], codes, rows[left], rows[right], sums)
        slots = np.empty((len(rows), len(rows)), np.int64)
        slots[left, right] = slots[right, left] = range(len(left))
        return sums.take(slots, axis=2)

    def _add_sums(self, discrete: Parents, left: Integers, right: Integers) -> None:
        (slots, known), (_, sums) = self._split[discrete], self._sums(discrete, left, right)
        slots[left, right] = slots[right, left] = len(known) + np.arange(len(sums))
        self._split[discrete] = slots, np.concatenate([known, sums]) if len(known) else sums
        self._cached += sums.size

    def _sums(self, discrete: Parents, left: Integers, right: Integers) -> tuple[Integers, Floats]:
        """The keys of the configurations, and for each pair of rows its sum in each."""
        sizes = [self.columns.sizes[node] for node in discrete]
        keys = joint_keys([self.columns.column(node, self.level) for node in discrete], sizes)
        if math.prod(sizes) > self.cases:
            configurations, keys = np.unique(keys, return_inverse=True)
        else:
            configurations = np.arange(keys.max() + 1)
        sums = np.zeros((len(left), len(configurations)))
        _sum_products(self.values, keys, left, right, sums)
        return configurations, sums

    def _load(self) -> Floats:
        """The sums of products of all the rows. The time before a sequence takes the mean."""
        parts = [self.columns.build_column(node, self.level).T for node in self.rows]
        self.values = np.ascontiguousarray(np.concatenate([np.ones((1, self.cases)), *parts]))
        for row in range(1, len(self.values)):
            self.means[row], self.scales[row] = mean, scale = self._units_of(row)
            self.values[row] = np.nan_to_num((self.values[row] - mean) / scale)
        return np.asarray(self.values @ self.values.T)

    def _units_of(self, row: int) -> tuple[float, float]:
        known = self.values[row][~np.isnan(self.values[row])]
        if not len(known) or known.min() == known.max():
            return float(known[0]) if len(known) else 0.0, 1.0
        return float(known.mean()), float(known.std())


@kernel
def _sum_products(
    values: Floats, keys: Integers, left: Integers, right: Integers, sums: Floats
) -> None:
    # Blocks keep the columns in the cache from one pair to the next.
    for start in range(0, len(keys), 512):
        stop = min(start + 512, len(keys))
        for pair in range(len(left)):
            one, other = values[left[pair], start:stop], values[right[pair], start:stop]
            block, into = keys[start:stop], sums[pair]
            for case in range(len(block)):
                into[np.uint64(block[case])] += one[case] * other[case]


@kernel
def _sum_extensions(
    values: Floats, keys: Integers, codes: Array, left: Integers, right: Integers, sums: Floats
) -> None:
    products = np.empty((256, len(left)))
    for start in range(0, len(keys), len(products)):
        count = min(len(products), len(keys) - start)
        for pair in range(len(left)):
            one, other = values[left[pair], start:], values[right[pair], start:]
            for case in range(count):
                products[case, pair] = one[case] * other[case]
        for node in range(len(codes)):
            into, states, block = sums[node], codes[node, start:], keys[start:]
            for case in range(count):
                cell = np.uint64(block[case] + states[case])
                for pair in range(len(left)):
                    into[cell, pair] += products[case, pair]


@kernel
def residuals(matrices: Floats) -> Floats:
    """For each matrix of products, each row's sum of squares after regression on those before.

    These are the pivots of Gaussian elimination, which overwrites the matrices.
    """
    size = matrices.shape[1]
    pivots = np.empty((len(matrices), size))
    for index in range(len(matrices)):
        matrix = matrices[index]
        least = NEGLIGIBLE * max(matrix[0, 0], 1.0)
        for row in range(size):
            pivots[index, row] = max(matrix[row, row], least)
            if matrix[row, row] > least:
                for below in range(row + 1, size):
                    factor = matrix[row, below] / matrix[row, row]
                    for column in range(below, size):
                        matrix[below, column] -= factor * matrix[row, column]
    return pivots
