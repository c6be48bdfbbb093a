"""The arithmetic of normal distributions: densities with missing dimensions, and regression."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dbnkit.counting.rows import places_by_key
from dbnkit.distributions.base import Prior
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask
from dbnkit.runtime.kernels import lean_kernel

LOG_TWO_PI = math.log(2 * math.pi)
# Fewer cases than this are rounding noise.
NO_CASES = 1e-10
# What keeps a variance positive when the user asks for no floor.
LEAST_FLOOR = 1e-14


class Regression(NamedTuple):
    """Least-squares fits of residuals to inputs, for each row and each block of dimensions."""

    cases: Floats
    intercept: Floats
    slopes: Floats
    covariance: Floats


def patterns(values: Array) -> Iterator[tuple[Mask, Integers | slice]]:
    """Each set of dimensions that some cases have, and those cases."""
    seen = ~np.isnan(values)
    if seen.all():
        yield np.ones(values.shape[1], dtype=bool), slice(None)
        return
    kinds, kind = np.unique(seen, axis=0, return_inverse=True)
    for key, members in places_by_key(kind.ravel()):
        yield kinds[key], members


def diagonal_log_density(residuals: Floats, variance: Floats) -> Floats:
    terms = residuals * residuals / variance + (np.log(variance) + LOG_TWO_PI)
    return np.asarray(-0.5 * np.nansum(terms, axis=-1))


def full_log_density(residuals: Floats, covariance: Floats) -> Floats:
    result = np.empty(len(residuals))
    for seen, cases in patterns(residuals):
        root = np.linalg.cholesky(covariance[np.ix_(seen, seen)])
        present = residuals if seen.all() else residuals[:, seen]
        white = present[cases] @ np.linalg.inv(root).T
        constant = np.log(np.diagonal(root)).sum() + 0.5 * len(root) * LOG_TWO_PI
        result[cases] = -0.5 * np.einsum("nd,nd->n", white, white) - constant
    return result


def complete(residuals: Floats, covariance: Floats, weights: Floats) -> Floats:
    """Put each missing dimension's expectation in its place; gives the scatter that this omits."""
    scatter = np.zeros_like(covariance)
    for seen, cases in patterns(residuals):
        if not seen.all():
            gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen])
            expected = residuals[cases][:, seen] @ gain
            residuals[cases] = np.where(seen, residuals[cases], expected)
            scatter += weights[cases].sum() * (covariance - covariance[:, seen] @ gain)
    return scatter


@lean_kernel
def add_moments(
    moments: Floats, mean: Floats, values: Array, cases: Integers, rows: Integers, weights: Floats
) -> None:
    """Add to each row's counts, sums and sums of squares about its mean, by dimension."""
    for entry in range(len(cases)):
        row, weight, value = rows[entry], weights[entry], values[cases[entry]]
        centre, counts, sums, squares = mean[row], moments[row, 0], moments[row, 1], moments[row, 2]
        for dimension in range(len(value)):
            residual = value[dimension] - centre[dimension]
            share = weight if residual == residual else 0.0
            residual = residual if residual == residual else 0.0
            counts[dimension] += share
            sums[dimension] += share * residual
            squares[dimension] += share * residual * residual


def centred(grams: Floats) -> tuple[Floats, Floats, Floats]:
    """Counts, means and covariances, from sums of outer products of vectors that start with 1."""
    count = grams[..., 0, 0]
    scaled = grams / np.maximum(count, NO_CASES)[..., None, None]
    mean = scaled[..., 0, 1:]
    return count, mean, scaled[..., 1:, 1:] - mean[..., :, None] * mean[..., None, :]


def regress(grams: Floats, inputs: int) -> Regression:
    """Fit from the sums of outer products of (1, inputs, residuals)."""
    count, mean, covariance = centred(grams)
    cross = covariance[..., inputs:, :inputs]
    slopes = cross
    if inputs:
        # An input that is constant, or that repeats another, keeps the weight that it has.
        among = covariance[..., :inputs, :inputs]
        spread = np.diagonal(among, axis1=-2, axis2=-1)
        varies = spread > 1e-13 * mean[..., :inputs] ** 2
        unit = np.where(varies, 1 / np.sqrt(np.where(varies, spread, 1)), 0)
        outer = unit[..., :, None] * unit[..., None, :]
        slopes = cross @ (np.linalg.pinv(among * outer, 1e-12, hermitian=True) * outer)
    intercept = mean[..., inputs:] - np.einsum("...di,...i->...d", slopes, mean[..., :inputs])
    left = covariance[..., inputs:, inputs:] - np.einsum("...di,...ei->...de", slopes, cross)
    return Regression(count, intercept, slopes, left)


def shrunk(fit: Regression, prior: Prior) -> Floats:
    """The covariances, drawn towards the one that pools all rows."""
    count = np.maximum(fit.cases, NO_CASES)[..., None, None]
    pooled = (count * fit.covariance).sum(axis=0) / count.sum(axis=0)
    return np.asarray(
        fit.covariance + prior.shrinkage / (count + prior.shrinkage) * (pooled - fit.covariance)
    )


def variance_floor(count: Floats, mean: Floats, variance: Floats, prior: Prior) -> Floats:
    """The least variance in each dimension, given the data's mean and variance in each row."""
    shares = count / np.maximum(count.sum(axis=0), NO_CASES)
    centre = (shares * mean).sum(axis=0)
    spread = (shares * (variance + (mean - centre) ** 2)).sum(axis=0)
    # A constant has no scale of its own.
    spread = np.where(spread > 1e-26 * centre**2 + 1e-280, spread, 1)
    return np.asarray(max(prior.variance_floor, LEAST_FLOOR) * spread)


def floored(covariance: Floats, floor: Floats, before: Floats) -> Floats:
    """The likeliest covariances that exceed the diagonal `floor`, or as much of it as `before`."""
    unit = np.sqrt(np.outer(floor, floor))
    values, vectors = np.linalg.eigh(covariance / unit)
    least = np.minimum(1, np.linalg.eigvalsh(before / unit)[:, :1])
    least = np.maximum(least, 1e-13 * values[:, -1:])
    raised = (vectors * np.maximum(values, least)[:, None, :]) @ vectors.swapaxes(1, 2)
    return np.asarray((raised + raised.swapaxes(1, 2)) / 2 * unit)
