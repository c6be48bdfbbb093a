"""Numbers as people and spreadsheets type them."""

import re

import polars as pl

from dbnkit.runtime.errors import DbnkitError

NO_NUMBER = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."]
"""What stands for a missing value among decimals, in lower case."""

_GROUPING = "[ '\u2019{}]"
_ACCOUNTANTS_MINUS = r"^\((\d[\d.,' ]*)\)$|^(\d[\d.,' ]*)-$"
_FOREIGN = re.compile(r"[!-&*/:-DF-df-~]")  # Plain characters that no numeral has.


def may_be_number(text: str) -> bool:
    """A quick test, which passes all that `parse_numbers` reads."""
    word = text.strip().lower()
    return (
        not _FOREIGN.search(text)
        or word in NO_NUMBER
        or word.lstrip("+-\u2212")[:3] in ("inf", "nan")
    )


def parse_numbers(cells: pl.Series, source: str) -> pl.Series:
    """Text as floats: NaN for a missing value, null for what is no number."""
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count():
        return numbers.fill_null(float("nan"))
    text = (
        cells.str.normalize("NFKC")
        .str.strip_chars()
        .str.replace("\u2212", "-", literal=True)
        .str.replace(_ACCOUNTANTS_MINUS, "-$1$2")
        .fill_null("")
    )
    text = text.set(text.str.to_lowercase().is_in(NO_NUMBER), "nan")
    by_point, by_comma = _with_mark(text, ".", ","), _with_mark(text, ",", ".")
    differ = (by_point != by_comma).fill_null(False)
    if by_point.null_count() == by_comma.null_count() == 0 and text.str.contains(",").any():
        raise DbnkitError(
            f"The comma in '{text.filter(differ)[0]}' (column '{cells.name}' of {source}) may mark "
            "decimals or thousands. Write the numbers with a decimal point and no thousands mark, "
            f"or keep them as labels with --discrete {cells.name}."
        )
    return by_comma if by_comma.null_count() < by_point.null_count() else by_point


def _with_mark(text: pl.Series, decimal: str, thousands: str) -> pl.Series:
    grouping = _GROUPING.format(thousands)
    grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({grouping}\d{{3}})+(\{decimal}\d*)?$")
    plain = text.str.replace_all(grouping, "").zip_with(grouped, text)
    plain = plain.set(plain.str.contains(thousands, literal=True), None)
    return plain.str.replace(decimal, ".", literal=True).cast(pl.Float64, strict=False)
