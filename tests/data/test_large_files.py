"""A file that is read in compact blocks gives what it gives when read whole."""

import warnings

import numpy as np
import polars as pl
import pytest

from dbnkit.data import delimited, parquet
from dbnkit.data.conform import conform
from dbnkit.data.layout import Layout
from dbnkit.data.read import read
from dbnkit.data.table import read_table
from dbnkit.data.write import to_frame, write_table
from dbnkit.runtime.errors import DbnkitError

ROWS = 600
OPTIONS = {"sequence": "id", "time": "day"}


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": [f"s{row // 6}" for row in range(ROWS)],
            "day": np.arange(ROWS) % 6,
            "count": rng.integers(-3, 3, ROWS),
            "dose": rng.choice([0.5, 1.25], ROWS),
            "v.0": rng.choice(["0.5", "1"], ROWS),
            "v.1": rng.choice(["2", "3"], ROWS),
            "late": [None] * (ROWS - 2) + ["=x", "a, b"],
            "sky": [rng.choice(["sun", "rain", None]) for _ in range(ROWS)],
        }
    )


@pytest.fixture
def shrink(monkeypatch):
    def small_blocks():
        monkeypatch.setattr(delimited, "_BLOCK_BYTES", 2_000)
        monkeypatch.setattr(parquet, "_BLOCK_CELLS", 2 * ROWS)

    return small_blocks


def write(frame, folder, form):
    path = folder / f"t.{form}"
    if form == "shards":
        path.mkdir()
        for number, part in enumerate(frame.iter_slices(ROWS - 60)):
            part.write_parquet(path / f"{number}.parquet")
    elif form == "semicolons":
        path.write_text(frame.write_csv(separator=";", decimal_comma=True))
    elif form == "joined":
        path.write_text("Title\n" + frame[:300].write_csv() + "\n" + frame[300:].write_csv())
    else:
        write_table(frame, path)
    return path


@pytest.mark.parametrize("form", ["csv", "parquet", "shards", "semicolons", "joined"])
def test_blocks_change_nothing(frame, tmp_path, shrink, form):
    path = write(frame, tmp_path, form)
    with warnings.catch_warnings(action="error"):
        whole = read(path, **OPTIONS)
        expected = conform(path, whole.variables, whole.layout).digest()
        shrink()
        assert to_frame(read(path, **OPTIONS)).equals(to_frame(whole))
        assert conform(path, whole.variables, whole.layout).digest() == expected


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_label_takes_a_byte(frame, tmp_path, shrink, form):
    shrink()
    cells = read_table(write(frame, tmp_path, form), Layout())
    assert cells["sky"].to_physical().dtype == pl.UInt8
    assert cells["sky"].to_list() == frame["sky"].to_list()


def test_a_short_row_in_a_late_block_is_refused_with_its_line(frame, saved, shrink):
    shrink()
    with pytest.raises(DbnkitError, match=f"Line {ROWS + 2} "):
        read(saved(frame.write_csv() + "s0,7\n"))
