"""Getting data to the workers: each reads its own Parquet files, or is sent a piece of a table."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import polars as pl

from dbnkit.data.agreement import agreed, check_units
from dbnkit.data.conform import conform
from dbnkit.data.dataset import Dataset
from dbnkit.data.layout import Layout
from dbnkit.data.parquet import scan_parquet
from dbnkit.data.read import DataSource, as_dataset, layout_of
from dbnkit.data.recode import Unseen
from dbnkit.data.shards import Data, Extent, Shards
from dbnkit.data.table import PARQUET_SUFFIXES, check_columns, read_table, shard_paths, source_name
from dbnkit.data.text_shards import as_one_text
from dbnkit.data.variable import WORD, Variable
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike
from dbnkit.runtime.progress import stage, tell
from dbnkit.runtime.spread import Spread, spread
from dbnkit.runtime.workers import Workers, is_cluster

# A table in memory is cut by its size alone, so that no result depends on the cluster.
FEW_PIECES, LEAST_PIECE_STEPS = 8, 500
MOST_PIECES, USUAL_PIECE_STEPS = 256, 250_000


def read_shards(
    source: PathLike | Sequence[PathLike], *, workers: Workers = None, **layout: Any
) -> Shards:
    """Read a folder or list of Parquet files, each of which stays with the worker that read it.

    `workers` is a Dask client, whose workers must see the files at the same paths, or a number of
    threads. The other options are those of `read`, and the variables come out as if the files
    were one table or text. No sequence or group may have rows in two files.
    """
    paths, roles = _parquet_files(source), layout_of(layout)
    if paths is None:
        raise DbnkitError("Shards are Parquet files: name their folder, or give a list of them.")
    return _read_files(paths, source, partial(as_dataset, layout=roles), workers)


def as_data(source: DataSource, layout: Layout | None, workers: Workers) -> Data:
    """As `as_dataset`, but Shards stay as they are, and a cluster reads Parquet shards itself."""
    if isinstance(source, Shards):
        _check_holder(source, workers)
        return source
    if not is_cluster(workers) or (paths := _parquet_files(source)) is None:
        return as_dataset(source, layout)
    return _read_files(paths, source, partial(as_dataset, layout=layout), workers)


def conform_data(
    source: DataSource,
    variables: Mapping[str, Variable],
    layout: Layout | None,
    workers: Workers,
    unseen: Unseen = "error",
) -> Data:
    """As `conform`, but Shards stay where they are, and a cluster reads Parquet shards itself."""
    whole = not (isinstance(source, Shards) or is_cluster(workers))
    task = partial(
        conform, variables=variables, layout=layout, unseen=unseen, workers=workers if whole else 1
    )
    blank = [name for name, variable in variables.items() if not variable.states]
    return prepared(source, task, list(variables), workers, blank)


def prepared(
    source: DataSource,
    task: Callable[[Any], Dataset],
    names: Sequence[str],
    workers: Workers,
    blank: Collection[str] = (),
) -> Data:
    """What a task that conforms data to the variables of these names makes of each part.

    The `blank` ones take their states from the data.
    """
    if isinstance(source, Shards):
        _check_holder(source, workers)
        shards = agreed(source.parts.keep(task), names, source.source, find_static=False)
        return attrs.evolve(shards, origin=source.origin and task(source.origin))
    if not is_cluster(workers) or (paths := _parquet_files(source)) is None:
        return dealt_out(task(source), workers)
    return _read_files(paths, source, task, workers, names, blank)


def dealt_out(data: Data, workers: Workers) -> Data:
    """A Dataset cut between its sequences or groups and sent to the cluster, if there is one."""
    if isinstance(data, Shards) or not is_cluster(workers):
        return data
    steps = data.step_count
    count = max(min(steps // LEAST_PIECE_STEPS, FEW_PIECES), steps // USUAL_PIECE_STEPS, 1)
    middles = np.linspace(0, steps, min(count, MOST_PIECES), endpoint=False)
    firsts = data.offsets.searchsorted(middles, "right") - 1
    if data.groups is not None:
        firsts = data.groups.searchsorted(data.groups[firsts])
    cuts = np.unique(firsts)[1:]
    if not len(cuts):
        tell(f"There is too little to cut {data.source} into shards, so this machine works alone.")
        return data
    pieces = list(map(data.take, np.split(np.arange(data.sequence_count), cuts)))
    extents = tuple(map(Extent.of, pieces))
    return Shards(spread(pieces, workers), extents, data.variables, data.layout, data.source, data)


def _check_holder(shards: Shards, workers: Workers) -> None:
    if is_cluster(workers) and workers is not shards.parts.workers:
        raise DbnkitError("This client did not read these shards. Give it to `read_shards` too.")


def _parquet_files(source: DataSource) -> list[Path] | None:
    """None unless the source is a folder or a list of Parquet files."""
    if isinstance(source, str | os.PathLike):
        if not Path(source).is_dir():
            return None
    elif not isinstance(source, Sequence):
        return None
    paths = [path.absolute() for path in shard_paths(source)]
    return paths if all(path.suffix.lower() in PARQUET_SUFFIXES for path in paths) else None


def _read_files(
    paths: list[Path],
    source: Any,
    read: Callable[[Path], Dataset],
    workers: Workers,
    names: Sequence[str] | None = None,
    blank: Collection[str] | None = None,
) -> Shards:
    """`names` are a network's variables, which says which of them are static."""
    name = source_name(source)
    with stage("Reading the shards"):
        files: Spread[Path] = spread(paths, workers)
        headers, heights = zip(*files.map(_header), strict=True)
        check_columns(headers, paths)
        if not any(heights):
            raise DbnkitError(f"There are no rows in {name}. A table needs at least one.")
        parts = files.only(np.flatnonzero(heights).tolist()).keep(read)
        layout = next(parts.map(attrgetter("layout")))
        if is_text := layout.shape == "sentences":
            parts = as_one_text(parts, layout.min_count, name, blank)
        order = names or [*[WORD] * is_text, *headers[0]]
        shards = agreed(parts, order, name, find_static=names is None and not is_text)
        check_units(shards)
    return shards


def _header(path: Path) -> tuple[list[str], int]:
    """A file's columns, and its number of rows."""
    if not path.is_file():
        raise DbnkitError(f"A worker finds no file {path}. Each must see every shard at its path.")
    try:
        _, names, height = scan_parquet(path)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        frame = read_table(path)  # It says what is wrong.
        names, height = frame.columns, frame.height
    return [name.strip() for name in names], height
