"""New data in a network's terms."""

import attrs
import numpy as np
import polars as pl
import pytest

from dbnkit.data.conform import conform
from dbnkit.data.dataset import Dataset
from dbnkit.data.layout import Layout
from dbnkit.data.read import as_dataset, read
from dbnkit.data.variable import MISSING, UNSEEN, Variable
from dbnkit.data.write import to_frame
from dbnkit.runtime.errors import DbnkitError, DbnkitWarning

STEPS = Layout(sequence="s")


def network(*variables):
    return {variable.name: variable for variable in variables}


def table(**columns):
    return pl.DataFrame(columns, strict=False)


COLOUR = network(Variable("colour", ("red", "blue")))


@pytest.mark.parametrize(
    ("states", "cells", "codes"),
    [
        ((0, 1), ["1", "0"], [1, 0]),
        (("1", "0"), [1, 0], [0, 1]),
        ((0, 1), ["1.0", None], [1, MISSING]),
        (("1.0", "2.0"), [2.0, 1.0], [1, 0]),
        (("0.5", "1.0"), [1.0, 0.5], [1, 0]),
        (("TRUE", "FALSE"), [False, True], [1, 0]),
        (("a", "A"), ["A", " a "], [1, 0]),
        (("caf\u00e9", "tea"), ["tea", "cafe\u0301"], [1, 0]),
        (("7", "007"), ["007", "7"], [1, 0]),
    ],
)
def test_labels_match_by_their_text(states, cells, codes):
    variables = network(Variable("x", states))
    for source in table(x=cells), read(table(x=cells), discrete="x"):
        data = conform(source, variables)
        assert data.columns["x"].tolist() == codes
        assert data.variables == variables


@pytest.mark.parametrize(("states", "cell"), [(("ab", "AB"), "Ab"), (("7",), "007")])
def test_a_doubtful_label_matches_nothing(states, cell):
    with pytest.raises(DbnkitError, match="none of its states"):
        conform(table(x=[cell]), network(Variable("x", states)))


def test_an_unseen_value_follows_the_policy():
    frame = table(s=[2, 1, 2], colour=["red", "blue", "green"])
    with pytest.raises(DbnkitError, match="'colour' is 'green' in row 3 of the frame"):
        conform(frame, COLOUR, STEPS)
    with pytest.warns(DbnkitWarning, match="count as missing"):
        data = conform(frame, COLOUR, STEPS, unseen="missing")
    assert data.columns["colour"].tolist() == [0, MISSING, 1]
    data = conform(frame, COLOUR, STEPS, unseen={"colour": "back-off"})
    assert data.columns["colour"].tolist() == [0, UNSEEN, 1]
    assert conform(data, COLOUR, unseen="missing").columns["colour"].tolist() == [0, MISSING, 1]
    with pytest.raises(DbnkitError, match="row 3"):
        conform(data, COLOUR)


def test_types_come_from_the_network():
    variables = network(Variable("x"), Variable("v", dimensions=2), Variable("hidden", (0, 1)))
    frame = table(x=[2, 3], **{"v.0": [1, 2], "v.1": [3, 4]})
    data = conform(frame, variables)
    assert list(data.variables) == ["x", "v"]
    assert data.columns["v"].tolist() == [[1.0, 3.0], [2.0, 4.0]]
    assert conform(read(table(x=[2, 3])), variables).columns["x"].tolist() == [[2.0], [3.0]]
    with pytest.raises(DbnkitError, match="2 dimensions in the network, but 1"):
        conform(table(v=[0.5]), variables)


def test_measurements_are_not_taken_for_the_states_of_a_blank_table():
    frame, blank = table(temp=np.arange(400) / 7), network(Variable("temp", ()))
    for source in frame, read(frame):
        with pytest.raises(DbnkitError, match="Bin its values, or give it a Gaussian"):
            conform(source, blank)
    assert conform(frame, blank, Layout(discrete=["temp"])).variables["temp"].size == 400


def test_a_variable_without_states_takes_those_of_the_data():
    blank = network(Variable("door", ()), Variable("empty", ()))
    data = conform(table(door=["shut", "open"], empty=[None, None]), blank)
    assert data.variables == network(Variable("door", ("open", "shut")))


def test_staticness_comes_from_the_network():
    frame = table(s=[1, 1, 2, 2], colour=["red", None, "blue", "blue"])
    assert conform(frame, COLOUR, STEPS).columns["colour"].tolist() == [0, MISSING, 1, 1]
    static = network(attrs.evolve(COLOUR["colour"], static=True))
    assert conform(frame, static, STEPS).columns["colour"].tolist() == [0, 1]
    with pytest.raises(DbnkitError, match=r"static in the network, but changes .* row 1"):
        conform(frame.fill_null("blue"), static, STEPS)


def test_finding_a_column_static_invents_no_evidence():
    data = read(table(s=[1, 1, 2, 2], colour=["red", None, "blue", "blue"]), sequence="s")
    assert data.variables["colour"].static
    assert conform(data, COLOUR).columns["colour"].tolist() == [0, MISSING, 1, 1]
    swapped = data.take(np.array([1, 0]))
    assert conform(swapped, COLOUR).columns["colour"].tolist() == [1, 1, 0, MISSING]


def test_a_test_table_may_lack_context_groups_and_ignored_columns(told):
    train = table(call=[1, 1], said=["a", "a"], topic=["p", "q"], act=["x", "y"])
    data = read(train, text="said", group="call", ignore="act")
    assert list(conform(table(Said=["a"]), data.variables, data.layout).variables) == ["word"]
    assert "not grouped" in told.text
    told.clear()
    test = conform(train.rename({"topic": " TOPIC"}), data.variables, data.layout)
    assert list(test.variables) == ["word", "topic"]
    assert not told.text


def test_sequences_are_never_joined_unasked():
    frame = table(colour=["red", "blue"])
    with pytest.raises(DbnkitError, match="no column 's'"):
        conform(frame, COLOUR, STEPS)
    assert conform(frame, COLOUR, Layout(sequence="sequence")).lengths.tolist() == [2]
    with pytest.warns(DbnkitWarning, match="If 'patient' tells sequences apart"):
        conform(frame.with_columns(patient=1), COLOUR, Layout(sequence="sequence"))


def test_a_blank_row_of_a_lone_sequence_is_a_step(saved):
    path = saved("colour\nred\n\nblue\n")
    data = conform(path, COLOUR, Layout(sequence="sequence"))
    assert data.columns["colour"].tolist() == [0, MISSING, 1]
    assert conform(path, COLOUR).columns["colour"].tolist() == [0, 1]


def test_unused_columns_are_reported_and_strangers_refused(told):
    conform(table(colour=["red"], note=["x"]), COLOUR)
    assert "'note'" in told.text
    with pytest.warns(DbnkitWarning, match="'color'.* misspelt"):
        conform(table(color=["red"], x=[1.5]), {**COLOUR, **network(Variable("x"))})
    with pytest.raises(DbnkitError, match=r"No column .*'size'.* is a variable"):
        conform(table(size=[1]), COLOUR)


@pytest.mark.parametrize("evidence", [[[1, 1, 1]] * 2, [[1, -1]] * 2, [[1, np.nan]] * 2, [1, 1]])
def test_soft_evidence_is_checked(evidence):
    good = Dataset.from_arrays({}, soft={"colour": [[0.2, 1], [1, 1]]})
    assert conform(good, COLOUR).soft["colour"].tolist() == [[0.2, 1], [1, 1]]
    with pytest.raises(DbnkitError, match="soft evidence for 'colour'"):
        conform(Dataset.from_arrays({}, soft={"colour": evidence}), COLOUR)


@pytest.mark.parametrize(
    ("codes", "offsets", "groups"),
    [
        ([0, 2], [0, 2], None),
        ([0, -9], [0, 2], None),
        ([0.0, 1.0], [0, 2], None),
        ([[0], [1]], [0, 2], None),
        ([0, 1], [0, 5, 2], None),
        ([0, 1], [1, 2], None),
        ([0, 1], [0, 1, 2], [0, 7]),
    ],
)
def test_a_hand_built_dataset_is_not_trusted(codes, offsets, groups):
    groups = None if groups is None else np.array(groups)
    data = Dataset(COLOUR, {"colour": np.array(codes)}, np.array(offsets), groups=groups)
    for check in as_dataset, lambda data: conform(data, COLOUR):
        with pytest.raises(DbnkitError):
            check(data)


def test_arrays_survive_a_frame():
    data = Dataset.from_arrays(
        {"n": [3, 1, 3], "x": [[0.5, 1], [2, 3], [4, 5]]}, [2, 1], static={"k": ["a", None]}
    )
    again = conform(to_frame(data), data.variables, data.layout)
    assert again.offsets.tolist() == [0, 2, 3]
    for name, column in data.columns.items():
        np.testing.assert_array_equal(again.columns[name], column)
