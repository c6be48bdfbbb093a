"""Putting a table's rows in order: by group, then sequence, then time."""

from typing import NamedTuple

import attrs
import numpy as np
import polars as pl

from dbnkit.data.columns import plain_cells
from dbnkit.data.labels import as_labels, distinct_cells, in_natural_order
from dbnkit.data.layout import Layout
from dbnkit.data.table import Table
from dbnkit.data.times import time_axis
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.errors import DbnkitError, warn

# Months differ in length, and clocks jitter; a step this much longer than the shortest is a gap.
_GAP = 1.5


@attrs.frozen(eq=False, kw_only=True)
class Arrangement:
    """Which rows make up each sequence. The fields mean what they do in a Dataset."""

    rows: Integers | None
    offsets: Integers
    groups: Integers | None
    group_names: Array | None
    sequence_names: Array | None
    times: Array | None

    def ordered(self, column: Array) -> Array:
        return column if self.rows is None else column[self.rows]


class _Key(NamedTuple):
    """A column of identifiers, and a number for each row's."""

    cells: pl.Series
    codes: Integers


def arrange(frame: Table, layout: Layout, source: str, *, steps: bool) -> Arrangement:
    """Order the rows. Without a sequence column, a row is a sequence, unless it is a step."""
    group = _key(frame, layout.group, "group", source)
    sequence = _key(frame, layout.sequence, "sequence", source)
    time = None if layout.time is None else _filled(frame[layout.time], "time", source)
    axis = None if time is None else time_axis(time, source)
    keys = [key for key in (group, sequence) if key is not None]
    rows = _row_order(keys, axis)

    def ordered(column: Array) -> Array:
        return column if rows is None else column[rows]

    def names(key: _Key | None, starts: Integers) -> Array | None:
        if key is None:
            return None
        cells = key.cells.gather(starts if rows is None else rows[starts])
        return np.array(as_labels(cells), dtype=object)

    by_row = sequence is None and not steps
    if by_row:
        offsets = np.arange(frame.height + 1)
    else:
        offsets = np.append(_run_starts([ordered(key.codes) for key in keys]), frame.height)
    starts = offsets[:-1]
    group_starts = None if group is None else _run_starts([ordered(group.codes)])
    arrangement = Arrangement(
        rows=rows,
        offsets=offsets,
        groups=None if group_starts is None else np.searchsorted(group_starts, starts, "right") - 1,
        group_names=None if group_starts is None else names(group, group_starts),
        sequence_names=names(sequence, starts),
        times=None if time is None or not steps else ordered(time.to_numpy()),
    )
    if time is not None and axis is not None and not by_row:
        _check_times(ordered(axis), time, arrangement, source, evenly=steps)
    return arrangement


def _filled(cells: pl.Series, role: str, source: str) -> pl.Series:
    cells = plain_cells(cells, source)
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars().replace("", None)
    if cells.has_nulls():
        raise DbnkitError(
            f"Row {cells.is_null().arg_true()[0] + 1:,} of {source} has no '{cells.name}'. "
            f"Every row needs its {role}: fill in the cell, or remove the row."
        )
    return cells


def _key(frame: Table, name: str | None, role: str, source: str) -> _Key | None:
    if name is None:
        return None
    cells = _filled(frame[name], role, source)
    return _Key(cells, distinct_cells(cells)[1])


def _run_starts(columns: list[Array]) -> Integers:
    """Where any of the columns changes its value, and the first row."""
    if not columns:
        return np.zeros(1, dtype=np.int64)
    changes = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(np.append(True, changes))


def _row_order(keys: list[_Key], axis: Array | None) -> Integers | None:
    """None if the rows are in order already."""
    columns = [key.codes for key in keys]
    adjacent = all(_are_adjacent(columns[: depth + 1]) for depth in range(len(columns)))
    if axis is None:
        return None if adjacent else _sorted_rows(_first_rows(columns))
    backwards = np.flatnonzero(axis[1:] < axis[:-1]) + 1
    if adjacent and np.isin(backwards, _run_starts(columns)).all():
        return None
    # The rows' own order means nothing here, so it must not show in the result.
    ranks = [_natural_ranks(key.cells) for key in keys]
    if len(ranks) == 2:
        table = pl.DataFrame({"group": ranks[0], "sequence": ranks[1], "time": axis})
        begins = table.select(pl.col("time").min().over("group", "sequence"))
        ranks.insert(1, begins.to_series().to_numpy())
    return _sorted_rows([*ranks, axis])


def _are_adjacent(columns: list[Array]) -> bool:
    starts = _run_starts(columns)
    return pl.DataFrame([column[starts] for column in columns]).n_unique() == len(starts)


def _first_rows(columns: list[Array]) -> list[Array]:
    """For each row, where its group first appears, and where its sequence does."""
    table = pl.DataFrame(columns)
    numbered = table.with_row_index()
    return [
        numbered.select(pl.col("index").min().over(table.columns[: depth + 1]))["index"].to_numpy()
        for depth in range(len(columns))
    ]


def _natural_ranks(cells: pl.Series) -> Integers:
    distinct, codes = distinct_cells(cells)
    return in_natural_order(as_labels(distinct), codes)[1]


def _sorted_rows(columns: list[Array]) -> Integers:
    table = pl.DataFrame(columns)
    order = table.select(pl.arg_sort_by(table.columns, maintain_order=True))
    return order.to_series().to_numpy().astype(np.int64)


def _check_times(
    axis: Array, time: pl.Series, arrangement: Arrangement, source: str, *, evenly: bool
) -> None:
    inside = np.ones(len(axis) - 1, dtype=bool)
    inside[arrangement.offsets[1:-1] - 1] = False
    intervals = np.diff(axis)

    def rows_around(where: Array) -> list[int]:
        step = int(np.argmax(where))
        return [int(row) for row in arrangement.ordered(np.arange(len(axis)))[step : step + 2]]

    if (repeated := inside & (intervals == 0)).any():
        first, second = rows_around(repeated)
        raise DbnkitError(
            f"Rows {first + 1:,} and {second + 1:,} of {source} both have the time "
            f"'{time[first]}' in one sequence. Remove one, or name the column that tells their "
            "sequences apart with --sequence."
        )
    if not evenly or not inside.any():
        return
    if (gaps := inside & (intervals > _GAP * intervals[inside].min())).any():
        first, second = rows_around(gaps)
        warn(
            f"Column '{time.name}' of {source} has gaps ({gaps.sum():,}), the first from "
            f"'{time[first]}' to '{time[second]}' (row {second + 1:,}). The rows on either side "
            "count as adjacent steps. For steps that went unobserved, add rows with empty cells."
        )
