"""Linear maps that suit features to diagonal Gaussians: for everyone, and for one speaker."""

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
        return cls(found, np.stack([part.T @ part for part in np.split(extended, starts[1:])]))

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
    return (_decorrelation(shares, projected) @ projection).T


def _decorrelation(shares: Floats, covariances: Floats) -> Floats:
    rotation = np.eye(covariances.shape[1])
    for _ in range(SWEEPS):
        variances = ((rotation @ covariances) * rotation).sum(axis=2)
        quadratic = np.tensordot(shares / variances.T, covariances, 1)
        rotation = _best_rows(rotation, quadratic, np.zeros_like(rotation), sweeps=2)
    return rotation


def speaker_transform(
    scatter: Scatter, shares: Floats, means: Floats, variances: Floats, prior_frames: float
) -> Floats:
    """The map `[A b]` under which a speaker's frames are likeliest in their classes (fMLLR).

    The classes' own Gaussians add `prior_frames` imaginary frames in the given `shares`, so a
    speaker who has said little is changed little.
    """
    size = means.shape[1]
    precisions = (1 / variances).T
    quadratic = np.tensordot(precisions[:, scatter.classes], scatter.sums, 1)
    linear = (precisions * means.T)[:, scatter.classes] @ scatter.sums[:, -1]

    centres = np.column_stack([means, np.ones(len(means))])
    weights = prior_frames * shares * precisions
    quadratic += (centres.T * weights[:, None, :]) @ centres
    quadratic[:, range(size), range(size)] += weights @ variances
    linear += (weights * means.T) @ centres

    frames = scatter.counts.sum() + prior_frames
    return _best_rows(np.eye(size, size + 1), quadratic / frames, linear / frames, SWEEPS)


def _best_rows(start: Floats, quadratic: Floats, linear: Floats, sweeps: int) -> Floats:
    """Raise `log |det A| + sum(w.k - w.G.w / 2)` by solving for one row `w` at a time (Gales)."""
    rows, size = start.copy(), len(start)
    covariances = np.linalg.inv(quadratic)
    anchors = np.einsum("ijk,ik->ij", covariances, linear)
    inverse = np.linalg.inv(rows[:, :size])
    for _ in range(sweeps):
        for i in range(size):
            cofactors = inverse[:, i].copy()
            direction = covariances[i, :, :size] @ cofactors
            a, b = direction[:size] @ cofactors, anchors[i, :size] @ cofactors
            best = anchors[i] + direction * (np.sqrt(b * b + 4 * a) - b) / (2 * a)
            change = (best - rows[i])[:size] @ inverse
            inverse -= cofactors[:, None] * (change / (1 + change[i]))
            rows[i] = best
    return rows
