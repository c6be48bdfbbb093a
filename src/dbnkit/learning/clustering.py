"""Clusters of points, as first guesses at hidden states."""

import numpy as np

from dbnkit.data.variable import MISSING
from dbnkit.runtime.arrays import Floats, Integers

LLOYD_ROUNDS = 8


def means(points: Floats, groups: Integers, count: int) -> Floats:
    sums = np.column_stack([np.bincount(groups, column, count) for column in points.T])
    return np.asarray(sums / np.maximum(np.bincount(groups, minlength=count), 1)[:, None])


def k_means(points: Floats, count: int, labels: Integers, rng: np.random.Generator) -> Integers:
    """A cluster for each point. Those whose label is not MISSING keep it."""
    given = labels != MISSING
    centres = means(points[given], labels[given], count)
    placed = np.bincount(labels[given], minlength=count) > 0
    lengths = np.square(points).sum(axis=1)

    def distances(to: Floats) -> Floats:
        squares: Floats = lengths + (np.square(to).sum(axis=1)[:, None] - 2 * to @ points.T)
        return np.maximum(squares, 0)

    # Greedy k-means++: of a few far points, each new centre is the one that helps most.
    nearest = distances(centres[placed]).min(axis=0, initial=4 * lengths.max() + 1)
    for cluster in np.flatnonzero(~placed):
        if nearest.max() <= 1e-12 * lengths.max():
            break
        tried = points[rng.choice(len(points), 4, p=nearest / nearest.sum())]
        after = np.minimum(distances(tried), nearest)
        best = after.sum(axis=1).argmin()
        centres[cluster], nearest, placed[cluster] = tried[best], after[best], True
    for _ in range(LLOYD_ROUNDS):
        used = np.flatnonzero(placed)
        closeness = points @ centres[used].T - np.square(centres[used]).sum(axis=1) / 2
        clusters = np.where(given, labels, used[closeness.argmax(axis=1)])
        centres, placed = (
            means(points, clusters, count),
            np.bincount(clusters, minlength=count) > 0,
        )
    return clusters
