"""Shapes, types, order and staticness."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbnkit.data.labels import distinct_cells
from dbnkit.data.read import as_dataset, read
from dbnkit.data.variable import MISSING
from dbnkit.data.write import to_frame, write_table
from dbnkit.runtime.errors import DbnkitError, DbnkitWarning

pytestmark = pytest.mark.filterwarnings("error::dbnkit.runtime.errors.DbnkitWarning")


def table(**columns):
    return pl.DataFrame(columns, strict=False)


def test_rows_are_independent_by_default():
    data = read(table(door=["shut", "open", None]))
    assert data.offsets.tolist() == [0, 1, 2, 3]
    assert data.variables["door"].states == ("open", "shut")
    assert data.columns["door"].tolist() == [1, 0, MISSING]
    assert as_dataset(data) is data


def test_labels_stay_as_typed_in_natural_order(saved):
    labels = ["-2", "007", "7", "10", "null", "s2", "s10", "TRUE"]
    for order in labels, labels[::-1]:
        assert read(saved("\n".join(["x", *order]))).variables["x"].states == tuple(labels)


def test_whole_numbers_are_discrete_even_as_floats():
    data = read(pd.DataFrame({"n": [10, None, 2], "flag": [True, False, True]}))
    assert data.variables["n"].states == (2, 10)
    assert to_frame(data).rows() == [(10, True), (None, False), (2, True)]


def test_decimals_are_continuous_unless_declared(saved):
    path = saved("temp\n" + "".join(f"{15 + row / 100:.2f}\n" for row in range(400)))
    assert read(path).columns["temp"][:2].tolist() == [[15.0], [15.01]]
    assert read(saved("v\n1.10\n1.1\n"), discrete="v").variables["v"].states == ("1.1", "1.10")
    assert read(saved("n\n1\n2\n"), continuous="n").columns["n"].tolist() == [[1.0], [2.0]]


def test_a_late_cell_still_decides_the_type(saved):
    assert not read(saved("x\n" + "1\n" * 2000 + "1.5\n")).variables["x"].discrete
    assert read(saved("x\n" + "1\n" * 2000 + "many\n")).variables["x"].states == ("1", "many")
    assert read(saved("x\n" + "1.5\n" * 2000 + "many\n")).variables["x"].states == ("1.5", "many")


def test_a_column_of_debts_is_continuous():
    assert read(table(x=["(1.5)", "(2)", "3.25-"])).columns["x"].ravel().tolist() == [
        -1.5,
        -2,
        -3.25,
    ]


def test_na_among_decimals_is_missing(saved):
    values = read(saved("x,y\n1.5,a\nNA,a\n,a\n")).columns["x"]
    assert np.isnan(values[:, 0]).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*(f"{n}.5" for n in range(30)), "12 kg"], "row 31 holds '12 kg'"),
        (["1.5", "2", "#DIV/0!", "0.25"], "row 3 holds '#DIV/0!'"),
        (["1.5", "inf"], "row 2 holds 'inf'"),
        (["1,234", "12"], "'1,234' .* decimals or thousands"),
        ([f"{n}.5%" for n in range(30)] * 20, "amounts such as '0.5%'"),
        ([f"${n},000.50" for n in range(1, 30)] * 20, "amounts such as"),
    ],
)
def test_doubtful_numbers_are_refused(cells, message):
    with pytest.raises(DbnkitError, match=message):
        read(table(x=cells))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (range(400), "400 different labels"),
        ([*range(40)] * 2, "40 different whole"),
        (["1", "NA"], "'NA'"),
        (["0.5", "1.5", "#DIV/0!"], "'#DIV/0!'"),
        (["Yes", "yes"], "in case"),
        (["caf\u00e9", "cafe\u0301"], "how an accent is stored"),
    ],
)
def test_doubtful_labels_are_pointed_out(cells, message):
    with pytest.warns(DbnkitWarning, match=message):
        read(table(x=cells))


def test_states_can_be_declared():
    data = read(table(colour=["red", "blue"]), states={"colour": ["red", "green", "blue"]})
    assert data.columns["colour"].tolist() == [0, 2]
    with pytest.raises(DbnkitError, match="'colour' is 'blue' in row 2"):
        read(table(colour=["red", "blue"]), states={"colour": ["red"]})


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "xlsx"])
def test_vectors_are_list_columns_or_numbered_ones(tmp_path, suffix):
    vectors = [[0.5, 1.0], None, [2.0, 3.0]]
    frame = table(x=vectors, k=["a", "b", "a"])
    write_table(frame, tmp_path / f"t.{suffix}")
    for source in tmp_path / f"t.{suffix}", to_frame(read(frame)), frame.to_pandas():
        data = read(source)
        assert list(data.variables) == ["x", "k"]
        np.testing.assert_array_equal(data.columns["x"], [[0.5, 1], [np.nan] * 2, [2, 3]])


def test_numbered_labels_are_no_vector_and_ragged_lists_are_refused():
    assert list(read(table(**{"q.0": [1, 2], "q.1": [2, 1]})).variables) == ["q.0", "q.1"]
    with pytest.raises(DbnkitError, match=r"Row 2 .* has 1 numbers"):
        read(table(x=[[0.5, 1.0], [2.0]]))


@pytest.mark.parametrize(
    ("sequences", "cells", "static"),
    [
        ("aabb", ["x", "x", "y", "y"], True),
        ("aabb", ["x", "y", "y", "y"], False),
        ("aaab", [None, "x", "x", "y"], True),
        ("aabb", [0.5, 0.5, None, 1.5], True),
        ("aabb", ["x", None, "y", None], True),
        ("aabb", [None, "x", "y", None], False),
        ("aaaa", ["x", "x", "x", "x"], False),
        ("abcd", ["x", "x", "y", "y"], False),
    ],
)
def test_static_columns_are_found(sequences, cells, static):
    data = read(table(s=list(sequences), v=cells), sequence="s")
    assert list(data.variables) == ["v"]
    assert data.variables["v"].static == static
    assert len(data.columns["v"]) == (len(set(sequences)) if static else 4)


def test_interleaved_rows_keep_their_order_within_groups():
    frame = table(g=list("yxyxy"), s=[2, 1, 1, 1, 2], v=[0, 1, 2, 3, 4])
    data = read(frame, sequence="s", group="g")
    assert to_frame(data)["v"].to_list() == data.rows.tolist() == [0, 4, 2, 1, 3]
    assert (data.groups.tolist(), data.group_names.tolist()) == ([0, 0, 1], ["y", "x"])
    assert data.sequence_names.tolist() == [2, 1, 1]


@given(st.permutations(range(12)))
def test_with_a_time_column_row_order_does_not_matter(order):
    frame = table(s=[f"s{n // 3 * 4}" for n in range(12)], t=[8, 9, 10] * 4, v=range(12))
    data = read(frame.cast(pl.String)[list(order)], sequence="s", time="t")
    assert data.columns["v"].tolist() == list(range(12))
    assert [order[row] for row in (range(12) if data.rows is None else data.rows)] == [*range(12)]


@pytest.mark.parametrize(
    "times",
    [
        ["9", "10", "11"],
        ["0,5", "1", "1,5"],
        ["1700000000000000001", "1700000000000000002", "1700000000000000003"],
        ["2023-12-31", "2024-01-01", "2024-01-02"],
        ["31/12/2023", "1/1/2024", "2/1/2024"],
        ["12/31/23", "1/1/24", "1/2/24"],
        ["01.02.2024", "01.03.2024", "01.04.2024"],
        ["31 Jan 2024", "1 February 2024", "Feb 2, 2024"],
        ["2023-12", "2024-01", "2024-02"],
        ["2024-03-31T01:00:00+01:00", "2024-03-31T03:00:00+02:00", "2024-03-31T02:00:00Z"],
        ["2024-01-01 23:00", "2024-01-02", "2024-01-02 01:00:00"],
        ["9:30", "10:00", "10:30"],
        ["11:00 AM", "12:00 PM", "1:00 PM"],
        ["week 9", "week 10", "week 11"],
        ["day -1", "day 0", "day 1"],
        ["day -3", "day -2", "day -1"],
        ["visit-9", "visit-10", "visit-11"],
        ["31-Dec-99", "1-Jan-00", "2-Jan-00"],
        ["31 Dec 23", "1 Jan 24", "2 Jan 24"],
        ["Dec-23", "Jan-24", "Feb-24"],
        ["Dec-99", "Jan-00", "Feb-00"],
        ["Dec-2023", "Jan-2024", "Feb-2024"],
        ["12/09", "01/10", "02/10"],
        ["09/12", "10/01", "10/02"],
        ["Dec 31, 23", "Jan 1, 24", "Jan 2, 24"],
    ],
    ids=lambda times: times[0],
)
def test_times_sort_by_their_meaning(times):
    data = read(table(t=times, v=[0, 1, 2])[[2, 0, 1]], time="t")
    assert data.columns["v"].tolist() == [0, 1, 2]
    assert data.times.tolist() == times


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024", "01/03/2024"], "'01/02/2024' .* is ambiguous"),
        (["Jan 30", "Jan 31", "Feb 01"], "'Feb 01' .* in a day or in a year"),
        (["Jul 10", "Aug 09", "Sep 08"], "'Aug 09' .* in a day or in a year"),
        (["24-04-29", "24-04-30", "24-05-01", "24-05-02"], "year may come first or last"),
        (["24-04-30", "24-05-02", "24-05-07"], "year may come first or last"),
        (["23/12/20", "24/01/05"], "year may come first or last"),
        (["2024-01-01", "soon"], "Row 2 .* 'soon'"),
        (["2024-02-28", "2024-02-30"], "Row 2 .* '2024-02-30'"),
        (["2", "1", "2"], "Rows 1 and 3 .* both have the time '2'"),
        (["1", None], "Row 2 .* has no 't'"),
    ],
)
def test_doubtful_times_are_refused(times, message):
    with pytest.raises(DbnkitError, match=message):
        read(table(t=times, v="x"), time="t")


@pytest.mark.parametrize("form", ["%b-%y", "%b %y", "%m/%y", "%y-%m"])
def test_years_of_months_are_not_taken_for_days(form):
    months = [date(2021 + number // 12, number % 12 + 1, 1).strftime(form) for number in range(30)]
    assert read(table(t=months[::-1], v="x"), time="t").times.tolist() == months


def test_a_gap_in_time_is_pointed_out():
    with pytest.warns(DbnkitWarning, match="from '2' to '5'"):
        read(table(t=[1, 2, 5, 6], v="x"), time="t")


def test_options_that_contradict_are_refused():
    frame = table(a=[1], b=[2])
    with pytest.raises(DbnkitError, match="both --sequence and --ignore"):
        read(frame, sequence="a", ignore="a")
    with pytest.raises(DbnkitError, match="Did you mean 'sequence'"):
        read(frame, sequences="a")
    with pytest.raises(DbnkitError, match="No column"):
        read(frame, ignore=["a", "b"])
    with pytest.raises(DbnkitError, match="from_arrays"):
        read(np.zeros((2, 2)))


@given(
    st.lists(st.tuples(st.none() | st.integers(0, 12), st.integers(1, 300)), min_size=1),
    st.sampled_from([pl.Int64, pl.String, pl.Float64]),
)
def test_codes_lead_back_to_the_cells(runs, dtype):
    column = pl.Series([cell for cell, count in runs for _ in range(count)], dtype=pl.Int64)
    column = column.cast(dtype)
    cells, codes = distinct_cells(column)
    labels = [*cells, None]
    assert [labels[code] for code in codes] == column.to_list()
    assert len(cells) == column.drop_nulls().n_unique()


def test_the_reference_tables(real_data):

    alarm = read(real_data / "reference" / "alarm_5000.csv")
    assert alarm.variables["HISTORY"].states == ("FALSE", "TRUE")
    mixed = read(real_data / "reference" / "mixed_1000.csv")
    assert [name for name, each in mixed.variables.items() if each.discrete] == ["G", "H"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx"])
@given(
    st.lists(
        st.tuples(
            st.none() | st.sampled_from([0.5, -1.25]),
            st.none() | st.text('ab1,;\t\n"=', min_size=1, max_size=8).map("x{}y".format),
        ),
        max_size=5,
    )
)
def test_wrapped_text_and_rows_without_values_are_read_back(tmp_path_factory, suffix, rows):
    frame = pl.DataFrame([(1.5, "z"), *rows], schema=["dose", "note"], orient="row")
    path = tmp_path_factory.mktemp("written") / f"t.{suffix}"
    write_table(frame, path)
    assert to_frame(read(path)).rows() == frame.rows()
