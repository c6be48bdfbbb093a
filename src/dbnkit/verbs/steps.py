"""Results laid out like the table that they came from."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from dbnkit.data.dataset import Dataset
from dbnkit.data.write import side_by_side, to_frame
from dbnkit.runtime.arrays import Integers


def step_frame(data: Dataset, columns: Sequence[pl.Series]) -> pl.DataFrame:
    """A row for each step, after the columns that identify it, in the order of the input."""
    return _in_order(side_by_side([*to_frame(data.select([])), *columns]), data.rows)


def sequence_frame(data: Dataset, columns: Sequence[pl.Series], repeats: int = 1) -> pl.DataFrame:
    """So many rows for each sequence, after the columns that identify it, in the input's order."""
    sequences = np.repeat(np.arange(data.sequence_count), repeats)
    firsts = data.offsets[sequences]
    keys = to_frame(data.select([])).drop(data.layout.time or [], strict=False)
    rows = data.rows
    if rows is not None:
        rows = rows[sequences if len(rows) == data.sequence_count else firsts]
    return _in_order(side_by_side([*(key.gather(firsts) for key in keys), *columns]), rows)


def _in_order(frame: pl.DataFrame, rows: Integers | None) -> pl.DataFrame:
    return frame if rows is None else frame[np.argsort(rows, kind="stable")]
