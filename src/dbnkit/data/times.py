"""The time column: numbers, dates or clock times, as positions on one axis."""

import numpy as np
import polars as pl

from dbnkit.data.labels import distinct_cells
from dbnkit.data.numbers import parse_numbers
from dbnkit.runtime.arrays import Array
from dbnkit.runtime.errors import DbnkitError

_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_PLAIN_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d")
_NAMED_DATES = ("%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y")
_MONTHS = ("%Y-%m", "%Y/%m", "%m/%Y", "%B %Y", "%B-%Y")
_YEARLESS_DATES = ("%B %d", "%B-%d", "%m/%d", "%d/%m")
_QUARTER = 100 * 86_400 * 10**6  # A little more than one, in microseconds.
_SHORT_DATE = r"^\d{1,2}[./-]\d{1,2}[./-](\d\d|\d{4})\b"
# A pattern for a whole year also fits the `99` of `Dec 99`, and the `-2024` of `Jan-2024`.
_YEAR_100 = np.datetime64("0100", "us").astype(np.int64)


def time_axis(cells: pl.Series, source: str) -> Array:
    """A number for each row that grows evenly with its time. No cell may be empty."""
    if cells.dtype.is_numeric() or cells.dtype.is_temporal():
        return cells.to_physical().to_numpy()
    distinct, codes = distinct_cells(cells.cast(pl.String))
    text = distinct.str.strip_chars().alias(cells.name)
    readings = []
    for reader in (_numbers, _dates, _numbered_labels):
        readings.append(reader(text, source))
        if not readings[-1].has_nulls():
            return readings[-1].to_numpy()[codes]
    unread = min(readings, key=pl.Series.null_count).is_null().to_numpy()
    row = int(np.argmax(unread[codes]))
    raise DbnkitError(
        f"Row {row + 1:,} of {source} has the time '{cells[row]}'. Write all of column "
        f"'{cells.name}' as numbers, or all as dates such as 2024-03-31 or 2024-03-31 14:30."
    )


def _numbers(text: pl.Series, source: str) -> pl.Series:
    whole = text.cast(pl.Int64, strict=False)  # Nanoseconds are too fine for a float.
    return parse_numbers(text, source).fill_nan(None) if whole.has_nulls() else whole


def _numbered_labels(text: pl.Series, source: str) -> pl.Series:
    """The numbers of labels such as `week 1`, `week 2`."""
    label = r"^(\D*\s)(-\d+)$|^(\D+)(\d+)$"  # In `day -1`, but not in `day-1`, there is a minus.
    parts = text.str.extract_groups(label).struct.unnest()
    prefix, digits = parts.select(pl.coalesce("1", "3"), pl.coalesce("2", "4"))
    numbers = digits.cast(pl.Int64, strict=False)
    return numbers if prefix.n_unique() == 1 else numbers.clear(len(text))


def _dates(text: pl.Series, source: str) -> pl.Series:
    spaced = text.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r"(Z| UTC)$", "+00:00")
    if not spaced.str.contains(_SHORT_DATE).all():
        moments = _moments(spaced, _with_clocks(*_PLAIN_DATES, *_with_short_years(_NAMED_DATES)))
        if moments.null_count() == len(text):
            moments = _months(spaced, source)
        if moments.null_count() == len(text):
            moments = _moments("2000-01-01 " + spaced, _with_clocks("%Y-%m-%d"))
        return moments
    slashed = spaced.str.replace(r"^(\d+)[./-](\d+)[./-]", "$1/$2/")
    day_first = _moments(slashed, _with_clocks("%d/%m/%y", "%d/%m/%Y"))
    month_first = _moments(slashed, _with_clocks("%m/%d/%y", "%m/%d/%Y"))
    dotted = text.str.contains(r"^\d+\.").all()  # Nobody writes the month first with dots.
    if dotted or day_first.null_count() < month_first.null_count():
        moments = day_first
    elif not day_first.has_nulls() and (differ := day_first != month_first).any():
        raise _ambiguous(text.filter(differ), source, "the day or the month may come first")
    else:
        moments = month_first
    if not moments.has_nulls() and not _is_even(moments):
        year_first = _moments(slashed, _with_clocks("%y/%m/%d"))
        closer = not year_first.has_nulls() and _span(year_first) < _span(moments)
        if (closer or _is_even(year_first)) and (year_first.rank() != moments.rank()).any():
            raise _ambiguous(text, source, "the year may come first or last")
    return moments


def _months(text: pl.Series, source: str) -> pl.Series:
    """Of the ways to read `12/09`, the one that keeps the months closest together."""
    firsts, patterns = "1 " + text, [f"%d {month}" for month in _with_short_years(_MONTHS)]
    if not (readings := _readings(firsts, patterns)):
        return _moments(firsts, patterns)
    months = min(readings, key=_span)
    days = _readings("2000 " + text, [f"%Y {date}" for date in _YEARLESS_DATES])
    if all((each.rank() == months.rank()).all() for each in days):
        return months
    gaps = _gaps(months)  # Days that are taken for years leave long ones.
    if gaps.size and gaps.max() > np.clip(1.5 * gaps.min(), _QUARTER, 2 * _QUARTER):
        raise _ambiguous(text, source, "it may end in a day or in a year")
    return months


def _readings(text: pl.Series, patterns: list[str]) -> list[pl.Series]:
    """The moments by each pattern that fits every cell."""
    return [each for p in patterns if not (each := _moments(text, [p])).has_nulls()]


def _span(moments: pl.Series) -> int:
    return int(np.ptp(moments.to_numpy()))


def _gaps(moments: pl.Series) -> Array:
    return np.diff(np.unique(moments.to_numpy()))


def _is_even(moments: pl.Series) -> bool:
    """Whether enough moments to rule out chance are as evenly spaced as months are."""
    gaps = _gaps(moments.drop_nulls())
    return not moments.has_nulls() and gaps.size > 2 and bool(gaps.max() < 1.15 * gaps.min())


def _ambiguous(text: pl.Series, source: str, doubt: str) -> DbnkitError:
    return DbnkitError(
        f"The date '{text.sort()[0]}' (column '{text.name}' of {source}) is ambiguous: {doubt}. "
        "Write dates as 2024-03-31, and months as 2024-03."
    )


def _with_short_years(dates: tuple[str, ...]) -> list[str]:
    return [*dates, *(date.replace("%Y", "%y") for date in dates)]


def _with_clocks(*dates: str) -> list[str]:
    clocks = ["", *(f" {clock}" for clock in _CLOCKS), " %H:%M:%S%.f%#z", " %H:%M%#z"]
    return [date + clock for date in dates for clock in clocks]


def _moments(text: pl.Series, patterns: list[str]) -> pl.Series:
    """Microseconds since 1970, by the first pattern that fits each cell."""
    moments = pl.Series(dtype=pl.Int64).clear(len(text))
    for pattern in patterns:
        parsed = text.str.to_datetime(pattern, time_unit="us", strict=False).to_physical()
        parsed = parsed.set((parsed < _YEAR_100).fill_null(False), None)
        moments = moments.zip_with(moments.is_not_null(), parsed)
        if not moments.has_nulls():
            break
    return moments
