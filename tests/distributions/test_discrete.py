import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbnkit.distributions.base import Prior
from dbnkit.distributions.sparse import Deterministic, SparseTable
from dbnkit.distributions.switching import Switching
from dbnkit.distributions.table import Table
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError


@given(st.integers(0, 999), st.sampled_from([1, 100_000]))
def test_a_sparse_table_and_a_switch_behave_as_the_dense_table(seed, stretch):
    rng = np.random.default_rng(seed)
    weights = rng.random((3, 2, 4)) * (rng.random((3, 2, 4)) < 0.5) + [0, 0, 0.1, 0]
    dense = Table(weights / weights.sum(axis=-1, keepdims=True), parents=["a", "b"])
    cells = rng.permutation(np.argwhere(dense.cells))
    sparse = SparseTable(
        entries=cells * [1, stretch, 1], probabilities=dense.cells[*cells.T], parents=["a", "b"]
    )
    switch = Switching(
        [Table(rows, parents="b") for rows in dense.cells], Deterministic(np.arange(3), parents="a")
    )
    a, b, anything = np.indices((3, 2, 4)).reshape(3, -1)
    for other, parents in ((sparse, [a, b * stretch]), (switch, [a, b])):
        assert other.log_prob(anything, parents) == pytest.approx(dense.log_prob(anything, [a, b]))
        values = other.sample(parents, len(a), rng)
        assert dense.cells[a, b, values].all()
        fitted = other.update(other.statistics(values, parents), Prior())
        expected = dense.update(dense.statistics(values, [a, b]), Prior())
        assert fitted.log_prob(values, parents) == pytest.approx(expected.log_prob(values, [a, b]))
    ours, theirs = sparse.outcomes([a, b * stretch], len(a)), dense.outcomes([a, b], len(a))
    assert np.array_equal(ours[:2], theirs[:2])
    assert sparse.cells[ours.cell] == pytest.approx(dense.cells.ravel()[theirs.cell])


def test_a_function_of_labels_is_stored_as_its_results():
    network = Network(
        {
            "size": Deterministic(lambda total: "big" if total > 2 else "small", parents="total"),
            "total": Deterministic(lambda a, b: a + b if a <= b else None, parents=["a", "b"]),
            **dict.fromkeys("ab", Table([0.5, 0.5], states=[1, 2])),
        }
    )
    total = network["total"]
    assert (total.rule, total.states, network["size"].states) == (None, (2, 3, 4), ("small", "big"))
    assert total.apply([np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])], 4).tolist() == [
        0,
        1,
        -1,
        2,
    ]


def test_states_that_share_a_branch_share_its_counts():
    shared = Table([0.5, 0.5])
    switch = Switching({0: shared, 1: Table([0.5, 0.5]), 2: shared}, by="a")
    switch = Network({"a": Table([0.2, 0.3, 0.5]), "b": switch})["b"]
    counts = switch.statistics(np.array([0, 1, 1, 1, 0]), [np.array([0, 2, 2, 2, 1])])
    assert [b.cells[0] for b in switch.update(counts, Prior()).branches] == [0.25, 1]


def test_weights_keep_their_rows_totals():
    table = SparseTable(entries=[[0], [1]], probabilities=[0.1, 0.3], normalised=False)
    assert table.update(np.array([3.0, 1.0]), Prior()).cells == pytest.approx([0.3, 0.1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SparseTable({0: {"x": 0.5}}, parents="a"), "sums to 0.5"),
        (lambda: Deterministic({7: "x"}, parents="a"), "no state '7' in 'a'"),
        (lambda: Deterministic(entries=[[2, 0]], parents="a"), "code 2 for 'a'"),
        (lambda: Deterministic(entries=[[0, 0], [0, 1]], parents="a"), "two values"),
        (lambda: Deterministic(entries=[[0, -1]], parents="a"), "must be codes"),
        (lambda: Switching({0: Table([1]), 1: Table([0.5, 0.5])}, by="a"), "has shape"),
        (lambda: Deterministic(["x", "y"], parents="a"), "For labels, give a mapping"),
        (lambda: SparseTable({0: {0: 1}}, parents="b[-1]", initial=[1]), "not bare numbers"),
    ],
)
def test_a_faulty_distribution_is_refused(make, message):
    with pytest.raises(DbnkitError, match=message):
        Network({"a": Table([0.5, 0.5]), "b": make()})
