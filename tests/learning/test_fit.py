from collections import Counter

import numpy as np
import polars as pl
import pytest

from dbnkit.data.dataset import Dataset
from dbnkit.data.layout import Layout
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.sparse import Deterministic
from dbnkit.distributions.table import Table
from dbnkit.learning.fit import fit
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError, DbnkitWarning
from dbnkit.structure.structure import Structure

DOORS = pl.DataFrame({"wind": list("llllhh"), "door": ["shut"] * 3 + ["open"] * 3})


def test_counts_become_probabilities_under_the_users_labels():
    structure = Structure({"wind": [], "door": ["wind"]})
    for ess in (0, 4):
        network = fit(structure, DOORS, ess=ess)
        wind, door = (network.variables[name].labels for name in ("wind", "door"))
        shut = network["door"].cells[wind.index("l"), door.index("shut")]
        assert shut == pytest.approx((3 + ess / 4) / (4 + ess / 2))
    record = fit(structure, DOORS).history.fit
    assert record.converged
    expected = 4 * np.log(2 / 3) + 2 * np.log(1 / 3) + 3 * np.log(0.75) + np.log(0.25)
    assert record.log_likelihood == pytest.approx([expected])


def test_each_stage_of_an_initial_chain_counts_only_its_own_positions():
    rng = np.random.default_rng(0)
    sequences = [rng.integers(2, size=n) for n in [1, 2, 900, *[3] * 40]]
    data = Dataset.from_arrays({"x": np.concatenate(sequences)}, list(map(len, sequences)))
    fitted = fit(Structure({"x": ["x[-2]", "x[-1]"]}), data)["x"]
    for position in range(3):
        stop = None if position == 2 else position + 1
        seen = Counter(
            tuple(s[t - position : t + 1]) for s in sequences for t in range(len(s))[position:stop]
        )
        counts = np.reshape([seen[key] for key in sorted(seen)], (2,) * (position + 1))
        assert fitted.at(position).cells == pytest.approx(counts / counts.sum(-1, keepdims=True))


def test_a_state_that_no_sequence_starts_in_is_still_a_state():
    frame = pl.DataFrame({"id": [1] * 4 + [2] * 4, "part": ["new", "new", "new", "worn"] * 2})
    network = fit(Structure({"part": ["part[-1]"]}), frame, layout=Layout(sequence="id"))
    assert network["part"].initial.cells.tolist() == [1, 0]
    assert network.layout.sequence == "id"


def test_a_continuous_column_gets_its_regression():
    rng = np.random.default_rng(1)
    x = rng.normal(size=500)
    y = 1e6 + 2 * x + rng.normal(size=500)
    fitted = fit(Structure({"x": [], "y": ["x"]}), pl.DataFrame({"x": x, "y": y}))["y"]
    slope, intercept = np.polyfit(x, y, 1)
    assert (fitted.weights.item(), fitted.mean.item()) == pytest.approx((slope, intercept))
    assert fitted.variance.item() == pytest.approx(np.var(y - slope * x))


def test_the_word_of_a_text_backs_off_over_a_vocabulary_made_by_min_count():
    frame = pl.DataFrame({"text": ["a b a", "a b c", "b a"], "topic": ["x", "y", "x"]})
    structure = Structure({"topic": [], "word": ["word[-1]", "topic"]})
    network = fit(structure, frame, layout=Layout(text="text"))
    assert isinstance(network["word"], Backoff)
    assert network["word"].states == ("<unk>", "</s>", "a", "b")
    assert network["topic"].cells == pytest.approx([2 / 3, 1 / 3])
    assert network.history.notes


def test_a_missing_context_backs_off():
    frame = pl.DataFrame({"text": ["a b a", "a b", "b a", "b"], "topic": ["x", "y", "x", None]})
    structure = Structure({"topic": [], "word": ["word[-1]", "topic"]})
    network = fit(structure, frame, layout=Layout(text="text"), tolerance=1e-12)
    assert network["topic"].cells == pytest.approx([2 / 3, 1 / 3], abs=1e-5)
    with pytest.raises(DbnkitError, match="made by counting"):
        fit(network, frame.drop("topic"))


def test_a_back_off_variable_with_empty_cells_is_refused_for_that_reason():
    with pytest.raises(DbnkitError, match="without an empty cell"):
        fit(Network({"a": Backoff()}), pl.DataFrame({"a": ["x", "y", None]}))


def test_tied_tables_pool_their_counts_and_a_frozen_one_stays():
    data = Dataset.from_arrays({"a": [0, 0, 0, 1], "b": [0, 1, 0, 0], "c": [1, 0, 1, 1]})
    blank = Network({"a": Table(tie="coin"), "b": Table(tie="coin"), "c": Table([0.6, 0.4])})
    network = fit(blank, data, freeze=["c"])
    assert [network[name].cells[0] for name in "abc"] == [0.75, 0.75, 0.6]
    with pytest.raises(DbnkitError, match="have the tie 'coin'"):
        fit(blank.with_distributions({"a": Table([0.1, 0.9], tie="coin")}), data)


def test_a_row_that_breaks_a_rule_is_named_and_left_out():
    network = Network({"a": Table(), "b": Deterministic(lambda a: 1 - a, parents="a", states=2)})
    data = Dataset.from_arrays({"a": [0, 1, 1, 0], "b": [1, 0, 1, 1]}, [1] * 4)
    with pytest.warns(DbnkitWarning, match="skipped 1 sequence .* '2'"):
        fitted = fit(network, data)
    assert fitted["a"].cells == pytest.approx([2 / 3, 1 / 3])
    assert fitted.history.fit.skipped == ("2",)


def test_a_missing_column_and_a_huge_table_are_refused():
    with pytest.raises(DbnkitError, match="no column 'rain'"):
        fit(Structure({"rain": [], "wind": [], "door": ["rain"]}), DOORS)
    data = Dataset.from_arrays({"w": np.arange(5000)})
    with pytest.raises(DbnkitError, match=r"'w' .* would have 625,000,000,000,000 cells"):
        fit(Structure({"w": ["w[-1]", "w[-2]", "w[-3]"]}), data)
