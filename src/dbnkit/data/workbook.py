"""Spreadsheet workbooks."""

from typing import Any

import polars as pl

from dbnkit.data.header import HEAD_ROWS, header_position, with_header, without_repeated_header
from dbnkit.data.textfile import read_bytes
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike
from dbnkit.runtime.progress import tell


def read_workbook(path: PathLike) -> pl.DataFrame:
    """The cells of the first sheet that holds a table, as text. Hidden sheets come last."""
    import fastexcel

    try:
        workbook = fastexcel.read_excel(read_bytes(path))
        sheets = [
            workbook.load_sheet(name, header_row=None, dtypes="string")
            for name in workbook.sheet_names
        ]
        sheet = max(sheets, key=_promise, default=None)
        if sheet is None or not sheet.height:
            return pl.DataFrame()
        numbers = workbook.load_sheet(sheet.name, header_row=None, dtypes="float").to_polars()
        cells = pl.DataFrame(list(map(_in_full, sheet.to_polars(), numbers)))
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise DbnkitError(
            f"{path} cannot be read as a workbook ({cause}). Save it again."
        ) from None
    if len(sheets) > 1:
        tell(f"Of the sheets of {path}, only '{sheet.name}' is read.")
    start = header_position(cells.head(HEAD_ROWS).rows())
    if start:
        tell(f"The {start} rows above the header of {path} are left out.")
    frame = with_header(cells[start + 1 :], cells.row(start), str(path))
    return without_repeated_header(frame, str(path))


def _promise(sheet: Any) -> tuple[bool, ...]:
    """How likely a sheet is to be the one that the user means."""
    has_rows = sheet.height > 1
    return has_rows and sheet.width > 1, has_rows, sheet.visible == "visible"


def _in_full(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, a workbook's numbers come rounded to nine decimals."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return text.zip_with(~rounded, numbers.cast(pl.String)).replace("", None)
