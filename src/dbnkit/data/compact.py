"""Keeping a large table small while it is read: a byte for a label, where text takes sixteen."""

from collections.abc import Sequence

import polars as pl

from dbnkit.data.labels import distinct_cells

_SAMPLE_ROWS = 2_000


def compact(column: pl.Series) -> pl.Series:
    """The same cells in a narrower type, if they are labels that recur or small whole numbers."""
    if column.dtype.is_integer():
        narrow = column.cast(pl.Int8, strict=False)
        return narrow if narrow.null_count() == column.null_count() else column
    if column.dtype != pl.String or column.head(_SAMPLE_ROWS).n_unique() > _SAMPLE_ROWS // 10:
        return column
    labels, codes = distinct_cells(column)
    if len(labels) > _SAMPLE_ROWS:
        return column
    # Sorted labels mostly give a table's blocks one type, which spares recoding them.
    cells = labels.extend_constant(None, 1).cast(pl.Enum(labels.sort()))
    return cells[codes].alias(column.name)


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The rows of frames with the same columns. What is compact in all of them stays so."""
    names, changes = frames[0].columns, {}
    for name in names:
        kinds = {frame[name].dtype for frame in frames}
        labels = [kind.categories for kind in kinds if isinstance(kind, pl.Enum)]
        if labels and len(kinds) > 1:
            coded = len(labels) == len(kinds)
            changes[name] = pl.Enum(pl.concat(labels).unique()) if coded else pl.String()
    alike = (frame[names].cast(pl.Schema(changes)) for frame in frames)
    return pl.concat(alike, how="vertical_relaxed")
