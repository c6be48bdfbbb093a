"""Linear maps that suit features to diagonal Gaussians: for everyone, and for one speaker."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from dbnkit.runtime.arrays import Array, Floats, Integers

SWEEPS = 10
# Keeps the matrices invertible when there are few frames, or features that never vary.
RIDGE = 1e-4


class Scatter(NamedTuple):
    """For each class that occurs, the sum of `[x, 1] [x, 1]^T` over its frames."""

    classes: Integers
    sums: Floats

    @classmethod
    def of(cls, frames: Array, classes: Integers) -> Self:
        order = np.argsort(classes, kind="stable")
        found, starts = np.unique(classes[order], return_index=True)
        extended = np.ones((len(frames), frames.shape[1] + 1))
        extended[:, :-1] = frames[order]
        sums = np.empty((len(found), extended.shape[1], extended.shape[1]))
        for total, part in zip(sums, np.split(extended, starts[1:]), strict=False):
            np.matmul(part.T, part, out=total)
        return cls(found, sums)

    def joined(self, other: "Scatter") -> "Scatter":
        classes = np.union1d(self.classes, other.classes)
        sums = np.zeros((len(classes), *self.sums.shape[1:]))
        for part in (self, other):
            sums[classes.searchsorted(part.classes)] += part.sums
        return Scatter(classes, sums)

    @property
    def counts(self) -> Floats:
        return self.sums[:, -1, -1]

    @property
    def means(self) -> Floats:
        return self.sums[:, -1, :-1] / self.counts[:, None]

    @property
    def covariances(self) -> Floats:
        squares = self.sums[:, :-1, :-1] / self.counts[:, None, None]
        return squares - self.means[:, :, None] * self.means[:, None, :]


def discriminant_projection(scatter: Scatter, dimensions: int) -> Floats:
    """The directions that best part the classes (LDA), turned to decorrelate each (MLLT)."""
    shares = scatter.counts / scatter.counts.sum()
    covariances = scatter.covariances
    within = np.tensordot(shares, covariances, 1)
    within += RIDGE * np.eye(len(within))
    offsets = scatter.means - shares @ scatter.means
    whitening = np.linalg.inv(np.linalg.cholesky(within))
    _, directions = np.linalg.eigh(whitening @ (offsets.T * shares) @ offsets @ whitening.T)
    projection = directions[:, ::-1][:, :dimensions].T @ whitening
    # A class with few frames leans on the pooled covariance, which is now the identity.
    trust = (scatter.counts / (scatter.counts + dimensions))[:, None, None]
    projected = trust * (projection @ covariances @ projection.T) + (1 - trust) * np.eye(dimensions)
    return np.asarray(_decorrelation(shares, projected) @ projection).T


def _decorrelation(shares: Floats, covariances: Floats) -> Floats:
    rotation = np.eye(covariances.shape[1])
    for _ in range(SWEEPS):
        variances = ((rotation @ covariances) * rotation).sum(axis=2)
        quadratic = np.tensordot(shares / variances.T, covariances, 1)
        [rotation] = _best_rows(rotation[None], quadratic[None], 0 * rotation[None], sweeps=2)
    return rotation


def speaker_transforms(
    scatters: Iterable[Scatter],
    shares: Floats,
    means: Floats,
    variances: Floats,
    prior_frames: float,
) -> Floats:
    """For each speaker, the map `[A b]` that makes the frames likeliest in their classes (fMLLR).

    The classes' own Gaussians add `prior_frames` imaginary frames in the given `shares`, so a
    speaker who has said little is changed little.
    """
    size = means.shape[1]
    precisions = (1 / variances).T
    centres = np.column_stack([means, np.ones(len(means))])
    weights = prior_frames * shares * precisions
    prior_quadratic = (centres.T * weights[:, None, :]) @ centres
    prior_quadratic[:, range(size), range(size)] += weights @ variances
    prior_linear = (weights * means.T) @ centres

    quadratic, linear = [], []
    for classes, sums in scatters:
        frames = sums[:, -1, -1].sum() + prior_frames
        quadratic.append((prior_quadratic + np.tensordot(precisions[:, classes], sums, 1)) / frames)
        linear.append((prior_linear + (precisions * means.T)[:, classes] @ sums[:, -1]) / frames)
    start = np.tile(np.eye(size, size + 1), (len(linear), 1, 1))
    return _best_rows(start, np.array(quadratic), np.array(linear), SWEEPS)


def _best_rows(start: Floats, quadratic: Floats, linear: Floats, sweeps: int) -> Floats:
    """Raise `log |det A| + sum(w.k - w.G.w / 2)` by solving for one row `w` at a time (Gales).

    The first axis of each argument is that of separate problems.
    """
    rows, size = start.copy(), start.shape[1]
    covariances = np.linalg.inv(quadratic)
    anchors = (covariances @ linear[..., None]).swapaxes(2, 3)
    inverse = np.linalg.inv(rows[..., :size])
    for _ in range(sweeps):
        for i in range(size):
            cofactors = inverse[..., i : i + 1].copy()
            direction = (covariances[:, i, :, :size] @ cofactors).swapaxes(1, 2)
            a, b = direction[..., :size] @ cofactors, anchors[:, i, :, :size] @ cofactors
            best = anchors[:, i] + direction * ((np.sqrt(b * b + 4 * a) - b) / (2 * a))
            change = (best - rows[:, i : i + 1])[..., :size] @ inverse
            inverse -= cofactors * (change / (1 + change[..., i : i + 1]))
            rows[:, i : i + 1] = best
    return rows
