"""The mean and variance of columns, in a form that adds up over shards."""

from functools import partial
from typing import Self

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data, parts_of
from dbnkit.runtime.arrays import Array, Floats, Integers


@attrs.frozen(eq=False)
class Summary:
    """Of the numbers in each column, leaving out NaN. A constant column has no variance at all."""

    count: Integers
    mean: Floats
    squares: Floats
    """The sum of the squared deviations from the mean."""

    @classmethod
    def of(cls, columns: Array) -> Self:
        present = ~np.isnan(columns)
        count = present.sum(axis=0)
        # Measured from one of the values, equal values differ by exactly nothing.
        origin = np.where(count, np.fmax.reduce(columns, axis=0, initial=-np.inf), 0).astype(float)
        deviations = columns - origin
        shift = deviations.sum(axis=0, where=present) / np.maximum(count, 1)
        deviations -= shift
        return cls(count, origin + shift, np.square(deviations).sum(axis=0, where=present))

    def __add__(self, other: "Summary") -> "Summary":
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / np.maximum(count, 1)
        squares = self.squares + other.squares + gap**2 * self.count * share
        return Summary(count, self.mean + gap * share, squares)

    @property
    def variance(self) -> Floats:
        return self.squares / np.maximum(self.count, 1)


def summary_of(data: Data, name: str) -> Summary:
    """Of a continuous variable, in all the data."""
    return parts_of(data).total(partial(_summary, name))


def _summary(name: str, data: Dataset) -> Summary:
    return Summary.of(data.columns[name])
