from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbnkit import Dataset, DbnkitError
from dbnkit.counting import packed
from dbnkit.counting.columns import Columns
from dbnkit.counting.counts import sparse_counts
from dbnkit.structure.candidates import Level


def random_columns(sizes, rows, seed, workers=1):
    rng = np.random.default_rng(seed)
    arrays = {f"v{i}": rng.integers(size, size=rows) for i, size in enumerate(sizes)}
    states = dict(zip(arrays, sizes, strict=True))
    return Columns(Dataset.from_arrays(arrays, states=states), workers=workers)


def assert_extensions_are_counted(columns, family):
    cases = packed.Packed(columns, columns.level(0))
    table = cases.count(cases.members(family), extended=True)
    assert table[:, -1].tolist() == columns.counts(family[-1], family[:-1]).ravel().tolist()
    for node, (slot, size) in enumerate(zip(cases.slots, cases.sizes, strict=True)):
        expected = columns.counts(node, family).reshape(-1, size)
        assert (table[:, slot : slot + size - 1] == expected[:, 1:]).all()


@given(st.lists(st.integers(1, 48), min_size=2, max_size=9), st.integers(1, 700), st.integers(0, 9))
def test_extensions_equal_plain_counts(sizes, rows, seed):
    assert_extensions_are_counted(random_columns(sizes, rows, seed), (0, 1))


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("sizes", [[2, 3, 2, 4], [2, 3, 7, 9, 5, 8, 3], [3] * 40])
def test_many_cases_are_merged_and_shared_out_exactly(sizes, workers, monkeypatch):
    monkeypatch.setattr(packed, "SHARE_FROM", 1)
    assert_extensions_are_counted(random_columns(sizes, 70_001, 0, workers), (2, 1))


@given(st.lists(st.sampled_from([1, 2, 5, 9_000_000]), min_size=1, max_size=6), st.integers(0, 9))
def test_sparse_counts_equal_a_counter(sizes, seed):
    rng = np.random.default_rng(seed)
    columns = [rng.choice([0, size // 2, size - 1], 200) for size in sizes]
    cells = sorted(Counter(zip(*columns, strict=True)).items())
    contexts = sorted(Counter(cell[:-1] for cell in zip(*columns, strict=True)).items())
    sparse = sparse_counts(columns, sizes)
    assert sparse.counts.tolist() == [count for _, count in cells]
    assert sparse.states.tolist() == [cell[-1] for cell, _ in cells]
    assert sparse.totals.tolist() == [count for _, count in contexts]


def test_no_transition_crosses_sequences():
    data = Dataset.from_arrays({"x": [0, 0, 0, 1, 1, 1]}, lengths=[3, 1, 2])
    assert Columns(data, lags=1, first=1).counts(0, (1,)).tolist() == [[2, 0], [0, 1]]
    assert Columns(data, lags=1).counts(0, (1,)).tolist() == [[2, 0], [0, 1], [1, 2]]


def test_static_families_count_once_per_sequence_or_group():
    static = {"topic": [0, 0, 1], "act": [0, 1, 1]}
    data = Dataset.from_arrays({"x": [0, 1] * 5}, lengths=[5, 3, 2], static=static)
    columns = Columns(
        Dataset(data.variables, data.columns, data.offsets, groups=np.array([0, 0, 1]))
    )
    assert columns.candidates.levels == (Level.STEP, Level.GROUP, Level.SEQUENCE)
    assert columns.counts(1, ()).tolist() == [1, 1]
    assert columns.counts(2, (1,)).tolist() == [[1, 1], [0, 1]]
    assert columns.counts(0, (1,)).sum() == 10


def test_a_table_too_large_is_refused_by_name():
    columns = random_columns([5000] * 4, 2000, 0)
    with pytest.raises(DbnkitError, match="table for 'v0' given 'v1', 'v2', 'v3'"):
        columns.counts(0, (1, 2, 3))
    assert columns.sparse_counts(0, (1, 2, 3)).counts.sum() == 2000
