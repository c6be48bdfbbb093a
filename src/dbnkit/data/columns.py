"""What each column of a table is: labels, numbers or part of a vector."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from dbnkit.data.labels import (
    Coded,
    as_labels,
    distinct_cells,
    first_cells,
    folded,
    in_natural_order,
    look_up,
    natural_order,
)
from dbnkit.data.numbers import may_be_number, parse_numbers
from dbnkit.data.variable import Label, Variable
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError, warn
from dbnkit.runtime.limits import MAX_STATES

Column = tuple[Variable, Array]
"""A variable and its value in each row."""

_PART = re.compile(r"(.+)\.(0|[1-9][0-9]{0,5})", re.DOTALL)
_DECIMAL = re.compile(r"[.,][0-9]|[0-9][eE]-[0-9]")
_WITH_SIGN = r"^-?[$€£¥]\s?-?\d[\d.,]*$|^[+-]?\d[\d.,]*\s?[%€]$"
_LIKELY_GAPS = {"NA", "#DIV/0!", "#N/A", "#NAME?", "#NUM!", "#REF!", "#VALUE!"}
# This many different decimals are measurements, not categories.
_MANY_NUMBERS = 20


def part_names(name: str, dimensions: int) -> list[str]:
    """The columns that hold a continuous variable."""
    return [name] if dimensions == 1 else [f"{name}.{axis}" for axis in range(dimensions)]


def vector_parts(columns: Sequence[str]) -> dict[str, list[str]]:
    """The names `x` for which there are columns `x.0`, `x.1` and so on, with those columns."""
    axes: dict[str, set[int]] = {}
    for match in filter(None, map(_PART.fullmatch, columns)):
        axes.setdefault(match[1], set()).add(int(match[2]))
    return {
        name: part_names(name, len(found))
        for name, found in axes.items()
        if len(found) == max(found) + 1 > 1 and name not in columns
    }


def plain_cells(cells: pl.Series, source: str) -> pl.Series:
    """Cells as text, numbers, truth values or times."""
    if isinstance(cells.dtype, pl.Categorical | pl.Enum | pl.Null):
        return cells.cast(pl.String)
    if cells.dtype.is_float() or cells.dtype.is_decimal():
        return (cells if cells.dtype.is_float() else cells.cast(pl.Float64)).fill_nan(None)
    if cells.dtype.is_nested() or isinstance(cells.dtype, pl.Object | pl.Binary):
        raise DbnkitError(
            f"Column '{cells.name}' of {source} holds {cells.dtype}, not labels or numbers. "
            f"Leave it out with --ignore {cells.name}."
        )
    return cells


def text_cells(cells: pl.Series, source: str) -> pl.Series:
    if isinstance(cells.dtype, pl.Duration):  # Polars does not cast these.
        return cells.dt.to_string("polars")
    return plain_cells(cells, source).cast(pl.String)


def discrete_column(cells: pl.Series, source: str) -> Column:
    distinct, codes = distinct_cells(_plain_or_coded(cells, source))
    check_label_count(len(distinct), cells.name, source)
    states, codes = in_natural_order(as_labels(distinct), codes)
    return Variable(cells.name, states), codes


def check_label_count(count: int, column: str, source: str) -> None:
    if count > MAX_STATES:
        raise DbnkitError(
            f"Column '{column}' of {source} has {count:,} labels; the limit is "
            f"{MAX_STATES:,}. Leave it out with --ignore, or name it with --continuous."
        )


def continuous_column(name: str, parts: Iterable[pl.Series], source: str) -> Column:
    values = np.column_stack(
        [_numbers(axis, source) for part in parts for axis in vector_axes(part, source)]
    )
    return Variable(name, dimensions=values.shape[1]), values


def detected_column(cells: pl.Series, source: str, *, wordlike: bool = False) -> Column:
    """Decimals are continuous; labels and whole numbers are discrete.

    Among `wordlike` labels, such as lemmas, nothing is odd enough for a warning.
    """
    if isinstance(cells.dtype, pl.List | pl.Array):
        continuous = cells.dtype.inner.is_numeric()
    else:  # Many decimals in the first rows settle it, without coding every cell as a label.
        cells = _plain_or_coded(cells, source)
        head = first_cells(cells)
        continuous = len(head) > _MANY_NUMBERS and _are_decimals(
            cells.name, as_labels(pl.Series(head)), source
        )
    if not continuous:
        variable, codes = discrete_column(cells, source)
        if not _are_decimals(cells.name, variable.labels, source):
            if not wordlike:
                _check_labels(variable, cells.count(), source)
            return variable, codes
    return continuous_column(cells.name, [cells], source)


class CodedColumns:
    """Reads a table's coded columns. Many share their labels, which are then looked at once."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._known: dict[tuple[Label | None, ...], _Labelling | None] = {}

    def read(self, name: str, coded: Coded, *, doubted: bool) -> Column | None:
        """As `detected_column`; None if the labels may be decimals, which only cells can tell."""
        if (labels := tuple(coded.labels)) not in self._known:
            self._known[labels] = _labelling(labels)
        if (labelling := self._known[labels]) is None:
            return None
        variable, codes = Variable(name, labelling.states), look_up(labelling.table, coded.codes)
        if doubted and not labelling.usual:
            _check_labels(variable, int(np.count_nonzero(codes >= 0)), self.source)
        return variable, codes


class _Labelling(NamedTuple):
    states: tuple[Label, ...]
    table: Integers
    usual: bool
    """Whether the labels are beyond doubt, however many cells there are."""


def _labelling(cells: Iterable[Label | None]) -> _Labelling | None:
    labels = [cell.strip() or None if isinstance(cell, str) else cell for cell in cells]
    if _may_be_decimals(labels):
        return None
    states, table = natural_order(labels)
    return _Labelling(states, table, len(states) <= _MANY_NUMBERS and not _oddity(states))


def is_vector(parts: Sequence[pl.Series], source: str) -> bool:
    """Whether columns hold only numbers, not all of them whole."""
    axes = [
        part.cast(pl.Float64)
        if part.dtype.is_numeric()
        else parse_numbers(part.cast(pl.String), source)
        for part in parts
        if part.dtype.is_numeric() or isinstance(part.dtype, pl.String | pl.Categorical | pl.Enum)
    ]
    strays = any(
        (axis.is_null() & part.is_not_null()).any() for axis, part in zip(axes, parts, strict=False)
    )
    return len(axes) == len(parts) and not strays and any(map(_has_fractions, axes))


def are_measurements(labels: Sequence[Label]) -> bool:
    """Whether labels are decimals, and too many to be categories."""
    numbers = pl.Series(list(map(str, labels[:1000])), dtype=pl.String).cast(
        pl.Float64, strict=False
    )
    return numbers.count() > _MANY_NUMBERS and _has_fractions(numbers)


def _plain_or_coded(cells: pl.Series, source: str) -> pl.Series:
    return (
        cells if isinstance(cells.dtype, pl.Categorical | pl.Enum) else plain_cells(cells, source)
    )


def _may_be_decimals(labels: Sequence[Label | None]) -> bool:
    texts = [label for label in labels if isinstance(label, str)]
    if not _DECIMAL.search("\n".join(texts)):
        return False
    return 2 * sum(map(may_be_number, texts)) > len(texts)


def _are_decimals(name: str, labels: Sequence[Label | None], source: str) -> bool:
    if not _may_be_decimals(labels):
        return False
    numbers = parse_numbers(
        pl.Series(name, [each for each in labels if isinstance(each, str)]), source
    )
    # A few cells that are no numbers are mistakes, and must not turn the others into labels.
    return numbers.count() >= 3 * numbers.null_count() and _has_fractions(numbers)


def _are_whole_numbers(labels: Iterable[Label]) -> bool:
    return all(str(label).removeprefix("-").isdecimal() for label in labels)


def _has_fractions(numbers: pl.Series) -> bool:
    return bool((numbers != numbers.round()).any())


def vector_axes(cells: pl.Series, source: str) -> list[pl.Series]:
    if not isinstance(cells.dtype, pl.List | pl.Array):
        return [cells]
    vectors = cells.arr.to_list() if isinstance(cells.dtype, pl.Array) else cells
    sizes = vectors.list.len()
    size = next(iter(sizes.drop_nulls()), 1)
    if (odd := ((sizes != size) | (sizes == 0)).arg_true()).len():
        raise DbnkitError(
            f"Row {odd[0] + 1:,} of {source} has {sizes[odd[0]]} numbers in '{cells.name}'. "
            "A column's vectors must all have one length, of at least 1."
        )
    return [vectors.list.get(axis, null_on_oob=True) for axis in range(size)]


def _numbers(cells: pl.Series, source: str) -> Floats:
    cells = plain_cells(cells, source)
    if cells.dtype.is_numeric():
        numbers = cells.cast(pl.Float64).fill_null(np.nan)
    else:
        numbers = parse_numbers(text_cells(cells, source), source)
    if (bad := numbers.is_infinite().fill_null(True).arg_true()).len():
        raise DbnkitError(
            f"Column '{cells.name}' of {source} is continuous, but row {bad[0] + 1:,} holds "
            f"'{cells[bad[0]]}', which is no finite number. Correct or empty that cell, "
            f"or read the column as labels with --discrete {cells.name}."
        )
    return numbers.to_numpy()


def _check_labels(variable: Variable, cell_count: int, source: str) -> None:
    _refuse_amounts(variable.name, variable.labels, source)
    _warn_of_doubtful_labels(variable.name, variable.labels, cell_count)


def _refuse_amounts(name: str, labels: Sequence[Label], source: str) -> None:
    """Prices and percentages that a spreadsheet has formatted would pass for categories."""
    if len(labels) <= _MANY_NUMBERS:
        return
    texts = pl.Series(list(map(str, labels[:1000])))
    amounts = texts.filter(texts.str.contains(_WITH_SIGN))
    if len(amounts) > max(_MANY_NUMBERS, 0.75 * len(texts)):
        raise DbnkitError(
            f"Column '{name}' of {source} holds amounts such as '{amounts[0]}'. Write them as "
            f"plain numbers, or keep them as labels with --discrete {name}."
        )


def _warn_of_doubtful_labels(name: str, labels: Collection[Label], cell_count: int) -> None:
    if len(labels) > max(100, 0.9 * cell_count):
        doubt = (
            f"has {len(labels):,} different labels in {cell_count:,} cells. Leave out an "
            "identifier with --ignore; bin a measurement, or name it with --continuous."
        )
    elif len(labels) > max(_MANY_NUMBERS, cell_count / 10) and _are_whole_numbers(labels):
        doubt = (
            f"has {len(labels):,} different whole numbers, each taken as a label. If they are "
            f"measurements, say --continuous {name}."
        )
    elif not (doubt := _oddity(labels)):
        return
    warn(f"Column '{name}' {doubt}")


def _oddity(labels: Collection[Label]) -> str:
    """What looks like a mistake among these labels, if anything does."""
    if gaps := _LIKELY_GAPS.intersection(labels):
        return (
            f"holds '{min(gaps)}', which is taken as a label. "
            "Only an empty cell is a missing value."
        )
    if len(labels) > 1 and ("Total" in labels or "TOTAL" in labels):
        return "holds the label 'Total'. If that is a row of sums, remove it."
    if len({folded(str(label)) for label in labels}) < len(labels):
        return "has labels that differ only in case or in how an accent is stored, and stay apart."
    return ""
