"""Columns that are coded already are read as their cells would be."""

import warnings
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dbnkit.data.numbers import may_be_number, parse_numbers
from dbnkit.data.read import read
from dbnkit.runtime.errors import DbnkitError

TEXTS = ["a", "A", " a ", "", "b10", "b2", "7", "007", "1.5", "2,5", "<7.5", "NA", "-inf", "1e-3"]


def outcome(frame, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            data = read(frame, **options)
        except DbnkitError as error:
            return str(error)
    columns = [repr(column.tolist()) for column in data.columns.values()]
    return data.variables, columns, [str(each.message) for each in caught]


@given(
    st.lists(st.sampled_from([*TEXTS, None]), min_size=1),
    st.sampled_from([{}, {"discrete": "x"}, {"continuous": "x"}]),
)
@example([None], {})
def test_categories_read_as_text_does(cells, options):
    plain = pl.DataFrame({"x": cells}, schema={"x": pl.String})
    for frame in (
        pd.DataFrame({"x": pd.Categorical(cells, categories=TEXTS)}),
        pd.DataFrame({"x": cells}, dtype=object),
        pd.DataFrame({"x": pd.Categorical(cells, categories=[*TEXTS, *map(hex, range(200))])}),
        plain.cast(pl.Enum(TEXTS)),
        plain.cast(pl.Categorical),
    ):
        assert outcome(frame, **options) == outcome(plain, **options)


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.int64, np.uint64])
@given(st.lists(st.integers(0, 255), min_size=1, max_size=6), st.booleans())
def test_whole_numbers_of_any_range_keep_their_values(kind, offsets, from_top):
    limits = np.iinfo(kind)
    cells = [limits.max - each if from_top else limits.min + each for each in offsets]
    for frame in pd.DataFrame, pl.DataFrame:
        data = read(frame({"x": np.array(cells, kind)}))
        labels = data.variables["x"].labels
        assert sorted(labels) == sorted(set(cells))
        assert [labels[code] for code in data.columns["x"]] == cells


def test_many_labels_read_as_few_do():
    cells = [f"w{number % 300}" for number in range(4000)]
    assert outcome(pd.DataFrame({"x": cells})) == outcome(pl.DataFrame({"x": cells}))


def test_a_dataset_does_not_share_the_codes_of_its_frame():
    frame = pd.DataFrame({"x": pd.Categorical(["a", "b"]), "n": np.array([0, 1], np.int8)})
    data = read(frame)
    frame.loc[0] = "b", 1
    assert [column.tolist() for column in data.columns.values()] == [[0, 1], [0, 1]]


@given(st.text("0123456789+-.,eE '\u2212\uff11infatyINF/#?<x", max_size=8))
@example("-Infinity")
@example("#N/A")
def test_the_quick_test_for_a_number_passes_every_number(text):
    try:
        parsed = parse_numbers(pl.Series([text]), "the frame")[0] is not None
    except DbnkitError:  # It is a number either way.
        parsed = True
    assert may_be_number(text) or not parsed


@pytest.mark.parametrize("dtype", [object, "str", "string", "string[python]"])
@pytest.mark.parametrize("odd", ["last", None, np.nan, pd.NA, 7, 2.5, True], ids=repr)
def test_varied_texts_read_alike_from_pandas(dtype, odd):
    cells = [f"word{number} and more" for number in range(200)]
    plain = pl.DataFrame({"x": [*cells, None if pd.isna(odd) else str(odd)]})
    frame = pd.DataFrame({"x": [*cells, odd]}, dtype=dtype)
    assert outcome(frame, text="x", min_count=1) == outcome(plain, text="x", min_count=1)


@pytest.mark.parametrize("cells", [[3, 1, 3], [1.0, 2.0], [True, False], [0.5, 1.5]], ids=str)
def test_a_category_that_no_row_has_changes_nothing(cells):
    column = pd.Categorical(cells).add_categories("refused")
    assert outcome(pd.DataFrame({"x": column})) == outcome(pl.DataFrame({"x": cells}))


@pytest.mark.parametrize("cells", [[date(2024, 3, 31), None], [[0.5, 1.0], None, [2.0, 3.0]]])
def test_arrow_dates_and_vectors_read_as_numpy_ones_do(cells):
    column = pd.arrays.ArrowExtensionArray(pytest.importorskip("pyarrow").array(cells))
    plain = pd.to_datetime(cells) if isinstance(cells[0], date) else cells
    assert outcome(pd.DataFrame({"x": column})) == outcome(pd.DataFrame({"x": plain}))


def test_levels_of_an_index_with_one_name_are_refused():
    index = pd.MultiIndex.from_arrays([[1, 2], [3, 4]], names=["a", "a"])
    assert "2 columns named 'a'" in outcome(pd.DataFrame({"x": [0, 1]}, index))


def test_durations_are_refused_as_measurements():
    frame = pd.DataFrame({"x": pd.to_timedelta([1, 2], "s")})
    assert "row 1 holds '0:00:01'" in outcome(frame, continuous="x")


@pytest.mark.parametrize("cell", [{"a": 1}, {"a"}])
def test_a_column_of_collections_is_refused_unless_ignored(cell):
    frame = pd.DataFrame({"x": [cell, None], "n": [0, 1]})
    with pytest.raises(DbnkitError, match="--ignore x"):
        read(frame)
    assert list(read(frame, ignore="x").variables) == ["n"]
