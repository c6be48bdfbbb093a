"""Results for each step, laid out like the table that they came from."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from dbnkit.data.dataset import Dataset
from dbnkit.data.write import to_frame
from dbnkit.runtime.errors import DbnkitError


def step_frame(data: Dataset, columns: Sequence[pl.Series]) -> pl.DataFrame:
    """The columns beside those that identify each step, in the order of the input."""
    frame = side_by_side([*to_frame(data.select([])), *columns])
    return frame if data.rows is None else frame[np.argsort(data.rows, kind="stable")]


def side_by_side(columns: Sequence[pl.Series]) -> pl.DataFrame:
    names = [column.name for column in columns]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DbnkitError(f"Two columns of the result would be named '{twice}'. Rename one.")
    return pl.DataFrame(columns)
