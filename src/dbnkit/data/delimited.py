"""CSV and its relatives. Polars reads regular files; the rest are read a row at a time."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import polars as pl

from dbnkit.data.compact import compact, stacked
from dbnkit.data.header import HEAD_ROWS, header_position, with_header, without_repeated_header
from dbnkit.data.layout import Layout
from dbnkit.data.textfile import for_polars, format_suffix, read_utf8
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike
from dbnkit.runtime.progress import tell

DELIMITERS = ",;\t|"
TAB_SUFFIXES = (".tsv", ".tab")

FORMULA = r"'*\s*[=+\-@\t\r]"
"""How text starts if it is written behind an apostrophe, lest a spreadsheet run it."""

_HEAD_BYTES = 2**20
_BLOCK_BYTES = 2**26
_FEW_BLOCKS = 4  # So many are read faster as one.
_DECIMAL_COMMA = r"^\s*([+-]?\d+(,\d+)?([eE][+-]?\d+)?|NA)?\s*$"


class _Record(NamedTuple):
    line: int
    cells: list[str]


def read_delimited(path: PathLike, layout: Layout | None) -> pl.DataFrame:
    """The file's cells as text, null where empty. A `layout` keeps a large table compact."""
    options, source = layout or Layout(), str(path)
    content = read_utf8(path, options.encoding)
    head = content[:_HEAD_BYTES].decode(errors="ignore").split("\n", HEAD_ROWS)[:HEAD_ROWS]
    if not any(line.strip() for line in head):
        raise DbnkitError(f"{source} is empty. A table needs a header and at least one row.")
    given = options.delimiter
    delimiter = _as_delimiter(given) if given else _likely_delimiter(head, source)
    start = _header_line(head, delimiter)
    if any(map(str.strip, head[:start])):
        tell(f"The header of {source} is on line {start + 1}; the lines above it are left out.")
    if start:
        content = content.split(b"\n", start)[-1]
    in_blocks = layout is not None and len(content) > _FEW_BLOCKS * _BLOCK_BYTES
    frame = (_read_blocks if in_blocks else _read_regular)(content, delimiter)
    if frame is None:
        frame = _read_irregular(content.decode().split("\n"), delimiter, source, start + 1)
        frame = _without_apostrophes(frame, content)
    frame = without_repeated_header(with_header(frame[1:], frame.row(0), source), source)
    if delimiter == ";" and b"," in content:
        return pl.DataFrame(list(map(_with_decimal_points, frame)))
    return frame


def _as_delimiter(given: str) -> str:
    delimiter = "\t" if given in ("tab", r"\t") else given
    if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
        raise DbnkitError(f"'{given}' cannot be a delimiter. Give one character, or 'tab'.")
    return delimiter


def _likely_delimiter(head: list[str], source: str) -> str:
    usual = "\t" if format_suffix(source) in TAB_SUFFIXES else ","
    first = [each for each in DELIMITERS if each in head[0]]
    anywhere = [each for each in DELIMITERS if any(each in line for line in head)]
    if not anywhere or first == anywhere == [usual]:
        return usual
    if len(first) == 1 and all(first[0] in line for line in head if line):
        found = first[0]
    else:
        from clevercsv import Detector  # Slow to import, and seldom needed.

        sample = "\n".join(line[:2000] for line in head)
        dialect = Detector().detect(sample, delimiters=anywhere)
        found = dialect.delimiter if dialect and dialect.delimiter in anywhere else usual
    lines = [found in line for line in head if line.strip()]
    if not lines[0] and True in lines and not all(lines[lines.index(True) :]):
        return usual  # The header is no title, but that of a lone column with punctuation in it.
    if found != usual:
        tell(f"The cells of {source} are separated by {found!r}; --delimiter overrides that.")
    return found


def _header_line(head: list[str], delimiter: str) -> int:
    """Where the header starts among a file's first lines. A name may be wrapped over several."""
    rows, position = {}, 0
    while position < len(head):
        cells, span = _quoted_record(head[position:], delimiter)
        # A wrapped cell that holds a row is the work of a stray quote.
        if cells is None or any("\n" in c and delimiter in c.replace(", ", "") for c in cells):
            cells, span = _cells(head[position], delimiter), 1
        rows[position], position = cells, position + span
    return list(rows)[header_position(list(rows.values()))]


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return line.split(delimiter)


def _read_blocks(content: bytes, delimiter: str) -> pl.DataFrame | None:
    """As `_read_regular`, with each block of lines made compact before the next is read."""
    start = content.find(b"\n") + 1
    header, frames = content[:start], list[pl.DataFrame]()
    while start < len(content):
        stop = content.find(b"\n", start + _BLOCK_BYTES) + 1 or len(content)
        if (frame := _read_regular(header + memoryview(content)[start:stop], delimiter)) is None:
            return None
        frames.append(pl.DataFrame(list(map(compact, frame)))[bool(frames) :])
        start = stop
    return stacked(frames) if frames else None


def _read_regular(content: bytes, delimiter: str) -> pl.DataFrame | None:
    """Every line as a row, the header too; None if Polars would pad, merge or refuse any."""
    if b'"' in content and not _is_well_quoted(content, delimiter):
        return None
    try:
        frame = pl.read_csv(
            for_polars(content), separator=delimiter, has_header=False, infer_schema=False
        )
    except pl.exceptions.PolarsError:
        return None
    if frame[:, -1].has_nulls() and _has_short_rows(frame, content, delimiter):
        return None
    return _without_apostrophes(frame, content)


def _has_short_rows(frame: pl.DataFrame, content: bytes, delimiter: str) -> bool:
    """Polars fills them up with nulls, which only the number of delimiters gives away."""
    blank = len(re.findall(rb"\n(?=\n)", content))
    expected = (frame.height - blank) * (frame.width - 1)
    if b'"' in content:
        inside = pl.all().str.count_matches(delimiter, literal=True).sum()
        expected += sum(frame.select(inside).row(0))
    return content.count(delimiter.encode()) != expected


def _without_apostrophes(frame: pl.DataFrame, content: bytes) -> pl.DataFrame:
    if b"'" in content and re.search(f"'{FORMULA}".encode(), content):
        return frame.select(pl.all().str.replace(f"^'({FORMULA})", "$1"))
    return frame


def _is_well_quoted(content: bytes, delimiter: str) -> bool:
    """Whether quotes only ever enclose whole cells, each within one line."""
    mark = f"\\x{ord(delimiter):02x}"
    cell = f'(?:[^"\\n{mark}]*|"(?:[^"\\n]|"")*")'
    text = pl.Series([content]).cast(pl.String)
    return bool(text.str.contains(f"^{cell}(?:[\\n{mark}]{cell})*$").item())


def _read_irregular(lines: list[str], delimiter: str, source: str, first: int) -> pl.DataFrame:
    records = _records(lines, delimiter, source, first)
    header = next(records).cells
    width = len(header)
    named = max((place + 1 for place, name in enumerate(header) if name.strip()), default=width)

    marked = []  # Rows without values, which a lone "" tells from blank ones.

    def checked(row: int, record: _Record) -> list[str]:
        line, cells = record
        if lines[line - first].rstrip(delimiter) == '""':
            marked.append(row)
        if len(cells) == width:
            return cells
        if any(map(str.strip, cells)) and (
            len(cells) < named or any(map(str.strip, cells[width:]))
        ):
            repair = (
                f"Put quotes around a cell that holds {delimiter!r}."
                if len(cells) > width
                else "Give it a cell for each column, empty where the value is missing."
            )
            raise DbnkitError(
                f"Line {line:,} of {source} has {len(cells)} cell{'s' * (len(cells) != 1)}, "
                f"but the header has {width}. {repair}"
            )
        return (cells + [""] * width)[:width]

    schema = {str(place): pl.String for place in range(width)}
    batches = [pl.DataFrame([header], schema, orient="row")]
    numbered = enumerate(records, start=1)
    while rows := [checked(*each) for each in islice(numbered, 50_000)]:
        batches.append(pl.DataFrame(rows, schema, orient="row"))
    frame = pl.concat(batches).select(pl.when(pl.all().str.strip_chars() != "").then(pl.all()))
    return frame.with_columns(frame[:, 0].scatter(marked, "")) if marked else frame


def _records(lines: list[str], delimiter: str, source: str, first: int) -> Iterator[_Record]:
    """The rows. A quote that opens no well-formed cell is an ordinary character."""
    position = width = searched = 0
    # A program that quotes even the names leaves no stray quote.
    doubted = not lines[0].startswith('"') or not lines[0].endswith('"')
    while position < len(lines) - (not lines[-1]):
        cells, span = None, 1
        if '"' in lines[position]:
            # Lines that were searched in vain for a closing quote are not searched again.
            stop = position + 1 if position < searched else len(lines)
            cells, span = _quoted_record(map(lines.__getitem__, range(position, stop)), delimiter)
        wrapped = lines[position : position + span] if doubted and cells and span > 1 else []
        if wrapped and _are_rows(wrapped, delimiter, width):
            if delimiter != "\t":
                raise DbnkitError(
                    f"A quote on line {first + position:,} of {source} closes only on line "
                    f"{first + position + span - 1:,}, and would join those rows into one. "
                    'Write a quote that is part of the text as "" within a quoted cell. '
                    "If the lines do belong to one cell, save the table as Parquet or xlsx."
                )
            cells = None
        if cells is None:
            searched = max(searched, position + span - 1)
            cells, span = lines[position].split(delimiter), 1
        yield _Record(first + position, cells)
        position, width = position + span, width or len(cells)


def _are_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether each line could be a row like the first, rather than prose with commas in it."""

    def is_numbered(line: str) -> bool:
        return line.partition(delimiter)[0].strip().isdecimal()

    def marks(line: str) -> int:
        return line.count(delimiter) - (0 if spaced else line.count(f"{delimiter} "))

    numbered = is_numbered(lines[0])
    spaced = numbered or lines[0].partition('"')[0].endswith(f"{delimiter} ")
    return width > 0 and all(
        marks(line) >= width - 1 and (is_numbered(line) or not numbered) for line in lines if line
    )


def _quoted_record(lines: Iterable[str], delimiter: str) -> tuple[list[str] | None, int]:
    """The first row's cells, or None if it is malformed, and how many lines were read."""
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    limit = csv.field_size_limit(2**31 - 1)  # A cell may hold a whole document.
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None, reader.line_num
    finally:
        csv.field_size_limit(limit)


def _with_decimal_points(column: pl.Series) -> pl.Series:
    """Between semicolons, the comma in a column of numbers is the decimal mark."""
    for text in (part.cast(pl.String) for part in (column.head(HEAD_ROWS), column)):
        if not text.str.contains(_DECIMAL_COMMA).all():
            return column
    pointed = text.str.replace(",", ".", literal=True)
    return pointed if column.dtype == pl.String else compact(pointed)
