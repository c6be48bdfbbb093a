"""The Gaussian distribution: diagonal or full, and linear in its continuous parents."""

import math
from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from dbnkit.counting.rows import places_by_key
from dbnkit.data.arrays import as_floats
from dbnkit.data.cases import Cases
from dbnkit.data.variable import Variable
from dbnkit.distributions import normal
from dbnkit.distributions.base import Distribution, Prior, flat_index
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.limits import MAX_TABLE_CELLS
from dbnkit.runtime.workers import Workers

MOST_IMPUTATIONS = 500


def _as_numbers(values: ArrayLike | None) -> Floats | None:
    if values is None:
        return None
    array = as_floats(values, "A Gaussian's parameters")
    if not array.size or not np.isfinite(array).all():
        raise DbnkitError("A Gaussian's parameters must be finite numbers.")
    array.flags.writeable = False
    return array


@attrs.frozen(eq=False)
class Gaussian(Distribution):
    """A normal distribution for each combination of the discrete parents.

    `mean` has an axis for each discrete parent, in order, and lastly one for the dimensions.
    `variance` has the same shape, or one more axis for full covariances; a blank Gaussian asks for
    those with `full=True`. `weights`, with a last axis for all the dimensions of the continuous
    parents, adds `weights @ parents` to the mean. A dimension that is NaN is missing.
    """

    mean: Floats | None = attrs.field(default=None, converter=_as_numbers, repr=False)
    variance: Floats | None = attrs.field(default=None, converter=_as_numbers, repr=False)
    weights: Floats | None = attrs.field(
        default=None, converter=_as_numbers, kw_only=True, repr=False
    )
    full: bool = attrs.field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.mean is None and self.variance is None and self.weights is None:
            return
        if self.mean is None or self.variance is None:
            raise DbnkitError("A Gaussian needs both a mean and a variance, or neither.")
        mean, variance = self.mean, self.variance
        if not variance.ndim:
            variance = np.full(mean.shape, variance)
        if not mean.ndim or (self.weights is None and mean.ndim == len(self.parents)):
            # One dimension needs no axis of its own.
            mean, variance = mean[..., None], variance[..., None]
        full = variance.shape == (*mean.shape, mean.shape[-1])
        if not full and (self.full or variance.shape != mean.shape):
            raise DbnkitError(
                f"A Gaussian's variance has shape {variance.shape}. Its mean needs {mean.shape}, "
                f"or {(*mean.shape, mean.shape[-1])} for full covariances."
            )
        if self.weights is not None and self.weights.shape[:-1] != mean.shape:
            raise DbnkitError(
                f"A Gaussian's weights have shape {self.weights.shape}. They need the mean's, "
                f"{mean.shape}, and then an axis for the dimensions of the continuous parents."
            )
        _check_positive(variance, full)
        for name, value in (("mean", mean), ("variance", variance), ("full", full)):
            object.__setattr__(self, name, value)

    @property
    def blank(self) -> bool:
        return self.mean is None

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes of the discrete parents, and then the dimensions."""
        if self.mean is None:
            raise DbnkitError("A Gaussian has no parameters yet. Fit the network to data first.")
        return self.mean.shape

    @property
    def plain(self) -> bool:
        """Whether the dimensions are independent given the discrete parents."""
        return not self.full and self.weights is None

    @property
    def row_means(self) -> Floats:
        """The means, with a row for each combination of the discrete parents."""
        return self._by_row(self.mean)

    @property
    def row_variances(self) -> Floats:
        return self._by_row(self.variance)

    @property
    def parameter_count(self) -> int:
        if self.blank:
            return 0
        rows, dimensions = self.row_means.shape
        spread = dimensions * (dimensions + 1) // 2 if self.full else dimensions
        return int(rows * (dimensions * (1 + self._input_count) + spread))

    @property
    def statistics_size(self) -> int:
        return math.prod(self._statistics_shape)

    def variable(self, name: str) -> Variable:
        return Variable(name, static=self.static, dimensions=0 if self.blank else self.shape[-1])

    def check(self, variable: Variable, parents: Sequence[Variable]) -> None:
        if variable.discrete:
            raise DbnkitError(f"'{variable.name}' is discrete, so it cannot have a Gaussian.")
        if self.blank:
            return
        shape, inputs = _layout(variable, parents)
        if self.shape != shape:
            axes = ", ".join([*(p.name for p in parents if p.discrete), "dimensions"])
            raise DbnkitError(
                f"The mean of '{variable.name}' has shape {self.shape}, but its axes ({axes}) "
                f"need {shape}."
            )
        if self._input_count != inputs:
            raise DbnkitError(
                f"The continuous parents of '{variable.name}' have {inputs} dimensions, but its "
                f"weights have {self._input_count}. Give weights of shape {(*shape, inputs)}."
            )

    def shaped(self, variable: Variable, parents: Sequence[Variable]) -> Self:
        shape, inputs = _layout(variable, parents)
        cells = math.prod(shape) * (1 + inputs + self.full * variable.dimensions)
        if cells > MAX_TABLE_CELLS:
            raise DbnkitError(
                f"The Gaussians of '{variable.name}' would hold {cells:,} numbers; the limit is "
                f"{MAX_TABLE_CELLS:,}. Give it fewer parents."
            )
        ones = np.ones(shape)
        return attrs.evolve(
            self,
            mean=np.zeros(shape),
            variance=ones[..., None] * np.eye(shape[-1]) if self.full else ones,
            weights=np.zeros((*shape, inputs)) if inputs else None,
        )

    def rows(self, parents: Sequence[Array], count: int) -> Integers:
        """Which combination of the discrete parents each case is."""
        return flat_index([each for each in parents if each.ndim == 1], self.shape[:-1], count)

    def covariance(self, row: int) -> Floats:
        variance = self.row_variances[row]
        return np.asarray(variance if self.full else np.diag(variance))

    def log_prob(self, values: Array, parents: Sequence[Array]) -> Floats:
        rows, inputs = self.rows(parents, len(values)), _inputs(parents, len(values))
        if self.plain:
            residuals = values - self.row_means[rows]
            return normal.diagonal_log_density(residuals, self.row_variances[rows])
        result = np.empty(len(values))
        for row, cases in places_by_key(rows):
            result[cases] = self.row_log_prob(row, values[cases], inputs[cases])
        return result

    def row_log_prob(self, row: int, values: Array, inputs: Array) -> Floats:
        """The log densities under one row. `inputs` are the continuous parents side by side."""
        density = normal.full_log_density if self.full else normal.diagonal_log_density
        return density(self._residuals(row, values, inputs), self.row_variances[row])

    def row_expectation(self, row: int, values: Array, inputs: Array) -> Floats:
        """The values, with each missing dimension's expectation under one row."""
        centres = self._centres(row, inputs)
        residuals = values - centres
        normal.complete(residuals, self.covariance(row), np.ones(len(values)))
        return np.where(np.isnan(values), centres + residuals, values)

    def sample(self, parents: Sequence[Array], count: int, rng: np.random.Generator) -> Array:
        rows, draws = self.rows(parents, count), rng.standard_normal((count, self.shape[-1]))
        if not self.full:
            draws *= np.sqrt(self.row_variances)[rows]
        for row, cases in places_by_key(rows) if self.full else ():
            draws[cases] = draws[cases] @ np.linalg.cholesky(self.row_variances[row]).T
        return self.means(parents, count) + draws

    def means(self, parents: Sequence[Array], count: int) -> Floats:
        """The mean for each of `count` cases."""
        rows, inputs = self.rows(parents, count), _inputs(parents, count)
        means = self.row_means[rows]
        for row, cases in places_by_key(rows) if self.weights is not None else ():
            means[cases] = self._centres(row, inputs[cases])
        return means

    def statistics(
        self, values: Array, parents: Sequence[Array], weights: Floats | None = None
    ) -> Floats:
        count, total = len(values), np.zeros(self.statistics_size)
        shares = np.ones(count) if weights is None else np.array(weights, dtype=np.float64)
        if values.shape[1:] != self.shape[-1:] or shares.shape != (count,):
            raise DbnkitError(f"A Gaussian needs cases of {self.shape[-1]} dimensions.")
        if any(len(column) != count for column in parents):
            raise DbnkitError(f"Each parent needs a value for each of the {count:,} cases.")
        cases, rows = np.arange(count), self.rows(parents, count)
        self.add_statistics(total, values, _inputs(parents, count), cases, rows, shares)
        return total

    def add_statistics(
        self,
        total: Floats,
        values: Array,
        inputs: Array,
        cases: Integers,
        rows: Integers,
        weights: Floats,
    ) -> None:
        """Add the statistics of weighted pairs of a case and a row, about the present mean."""
        total = total.reshape(self._statistics_shape)
        if self.plain:
            values = np.ascontiguousarray(values)
            normal.add_moments(total, self.row_means, values, cases, rows, weights)
            return
        present = ~np.asarray(np.isnan(values).all(axis=1))[cases]
        cases, rows, weights = cases[present], rows[present], weights[present]
        size = self.shape[-1]
        for row, members in places_by_key(rows):
            given, shares = inputs[cases[members]], weights[members]
            residuals = self._residuals(row, values[cases[members]], given)
            total[row, -size:, -size:] += normal.complete(residuals, self.covariance(row), shares)
            vectors = np.column_stack([np.ones(len(members)), given, residuals])
            total[row] += (vectors.T * shares) @ vectors

    def statistics_of_products(self, grams: Floats) -> Floats:
        """The statistics, given each row's sum of outer products of (1, inputs, residuals)."""
        if not self.plain:
            return grams.ravel()
        moments = grams[:, :1, 0], grams[:, 0, 1:], np.diagonal(grams, 0, 1, 2)[:, 1:]
        return np.stack(np.broadcast_arrays(*moments), axis=1).ravel()

    def occupancy(self, statistics: Floats) -> Floats:
        """How many cases each combination of the discrete parents has."""
        return np.asarray(self._grams(statistics)[..., 0, 0].max(axis=1).reshape(self.shape[:-1]))

    def update(self, statistics: Floats, prior: Prior) -> Self:
        grams, old = self._grams(statistics), self.row_variances
        fit = normal.regress(grams, self._input_count)
        floor, covariance = self._floor(grams, prior), normal.shrunk(fit, prior)
        # A variance that starts below the floor need not rise to it, which would undo EM's gains.
        if self.full:
            variance = normal.floored(covariance[:, 0], floor, old)
        else:
            variance = np.diagonal(covariance, axis1=-2, axis2=-1).reshape(old.shape)
            variance = np.maximum(variance, np.minimum(floor, old))
        used = fit.cases > normal.NO_CASES
        variance = np.where(used[..., None] if self.full else used, variance, old)
        return attrs.evolve(
            self,
            mean=_moved(self.mean, fit.intercept * used[..., None]),
            variance=variance.reshape(self.shape + old.shape[2:]),
            weights=_moved(self.weights, fit.slopes * used[..., None, None]),
        )

    def estimate(self, cases: Cases, prior: Prior, workers: Workers = None) -> Self:
        # The second pass is about the right mean, so that large offsets cost no precision.
        imputes = not self.plain and np.isnan(cases.values).any()
        fitted, likelihood = self, -math.inf
        for done in range(MOST_IMPUTATIONS if imputes else 2):
            fitted = fitted.update(fitted.statistics(cases.values, cases.parents), prior)
            if imputes and done:
                before, likelihood = likelihood, fitted.log_prob(cases.values, cases.parents).mean()
                if likelihood - before < 1e-10:
                    break
        return fitted

    @property
    def _input_count(self) -> int:
        return 0 if self.weights is None else self.weights.shape[-1]

    @property
    def _statistics_shape(self) -> tuple[int, int, int]:
        rows, dimensions = self.row_means.shape
        side = 1 + self._input_count + dimensions
        return (rows, 3, dimensions) if self.plain else (rows, side, side)

    def _by_row(self, parameters: Any) -> Floats:
        axes = len(self.shape) - 1
        return np.asarray(parameters.reshape(-1, *parameters.shape[axes:]))

    def _centres(self, row: int, inputs: Array) -> Floats:
        shift = 0 if self.weights is None else inputs @ self._by_row(self.weights)[row].T
        return np.asarray(self.row_means[row] + shift)

    def _residuals(self, row: int, values: Array, inputs: Array) -> Floats:
        if np.isnan(inputs).any() and not np.isnan(values[np.isnan(inputs).any(axis=1)]).all():
            raise DbnkitError(
                "A continuous parent is missing where its child is not. Fill it in, or split the "
                "sequence there."
            )
        return np.asarray(values - self._centres(row, inputs))

    def _grams(self, statistics: Floats) -> Floats:
        """Sums of outer products of (1, inputs, residuals), by row and block of dimensions."""
        shaped = statistics.reshape(self._statistics_shape)
        return np.moveaxis(shaped[:, [[0, 1], [1, 2]]], -1, 1) if self.plain else shaped[:, None]

    def _floor(self, grams: Floats, prior: Prior) -> Floats:
        count, mean, covariance = normal.centred(grams)
        rows, size = self.row_means.shape
        if self.weights is not None:
            identity = np.broadcast_to(np.eye(size), (rows, size, size))
            whole = np.concatenate([self._by_row(self.weights), identity], axis=-1)[:, None]
            mean, covariance = whole @ mean[..., None], whole @ covariance @ whole.swapaxes(2, 3)
        variance = np.diagonal(covariance, axis1=-2, axis2=-1).reshape(rows, size)
        return normal.variance_floor(
            count, self.row_means + mean.reshape(rows, size), variance, prior
        )


def _moved(parameters: Floats | None, change: Floats) -> Floats | None:
    return None if parameters is None else parameters + change.reshape(parameters.shape)


def _layout(variable: Variable, parents: Sequence[Variable]) -> tuple[tuple[int, ...], int]:
    """The shape of a family's mean, and the dimensions of its continuous parents."""
    sizes = [parent.size for parent in parents if parent.discrete]
    inputs = sum(parent.dimensions for parent in parents if not parent.discrete)
    return (*sizes, variable.dimensions), inputs


def _inputs(parents: Sequence[Array], count: int) -> Floats:
    return np.hstack([np.empty((count, 0)), *(each for each in parents if each.ndim == 2)])


def _check_positive(variance: Floats, full: bool) -> None:
    diagonal = np.diagonal(variance, axis1=-2, axis2=-1) if full else variance
    if diagonal.min() < np.finfo(np.float64).tiny:
        raise DbnkitError(f"A Gaussian's variances must be positive, not {diagonal.min():g}.")
    if not full:
        return
    scale = np.sqrt(diagonal)
    correlation = variance / scale[..., None] / scale[..., None, :]
    try:
        np.linalg.cholesky(correlation)
        sound = np.allclose(correlation, correlation.swapaxes(-1, -2), atol=1e-6)
    except np.linalg.LinAlgError:
        sound = False
    if not sound:
        raise DbnkitError("A Gaussian's covariances must be symmetric and positive definite.")
