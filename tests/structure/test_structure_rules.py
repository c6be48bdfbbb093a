import pytest

from dbnkit import DbnkitError, Network, Structure, Table


@pytest.mark.parametrize(
    ("arcs", "message"),
    [
        ([("a", "b"), ("b", "a")], "cycle: a -> b -> a"),
        (["za", "ax", "ab", "bc", "ca"], "cycle: a -> b -> c -> a"),
        (["aa"], "cycle: a -> a"),
        ([("a[+1]", "b")], "future"),
        ([("a", "b[-1]")], "must end at the present"),
        ([("a", "s")], "'s' is static"),
        ([("s[-1]", "a")], "no earlier value"),
        ([("a[-101]", "a")], "limit of 100"),
    ],
)
def test_illegal_arcs_are_refused(arcs, message):
    with pytest.raises(DbnkitError, match=message):
        Structure.from_arcs(map(tuple, arcs), variables=["s"], static=["s"])


def test_each_position_has_one_distribution():
    second = Table([[1, 0], [0, 1]], parents=["x[-1]"], initial=[0.5, 0.5])
    later = Table([[[1, 0]] * 2] * 2, parents=["x[-1]", "x[-2]"], initial=second)
    assert [Network({"x": later})["x"].at(t) for t in range(4)] == [
        second.initial,
        second,
        later,
        later,
    ]


def test_a_lagged_table_needs_an_initial_one():
    with pytest.raises(DbnkitError, match="`initial`"):
        Network({"x": Table([[1, 0], [0, 1]], parents=["x[-1]"])})
