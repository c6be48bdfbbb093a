import itertools

import numpy as np
import pytest

from dbnkit.data.layout import Layout
from dbnkit.distributions.input import Input
from dbnkit.distributions.sparse import Deterministic, SparseTable
from dbnkit.distributions.table import Table
from dbnkit.network.network import Network
from dbnkit.network.sampling import sample_dataset
from dbnkit.runtime.errors import DbnkitError
from dbnkit.verbs.sample import sample


def second_order(seed, **options):
    rng = np.random.default_rng(seed)

    def table(*parents, **common):
        return Table(rng.dirichlet([2, 2], (2,) * len(parents)), parents=parents, **common)

    return Network(
        {
            "kind": table(static=True),
            "a": table("a[-2]", "b[-1]", "kind", initial=table("a[-1]", initial=table("b"))),
            "b": table("a", initial=table()),
        },
        **options,
    )


def enumerated(network, length, given):
    """The probability of every (kind, a..., b...), by multiplying out the unrolled network."""
    joint = np.zeros((2,) * (1 + 2 * length))
    for cell in itertools.product(range(2), repeat=joint.ndim):
        values = {"kind": cell[:1] * length, "a": cell[1 : 1 + length], "b": cell[1 + length :]}
        weight = network["kind"].cells[cell[0]]
        for name, t in itertools.product("ab", range(length)):
            table = network[name].at(t)
            weight *= table.cells[
                *(values[p.name][t - p.lag] for p in table.parents), values[name][t]
            ]
        weight *= np.prod([w[values[name][-1]] for name, w in network.final.items()])
        joint[cell] = weight * all(set(values[name]) == {v} for name, v in given.items())
    return joint.ravel() / joint.sum()


@pytest.mark.parametrize("length", [1, 3, 5])
@pytest.mark.parametrize(
    ("given", "final"),
    [({}, {}), ({"kind": 1}, {}), ({"b": 0}, {}), ({}, {"a": [0.1, 1]}), ({"a": 1}, {"b": [1, 0]})],
)
def test_draws_follow_the_unrolled_network(length, given, final):
    network, n = second_order(length, final=final), 40_000
    data = sample_dataset(network, n, length=length, given=given)
    bits = np.column_stack([data.columns[name].reshape(n, -1) for name in ("kind", "a", "b")])
    truth = enumerated(network, length, given)
    counts = np.bincount(np.ravel_multi_index(bits.T, (2,) * bits.shape[1]), minlength=truth.size)
    assert not counts[truth == 0].any()
    assert (np.abs(counts - n * truth) <= 5 * np.sqrt(n * truth) + 3).all()


def test_sequences_have_the_lengths_asked_for_and_a_seed_fixes_them():
    network = second_order(0, final={"a": [0, 1]})
    data, again = (sample_dataset(network, 3, length=[1, 900, 2], seed=4) for _ in range(2))
    assert data.lengths.tolist() == [1, 900, 2]
    assert data.columns["a"][data.offsets[1:] - 1].tolist() == [1, 1, 1]
    assert np.array_equal(data.columns["b"], again.columns["b"])


def test_one_long_sequence_follows_its_tables():
    network = second_order(0)
    data = sample_dataset(network, 1, length=100_000, given={"kind": 1})
    a, b = data.columns["a"], data.columns["b"]
    counts = np.zeros((2, 2, 2))
    np.add.at(counts, (a[:-2], b[1:-1], a[2:]), 1)
    shares = counts / counts.sum(axis=-1, keepdims=True)
    assert shares == pytest.approx(network["a"].cells[:, :, 1], abs=0.02)


def test_sentences_run_until_their_end_and_keep_their_context():
    words = ["<unk>", "</s>", "cat", "dog"]
    rows = np.broadcast_to([[0, 0.2, 0.8, 0], [0, 0.5, 0, 0.5]], (4, 2, 4))
    word = Table(rows, parents=["word[-1]", "topic"], states=words, initial=rows[0])
    network = Network(
        {"topic": Table([0.5, 0.5], static=True), "word": word}, layout=Layout(text="t")
    )
    data = sample_dataset(network, 20_000)
    topic, codes = data.columns["topic"], data.columns["word"]
    assert np.array_equal(np.flatnonzero(codes == 1), data.offsets[1:] - 1)
    assert np.array_equal(codes[codes != 1] - 2, topic.repeat(data.lengths - 1))
    assert [data.lengths[topic == t].mean() for t in (0, 1)] == pytest.approx([5, 2], rel=0.03)


def test_a_final_state_ends_a_sequence():
    stage = SparseTable(
        {"a": {"a": 0.75, "b": 0.25}}, parents="stage[-1]", initial=Deterministic({(): "a"})
    )
    data = sample_dataset(Network({"stage": stage}, final={"stage": [0, 1]}), 20_000)
    assert data.lengths.mean() == pytest.approx(5, rel=0.03)


def test_rare_evidence_costs_nothing_and_impossible_evidence_is_named():
    alarm = Table([[1, 0, 0], [0.5, 0.5, 0]], parents="fire", states=["off", "on", "broken"])
    network = Network(
        {
            "fire": Table(
                [
                    1 - 1e-15,
                    1e-15,
                ]
            ),
            "alarm": alarm,
        }
    )
    assert sample_dataset(network, 9, given={"alarm": "on"}).columns["fire"].all()
    with pytest.raises(DbnkitError, match="cannot produce alarm=broken"):
        sample_dataset(network, 9, given={"alarm": "broken"})
    with pytest.raises(DbnkitError, match="Did you mean 'broken'"):
        sample_dataset(network, 9, given={"alarm": "broke"})
    with pytest.raises(DbnkitError, match="cannot produce coin=1"):
        sample_dataset(Network({"coin": Table([1, 0])}), 9, given={"coin": 1})


def test_an_input_must_be_given_and_may_vary():
    echo = Deterministic(np.arange(3), parents="key[-1]", initial=Deterministic({(): 0}))
    network = Network({"key": Input(states=3), "echo": echo})
    data = sample_dataset(network, 2, length=[3, 2], given={"key": [2, 1, 0, 1, 2]})
    assert data.columns["echo"].tolist() == [0, 2, 1, 0, 1]
    with pytest.raises(DbnkitError, match="does not model 'key'"):
        sample_dataset(network, 2, length=3)


def test_a_given_value_matches_as_a_cell_of_a_table_does():
    network = Network({"wet": Table([0.5, 0.5], states=[False, True])})
    assert sample_dataset(network, 3, given={"wet": "true"}).columns["wet"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("options", [{"seed": -1}, {"seed": "a"}, {"length": "a"}, {"length": 2.5}])
def test_a_bad_seed_or_length_is_named(options):
    with pytest.raises(DbnkitError, match=next(iter(options))):
        sample(Network({"wet": Table([0.5, 0.5])}), 2, **options)
