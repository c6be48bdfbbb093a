import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbnkit import Dataset, DbnkitError, DbnkitWarning
from dbnkit.data.variable import START
from dbnkit.structure.node import Node

sequence_lists = st.lists(
    st.lists(st.integers(0, 3), min_size=1, max_size=5), min_size=1, max_size=5
)


def dataset_of(sequences):
    lengths = [len(sequence) for sequence in sequences]
    return Dataset.from_arrays({"x": np.concatenate(sequences)}, lengths, states={"x": 4})


@given(sequence_lists, st.integers(0, 6))
def test_a_lag_never_reaches_into_another_sequence(sequences, lag):
    expected = [s[t - lag] if t >= lag else START for s in sequences for t in range(len(s))]
    assert dataset_of(sequences).aligned(Node("x", lag)).tolist() == expected


@given(sequence_lists, st.data())
def test_taking_sequences_equals_building_from_them(sequences, data):
    chosen = data.draw(st.lists(st.integers(0, len(sequences) - 1), min_size=1))
    taken = dataset_of(sequences).take(np.array(chosen))
    assert taken.digest() == dataset_of([sequences[index] for index in chosen]).digest()


def test_none_nan_and_masks_are_missing():
    data = Dataset.from_arrays(
        {"a": ["x", None, "y"], "b": np.ma.array([5, 7, 9], mask=[0, 0, 1]), "c": [0.5, np.nan, 1]}
    )
    assert data.variables["a"].decode(data.columns["a"]).tolist() == ["x", None, "y"]
    assert data.variables["b"].decode(data.columns["b"]).tolist() == [5, 7, None]
    assert np.isnan(data.columns["c"][:, 0]).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"x": [1, 2, 3]}, {"lengths": [2, 2]}, "3 entries, but there are 4 steps"),
        ({"x": [1, 2]}, {"lengths": [2, 0]}, "at least 1"),
        ({"x": [1, 7]}, {"states": {"x": 3}}, "holds '7'"),
        ({"x": [1.0, np.inf]}, {}, "infinite at entry 1"),
        ({"x": [[1, 2], [3, 4]]}, {}, "pass floats"),
        ({"x": [[1.0], [1.0, 2.0]]}, {}, "end to end"),
        ({"x": [1, 2]}, {"static": {"x": [1]}}, "Give it once"),
        ({"x": [1, 2]}, {"soft": {"x": "high"}}, "must be numbers"),
    ],
)
def test_bad_arrays_are_refused(arrays, options, message):
    with pytest.raises(DbnkitError, match=message):
        Dataset.from_arrays(arrays, **options)


def test_sequences_are_chosen_as_numpy_would_and_bad_choices_are_refused():
    data = Dataset.from_arrays({"x": [0.0, 1, 2, 3]}, [1, 1, 2])
    for choice in ([0, -1], [True, False, True]):
        assert data.take(choice).columns["x"].ravel().tolist() == [0, 2, 3]
        assert data.without(choice).columns["x"].ravel().tolist() == [1]
    for choice in ([3], [0.5], ["a"], [True]):
        for method in (data.take, data.without):
            with pytest.raises(DbnkitError, match="from 0 to 2"):
                method(choice)


@pytest.mark.parametrize(
    "labels", [["x", np.nan, "y"], pd.Series(["x", None, "y"], dtype="string")]
)
def test_a_gap_among_labels_is_no_label(labels):
    data = Dataset.from_arrays({"a": labels})
    assert data.variables["a"].decode(data.columns["a"]).tolist() == ["x", None, "y"]


def test_floats_stay_continuous_beside_none():
    data = Dataset.from_arrays({"x": [1.5, None, 2], "n": [1, None, np.nan]})
    np.testing.assert_array_equal(data.columns["x"], [[1.5], [np.nan], [2]])
    assert data.variables["n"].states == (1,)


def test_truth_values_are_decoded_as_such():
    data = Dataset.from_arrays({"a": [True, False]})
    assert list(map(repr, data.variables["a"].decode(data.columns["a"]))) == ["True", "False"]


def test_states_of_no_array_are_pointed_out():
    with pytest.warns(DbnkitWarning, match="declared for 'b'"):
        Dataset.from_arrays({"a": [0, 1]}, states={"b": 3})
