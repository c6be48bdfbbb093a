"""Any table, from a file, shards or a frame, as a Polars frame of its cells."""

import io
import json
import os
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from dbnkit.data.compact import stacked
from dbnkit.data.delimited import TAB_SUFFIXES, read_delimited
from dbnkit.data.header import with_header
from dbnkit.data.labels import natural_key
from dbnkit.data.layout import Layout
from dbnkit.data.pandas_table import FRAME, PandasFrame, PandasTable, is_pandas, to_polars
from dbnkit.data.parquet import read_parquet
from dbnkit.data.textfile import format_suffix, read_utf8
from dbnkit.data.workbook import read_workbook
from dbnkit.runtime.errors import DbnkitError, listing, warn
from dbnkit.runtime.files import PathLike
from dbnkit.runtime.progress import tell

PARQUET_SUFFIXES = (".parquet", ".pq")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TYPED_SUFFIXES = (*PARQUET_SUFFIXES, *JSON_LINES_SUFFIXES, ".json")
"""Formats that programs write, in which a row without values is meant."""

TableSource = PathLike | Sequence[PathLike] | pl.DataFrame | pl.LazyFrame | PandasFrame
Table = pl.DataFrame | PandasTable


def source_name(source: TableSource) -> str:
    """What to call a table in a message."""
    if isinstance(source, str | os.PathLike):
        return str(source)
    return "the shards" if isinstance(source, Sequence) else FRAME


def read_table(
    source: TableSource, layout: Layout | None = None, *, keep_empty_rows: bool = False
) -> pl.DataFrame:
    """A table's cells, null where empty: as text from CSV and workbooks, else as they are typed.

    With the `layout` of a Dataset to be made of them, a large file's cells may be `compact`.
    """
    name = source_name(source)
    if isinstance(source, str | os.PathLike) and not Path(source).is_dir():
        frame = _read_file(source, layout)
        if not keep_empty_rows:
            frame = without_empty_rows(frame, source)
    elif isinstance(source, str | os.PathLike | Sequence):
        paths = shard_paths(source)
        shards = [without_empty_rows(_read_file(path, layout), path) for path in paths]
        frame = _joined(shards, paths)
    else:
        frame = _from_frame(source)
    require_rows(frame, name)
    return frame


def open_table(source: TableSource, layout: Layout) -> Table:
    """As `read_table`, but the columns of a pandas frame are converted when they are asked for."""
    return (PandasTable.of(source) if is_pandas(source) else None) or read_table(source, layout)


def require_rows(frame: pl.DataFrame, source: str) -> None:
    if frame.is_empty():
        raise DbnkitError(f"{source} is empty. A table needs a header and at least one row.")


def without_empty_rows(frame: pl.DataFrame, source: TableSource) -> pl.DataFrame:
    """A spreadsheet's rows without the blank ones that space them out."""
    if not isinstance(source, str | os.PathLike) or format_suffix(source) in TYPED_SUFFIXES:
        return frame
    if Path(source).is_dir() or not frame.width or not all(each.has_nulls() for each in frame):
        return frame
    kept = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    if kept.height < frame.height:
        tell(f"Blank rows left out of {source}: {frame.height - kept.height:,}.")
    return kept


def shard_paths(source: PathLike | Sequence[PathLike]) -> list[Path]:
    """The listed files, or a folder's Parquet files in the natural order of their names."""
    if isinstance(source, str | os.PathLike):
        found = [path for path in Path(source).iterdir() if not path.name.startswith((".", "_"))]
        paths = [path for path in found if format_suffix(path) in PARQUET_SUFFIXES]
        if not paths:
            raise DbnkitError(f"{source} is a folder without Parquet files. Name a table.")
        tables = (*TYPED_SUFFIXES, *WORKBOOK_SUFFIXES, *TAB_SUFFIXES, ".csv")
        if others := sorted(
            path.name
            for path in {*found} - {*paths}
            if path.is_dir() or format_suffix(path) in tables
        ):
            warn(
                f"Only the Parquet files directly in {source} are read, not {listing(others)}. "
                "To include more, give a list of the files."
            )
        return sorted(paths, key=lambda path: natural_key(path.name))
    if not source or not all(isinstance(path, str | os.PathLike) for path in source):
        raise DbnkitError("A list of shards must hold the paths of one or more files.")
    return [Path(path) for path in source]


def check_columns(headers: Sequence[list[str]], paths: list[Path]) -> None:
    """Refuse shards that differ in their columns."""
    for header, path in zip(headers, paths, strict=True):
        if odd := sorted(set(headers[0]) ^ set(header)):
            raise DbnkitError(
                f"Only one of {paths[0]} and {path} has {listing(odd)}. "
                "Every shard needs the same columns."
            )


def _joined(shards: list[pl.DataFrame], paths: list[Path]) -> pl.DataFrame:
    check_columns([shard.columns for shard in shards], paths)
    try:
        return stacked(shards)
    except pl.exceptions.PolarsError as error:
        raise DbnkitError(f"The shards' columns differ in type: {_gist(error)}") from None


def _read_file(path: PathLike, layout: Layout | None) -> pl.DataFrame:
    suffix = format_suffix(path)
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(path)
    if suffix not in TYPED_SUFFIXES:
        return read_delimited(path, layout)
    try:
        if suffix in PARQUET_SUFFIXES:
            frame = read_parquet(path, layout)
        else:
            frame = _read_json(read_utf8(path, layout.encoding if layout else None), str(path))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        kind = "Parquet" if suffix in PARQUET_SUFFIXES else "JSON Lines"
        raise DbnkitError(f"{path} cannot be read as {kind}: {_gist(error)}") from None
    return with_header(frame, frame.columns, str(path))


def _read_json(content: bytes, source: str) -> pl.DataFrame:
    if not content.strip():
        return pl.DataFrame()
    if content.lstrip().startswith(b"["):
        raise DbnkitError(f"{source} holds a JSON list. Write it as JSON Lines: an object a line.")
    try:
        return pl.read_ndjson(io.BytesIO(content), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        for number, line in enumerate(content.split(b"\n"), start=1):
            if line.strip() and not _is_json_object(line):
                raise DbnkitError(
                    f"Line {number:,} of {source} cannot be read as a JSON object. "
                    "Give each row one line, with null for a missing value."
                ) from None
        raise


def _is_json_object(line: bytes) -> bool:
    try:  # NaN and Infinity are no JSON, and int refuses them.
        return isinstance(json.loads(line, parse_constant=int), dict)
    except (ValueError, RecursionError):
        return False


def _from_frame(source: pl.DataFrame | pl.LazyFrame | PandasFrame) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        frame = source.collect() if isinstance(source, pl.LazyFrame) else source
        return with_header(frame, frame.columns, FRAME)
    if not is_pandas(source):
        raise DbnkitError(
            f"Data is a path, a pandas or Polars frame or a Dataset, not {type(source).__name__}. "
            "Dataset.from_arrays takes arrays."
        )
    return to_polars(source)


def _gist(error: BaseException) -> str:
    return str(error).partition("\n")[0][:200]
