"""What every kind of model must keep to, by every way of asking it."""

import pickle

import numpy as np
import polars as pl
import pytest

from dbnkit.data.read import read
from dbnkit.data.variable import START
from dbnkit.language.context import word_log_probs
from dbnkit.language.evaluation import evaluate_text
from dbnkit.language.generation import sample_sentences
from dbnkit.language.histories import history_log_probs
from dbnkit.language.prediction import predict
from dbnkit.language.scorer import Scorer
from dbnkit.language.states import follow

CONTEXTS = [{}, {"topic": "pets"}, {"act": "ask"}, {"topic": "cars", "act": "tell"}]


def given_to(model, context):
    return {name: value for name, value in context.items() if name in model.variables}


@pytest.mark.parametrize("context", [*CONTEXTS, {"topic": "never met"}], ids=str)
def test_evaluation_sums_to_one_over_the_vocabulary_and_agrees_with_predict(model, context):
    given = given_to(model, context)
    vocabulary = model.variable("word").labels
    endings = ["" if word == "</s>" else word for word in vocabulary]
    text = [each for ending in endings for each in ("is the cat", f"so zorp a {ending}")]
    frame = pl.DataFrame({"text": text, "call": np.arange(len(text)) // 2, **given})
    steps = evaluate_text(model, frame).steps
    last = steps.filter(pl.col("sentence") % 2 == 0, pl.col("position") == 4)
    assert last["word"].to_list() == list(vocabulary)
    assert last["log_prob"].exp().sum() == pytest.approx(1, abs=1e-7)

    if context.get("topic") != "never met":
        predicted = predict(model, "is the cat </s> so zorp a", given)
        assert [predicted[word] for word in vocabulary] == pytest.approx(last["log_prob"].exp())


@pytest.mark.parametrize("columns", [[], ["topic"], ["topic", "act"]], ids=str)
def test_no_probability_depends_on_what_follows(model, calls, columns):
    frame = calls(2, seed=5).select("call", "text", *columns)
    changed = frame.clone()
    frame[3, "text"], changed[3, "text"] = "so the cat a dog", "so the van van van van"
    changed[4, "text"] = "fuel fuel road"
    if columns:
        changed[5, "topic"] = None
    shared = sum(len(text.split()) + 1 for text in frame["text"][:3]) + 2
    before, after = word_log_probs(model, frame), word_log_probs(model, changed)
    assert before[:shared] == pytest.approx(after[:shared], abs=1e-12)
    assert before[shared] != pytest.approx(after[shared], abs=1e-12)


@pytest.mark.parametrize("kind", ["tagged", "hmm"])
def test_a_words_own_factor_counts_only_for_later_words(models, kind):
    def score(tag):
        frame = pl.DataFrame(
            {"sentence": 1, "word": ["so", "the", "cat"], "tag": ["small", tag, "noun"]}
        )
        return word_log_probs(models[kind], read(frame, text="word", sequence="sentence"))

    one, other = score("small"), score("other")
    assert one[:2] == pytest.approx(other[:2], abs=1e-12)
    assert one[2] != pytest.approx(other[2])


@pytest.mark.parametrize("context", CONTEXTS, ids=str)
def test_the_scorer_agrees_with_evaluation_through_a_group(model, calls, context):
    given = given_to(model, context)
    frame = calls(1, seed=3).select("call", "text", **{k: pl.lit(v) for k, v in given.items()})[:4]
    scorer, state, scores = Scorer(model, given), None, []
    for text in frame["text"]:
        state = scorer.start(after=state)
        for word in [*text.split(), "</s>"]:
            batched, [same_state] = follow(scorer.model, [state], [scorer.model.code_of(word)])
            score, state = scorer.score(state, word)
            assert (batched[0], same_state) == (pytest.approx(score), state)
            scores.append(score)
    assert scores == pytest.approx(word_log_probs(model, frame), abs=1e-9)


@pytest.mark.parametrize("context", [{}, CONTEXTS[-1]], ids=str)
def test_many_words_score_as_each_alone_and_sum_to_one(model, context):
    scorer = Scorer(model, given_to(model, context))
    _, state = scorer.score(scorer.start(), "so")
    words = scorer.vocabulary
    scores, states = pickle.loads(pickle.dumps(scorer)).score_many([state] * len(words), words)
    assert np.exp(scores) == pytest.approx(scorer.distribution(state))
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-7)
    assert [each.memories for each in states] == [scorer.score(state, w)[1].memories for w in words]


def test_histories_sum_to_one(model):
    words = np.arange(model.variable("word").size)
    for history in [START, START], [3, START], [4, 2], [4, -2]:
        log_probs = history_log_probs(model, np.tile(history, (len(words), 1)), words)
        assert np.exp(log_probs).sum() == pytest.approx(1, abs=1e-7)


def test_sampled_sentences_follow_the_predicted_distribution(model):
    given = given_to(model, {"topic": "pets", "act": "tell"})
    data = sample_sentences(model, 6000, given, seed=1)
    words = data.variable("word").decode(data.columns["word"])
    assert (words[data.offsets[1:] - 1] == "</s>").all()
    firsts = data.offsets[:-1]
    commonest = next(word for word in predict(model, "", given) if word != "</s>")
    for text, drawn in (
        ("", words[firsts]),
        (commonest, words[firsts[words[firsts] == commonest] + 1]),
    ):
        for word, probability in predict(model, text, given).items():
            assert np.mean(drawn == word) == pytest.approx(probability, abs=2 / len(drawn) ** 0.5)
    for name, value in given.items():
        assert set(data.variable(name).decode(data.columns[name])) == {value}
