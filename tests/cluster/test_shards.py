"""Shards held by threads give what the whole table gives. A warning means they were gathered."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dbnkit
from dbnkit import DbnkitError, DbnkitWarning, Network, Table
from dbnkit.data.cases import Cases
from dbnkit.data.joining import joined
from dbnkit.data.summaries import Summary
from dbnkit.distributions.base import Prior
from dbnkit.learning import bootstrap
from tests.cluster.tables import (
    PANEL,
    assert_same_fit,
    assert_same_model,
    assert_same_network,
    blank_hmm,
    chain,
    panel,
    write_shards,
)

pytestmark = pytest.mark.filterwarnings("error:.*cannot run on shards")


@pytest.fixture
def both(tmp_path):
    def read(frame, count=5, key=None, **layout):
        folder = write_shards(frame, tmp_path / "shards", count, key or layout.get("group"))
        return dbnkit.read(folder, **layout), dbnkit.read_shards(folder, workers=1, **layout)

    return read


CELLS = [[1, 2, 10, None], [1.0, 2.0, 2.5, None], ["a", "b", "7", "007", None]]


@given(st.data(), st.integers(2, 4))
def test_shards_agree_on_the_variables_of_the_whole_table(data, count):
    columns = {"unit": np.arange(12) // 3, "always": np.arange(12) % 2}
    for name, cells in zip("xyz", CELLS, strict=True):
        repeats = data.draw(st.sampled_from([1, 3]))
        drawn = st.lists(st.sampled_from(cells), min_size=12 // repeats, max_size=12 // repeats)
        values = [cell for cell in data.draw(drawn) for _ in range(repeats)]
        columns[name] = pl.Series(values, dtype=pl.Series(cells).dtype)
    with tempfile.TemporaryDirectory() as parent:
        folder = write_shards(pl.DataFrame(columns), Path(parent) / "shards", count, "unit")
        whole = dbnkit.read(folder, sequence="unit")
        joined = dbnkit.read_shards(folder, sequence="unit", workers=1).take(np.arange(4))
    assert list(joined.variables.items()) == list(whole.variables.items())
    for name, column in whole.columns.items():
        np.testing.assert_array_equal(joined.columns[name], column)


@given(st.lists(st.sampled_from([0.1, 0.1, 1e9, -3.0, np.nan]), min_size=1), st.integers(0, 9))
def test_summaries_add_up(values, cut):
    column = np.array(values)[:, None]
    summary, known = Summary.of(column[:cut]) + Summary.of(column[cut:]), column[column == column]
    assert summary.count == len(known)
    if len(set(known)) == 1:
        assert (summary.mean, summary.variance) == (known[0], 0)
    elif len(known):
        assert [*summary.mean, *summary.variance] == pytest.approx([known.mean(), known.var()])


@pytest.mark.parametrize("score", ["auto", "bcge", "mml"])
def test_a_mixed_network_is_learned_from_grouped_sequences(both, score):
    whole, shards = both(panel(), **PANEL)
    found = dbnkit.learn(shards, score=score, lags=2, workers=1)
    assert_same_network(found, dbnkit.learn(whole, score=score, lags=2, workers=1))
    assert {("wet[-1]", "wet"), ("level[-1]", "level")} <= set(found.arcs)
    expected = dbnkit.score(found, whole, score, workers=1).nodes
    assert dbnkit.score(found, shards, score).nodes == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("search", ["exact", "pc", "ga"])
def test_other_searches_count_on_shards(both, search):
    whole, shards = both(chain())
    options = {"score": "bde", "search": search, "workers": 1}
    assert_same_network(dbnkit.learn(shards, **options), dbnkit.learn(whole, **options))


def test_a_shard_may_have_no_case_of_a_family(both):
    frame = panel(60).filter((pl.col("site") > 1) | (pl.col("day") == 0))
    whole, shards = both(frame, **PANEL)
    assert_same_network(dbnkit.learn(shards, lags=2), dbnkit.learn(whole, lags=2, workers=1))


def test_many_states_are_counted_sparsely(both):
    frame = chain().with_columns(wide=pl.col("a") * 20 + pl.int_range(pl.len()) % 20)
    whole, shards = both(frame, discrete=["wide"])
    options = {"score": "k2", "workers": 1}
    assert_same_network(dbnkit.learn(shards, **options), dbnkit.learn(whole, **options))


def test_a_bootstrap_sample_does_not_depend_on_the_shards(both, monkeypatch):
    monkeypatch.setattr(bootstrap, "BLOCK", 7)
    whole, shards = both(panel(), 40, **PANEL)
    drawn, expected = bootstrap.resampled(shards, 0, 1), bootstrap.resampled(whole, 0, 1)
    assert len(drawn.parts) < 40
    assert drawn.sequence_count == whole.sequence_count
    assert drawn.take(np.arange(drawn.sequence_count)).digest() == expected.digest()


def test_the_bootstrap_gives_the_same_confidences(both, monkeypatch):
    monkeypatch.setattr("dbnkit.learning.placing.SMALL_BYTES", 0)
    whole, shards = both(chain(1200))
    found = dbnkit.learn(shards, bootstrap=12).history.search.confidence
    assert found == dbnkit.learn(whole, bootstrap=12, workers=1).history.search.confidence
    assert 0 < min(found.values()) < 1


@pytest.mark.parametrize("options", [{}, {"restarts": 2}, {"viterbi": True, "ess": 1}])
def test_em_with_cells_that_only_one_shard_lacks(both, options):
    kept = (pl.col("unit") > 20) | (pl.col("day") % 3 > 0)
    frame = panel().with_columns(pl.when(kept).then(pl.col("sky", "level")))
    whole, shards = both(frame, **PANEL)
    found = dbnkit.fit(blank_hmm(), shards, iterations=5, **options)
    assert_same_fit(found, dbnkit.fit(blank_hmm(), whole, iterations=5, workers=1, **options))
    ours, theirs = dbnkit.evaluate(found, shards), dbnkit.evaluate(found, whole, workers=1)
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, rel=1e-12)
    np.testing.assert_allclose(ours.log_probs, theirs.log_probs)


def test_em_starts_from_pieces_of_long_sequences_and_leaves_the_rest_there(both, monkeypatch):
    monkeypatch.setattr("dbnkit.learning.starts.TRIAL_STEPS", 600)
    frame = chain(6000).select("b", unit=pl.int_range(6000) // 2000)
    whole, shards = both(frame, 3, "unit", sequence="unit")
    blank = Network({"h": Table(parents=["h[-1]"], states=2), "b": Table(parents=["h"])})
    brought = []

    def counting(parts, *arguments, **options):
        brought.extend(part.step_count for part in parts)
        return joined(parts, *arguments, **options)

    monkeypatch.setattr("dbnkit.data.shards.joined", counting)
    assert_same_fit(*(dbnkit.fit(blank, data, iterations=2) for data in (shards, whole)))
    assert sum(brought) == 600


def test_impossible_rows_keep_their_numbers(both):
    a, b = [2, 2, 0, 2, 1, 0, 2, 1, 0], [0, 0, 0, 0, 2, 1, 1, 1, 2]
    whole, shards = both(pl.DataFrame({"a": a, "b": b}), count=5)
    network = Network(
        {
            "a": Table([0.5, 0.5, 0], frozen=True),
            "h": Table([[0.6, 0.4], [0.3, 0.7], [0.5, 0.5]], parents=["a"]),
            "b": Table([[0.8, 0.2, 0], [0.1, 0.9, 0]], parents=["h"]),
        }
    )
    with pytest.warns(DbnkitWarning, match="skipped 6"):
        found, expected = (dbnkit.fit(network, data, iterations=2) for data in (shards, whole))
    assert_same_fit(found, expected)
    with pytest.warns(DbnkitWarning, match="cannot produce"):
        assert dbnkit.evaluate(found, shards).impossible == found.history.fit.skipped
    assert found.history.fit.skipped == tuple("013468")


def test_what_needs_the_whole_table_says_so(both, monkeypatch):
    whole, shards = both(chain(600))
    network = dbnkit.learn(whole, workers=1)
    with monkeypatch.context() as patch:
        patch.setattr("dbnkit.data.shards._memory", lambda: 1000)
        with pytest.raises(DbnkitError, match="half of this machine's memory"):
            dbnkit.smooth(network, shards, ["a"])
    with pytest.warns(DbnkitWarning, match="cannot run on shards"):
        found = dbnkit.smooth(network, shards, ["a"])
    np.testing.assert_array_equal(found["a"], dbnkit.smooth(network, whole, ["a"])["a"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"score": "mdl-local"},
        {"score": "perplexity"},
        {"score": "modified-perplexity", "score_settings": {"weights": {"wide": 0.4}}},
        {"score": "k2", "search": "pc"},
    ],
    ids=str,
)
@pytest.mark.parametrize("layout", [PANEL, {"sequence": "unit"}, {}], ids=len)
def test_a_variable_of_many_states(both, options, layout):
    noise = np.random.default_rng(0).integers(35, size=len(frame := panel()))
    frame = frame.with_columns(wide=pl.format("w{}", pl.col("wet") * 35 + noise))
    frame = frame.select(*layout.values(), "wet", "sky", "kind", "wide")
    whole, shards = both(frame, key=layout.get("group", layout.get("sequence")), **layout)
    options = {"lags": int(bool(layout)), "workers": 1, **options}
    found, expected = dbnkit.learn(shards, **options), dbnkit.learn(whole, **options)
    assert_same_model(found, expected, whole)


def test_many_rows_are_judged_on_the_same_sample(both, monkeypatch):
    monkeypatch.setattr("dbnkit.distributions.smoothing.split.MAX_HELD", 400)
    monkeypatch.setattr("dbnkit.distributions.smoothing.split.MAX_KEPT", 1_500)
    frame = chain().select("a", wide=pl.format("w{}", pl.col("a") * 20 + pl.int_range(3000) % 20))
    whole, shards = both(frame)
    found, expected = (dbnkit.learn(data, require=["a -> wide"]) for data in (shards, whole))
    assert isinstance(found["wide"], dbnkit.Backoff)
    assert_same_model(found, expected, whole)


def test_a_static_variable_of_many_states_with_empty_cells(both):
    home = pl.when(pl.col("unit") % 11 > 0).then(pl.format("{}{}", "kind", pl.col("unit") % 25))
    whole, shards = both(panel().select(*PANEL.values(), "kind", home=home), **PANEL)
    paths = [["kind"], []]
    for blank in (dbnkit.Backoff(parents=["kind"], paths=paths), dbnkit.Tree(parents=["kind"])):
        found, expected = (
            blank.estimate(Cases(d, "home", blank.parents), Prior()) for d in (shards, whole)
        )
        cases = np.arange(50), [np.arange(50) % 2]
        np.testing.assert_array_equal(found.log_prob(*cases), expected.log_prob(*cases))


def holed(frame, *names):
    empty = np.random.default_rng(1).random((len(names), len(frame))) < 0.15
    pairs = zip(names, empty, strict=True)
    return frame.with_columns(pl.when(pl.Series(~cells)).then(name) for name, cells in pairs)


def test_empty_cells_get_the_same_draws(both):
    frame = panel(36).with_columns(
        pl.col("level") - 1e6, wide=pl.col("unit") % 9 * 2 + pl.col("wet")
    )
    whole, shards = both(holed(frame, "wet", "level", "wide"), 3, **PANEL)
    found, expected = (dbnkit.learn(data, lags=1, workers=1) for data in (shards, whole))
    assert "values drawn for what is hidden or missing" in found.history.notes[0]
    assert_same_model(found, expected, frame)
    scores = [dbnkit.score(found, data, workers=1).total for data in (shards, whole)]
    assert scores[0] == pytest.approx(scores[1], rel=1e-9)


@pytest.mark.parametrize("options", [{"hidden": {"h": 2}}, {"hidden_static": {"h": 2}}], ids=str)
def test_hidden_variables_get_the_same_draws(both, options, monkeypatch):
    monkeypatch.setattr("dbnkit.learning.structural_em.MOST_ROUNDS", 2)
    whole, shards = both(panel(36).select(*PANEL.values(), "wet", "sky"), 2, **PANEL)
    found, expected = (dbnkit.learn(data, lags=1, workers=1, **options) for data in (shards, whole))
    assert_same_network(found, expected)


def test_shards_that_cut_a_sequence_or_a_group_are_refused(tmp_path):
    folder = write_shards(panel(24), tmp_path / "by-unit", 5, "unit")
    with pytest.raises(DbnkitError, match=r"group '0' has rows in both .*part-0.* and .*part-1"):
        dbnkit.read_shards(folder, **PANEL)
    with pytest.raises(DbnkitError, match="has rows in both"):
        dbnkit.read_shards(write_shards(panel(24), tmp_path / "by-row", 9), sequence="unit")
    steps = write_shards(chain(20).with_row_index("t"), tmp_path / "one", 2)
    with pytest.raises(DbnkitError, match="pieces of one sequence"):
        dbnkit.read_shards(steps, time="t")


def test_a_bad_shard_is_named_and_an_empty_one_passed_over(tmp_path):
    folder = write_shards(chain(20), tmp_path / "shards", 2)
    chain(0).write_parquet(folder / "extra.parquet")
    assert dbnkit.read_shards(folder).step_count == 20
    chain(5).drop("c").write_parquet(folder / "extra.parquet")
    with pytest.raises(DbnkitError, match=r"extra\.parquet.* has 'c'"):
        dbnkit.read_shards(folder)
    (folder / "extra.parquet").write_text("a,b\n")
    with pytest.raises(DbnkitError, match=r"extra\.parquet"):
        dbnkit.read_shards(folder)
