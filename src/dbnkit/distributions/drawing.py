"""Random draws from many rows of weights at once."""

from typing import NamedTuple, Self

import numpy as np

from dbnkit.runtime.arrays import Array, Floats, Integers


class Urns(NamedTuple):
    """Rows of weights on one scale: row `r` shares out the interval from `r` to `r + 1`."""

    bounds: Floats

    @classmethod
    def of(cls, weights: Floats, starts: Integers) -> Self:
        """Row `r` is `weights[starts[r]:starts[r + 1]]`. Rows of no weight must not be drawn."""
        lengths = np.diff(starts)
        row = np.repeat(np.arange(len(lengths)), lengths)
        totals = np.bincount(row, weights, minlength=len(lengths))
        running = np.cumsum(weights / np.where(totals > 0, totals, 1)[row])
        edges = np.concatenate([[0.0], running])[starts]
        widths = np.where(totals > 0, np.diff(edges), 1)
        return cls(row + (running - edges[row]) / widths[row])

    def draw(self, rows: Array, rng: np.random.Generator) -> Integers:
        """For each of `rows`, the position among all weights of one of its entries."""
        # Rounding must not carry a draw into the next row.
        targets = np.minimum(rows + rng.random(len(rows)), np.nextafter(rows + 1.0, 0))
        return self.bounds.searchsorted(targets, side="right")
