"""Column names: finding them below a title, and matching them as people type them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import polars as pl

from dbnkit.runtime.errors import DbnkitError, unknown_name, warn
from dbnkit.runtime.progress import tell

HEAD_ROWS = 50
"""How many rows are looked at to find the header."""

Row = Sequence[str | None]

_NUMBER = re.compile(r"\s*-?[0-9]+(\.[0-9]+)?\s*")


def header_position(rows: Sequence[Row]) -> int:
    """Which of a sheet's first rows names the columns. Titles and notes may stand above it."""
    filled = [[place for place, cell in enumerate(row) if cell and cell.strip()] for row in rows]
    used = [position for position, places in enumerate(filled) if places]
    if not used:
        return 0
    margin, widest = min(filled[position][0] for position in used), max(map(len, filled))
    wide = [
        position
        for position in used
        if filled[position] != [margin]
        and not (len(filled[position]) < widest and str(rows[position][0]).startswith("#"))
    ]
    if not wide or all(_NUMBER.fullmatch(cell or "0") for cell in rows[wide[0]]):
        return used[0]
    below = [position for position in used if position >= wide[0]]
    narrower = len(rows[used[0]]) < min(len(rows[position]) for position in below)
    if len(wide) < len(below) / 2 and not narrower:
        return used[0]
    first_full = next(position for position in used if len(filled[position]) == widest)
    # Notes of several cells are told from a header by the blank row below them.
    if first_full > wide[0] and not filled[first_full - 1] and first_full - wide[0] <= 6:
        return first_full
    return wide[0]


def checked_names(header: Row, source: str) -> list[str]:
    """The names in a header, trimmed."""
    names = [(cell or "").strip() for cell in header]
    for name, count in Counter(names).items():
        if name and count > 1:
            raise DbnkitError(
                f"{source} has {count} columns named '{name}'. "
                "Its first row must give each column a name of its own."
            )
        if name == "*" or (name.startswith("^") and name.endswith("$")):  # Patterns, to Polars.
            raise DbnkitError(f"'{name}' cannot name a column of {source}. Rename it.")
    if numbers := [name for name in names if "." in name and _NUMBER.fullmatch(name)]:
        warn(f"A column of {source} is named '{numbers[0]}'. Is the header missing?")
    return names


def with_header(body: pl.DataFrame, header: Row, source: str) -> pl.DataFrame:
    """`body` under these names, trimmed. Nameless columns that hold nothing are left out."""
    columns = []
    for place, (name, column) in enumerate(zip(checked_names(header, source), body, strict=True)):
        if name:
            columns.append(column.alias(name))
        elif place == 0 and column.drop_nulls().n_unique() == column.count() > 0:
            tell(f"The nameless first column of {source} is taken as row names, and left out.")
        elif column.count():
            raise DbnkitError(
                f"Column {place + 1} of {source} holds '{column.drop_nulls()[0]}' but has no name. "
                "Name it in the header, or remove it."
            )
    return pl.DataFrame(columns)


def without_repeated_header(frame: pl.DataFrame, source: str) -> pl.DataFrame:
    """Files that were joined end to end have each one's header among their rows."""
    if frame.width < 2 or not (frame[:, -1].cast(pl.String) == frame.columns[-1]).any():
        return frame
    repeats = [
        column.cast(pl.String).str.strip_chars("\ufeff ").eq_missing(column.name)
        for column in frame
    ]
    kept = frame.filter(~pl.all_horizontal(repeats))
    if kept.height < frame.height:
        tell(f"Rows of {source} that repeat its header, left out: {frame.height - kept.height:,}.")
    return kept


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """The column of this name, or else the only one that differs just in case and spacing."""
    names = list(columns)
    if name in names:
        return name
    alike = [column for column in names if plain_name(column) == plain_name(name)]
    return alike[0] if len(alike) == 1 else None


def require_column(name: str, columns: Sequence[str], source: str) -> str:
    """As `find_column`, for a column that must be there."""
    found = find_column(name, columns)
    if found is None:
        raise unknown_name("column", name, columns, source)
    return found


def plain_name(name: str) -> str:
    """A name without its case and spacing."""
    return re.sub(r"[\s_]+", "_", name.strip().casefold())
