"""Datasets as frames, and frames as files that spreadsheets open safely."""

import gzip
import io
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from dbnkit.data.columns import part_names, vector_axes
from dbnkit.data.conform import SEQUENCE
from dbnkit.data.corpora import SENTENCE, TEXT
from dbnkit.data.dataset import Dataset
from dbnkit.data.delimited import FORMULA, TAB_SUFFIXES
from dbnkit.data.table import JSON_LINES_SUFFIXES, PARQUET_SUFFIXES
from dbnkit.data.textfile import format_suffix
from dbnkit.data.variable import MISSING, WORD, Label, Variable
from dbnkit.data.written import as_written
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.runtime.files import PathLike, replacing, writable_file

_SUFFIXES = (".csv", *TAB_SUFFIXES, *PARQUET_SUFFIXES, *JSON_LINES_SUFFIXES, ".xlsx", ".txt")
_HARMLESS = r"^([+-]|[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)$"
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767


def to_frame(data: Dataset) -> pl.DataFrame:
    """A Dataset as a Polars frame of labels and numbers, in the shape that it is read from.

    A vector `x` takes the columns `x.0`, `x.1` and so on. A text has a row per sentence or,
    if its words have factors, a row per word.
    """
    data = as_written(data, (name for name, each in data.variables.items() if not each.static))
    if data.layout.shape == "sentences" and WORD in data.variables:
        return _text_frame(data)
    sequences = np.repeat(np.arange(data.sequence_count), data.lengths)
    layout, name = data.layout, data.layout.sequence
    implied = layout.time is not None and (data.sequence_count == 1 or data.groups is not None)
    if name is None and data.step_count > data.sequence_count and not implied:
        name = SEQUENCE
    keys = _keys(data, name, sequences)
    if layout.time is not None:
        times = data.positions if data.times is None else data.times
        keys.append(
            _series(layout.time, times) if times.dtype == object else pl.Series(layout.time, times)
        )
    return _frame(data, keys, sequences, slice(None))


def label_series(variable: Variable, codes: Integers) -> pl.Series:
    """The labels of `codes`, null where a code stands for no state."""
    return _series(variable.name, [*variable.labels, None, None, None]).gather(codes)


def _series(name: str, labels: Array | list[Label | None]) -> pl.Series:
    cells = labels.tolist() if isinstance(labels, np.ndarray) else labels
    if len({type(cell) for cell in cells if cell is not None}) > 1:
        cells = [None if cell is None else str(cell) for cell in cells]
    return pl.Series(name, cells)


def _keys(data: Dataset, sequence_column: str | None, sequences: Integers) -> list[pl.Series]:
    keys = []
    if data.groups is not None:
        names = np.arange(data.groups[-1] + 1) if data.group_names is None else data.group_names
        keys.append(_series(data.layout.group or "group", names).gather(data.groups[sequences]))
    if sequence_column is not None:
        known = data.sequence_names
        names = np.arange(data.sequence_count) if known is None else known
        keys.append(_series(sequence_column, names).gather(sequences))
    return keys


def _frame(
    data: Dataset, keys: list[pl.Series], sequences: Integers, steps: Integers | slice
) -> pl.DataFrame:
    columns = list(keys)
    for name, variable in data.variables.items():
        values = data.columns[name][sequences if variable.static else steps]
        if variable.discrete:
            columns.append(label_series(variable, values))
        else:
            parts = zip(part_names(name, values.shape[1]), values.T, strict=True)
            columns += [pl.Series(part, axis, nan_to_null=True) for part, axis in parts]
    return side_by_side(columns)


def side_by_side(columns: list[pl.Series]) -> pl.DataFrame:
    """A frame of columns whose names come from users, and so may clash."""
    names = [column.name for column in columns]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DbnkitError(f"Two columns would be named '{twice}'. Rename that variable.")
    return pl.DataFrame(columns)


def _text_frame(data: Dataset) -> pl.DataFrame:
    text = data.layout.text or TEXT
    sentences = np.repeat(np.arange(data.sequence_count), data.lengths)
    ends = data.positions == data.lengths[sentences] - 1
    words = label_series(data.variables[WORD], np.where(ends, MISSING, data.columns[WORD]))
    words = words.cast(pl.String).alias(text)
    rest = data.select(name for name in data.variables if name != WORD)
    if all(variable.static for variable in rest.variables.values()):
        joined = words.to_frame().group_by(
            pl.Series(f"{text} number", sentences), maintain_order=True
        )
        lines = joined.agg(pl.col(text).str.join(" "))[text]
        each = np.arange(data.sequence_count)
        return _frame(rest, [*_keys(data, data.layout.sequence, each), lines], each, each)
    for name, variable in rest.variables.items():
        if variable.discrete and not variable.static:
            rest = rest.with_column(variable, np.where(ends, MISSING, rest.columns[name]))
    steps = np.flatnonzero(~ends | (data.positions == 0))  # An empty sentence keeps a row.
    keys = _keys(data, data.layout.sequence or SENTENCE, sentences[steps])
    return _frame(rest, [*keys, words.gather(steps)], sentences[steps], steps)


def writable_table(path: PathLike) -> Path:
    """`path`, if a table can be written there. Long jobs ask before they start."""
    if format_suffix(path) not in _SUFFIXES:
        raise DbnkitError(
            f"Cannot write a table as {path}. End its name in {listing(_SUFFIXES, 9)}."
        )
    return writable_file(path)


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    """Write the format that the extension names; `.txt` takes one column, a line for each cell."""
    zipped = writable_table(path).suffix.lower() == ".gz"
    with replacing(path) as draft, draft.open("wb") as file:
        if zipped:
            plain = io.BytesIO()
            _write(frame, plain, path)
            file.write(gzip.compress(plain.getbuffer(), compresslevel=6, mtime=0))
        else:
            _write(frame, file, path)


def _write(frame: pl.DataFrame, file: IO[bytes], path: PathLike) -> None:
    suffix = format_suffix(path)
    try:
        if suffix in PARQUET_SUFFIXES:
            frame.write_parquet(file)
        elif suffix in JSON_LINES_SUFFIXES:
            frame.write_ndjson(file)
        elif suffix == ".xlsx":
            _write_workbook(_flattened(frame), file, path)
        elif suffix == ".txt" and frame.width == 1:
            frame.write_csv(file, include_header=False, quote_style="never")
        else:
            _write_delimited(_flattened(frame), file, "," if suffix == ".csv" else "\t")
    except pl.exceptions.PolarsError as error:
        raise DbnkitError(f"Cannot write {path}: {error}") from error


def _flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """Plain cells: a vector's axes side by side, and categories as text."""
    columns: list[pl.Series] = []
    for column in frame:
        if isinstance(column.dtype, pl.Categorical | pl.Enum):
            column = column.cast(pl.String)
        axes = vector_axes(column, "the frame")
        columns += map(pl.Series.alias, axes, part_names(column.name, len(axes)))
    return pl.DataFrame(columns)


def _write_delimited(frame: pl.DataFrame, file: IO[bytes], delimiter: str) -> None:
    # With all text in quotes, reading cannot take a cell of several lines for a stray quote.
    texts = (column for column in frame if column.dtype == pl.String)
    wrapped = any(column.str.contains(r"[\r\n]").any() for column in texts)
    _defused(frame).write_csv(
        file, separator=delimiter, quote_style="non_numeric" if wrapped else "necessary"
    )


def _empty_rows(frame: pl.DataFrame) -> pl.Series:
    """The rows without values, which are marked so as not to pass for blank ones."""
    return frame.select(pl.all_horizontal(pl.all().is_null())).to_series()


def _defused(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe, which reading takes off, before text that would run as a formula."""

    def defuse(text: pl.Series) -> pl.Series:
        distinct = text.unique()
        risky = distinct.filter(
            distinct.str.contains(f"^{FORMULA}") & ~distinct.str.contains(_HARMLESS)
        )
        return text.replace(risky, "'" + risky) if len(risky) else text

    columns = [defuse(column) if column.dtype == pl.String else column for column in frame]
    if columns and all(column.has_nulls() for column in columns):
        columns[0] = columns[0].cast(pl.String).set(_empty_rows(frame), "")
    names = defuse(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame(list(map(pl.Series.alias, columns, names)))


def _write_workbook(frame: pl.DataFrame, file: IO[bytes], path: PathLike) -> None:
    from xlsxwriter import Workbook

    texts = [column for column in frame if column.dtype == pl.String]
    if (
        frame.height >= _SHEET_ROWS
        or frame.width > _SHEET_COLUMNS
        or any((column.str.len_chars() > _CELL_CHARACTERS).any() for column in texts)
    ):
        raise DbnkitError(f"The table is too large for {path}. Write CSV or Parquet instead.")
    content = io.BytesIO()
    with Workbook(content, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        for place, column in enumerate(frame):
            sheet.write_string(0, place, column.name)
            for row, cell in enumerate(column, start=1):
                # A workbook's numbers are finite, and have fifteen digits.
                if type(cell) in (int, float) and abs(cell) < 1e15:
                    sheet.write_number(row, place, cell)
                elif cell is not None:
                    sheet.write_string(row, place, str(cell))
        for row in _empty_rows(frame).arg_true() if frame.width else ():
            sheet.write_string(row + 1, 0, " ")
    file.write(content.getbuffer())
