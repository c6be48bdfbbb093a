"""Parquet files."""

from itertools import chain
from pathlib import Path

import polars as pl

from dbnkit.data.compact import compact
from dbnkit.data.header import find_column
from dbnkit.data.layout import Layout
from dbnkit.data.textfile import read_bytes
from dbnkit.runtime.files import PathLike, existing_file
from dbnkit.runtime.workers import parallel_map

_BLOCK_CELLS = 2**22
_BLOCKS_AT_ONCE = 2


def scan_parquet(path: PathLike) -> tuple[pl.LazyFrame, list[str], int]:
    """A file's table, its columns without pandas' nameless index, and its number of rows."""
    zipped = existing_file(path).suffix.lower() == ".gz"
    content = read_bytes(path) if zipped else Path(path).absolute()
    table = pl.scan_parquet(content, glob=False, hive_partitioning=False)
    names = [name for name in table.collect_schema() if not name.startswith("__index_level_")]
    return table, names, table.select(pl.len()).collect().item()


def read_parquet(path: PathLike, layout: Layout | None) -> pl.DataFrame:
    """With the `layout` of a Dataset to be made of it, a large table is kept compact."""
    table, names, height = scan_parquet(path)
    if layout is None or height * len(names) <= _BLOCKS_AT_ONCE * _BLOCK_CELLS:
        return table.collect()[names]
    time = layout.time and find_column(layout.time, names)  # Results repeat it, in its own type.

    def read(block: list[str]) -> list[pl.Series]:
        columns = table.select(pl.selectors.by_name(block)).collect()
        return [each if each.name == time else compact(each) for each in columns]

    width = max(1, _BLOCK_CELLS // height)
    blocks = [names[first : first + width] for first in range(0, len(names), width)]
    return pl.DataFrame(list(chain.from_iterable(parallel_map(read, blocks, _BLOCKS_AT_ONCE))))
