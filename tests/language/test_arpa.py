import contextlib
import gzip

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbnkit.distributions.table import Table
from dbnkit.formats.arpa import read_arpa, write_arpa
from dbnkit.language import nearest
from dbnkit.language.context import word_log_probs
from dbnkit.language.evaluation import evaluate_text
from dbnkit.language.nearest import nearest_ngram, perplexity_cost
from dbnkit.language.prediction import predict
from dbnkit.language.word_model import is_plain_ngram
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError

ARPA = """\\data\\
ngram 1=5
ngram 2=3
ngram 3=2

\\1-grams:
-99\t<s>\t-0.5
-1\t<unk>
-0.6\t</s>
-0.4\tnull\t0.1
-0.7\tcafé\u00a0"1"\t-0.2

\\2-grams:
-0.3\t<s> null\t-0.25
-0.2\tnull </s>
-99\tnull null

\\3-grams:
-0.1\t<s> null </s>
-0.15\t<unk> null null

\\end\\
"""
TEXT = pl.DataFrame({"text": ["null", 'café\u00a0"1" null zorp', "zorp null null", "null null"]})
LOG10_PROBS = [
    *[-0.3, -0.1],
    *[-0.5 - 0.7, -0.2 - 0.4, 0.1 - 1, -0.6],
    *[-0.5 - 1, -0.4, -0.15, -0.2],
    *[-0.3, -np.inf, -0.2],
]


@pytest.fixture(scope="module")
def parse(tmp_path_factory):
    path = tmp_path_factory.mktemp("arpa") / "model.arpa"

    def read(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_arpa(path)

    return read


@pytest.fixture(autouse=True)
def few_sentences(monkeypatch):
    monkeypatch.setattr(nearest, "_SENTENCES_TO_COUNT", 5000)
    monkeypatch.setattr(nearest, "_SENTENCES_TO_COMPARE", 500)


@pytest.mark.parametrize(
    "content",
    [
        ARPA,
        f"Made by hand.\nBeginning of data mark: \\data\\\n\n{ARPA}\nThe end.",
        ARPA.replace("\t", " "),
        ARPA.replace(" null", "\tnull").replace("\t", " \t "),
        ARPA.replace("\n\n", "\n"),
        ARPA.replace("\n", " \r\n"),
        ARPA.replace("<unk>", "<UNK>"),
        ARPA.replace("=", " = ").replace("-99\tnull", "-inf\tnull").replace("-0.3", "-3e-1"),
        ARPA.replace("3=2", "3=3").replace("\\3-grams:", "\\3-grams:\n-2\t<s> <s> null"),
        ARPA.encode("utf-16"),
        gzip.compress(ARPA.encode(), mtime=0),
        ARPA.replace("\n", "\n \t\n\t ").rstrip(),
        ARPA.replace("-0.6", " " * 10**7 + "-0.6"),
    ],
    ids=range(13),
)
def test_every_dialect_gives_the_listed_probabilities(parse, content, monkeypatch):
    monkeypatch.setattr("dbnkit.formats.arpa_parser._LINES_AT_ONCE", 2)
    assert word_log_probs(parse(content), TEXT) / np.log(10) == pytest.approx(LOG10_PROBS)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "data", "not an ARPA file"),
        ("ngram 2=3", "ngram 2=4", "Line 3 .* has 3 entries"),
        ("ngram 2=3", "ngram 2=three", "Line 3 .* 'ngram 2='"),
        ("ngram 3=2\n", "", r"Line 17 .* expected \\end"),
        ("\\2-grams:", "\\3-grams:", r"Line 13 .* expected \\2-grams"),
        ("\\end\\\n", "", r"Line 20 .* stops before \\end"),
        ("-0.2\tnull </s>", "-0.2\tnull", "Line 15 .* 2 of the words"),
        ("-0.2\tnull </s>", "-0.2\tnull null </s>", "Line 15 .* back-off weight"),
        ("-0.2\tnull </s>", "-0.2\tnull </s> 0 0", "Line 15 .* 2 of the words"),
        ("-0.2\tnull </s>", "-0.2\tnil </s>", "Line 15 .* word 1 is no unigram"),
        ("-0.2\tnull </s>", "-0.2\tnull null", "Line 16 .* twice"),
        ("-0.2\tnull </s>", "0.2\tnull </s>", "Line 15 .* 0 or less"),
        ("-0.2\tnull </s>", "nan\tnull </s>", "Line 15 .* number"),
        ("-0.2\tnull </s>", "-0,2\tnull </s>", "Line 15 .* number"),
        ("-99\t<s>", "x^2\t<s>", "Line 7 .* number"),
        ("null\t0.1", "null\tinf", "Line 10 .* back-off weight"),
        ("-1\t<unk>", "-1\tnull", "Line 10 .* twice"),
        ("</s>", "end", "lack </s>"),
    ],
)
def test_a_malformed_file_is_refused_with_the_line(parse, old, new, message):
    with pytest.raises(DbnkitError, match=message):
        parse(ARPA.replace(old, new))


PIECES = [
    "",
    "\n",
    "\t",
    " ",
    "\\",
    "<s>",
    "</s>",
    "<UNK>",
    "9",
    "1e999",
    "-",
    "\0",
    "\\end\\",
    '"',
]


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.integers(0, len(ARPA)), st.integers(0, 12), st.sampled_from(PIECES)),
        max_size=3,
    ),
    st.none() | st.binary(max_size=8),
)
def test_damage_gives_a_usable_model_or_a_clear_error(parse, edits, noise):
    text = ARPA
    for place, length, piece in edits:
        text = text[:place] + piece + text[place + length :]
    with contextlib.suppress(DbnkitError):
        network = parse(text if noise is None or edits else noise)
        assert not np.isnan(word_log_probs(network, TEXT)).any()


def test_only_spaces_and_tabs_separate_words(parse):
    word = parse(ARPA.replace("null", "\\nu\fll\v"))["word"]
    assert word.states[2] == "\\nu\fll\v"
    assert word.parameter_count == parse(ARPA)["word"].parameter_count


def test_an_unlisted_history_is_added_on_writing(parse, tmp_path):
    write_arpa(parse(ARPA), tmp_path / "again.arpa")
    assert "-0.40000000\t<unk> null\t0.00000000\n" in (tmp_path / "again.arpa").read_text("utf-8")
    again = read_arpa(tmp_path / "again.arpa")
    assert word_log_probs(again, TEXT) / np.log(10) == pytest.approx(LOG10_PROBS)


def test_kenlm_scores_every_export_as_we_do(model, calls, tmp_path):
    kenlm = pytest.importorskip("kenlm")
    write_arpa(model, tmp_path / "model.arpa")
    text = pl.DataFrame({"text": [*calls(3, seed=9)["text"], "", "zorp cat cat is"]})
    ours = evaluate_text(nearest_ngram(model), text).sentence_log_probs
    theirs = kenlm.Model(str(tmp_path / "model.arpa"))
    assert [theirs.score(each) * np.log(10) for each in text["text"]] == pytest.approx(
        ours, abs=1e-4
    )


def test_a_plain_model_is_written_as_it_is(models, calls):
    plain = [name for name, network in models.items() if is_plain_ngram(network)]
    assert plain == ["unigram", "trigram", "witten-bell", "arpa"]
    text = calls(3, seed=9)
    written = word_log_probs(models["arpa"], text)
    assert written == pytest.approx(word_log_probs(models["trigram"], text), abs=1e-7)


@pytest.mark.parametrize("order", [None, 1, 2])
def test_the_nearest_ngram_sums_to_one(model, order):
    ngram = nearest_ngram(model, {"topic": "pets"} if "topic" in model.variables else {}, order)
    assert is_plain_ngram(ngram)
    assert len(ngram["word"].parents) < (order or 4)
    for text in "", "so", "so the", "cat cat", "zorp":
        assert sum(predict(ngram, text).values()) == pytest.approx(1, abs=1e-7)


def test_a_bigram_table_loses_nothing_for_a_given_context(models):
    context = {"topic": "cars", "act": "ask"}
    cost = perplexity_cost(models["table"], nearest_ngram(models["table"], context), context)
    assert cost.ngram == pytest.approx(cost.model, rel=1e-9)


@pytest.mark.parametrize("kind", ["context", "rich", "tagged"])
def test_the_export_for_a_topic_suits_that_topic(models, calls, kind):
    network, text = models[kind], calls(20, seed=7).filter(topic="pets")
    pets, cars = (
        perplexity_cost(network, nearest_ngram(network, {"topic": topic}), {"topic": "pets"}, text)
        for topic in ("pets", "cars")
    )
    assert pets.model == pytest.approx(evaluate_text(network, text.drop("act")).perplexity)
    assert pets.ngram < 1.15 * pets.model
    assert pets.ngram < 0.9 * cars.ngram


def test_what_cannot_be_exported_leaves_the_old_file(models, tmp_path):
    path = tmp_path / "model.arpa"
    path.write_text("old")
    with pytest.raises(DbnkitError, match="Did you mean 'pets'"):
        write_arpa(models["context"], path, {"topic": "pet"})
    spaced = Network({"word": Table([0.2, 0.3, 0.5], states=["<unk>", "</s>", "New York"])})
    with pytest.raises(DbnkitError, match="New York"):
        write_arpa(spaced, path)
    assert path.read_text() == "old"


@pytest.mark.parametrize(("name", "perplexity"), [("bigram", 20.5), ("loop", 102), ("lm", 106)])
def test_the_an4_models(real_data, name, perplexity):
    network = read_arpa(real_data / "an4" / f"{name}.arpa")
    result = evaluate_text(network, real_data / "an4" / "test.csv")
    assert result.perplexity == pytest.approx(perplexity, abs=0.05)
