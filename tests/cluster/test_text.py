"""A text in shards gives the model that the whole text gives."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dbnkit
from dbnkit import Backoff, Network, Table
from dbnkit.counting.ngrams import Parent, count_contexts
from dbnkit.counting.tally import Tally
from dbnkit.data.variable import MISSING, START
from tests.cluster.tables import assert_same_fit, assert_same_model, talks, write_shards

pytestmark = pytest.mark.filterwarnings("error:.*cannot run on shards")

WORDS = {"text": "form", "sequence": "sentence", "group": "talk"}


@pytest.fixture
def both(tmp_path):
    def read(frame, count=4, key="talk", **layout):
        folder = write_shards(frame, tmp_path / "shards", count, key)
        return dbnkit.read(folder, **layout), dbnkit.read_shards(folder, workers=1, **layout)

    return read


def row_per_word(frame):
    words = frame.with_row_index("sentence").with_columns(form=pl.col("text").str.split(" "))
    words = words.drop("text").explode("form", empty_as_null=True)
    return words.with_columns(tag=pl.col("form").str.head(1))


@given(st.integers(0, 99), st.integers(0, 60), st.sampled_from([1, 2**30]), st.booleans())
def test_tallies_add_up_to_the_counts_of_the_cases(seed, cut, code, continuations):
    rng = np.random.default_rng(seed)
    rows = np.vstack([rng.choice([START, MISSING, 0, code], (3, 60)), rng.integers(3, size=60)])
    found = Tally.of(list(rows[:, :cut])) + Tally.of(list(rows[:, cut:]))
    distinct, counts = np.unique(rows, axis=1, return_counts=True)
    np.testing.assert_array_equal([*found.columns, found.counts], [*distinct, counts])

    def counted(columns, repeats):
        parents = [Parent(column, last_if_start=True) for column in columns[:-1]]
        return count_contexts(columns[-1], parents, 3, continuations=continuations, repeats=repeats)

    for ours, theirs in zip(counted(found.columns, found.counts), counted(rows, None), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_word_that_is_rare_in_every_shard_may_be_common_in_all(both):
    frame = pl.DataFrame({"text": ["a a b c", "a a b d", "<unk> a a b e e", "a a e f"]})
    whole, shards = both(frame, key=None, text="text")
    assert shards.variables["word"].states == ("<unk>", "</s>", "a", "b", "e")
    assert shards.take(np.arange(4)).digest() == whole.digest()
    knowing = dbnkit.fit(Network({"word": Backoff()}), dbnkit.read(frame, text="text", min_count=1))
    assert dbnkit.evaluate(knowing, shards).unknown == 1
    assert dbnkit.evaluate(knowing, shards.fetched()).unknown == 1


def test_shards_agree_on_what_is_a_factor_and_what_is_context(both):
    columns = {
        "talk": [0, 0, 1, 1, 1, 1, 2, 2, 2, 2],
        "sentence": [0, 0, 1, 1, 2, 2, 3, 3, 4, 4],
        "form": list("abababaaca"),
        "context": list("xxyyxxyyyy"),
        "factor": list("nvnnvvnvnv"),
        "late": [None] * 6 + list("pqpp"),
    }
    whole, shards = both(pl.DataFrame(columns), 3, **WORDS)
    assert [each.static for each in whole.variables.values()] == [False, True, False, False]
    assert shards.take(np.arange(5)).digest() == whole.digest()


@pytest.mark.parametrize("group", ["talk", None])
def test_a_model_with_context_classes_and_a_cache(both, group):
    whole, shards = both(talks(), text="text", group=group, ignore=[] if group else ["talk"])
    options = {"derive": ["classes", "cache"], "lags": 2, "workers": 1}
    options["require"] = ["topic -> word", "cache -> word"]
    found, expected = dbnkit.learn(shards, **options), dbnkit.learn(whole, **options)
    assert "class_coarse" in found.variables
    assert found.history.held_out == expected.history.held_out
    assert found.per_group == expected.per_group
    assert_same_model(found, expected, talks(3, seed=1))
    assert_same_fit(dbnkit.fit(found, shards), dbnkit.fit(found, whole))
    assert dbnkit.score(found, shards).nodes == pytest.approx(dbnkit.score(found, whole).nodes)
    ours, theirs = dbnkit.evaluate(found, shards), dbnkit.evaluate(found, whole)
    np.testing.assert_allclose(ours.log_probs, theirs.log_probs)


@pytest.mark.parametrize("score", ["auto", "bic", "mdl-local"])
def test_a_model_with_factors_and_empty_cells(both, score):
    frame = talks(12).with_columns(pl.when(pl.int_range(pl.len()) % 7 > 0).then("noise"))
    whole, shards = both(row_per_word(frame), **WORDS)
    options = {"score": score, "require": ["tag[-1] -> word"], "lags": 1, "workers": 1}
    assert_same_model(dbnkit.learn(shards, **options), dbnkit.learn(whole, **options), whole)


@pytest.mark.parametrize("smoothing", ["kneser-ney", "witten-bell"])
def test_a_plain_ngram(both, smoothing):
    whole, shards = both(talks(), 7, text="text")
    word = Backoff(parents=["word[-1]", "word[-2]", "topic"], smoothing=smoothing)
    blank = Network({"topic": Table(static=True), "word": word})
    found, expected = dbnkit.fit(blank, shards), dbnkit.fit(blank, whole)
    assert_same_fit(found, expected)
    assert np.array_equal(*(dbnkit.evaluate(each, whole).log_probs for each in (found, expected)))


def test_a_large_text_is_judged_on_the_same_sample(both, monkeypatch):
    monkeypatch.setattr("dbnkit.distributions.smoothing.split.MAX_HELD", 300)
    monkeypatch.setattr("dbnkit.distributions.smoothing.split.MAX_KEPT", 1_000)
    whole, shards = both(talks().select("text"), 9, None, text="text")
    found, expected = (dbnkit.learn(each, derive=["cache"], workers=1) for each in (shards, whole))
    assert found.history.held_out == expected.history.held_out
    assert_same_model(found, expected, whole)


def test_the_bootstrap_gives_the_same_confidences(both, monkeypatch):
    monkeypatch.setattr("dbnkit.learning.placing.SMALL_BYTES", 0)
    whole, shards = both(talks(10), 10, text="text", group="talk")
    found = dbnkit.arc_confidence(shards, 3, lags=2)
    assert found == dbnkit.arc_confidence(whole, 3, lags=2, workers=1) != {}
