"""A pandas frame's columns, converted without pyarrow, and no further than they are needed."""

from collections.abc import Mapping, Set
from typing import Any, Protocol, Self, TypeGuard

import attrs
import numpy as np
import polars as pl

from dbnkit.data.header import checked_names, with_header
from dbnkit.data.labels import FEW_LABELS, Coded, close_numbers, occurring
from dbnkit.runtime.limits import MAX_STATES

FRAME = "the frame"


class PandasFrame(Protocol):
    """A pandas frame, described so that pandas need not be installed."""

    @property
    def index(self) -> Any: ...

    @property
    def columns(self) -> Any: ...

    def reset_index(self) -> Any: ...

    def items(self) -> Any: ...


@attrs.frozen
class PandasTable:
    """As much of a Polars frame as it takes to assemble a Dataset."""

    _cells: Mapping[str, Any]
    height: int

    @classmethod
    def of(cls, frame: PandasFrame) -> Self | None:
        """None for a frame that is empty or has a nameless column, which `to_polars` deals with."""
        names, columns = _named_columns(frame)
        if not (len(frame.index) and names and all(map(str.strip, names))):
            return None
        return cls(dict(zip(checked_names(names, FRAME), columns, strict=True)), len(frame.index))

    @property
    def columns(self) -> list[str]:
        return list(self._cells)

    def __getitem__(self, name: str) -> pl.Series:
        return _converted(self._cells[name]).alias(name)

    def coded(self, name: str) -> Coded | None:
        """A column of texts or of close whole numbers, which needs no conversion."""
        column = self._cells[name]
        if (found := _categories(column.array)) is None:
            if column.dtype.kind in "iu" and isinstance(column.dtype, np.dtype):
                return close_numbers(column.to_numpy())
            if column.dtype.kind != "O" or (found := _factorized(column)) is None:
                return None
        texts = len(found.labels) <= MAX_STATES and set(map(type, found.labels)) == {str}
        return found if texts else None


def is_pandas(source: object) -> TypeGuard[PandasFrame]:
    return hasattr(source, "reset_index") and hasattr(source, "columns")


def to_polars(frame: PandasFrame) -> pl.DataFrame:
    names, columns = _named_columns(frame)
    body = {str(place): _converted(column) for place, column in enumerate(columns)}
    return with_header(pl.DataFrame(body), names, FRAME)


def _named_columns(frame: PandasFrame) -> tuple[list[str], list[Any]]:
    """A level of the index that has a name is a column too."""
    index = frame.index
    levels = [  # A name may repeat, or be a number that would be taken for a position.
        (name, index.set_names([None] * index.nlevels).get_level_values(place))
        for place, name in enumerate(index.names)
        if name is not None and name not in frame.columns
    ]
    named = [*levels, *frame.items()]
    return [str(name) for name, _ in named], [column for _, column in named]


def _converted(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    if column.dtype.kind in "mM":
        unit = "datetime64[us]" if column.dtype.kind == "M" else "timedelta64[us]"
        if str(column.dtype).startswith(("date32", "date64")):
            column = column.astype(unit)  # With gaps, Arrow's dates do not convert directly.
        return pl.Series(column.to_numpy(dtype=unit))
    if (texts := _varied_texts(column)) is not None:
        return texts
    if (found := _factorized(column)) is None:
        if any(isinstance(cell, Mapping | Set) for cell in column):
            return pl.Series(column.tolist(), dtype=pl.Object)  # It is refused, unless ignored.
        cells = [np.ravel(cell).tolist() if np.ndim(cell) else None for cell in column]
        return pl.Series(cells, strict=False)
    (labels, codes), coding = found, None
    kinds = set(map(type, labels))
    if not (kinds <= {int, float} or kinds in ({bool}, {tuple})):
        labels = spelled = list(map(str, labels))
        if len(labels) <= FEW_LABELS:
            coding = pl.Enum(list(dict.fromkeys(spelled)))
    return pl.Series([*labels, None], dtype=coding, strict=False)[codes]


def _varied_texts(column: Any) -> pl.Series | None:
    """A column of texts that seldom repeat, such as sentences, is not worth factorizing."""
    if column.dtype.name not in ("str", "string", "object"):
        return None
    if len({cell for cell in column.array[:1000].tolist() if isinstance(cell, str)}) <= FEW_LABELS:
        return None
    if _is_arrow_text(column):
        return pl.Series(column.array.__arrow_array__())
    cells = np.asarray(column).tolist()
    return pl.Series(cells) if set(map(type, cells)) == {str} else None


def _factorized(column: Any) -> Coded | None:
    """The different cells, and each row's position among them. None for vectors."""
    if found := _categories(column.array):
        return found
    try:
        codes, distinct = column.factorize()
    except (TypeError, NotImplementedError):  # The latter is Arrow's.
        return None
    return Coded(distinct.tolist(), codes)


def _categories(cells: Any) -> Coded | None:
    """As `_factorized`, for a few categories, which have their codes already. Else None."""
    labels = getattr(cells.dtype, "categories", None)
    if labels is None or len(labels) > FEW_LABELS:
        return None
    # Arrow lists its texts several times as fast as pandas does.
    listed = (
        labels.array.__arrow_array__().to_pylist() if _is_arrow_text(labels) else labels.tolist()
    )
    return occurring(listed, cells.codes)


def _is_arrow_text(cells: Any) -> bool:
    return getattr(cells.dtype, "storage", None) == "pyarrow" and cells.dtype.kind == "O"
