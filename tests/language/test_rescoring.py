import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbnkit.formats.models import save
from dbnkit.language.evaluation import evaluate_text
from dbnkit.language.rescoring import rescore
from dbnkit.language.word_error import WordError, word_error
from dbnkit.runtime.errors import DbnkitError

sentences = st.lists(st.sampled_from("abc"), max_size=6)


def recognised(frame, seed, scale=1.0):
    """Lists from a recogniser that hears little, and that favours long hypotheses."""
    rng, rows = np.random.default_rng(seed), []
    for number, row in enumerate(frame.iter_rows(named=True)):
        words, found = row["text"].split(), []
        for errors in 0, 1, 1, 2:
            heard = list(words)
            for _ in range(errors):
                place = rng.integers(len(heard))
                heard[place : place + rng.integers(2)] = [rng.choice(["cat", "the", "so", "van"])]
            found.append((scale * (3 * len(heard) - errors + rng.normal()), " ".join(heard)))
        for acoustic, text in sorted(found, reverse=True):
            listed = {"id": f"u{number}", "text": text, "acoustic": acoustic}
            rows.append(row | listed | {"reference": row["text"]})
    return pl.DataFrame(rows)


@given(sentences, sentences)
def test_word_error_is_the_edit_distance(reference, hypothesis):
    row = list(range(len(hypothesis) + 1))
    for said in reference:
        above, row = row, [row[0] + 1]
        for k, heard in enumerate(hypothesis):
            row.append(min(above[k] + (said != heard), above[k + 1] + 1, row[k] + 1))
    error = word_error(["\t".join(reference)], ["  ".join(hypothesis)])
    assert (error.errors, error.words) == (row[-1], len(reference))
    assert error.insertions - error.deletions == len(hypothesis) - len(reference)


def test_each_kind_of_error_is_counted():
    error = word_error(["a b c", "d e", ""], ["a x c", "", "f"])
    assert (error, error.rate) == (WordError(1, 2, 1, 5), 0.8)


def test_scores_add_up_as_documented(models):
    nbest = pl.DataFrame(
        {"ID": ["b", "a", "b"], "text": ["cat so", None, "so zorp"], "acoustic": [-1.0, -2.0, -3.5]}
    )
    result = rescore(models["trigram"], nbest, weight=2, penalty=0.5)
    language = evaluate_text(models["trigram"], nbest.select("text")).sentence_log_probs
    language[2] -= np.log(models["trigram"].variable("word").size)
    scores = nbest["acoustic"].to_numpy() + 2 * language - 0.5 * np.array([2, 0, 2])
    assert result.ranked["score"].to_list() == pytest.approx(
        [*sorted(scores[::2])[::-1], scores[1]]
    )
    assert result.ranked["rank"].to_list() == [1, 2, 1]
    assert result.best["id"].to_list() == ["b", "a"]
    assert result.word_error is None


@pytest.mark.parametrize("scale", [0.01, 100])
def test_tuning_finds_the_scale_of_any_recogniser(models, calls, scale):
    tuning, test = (recognised(calls(30, seed), seed, scale) for seed in (1, 2))
    result = rescore(models["context"], test, development=tuning)
    assert 0.1 < result.weight / scale < 100
    assert result.oracle_error.rate == 0
    assert result.word_error.rate < result.first_pass_error.rate / 3
    assert result.word_error == word_error(
        test.unique("id", maintain_order=True)["reference"].to_list(), result.best["text"].to_list()
    )
    assert rescore(models["context"], test, development=tuning, weight=3).weight == 3


@pytest.mark.parametrize("grouped", [True, False])
def test_a_hypothesis_recalls_earlier_first_choices_and_never_its_rivals(models, calls, grouped):
    lists = recognised(calls(1, seed=3)[:3], seed=3).drop("topic", *["call"] * (not grouped))
    ranked = rescore(models["rich"], lists, weight=0).ranked
    history = [0, 4] if grouped else []
    for row in range(8, 12):
        said = evaluate_text(models["rich"], lists[[*history, row]])
        assert ranked["language"][row] == pytest.approx(said.sentence_log_probs[-1])


@pytest.mark.parametrize("kind", ["context", "rich"])
def test_a_list_needs_its_context_and_group_in_one_row_only(models, calls, kind):
    full = recognised(calls(2, seed=3), seed=3)
    second = pl.int_range(pl.len()).over("id") == 1
    sparse = full.with_columns(pl.when(second).then(pl.col("call", "topic", "act")))
    assert rescore(models[kind], sparse).ranked.equals(rescore(models[kind], full).ranked)


def test_each_hypothesis_of_a_group_is_scored_in_its_own_context(models):
    lists = pl.DataFrame(
        {"id": "u", "call": 1, "text": "is", "act": ["ask", "tell"], "acoustic": [0, -1]}
    )
    alone = [evaluate_text(models["rich"], lists[row]).log_likelihood for row in (0, 1)]
    assert rescore(models["rich"], lists, weight=0).ranked["language"].to_list() == pytest.approx(
        alone
    )


def test_an_utterance_without_a_group_is_refused(models):
    lists = pl.DataFrame({"id": ["u", "v"], "call": [1, None], "text": "is", "acoustic": 0})
    with pytest.raises(DbnkitError, match=r"'v' .* no 'call'"):
        rescore(models["rich"], lists)


def test_sentence_markers_are_no_word_errors(models):
    lists = pl.DataFrame(
        {"id": ["u", "v"], "text": ["<s> so a </s>", "is"], "reference": ["so a", "<s> so </s>"]}
    )
    result = rescore(models["trigram"], lists.with_columns(acoustic=0))
    assert result.word_error == WordError(1, 0, 0, 3)


def test_a_bad_hypothesis_is_named_by_its_file_and_row(models, tmp_path):
    (tmp_path / "lists.csv").write_text("id,text,acoustic\nu,so,0\nv,a <s> cat,0\nu,is,0\n")
    with pytest.raises(DbnkitError, match=r"Row 2 of .*lists\.csv has '<s>'"):
        rescore(models["trigram"], tmp_path / "lists.csv")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"acoustic": ["-1", "loud"]}, "Row 2 .* 'loud'"),
        ({"acoustic": [None, "-1"]}, "Row 1 .* acoustic"),
        ({"id": ["u", None]}, "Row 2 .* no id"),
        ({"reference": ["so", "is"]}, "'u' .* two references"),
        ({"reference": [None, None]}, "no column 'reference'"),
    ],
)
def test_bad_lists_are_refused(models, change, message):
    lists = pl.DataFrame({"id": "u", "text": ["so", "is"], "acoustic": [-1, -2]} | change)
    with pytest.raises(DbnkitError, match=message):
        rescore(models["trigram"], lists, development=lists)


def test_the_commands(run, models, calls, tmp_path):
    save(models["rich"], tmp_path / "calls.dbn")
    recognised(calls(2, seed=1), seed=1).write_csv(tmp_path / "lists.csv")
    facts = json.loads(
        run(
            "rescore", "calls.dbn", "lists.csv", "--dev", "lists.csv", "-o", "x.csv", "--json"
        ).stdout
    )
    assert facts["word_error"] == facts["development_error"] < facts["first_pass_error"]
    assert pl.read_csv(tmp_path / "x.csv")["id"].to_list() == [f"u{k}" for k in range(16)]

    facts = json.loads(
        run("predict", "calls.dbn", "so a", "--given", "topic=cars", "--json").stdout
    )
    assert sum(facts["probabilities"].values()) == pytest.approx(1)
    assert len(run("predict", "calls.dbn", "so a", "--top", 3).stdout.splitlines()) == 3
    assert run("predict", "calls.dbn", "--given", "mood=sad").exit_code == 2
