import attrs
import numpy as np
import polars as pl
import pytest

import dbnkit
from dbnkit.data.cases import Cases
from dbnkit.data.read import read
from dbnkit.distributions.base import Prior
from dbnkit.distributions.smoothing.rehearsal import Rehearsal
from dbnkit.distributions.smoothing.split import split_cases
from dbnkit.formats.models import load, save
from dbnkit.language import learn
from dbnkit.language.context import context_posteriors, word_log_probs
from dbnkit.language.corpus import training_text
from dbnkit.language.evaluation import evaluate_text
from dbnkit.language.generation import sample_sentences
from dbnkit.language.learn import learn_language_model
from dbnkit.language.nearest import nearest_ngram
from dbnkit.language.prediction import predict
from dbnkit.report.summary import _held_out_text
from dbnkit.runtime.errors import DbnkitError
from dbnkit.structure.node import Node


def tagged_words(groups, seed):
    """Tags follow one another strictly, and each group favours a few of each tag's 40 words."""
    rng, rows = np.random.default_rng(seed), []
    for group in range(groups):
        liking = rng.dirichlet(np.full(40, 0.15), size=4)
        for sentence in range(12):
            for tag in range(rng.integers(3), 4):
                word = f"w{tag}_{rng.choice(40, p=liking[tag])}"
                rows.append((group, f"{group}.{sentence}", word, f"t{tag}"))
    return pl.DataFrame(rows, schema=["call", "sentence", "word", "tag"], orient="row")


def as_text(frame):
    return read(frame, text="word", sequence="sentence", group="call")


def parents_of_word(network):
    return {node.name for node in network["word"].parents}


@pytest.fixture(scope="module")
def plain():
    return learn_language_model(as_text(tagged_words(60, 0).drop("tag")), workers=1)


def test_classes_and_the_cache_are_taken_where_they_help(plain, tmp_path):
    data, test = (as_text(tagged_words(n, seed).drop("tag")) for n, seed in ((60, 0), (10, 1)))
    network = learn_language_model(data, derive=["classes", "cache"], workers=1)
    assert "cache" in parents_of_word(network)
    assert any(name.startswith("class_") for name in parents_of_word(network))
    assert not any(n.name.startswith("class_") and not n.lag for n in network["word"].parents)
    assert evaluate_text(network, test).perplexity < 0.7 * evaluate_text(plain, test).perplexity
    assert sum(predict(network, "w2_1 w3_4 </s> w1_7").values()) == pytest.approx(1)

    save(network, tmp_path / "model.dbn")
    again = load(tmp_path / "model.dbn")
    assert np.array_equal(word_log_probs(again, test), word_log_probs(network, test))
    assert set(training_text(network, data).variables) == set(network.variables)
    refitted = evaluate_text(dbnkit.fit(network, data, workers=1), test)
    assert refitted.perplexity == pytest.approx(evaluate_text(network, test).perplexity, rel=0.1)


def test_the_search_never_meets_classes_that_saw_the_held_out_words(monkeypatch):
    data, seen = as_text(tagged_words(20, 0).drop("tag")), []
    induce = learn.induce_classes

    def watched(text, *rest):
        seen.append(set(text.group_names))
        return induce(text, *rest)

    monkeypatch.setattr(learn, "induce_classes", watched)
    learn_language_model(data, derive="classes", workers=1)
    assert seen[0] == set(learn.without_held(data, "word", 0).group_names)
    assert len(seen[0]) < len(seen[1]) == 20


def test_a_model_with_factors_works_without_them(plain):
    network, test = (
        learn_language_model(as_text(tagged_words(60, 0)), workers=1),
        tagged_words(10, 1),
    )
    assert "tag" in parents_of_word(network)
    assert all(node.lag for node in network["word"].parents)
    with_tags = evaluate_text(network, test).perplexity
    assert with_tags < 0.95 * evaluate_text(plain, test).perplexity
    sentences = test.group_by("sentence", maintain_order=True).agg(
        text=pl.col("word").str.join(" ")
    )
    assert evaluate_text(network, sentences.select("text")).perplexity == pytest.approx(
        with_tags, rel=0.02
    )
    assert next(iter(predict(network, "w1_3"))).startswith("w2_")
    assert sample_sentences(network, 5).sequence_count == 5
    assert (
        evaluate_text(nearest_ngram(network), test).perplexity
        < evaluate_text(plain, test).perplexity * 1.05
    )


def test_a_learned_topic_is_inferred_over_the_conversation(calls):
    network = learn_language_model(read(calls(60, 0), text="text", group="call"), workers=1)
    assert network.per_group == ("topic",)
    test = calls(6, seed=1)
    belief = context_posteriors(network, test.select("call", "text"))["topic"]
    assert network.variable("topic").decode(belief.argmax(axis=1)).tolist() == list(test["topic"])


def test_a_context_still_counts_when_another_has_a_new_value():
    rng = np.random.default_rng(0)
    rows = [(x, y, f"the x{x} and y{y}") for x, y in rng.integers(3, size=(1_000, 2)).tolist()]
    frame = pl.DataFrame(rows, schema=["x", "y", "text"], orient="row")
    network = learn_language_model(read(frame, text="text"), workers=1)
    with pytest.warns(dbnkit.DbnkitWarning, match="never met"):
        assert predict(network, "the", {"x": 1, "y": "new"})["x1"] > 0.9
    with pytest.warns(dbnkit.DbnkitWarning, match="never met"):
        assert predict(network, "the x0 and", {"x": "new", "y": 2})["y2"] > 0.9


def test_the_default_looks_as_far_back_as_the_text_needs():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"text": [f"{w} x x x x x x {w}" for w in rng.choice(list("abcd"), 500)]})
    network = learn_language_model(read(frame, text="text"), workers=1)
    assert predict(network, "c x x x x x x")["c"] > 0.9


@pytest.mark.parametrize(("lines", "taken"), [(3, True), (2_000, False)])
def test_the_previous_word_is_taken_on_trust_until_the_text_speaks_against_it(lines, taken):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(list("abcdef"), n - 1)) for n in rng.geometric(0.1, lines)]
    network = learn_language_model(read(pl.DataFrame({"text": texts}), text="text"), workers=1)
    assert (("word[-1]", "word") in network.arcs) == taken


def test_a_word_that_only_sharpens_the_bigram_is_left_out():
    for seed in range(4):
        rng, words = np.random.default_rng(seed), [0]
        successors = rng.integers(100, size=(100, 5))
        for _ in range(2_500):
            words.append(rng.choice(100 if rng.random() < 0.1 else successors[words[-1]]))
        data = read(pl.DataFrame({"text": [" ".join(map(str, words))]}), text="text")
        assert learn_language_model(data, workers=1).arcs == [("word[-1]", "word")]


def plain_ngram(order):
    parents = [f"word[-{lag}]" for lag in range(1, order)]
    return dbnkit.Network({"word": dbnkit.Backoff(parents=parents)})


@pytest.mark.parametrize("count", [10, 40])
def test_a_few_sentences_are_enough_to_beat_every_plain_ngram(real_data, count):
    texts = pl.read_parquet(real_data / "ifadv" / "train.parquet", columns=["text"])
    for first in range(0, 6_000, 600):
        data, test = read(texts.slice(first, count), text="text"), texts.slice(first + count, 500)
        plain = [dbnkit.fit(plain_ngram(order), data) for order in (1, 2, 3)]
        learned = evaluate_text(learn_language_model(data, workers=1), test)
        assert learned.perplexity < min(evaluate_text(each, test).perplexity for each in plain)


def test_the_plain_ngram_of_the_report_is_the_one_that_fit_gives(calls):
    data = read(calls(10, 0).select("call", "text"), text="text", group="call", min_count=1)
    rehearsal, chances = Rehearsal(data, "word", 0), []
    for split in split_cases(data, "word", 0):
        kept = np.flatnonzero(np.isin(data.offsets[:-1], split.kept))
        word = plain_ngram(3)["word"]
        word = word.estimate(Cases(data.take(kept), "word", word.parents), Prior())
        parents = [data.aligned(node)[split.held] for node in word.parents]
        chances += np.exp(word.log_prob(data.columns["word"][split.held], parents)).tolist()
    assert rehearsal.plain(2).chances == pytest.approx(chances)


def test_where_nothing_does_better_the_learned_model_is_the_plain_ngram():
    words = np.random.default_rng(0).choice(list("abcdef"), (2_000, 20))
    ends = np.random.default_rng(1).geometric(0.3, len(words)) - 1
    texts = [" ".join(line[:end]) for line, end in zip(words, ends, strict=True)]
    data = read(pl.DataFrame({"text": texts}), text="text")
    learned, plain = learn_language_model(data, workers=1), dbnkit.fit(plain_ngram(1), data)
    assert np.array_equal(word_log_probs(learned, data), word_log_probs(plain, data))


def test_inferred_context_is_numbered_as_the_steps_are(models, calls):
    frame = calls(2, seed=1).select("call", "text")[[0, 8, 1, 9]]
    beliefs = dbnkit.infer(models["context"], frame)
    assert beliefs["sentence"].to_list() == [1, 2, 3, 4]
    assert beliefs["call"].equals(frame["call"])


def test_held_out_words_are_unknown_where_new_text_would_have_them_so():
    texts = [f"a pair{line} pair{line}" for line in range(50)]
    rehearsal = Rehearsal(read(pl.DataFrame({"text": texts}), text="text"), "word", 0)
    column = rehearsal.column(Node("word"))
    assert set(column.asked) == {0, 1, 2}
    assert [len(set(kept)) for kept in column.kept] == [2 + 40] * 5


@pytest.mark.parametrize("texts", [["a"], ["a a", "a a"], ["a b c", "a b", "", "c c a b"]], ids=str)
def test_deriving_from_a_tiny_corpus(texts):
    data = read(pl.DataFrame({"text": texts}), text="text")
    network = learn_language_model(data, derive=["classes", "cache"], workers=1)
    assert sum(predict(network, "a").values()) == pytest.approx(1)


def test_what_cannot_be_derived_is_named(calls):
    frame = calls(2, 0)
    with pytest.raises(DbnkitError, match="Did you mean 'classes'"):
        learn_language_model(read(frame, text="text"), derive=["class"])
    with pytest.raises(DbnkitError, match="needs the name 'cache'"):
        learn_language_model(read(frame.rename({"act": "cache"}), text="text"), derive=["cache"])
    with pytest.raises(DbnkitError, match="Only the score 'auto'"):
        learn_language_model(read(frame, text="text"), derive=["cache"], score="bic")
    with pytest.raises(DbnkitError, match="--text"):
        learn_language_model(frame, derive=["cache"])


def test_a_model_with_classes_is_fitted_again_from_its_toml_file(tmp_path):
    network = learn_language_model(as_text(tagged_words(30, 0).drop("tag")), "classes", workers=1)
    assert "class_coarse" in network
    with pytest.warns(dbnkit.DbnkitWarning, match="not its counts"):
        save(network, tmp_path / "model.toml")
    other = tagged_words(20, 1).drop("tag")
    again, direct = (dbnkit.fit(each, other) for each in (tmp_path / "model.toml", network))
    assert word_log_probs(again, other) == pytest.approx(word_log_probs(direct, other))


def test_a_parent_that_is_worth_next_to_nothing_has_no_minus_sign(plain):
    record = plain.history.held_out
    record = attrs.evolve(record, without={"word[-1]": 0.9999 * record.perplexity})
    assert "worth 0.0%" in _held_out_text(record)
