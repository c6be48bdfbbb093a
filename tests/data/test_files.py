"""Files as people save them give the clean file's result, or name the cause."""

import csv
import gzip
import io
import subprocess
import sys
import warnings
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from dbnkit.data.conform import conform
from dbnkit.data.read import read
from dbnkit.data.table import read_table
from dbnkit.data.write import to_frame, write_table
from dbnkit.runtime.errors import DbnkitError, DbnkitWarning

ROWS = [
    ("a", "2024-01-30", "café", 1.5),
    ("a", "2024-01-31", "thé", 2.25),
    ("b", "2024-01-30", "thé", -0.5),
    ("b", "2024-01-31", None, 1234.125),
]
FRAME = pl.DataFrame(ROWS, ["id", "day", "drink", "dose"], orient="row")
CLEAN = FRAME.write_csv()
HEADER, *LINES = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")

VARIANTS = {
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "blank rows": HEADER + ",,,\n" + "".join(LINES) + ",,,\n \n",
    "title": "Drinks\n\n" + CLEAN,
    "padded title": "Drinks,,,\n,,,\n" + CLEAN,
    "title with a comma": "Drinks, by day\n\n" + CLEAN,
    "title above semicolons": "Drinks, by day\n" + SEMICOLONS,
    "comment": "# by day, with doses\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "padding": CLEAN.replace(",", " , "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "all quoted": FRAME.write_csv(quote_style="non_numeric"),
    "row names": FRAME.to_pandas().to_csv(),
    "shuffled": HEADER + "".join(LINES[row] for row in (3, 0, 2, 1)),
    "day first": CLEAN.replace("2024-01-30", "30/01/2024").replace("2024-01-31", "31/01/2024"),
    "negatives in brackets": CLEAN.replace("-0.5", "(0.5)"),
    "trailing minus": SEMICOLONS.replace("-0,5", "0,5-"),
    "thousands": CLEAN.replace("1234.125", '"1,234.125"'),
    "joined files": HEADER + "".join(LINES[:2]) + HEADER + "".join(LINES[2:]),
    "gzip": gzip.compress(CLEAN.encode()),
}


def content(source, **options):
    frame = to_frame(read(source, sequence="id", time="day", **options))
    return frame.drop(frame.columns[1]).rows()


EXPECTED = FRAME.drop("day").rows()


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_as_the_clean_file(saved, variant):
    assert content(saved(VARIANTS[variant])) == EXPECTED


def test_options_find_columns_whatever_their_case(saved):
    assert content(saved(" ID ,Day,drink,dose\n" + "".join(LINES))) == EXPECTED


@pytest.mark.parametrize(
    "name", ["t.csv", "t.tsv", "t.txt", "t.parquet", "t.jsonl", "t.xlsx", "t[1].CSV.gz", "t.pq.gz"]
)
def test_every_format_reads_back(tmp_path, name):
    write_table(FRAME, tmp_path / name)
    assert content(tmp_path / name) == EXPECTED


def test_a_workbook_with_a_title_a_margin_and_real_dates(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"default_date_format": "d/m/yy"}) as book:
        book.add_worksheet("cover").write(0, 0, "Exported today")
        sheet = book.add_worksheet()
        sheet.write(0, 1, "Drinks")
        sheet.write_row(2, 1, FRAME.columns)
        for row, (key, day, *rest) in enumerate(ROWS):
            sheet.write_row(3 + 2 * row, 1, [key, date.fromisoformat(day), *rest])
    assert content(tmp_path / "t.xlsx") == EXPECTED


def test_a_workbook_keeps_every_digit(tmp_path):
    frame = pl.DataFrame({"x": [1e-12, 0.123456789012345], "k": ["1.10", "true"]})
    write_table(frame, tmp_path / "t.xlsx")
    assert to_frame(read(tmp_path / "t.xlsx")).equals(frame)


def test_json_lines_are_refused_with_the_line(saved):
    with pytest.raises(DbnkitError, match="Line 3 "):
        read(saved('{"a": 1}\n\n{"a": NaN}\n', "t.jsonl"))


def test_a_missing_header_is_pointed_out(saved):
    with pytest.warns(DbnkitWarning, match="Is the header missing"):
        read(saved("1.5,a\n2.5,b\n"))


def test_shards_as_a_list_or_a_folder(tmp_path):
    FRAME[:3].write_parquet(tmp_path / "part2.parquet")
    FRAME[3:].select(FRAME.columns[::-1]).write_parquet(tmp_path / "part10.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read_table(tmp_path).equals(FRAME)
    assert content([tmp_path / "part2.parquet", tmp_path / "part10.parquet"]) == EXPECTED
    FRAME.drop("dose").write_parquet(tmp_path / "part11.parquet")
    with pytest.raises(DbnkitError, match=r"part11\.parquet has 'dose'"):
        read(tmp_path)


def test_frames_of_every_kind():
    frame = FRAME.to_pandas()
    typed = frame.astype({"drink": "category", "day": "datetime64[s]", "dose": "Float64"})
    zoned = typed.assign(day=typed["day"].dt.tz_localize("Europe/Paris"))
    coded = FRAME.with_columns(pl.col("drink").cast(pl.Categorical), pl.col("day").str.to_date())
    for source in frame, typed, zoned, frame.set_index(["id", "day"]), coded, FRAME.lazy():
        assert content(source) == EXPECTED


def test_pandas_needs_no_pyarrow_and_a_table_no_numba(saved):
    script = f"""
import sys
sys.modules["pyarrow"] = None
import numpy as np
import pandas as pd
from dbnkit.data.conform import conform
from dbnkit.data.read import read
frame = pd.DataFrame(dict(a=["x", None, "y"], b=pd.array([2, None, 1]), c=[True, None, False]))
print([column.tolist() for column in read(frame).columns.values()])
read({str(saved(CLEAN))!r})
assert not {{"numba", "clevercsv"}} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", "[[0, -1, 1], [1, -1, 0], [1, -1, 0]]\n")


def test_delimiter_and_encoding_can_be_named(saved):
    path = saved("a:b\nč:ř\n".encode("cp1250"))
    data = read(path, delimiter=":", encoding="cp1250")
    assert to_frame(data).rows() == [("č", "ř")]
    assert data.layout.delimiter is data.layout.encoding is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "is empty"),
        ("a,b\n,\n", "is empty"),
        ("a,b\n1,2\n3\n4,5\n", "Line 3 .* has 1 cell, but the header has 2"),
        ("a,b,c\n1,2,\n\n3,4\n", "Line 4 .* has 2 cells"),
        ("Title\n\na,b\n1,2\n3,4,5\n", "Line 5 .* has 3 cells"),
        ("a,b\n1,2,3\n4,5,6\n", "Line 2 .* has 3 cells"),
        ('a,b\n"1\n1",2\n3\n', "Line 4 "),
        ("x\n1,5\n2,5\n", "Line 2 .* has 2 cells"),
        ("a,b,a\n1,2,3\n", "2 columns named 'a'"),
        ("a,,c\n1,2,3\n", "Column 2 .* has no name"),
        ('a,b\n1,"x\n2,y\n3,z"\n', "quote on line 2 .* closes only on line 4"),
        ("a,b[-1]\n1,2\n", "stands for a variable at an earlier step"),
        (gzip.compress(b"a,b\n1,2\n")[:-6], "damaged gzip"),
        (bytes(range(256)), "is not text"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(saved, text, message):
    with pytest.raises(DbnkitError, match=message):
        read(saved(text))


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl", "t.xlsx"])
def test_a_file_of_another_format_is_refused(saved, name):
    with pytest.raises(DbnkitError, match="cannot be read as"):
        read(saved(CLEAN, name))


def test_a_missing_file_or_column_is_named(saved, tmp_path):
    with pytest.raises(DbnkitError, match=r"no file .*absent\.csv"):
        read(tmp_path / "absent.csv")
    with pytest.raises(DbnkitError, match=r"no column 'drnk' .* Did you mean 'drink'"):
        read(saved(CLEAN), ignore=["drnk"])


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize(
    "cells",
    [
        ['a 5" nail', "plain", 'a 6" nail'],
        ['"unclosed', "plain", "last"],
        ['"open', '"again', 'and "again'],
        ['"yes" and "no"', "plain"],
        ["'tis", "plain", "dogs'", "'em'", "10:30"],
    ],
)
def test_a_stray_quote_swallows_nothing(saved, delimiter, cells):
    text = f"n{delimiter}text\n" + "".join(f"1{delimiter}{cell}\n" for cell in cells)
    assert read_table(saved(text))["text"].to_list() == cells


def test_quotes_between_tabs_never_join_rows(saved):
    assert read_table(saved('n\tt\n1\t"a\n2\tb"\n', "t.tsv"))["t"].to_list() == ['"a', 'b"']


def test_a_quoted_cell_may_hold_lines_and_delimiters(saved):
    assert read_table(saved('a,b\n"x\n""y"", z",\n')).rows() == [('x\n"y", z', None)]


@pytest.mark.parametrize("key", ["7", "pets"])
def test_prose_with_commas_and_line_breaks_is_one_cell(saved, key):
    prose = "great, really\nclean, quiet, cheap"
    assert read_table(saved(f'key,text\n{key},"{prose}"\n')).rows() == [(key, prose)]


@pytest.mark.parametrize("rows", ['1,"a\n2, b"', 'x,"a\ny,b"', 'x, "a\ny, b"'])
def test_two_stray_quotes_that_would_join_rows_are_refused(saved, rows):
    with pytest.raises(DbnkitError, match=r"line 2 .* line 3"):
        read_table(saved(f"key,text\n{rows}\n"))


def test_one_column_of_sentences_may_hold_other_delimiters(saved):
    lines = ["yes; no", "a | b; c", "so then"]
    assert read_table(saved("text\n" + "\n".join(lines)))["text"].to_list() == lines


def test_choices_are_reported(saved, told):
    read(saved(("Drinks\n" + SEMICOLONS + ";;;\n").encode("cp1252")))
    for choice in "cp1252", "';'", "line 2", "Blank rows":
        assert choice in told.text


FORMULAS = ["=1+1", "+a", "-a", "@SUM(A1)", "'=1", "''-x", " =2", "-3", "-1.5e-3", "'tis", "-"]


def test_csv_holds_no_formula_and_reads_back(tmp_path):
    frame = pl.DataFrame({"=name": FORMULAS, "n": -1.5})
    write_table(frame, tmp_path / "t.csv")
    rows = list(csv.reader(io.StringIO((tmp_path / "t.csv").read_text())))
    assert [text for text, _ in rows if text.strip()[0] in "=+-@"] == ["-3", "-1.5e-3", "-"]
    assert rows[1][1] == "-1.5"
    assert read_table(tmp_path / "t.csv")["=name"].to_list() == FORMULAS


def test_xlsx_holds_no_formula_and_reads_back(tmp_path):
    cells = [*FORMULAS, "{=1}", "007", "http://example.org"]
    write_table(pl.DataFrame({"=name": cells, "n": -1.5}), tmp_path / "t.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "t.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet
    assert b"<v>-1.5</v>" in sheet
    assert read_table(tmp_path / "t.xlsx")["=name"].to_list() == cells


@pytest.mark.parametrize(
    "columns", [{"a": [1, None, 2]}, {"a": [1, None, 2], "b": ["x", None, "y"]}]
)
def test_a_written_row_without_values_is_kept(tmp_path, columns):
    write_table(pl.DataFrame(columns), tmp_path / "t.csv")
    assert read(tmp_path / "t.csv").columns["a"].tolist() == [0, -1, 1]


def test_a_refused_write_leaves_the_old_file(saved):
    path = saved("old", "t.xlsx")
    with pytest.raises(DbnkitError, match="too large"):
        write_table(pl.DataFrame({"a": ["x" * 40_000]}), path)
    assert path.read_text() == "old"
    with pytest.raises(DbnkitError, match="End its name in"):
        write_table(FRAME, path.with_suffix(".doc"))


cell = st.text("a1=-+@'\",;\t |é", min_size=1, max_size=5).filter(str.strip)


@settings(max_examples=150)
@given(st.lists(st.tuples(cell, cell), min_size=1, max_size=4), st.sampled_from(["csv", "tsv"]))
def test_any_text_reads_back_as_written(tmp_path_factory, rows, suffix):
    path = tmp_path_factory.getbasetemp() / f"written.{suffix}"
    write_table(pl.DataFrame(rows, ["a", "b"], orient="row"), path)
    assert read_table(path).rows() == rows


pieces = st.sampled_from(
    [*'ab1,,;\t"\n\n\r.\0é:-# ', "t", "s,t\n", "1,2\n", "x.0", "x.1", "^a$", "*", "W-", "<s>", "{"]
)
layouts = [{}, {"sequence": "s"}, {"time": "t"}, {"text": "t"}, {"text": "t", "sequence": "s"}]


@settings(max_examples=400)
@given(
    st.sampled_from(["", "s,t\n", "s,t,a\n1,2,"]),
    st.lists(pieces, max_size=14).map("".join),
    st.sampled_from(["csv", "csv", "csv", "txt", "jsonl", "conllu", "flm"]),
    st.sampled_from(["utf-8", "cp1252"]),
    st.sampled_from(layouts),
)
def test_nonsense_is_refused_or_read_alike_twice(
    tmp_path_factory, start, text, suffix, encoding, layout
):
    path = tmp_path_factory.getbasetemp() / f"fuzzed.{suffix}"
    path.write_bytes((start + text).encode(encoding))
    with warnings.catch_warnings(action="ignore"):
        try:
            data = read(path, **layout)
        except DbnkitError:
            return
        again = conform(path, data.variables, data.layout)
    np.testing.assert_equal(again.columns, data.columns)
    np.testing.assert_equal(again.offsets, data.offsets)


def test_column_names_are_never_patterns(saved):
    with pytest.raises(DbnkitError, match="cannot name a column"):
        read(saved("^a.*$,ab\n1,2\n"))


def test_unnamed_pandas_columns_are_named_by_their_numbers():
    assert list(read(pd.DataFrame([[1, 2], [3, 4]])).variables) == ["0", "1"]


def test_a_column_name_may_be_wrapped_over_lines(saved):
    path = saved('Title\n"first\nname",b\nx,1\ny,2\n')
    assert list(read(path).variables) == ["first\nname", "b"]
    assert list(read(path, ignore="first name").variables) == ["b"]


def test_a_stray_quote_in_a_title_does_not_swallow_the_header(saved):
    assert read_table(saved('"Nails\nsize,n\n5",1\n')).rows() == [('5"', "1")]


def test_a_quoted_cell_may_be_as_long_as_a_document(saved):
    document = "so, on\n" * 30_000
    assert read_table(saved(f'n,text\n1,"{document}"\n')).rows() == [("1", document)]


def test_a_workbook_loses_its_hidden_sheet_and_its_repeated_header(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        old, new = book.add_worksheet(), book.add_worksheet()
        for row, cells in enumerate([FRAME.columns, *ROWS[:2], FRAME.columns, *ROWS[2:]]):
            new.write_row(row, 0, cells)
            old.write_row(row, 0, [f"a{row}", "b"])
        new.activate()
        old.hide()
    assert content(tmp_path / "t.xlsx") == EXPECTED


def test_tables_that_a_folder_of_shards_passes_over_are_named(tmp_path):
    (tmp_path / "year=2025").mkdir()
    FRAME.write_parquet(tmp_path / "part.parquet")
    FRAME.write_csv(tmp_path / "more.csv")
    with pytest.warns(DbnkitWarning, match=r"not 'more\.csv', 'year=2025'"):
        read(tmp_path)


def test_options_may_be_none_or_name_a_column_by_its_number():
    frame = pd.DataFrame([[1, 2, 3], [1, 4, 5]])
    assert list(read(frame, sequence=0, ignore=[1], discrete=None).variables) == ["2"]


def test_text_that_starts_like_a_zlib_stream_is_text(saved):
    assert list(read(saved("x^2,y\n1,2\n4,3\n")).variables) == ["x^2", "y"]
    assert "x^2" in read(saved("x^2 is x^2\n", "maths.txt")).variable("word").labels
