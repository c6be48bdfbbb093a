"""Columns of labels: their order, their codes, and matching them by their text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dbnkit.data.variable import MISSING, START, UNSEEN, Label, code_type
from dbnkit.runtime.arrays import Array, Integers, greatest, least

_DIGITS = re.compile(r"([0-9]{1,100})")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")
_WHOLE = re.compile(r"([+-]?[0-9]+)\.0+")
_FEW_CELLS = 8
FEW_LABELS = 127
"""So many have codes of one byte."""
_NO_STATES = np.array([START, UNSEEN, MISSING], np.int8)
_BLOCK = 2**16  # This many codes stay in the processor's cache.


class Coded(NamedTuple):
    """The labels that occur in a column, and each row's position among them."""

    labels: Sequence[Label | None]
    codes: Integers


def natural_key(label: Label) -> tuple[object, ...]:
    """Sorts numbers by value, then text with `s2` before `s10`."""
    text = str(label)
    if text.isalpha():
        return 1, [text.casefold()], text
    if _NUMBER.fullmatch(text):
        return 0, float(text), text
    parts = _DIGITS.split(text.casefold())
    return 1, [int(part) if place % 2 else part for place, part in enumerate(parts)], text


def distinct_cells(column: pl.Series) -> tuple[pl.Series, Integers]:
    """The cells that occur, and each row's position among them: MISSING where it is null."""
    kind = column.dtype
    if isinstance(kind, pl.Enum | pl.Categorical):
        numbers, codes = distinct_cells(column.to_physical())
        labels = kind.categories if isinstance(kind, pl.Enum) else kind.categories.to_series()
        return labels[numbers], codes
    whole = kind.is_integer() and kind not in (pl.Int128, pl.UInt128) and not column.has_nulls()
    if whole and len(column) and (coded := close_numbers(column.to_numpy())):
        return pl.Series(coded.labels, dtype=kind), coded.codes
    if not kind.is_temporal() and (found := _few_cells(column)):
        return found
    if kind == pl.String:
        categories = pl.Categories.random()
        held = column.cast(pl.Categorical(categories))  # The categories last only as long as it.
        codes = held.to_physical().cast(pl.Int32).fill_null(MISSING).to_numpy()
        return categories.to_series(), codes
    cells = column.drop_nulls().unique()
    places = pl.int_range(len(cells), dtype=pl.Int32, eager=True)
    return cells, column.replace_strict(cells, places, default=MISSING).to_numpy()


def close_numbers(values: Integers) -> Coded | None:
    """Whole numbers of a narrow range are their own codes. None if the range is wide."""
    low, high = least(values), greatest(values)
    if high - low >= FEW_LABELS:
        return None
    return occurring(list(range(low, high + 1)), values - low)


def occurring(labels: Sequence[Label | None], codes: Integers) -> Coded:
    """Up to FEW_LABELS and their codes, without those labels that no row has."""
    codes = codes.astype(np.int8, copy=False)
    used = list(filter(codes.tobytes().__contains__, range(len(labels))))
    if len(used) < len(labels):
        codes = recoded(codes, np.searchsorted(used, range(len(labels))), len(used))
        labels = [labels[code] for code in used]
    return Coded(labels, codes)


def _few_cells(column: pl.Series) -> tuple[pl.Series, Integers] | None:
    """A few passes that compare are faster than one that hashes. None if there are many cells."""
    cells = first_cells(column)
    codes, uncoded = np.full(len(column), MISSING, dtype=np.int8), len(column) - column.null_count()
    code = 0
    while uncoded:
        if code == len(cells):
            rest = column.filter(pl.Series(codes == MISSING)).drop_nulls()
            cells += first_cells(rest)
        if len(cells) > _FEW_CELLS:
            return None
        equal = column == pl.Series([cells[code]], dtype=column.dtype)
        found = (equal.fill_null(False) if equal.has_nulls() else equal).to_numpy()
        codes += found.view(np.int8) * np.int8(code + 1)
        code, uncoded = code + 1, uncoded - int(np.count_nonzero(found))
    return pl.Series(cells, dtype=column.dtype), codes


def first_cells(column: pl.Series) -> list[Any]:
    """The different cells of a column's first rows."""
    return [cell for cell in dict.fromkeys(column.slice(0, 100).to_list()) if cell is not None]


def as_labels(cells: pl.Series) -> list[Label | None]:
    """Whole numbers and truth values as they are, the rest as trimmed text; None for blanks."""
    if cells.dtype.is_float() and ((cells == cells.round()) & (cells.abs() < 2**53)).all():
        cells = cells.cast(pl.Int64)
    if cells.dtype.is_integer() or cells.dtype == pl.Boolean:
        return cells.to_list()
    return [str(cell).strip() or None for cell in cells.to_list()]


def in_natural_order(
    labels: Sequence[Label | None], codes: Integers
) -> tuple[tuple[Label, ...], Integers]:
    """The states among `labels`, sorted, and `codes` renumbered to suit."""
    states, table = natural_order(labels)
    return states, look_up(table, codes)


def natural_order(labels: Sequence[Label | None]) -> tuple[tuple[Label, ...], Integers]:
    """The states among `labels`, sorted, and a table in which to `look_up` their new codes."""
    states = tuple(sorted({label for label in labels if label is not None}, key=natural_key))
    position: dict[Label | None, int] = {label: code for code, label in enumerate(states)}
    return states, _table([position.get(label, MISSING) for label in labels], len(states))


def recoded(codes: Integers, new_codes: Sequence[int] | Array, state_count: int) -> Integers:
    """`new_codes[codes]`, where codes that stand for no state stay as they are."""
    return look_up(_table(new_codes, state_count), codes)


def _table(new_codes: Sequence[int] | Array, state_count: int) -> Integers:
    table = np.empty(len(new_codes) - START, code_type(state_count))
    table[:START], table[START:] = new_codes, _NO_STATES
    return table


def look_up(table: Integers, codes: Integers, out: Integers | None = None) -> Integers:
    """`table[codes]`, in blocks, as NumPy first widens the codes to 64 bits."""
    if len(codes) <= _BLOCK:
        return table.take(codes, None, out, "wrap")
    out = np.empty(len(codes), table.dtype) if out is None else out
    for start in range(0, len(codes), _BLOCK):
        table.take(codes[start : start + _BLOCK], out=out[start : start + _BLOCK], mode="wrap")
    return out


def match_labels(labels: Iterable[Label], states: Sequence[Label]) -> list[int | None]:
    """Each label's position among `states`: by its text, or else loosely, if only one fits."""
    exact = {str(state): code for code, state in enumerate(states)}
    texts = list(map(str, labels))
    if all(text in exact for text in texts):
        return [exact[text] for text in texts]
    loose: dict[str, int | None] = {}
    for text, code in exact.items():
        loose[_loosely(text)] = None if _loosely(text) in loose else code
    return [exact[text] if text in exact else loose.get(_loosely(text)) for text in texts]


def folded(text: str) -> str:
    """Text without its case, and with each accent stored in one way."""
    return unicodedata.normalize("NFC", text.casefold())


def _loosely(text: str) -> str:
    """Spreadsheets turn `true` into `TRUE`, and pandas turns `1` into `1.0`."""
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else folded(text.strip())
