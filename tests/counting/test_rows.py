import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from dbnkit.counting.rows import distinct_rows, row_order

codes = st.integers(-3, 2) | st.integers(-(2**31), 2**31 - 1)


@given(
    arrays(np.int32, array_shapes(min_dims=2, max_dims=2, min_side=0, max_side=20), elements=codes)
)
def test_rows_sort_as_tuples_do(rows):
    listed = rows.tolist()
    assert row_order(rows.T).tolist() == sorted(range(len(rows)), key=listed.__getitem__)
    distinct, which = distinct_rows(rows)
    assert list(map(tuple, distinct.tolist())) == sorted(set(map(tuple, listed)))
    assert distinct[which].tolist() == listed
