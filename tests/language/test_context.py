"""Summing out unknown context and factors, against enumeration."""

import itertools
import logging

import attrs
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbnkit.data.layout import Layout
from dbnkit.data.read import read
from dbnkit.data.variable import START
from dbnkit.distributions.table import Table
from dbnkit.language import context, hypotheses
from dbnkit.language.context import context_posteriors, word_log_probs
from dbnkit.language.corpus import constant_in_groups
from dbnkit.language.evaluation import evaluate_text
from dbnkit.language.prior import ContextPrior
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError

VOCABULARY = ["<unk>", "</s>", "a", "b"]


def joint_weights(network, sentences, known):
    """The probability of the words beside each topic and each act of every sentence."""
    topics, acts = (network.variable(name).labels for name in ("topic", "act"))
    vocabulary = network.variable("word").labels
    weights = np.zeros((2,) * (len(sentences) + 1))
    for topic, *said in itertools.product(range(2), repeat=len(sentences) + 1):
        if any(act not in (None, acts[code]) for act, code in zip(known, said, strict=False)):
            continue
        weight = network["topic"].cells[topic]
        for words, act, told in zip(sentences, said, known, strict=False):
            weight *= network["act"].cells[topic, act] if told is None else 1
            codes = [vocabulary.index(word) for word in words]
            for position, code in enumerate(codes):
                earlier = [START, START, *codes[:position]]
                values = {
                    "topic": topic,
                    "act": act,
                    "word[-1]": earlier[-1],
                    "word[-2]": earlier[-2],
                }
                word = network["word"].at(position)
                parents = [np.array([values[str(node)]]) for node in word.parents]
                weight *= np.exp(word.log_prob(np.array([code]), parents)[0])
        weights[topic, *said] = weight
    assert len(topics) == 2
    return weights


@pytest.mark.parametrize("kind", ["context", "table"])
@pytest.mark.parametrize("acts", [[None] * 3, ["ask", None, "tell"]], ids=str)
def test_a_group_shares_one_unknown_topic(models, kind, acts):
    network, texts = models[kind], ["is the cat", "so a van", "so"]
    sentences = [[*text.split(), "</s>"] for text in texts]
    frame = pl.DataFrame({"call": "c", "text": texts, "act": pl.Series(acts, dtype=pl.String)})
    prefixes = [
        joint_weights(network, [*sentences[:number], sentence[: length + 1]], acts).sum()
        for number, sentence in enumerate(sentences)
        for length in range(len(sentence))
    ]
    assert np.cumsum(word_log_probs(network, frame)) == pytest.approx(np.log(prefixes), abs=1e-10)

    weights = joint_weights(network, sentences, acts)
    weights /= weights.sum()
    smoothed = context_posteriors(network, frame)
    assert smoothed["topic"] == pytest.approx(np.tile(weights.sum(axis=(1, 2, 3)), (3, 1)))
    assert smoothed["act"][1] == pytest.approx(weights.sum(axis=(0, 1, 3)))
    first = joint_weights(network, sentences[:1], acts).sum(axis=1)
    filtered = context_posteriors(network, frame, ["topic"], smooth=False)
    assert filtered["topic"][0] == pytest.approx(first / first.sum())


def test_context_that_does_not_last_is_judged_sentence_by_sentence(models):
    network = attrs.evolve(models["context"], per_group=())
    frame = pl.DataFrame({"call": "c", "text": ["so the cat a dog", "so a van"], "act": "tell"})
    weights = joint_weights(network, [["so", "a", "van", "</s>"]], [None])[:, 1]
    assert context_posteriors(network, frame)["topic"][1] == pytest.approx(weights / weights.sum())


def test_a_topic_once_named_holds_for_the_rest_of_its_group(models):
    frame = pl.DataFrame({"call": "c", "text": "so a van", "topic": [None, "pets", None, "cars"]})
    filled = frame.with_columns(pl.col("topic").forward_fill())
    scores = word_log_probs(models["context"], frame)
    assert scores == pytest.approx(word_log_probs(models["context"], filled))
    assert scores[4:8] == pytest.approx(scores[8:12])
    assert scores[:4] != pytest.approx(scores[4:8])


@given(st.integers(0, 1000), st.lists(st.sampled_from([None, "x", "y"]), min_size=1, max_size=3))
def test_factors_are_summed_exactly_where_they_are_missing(seed, tags):
    rng = np.random.default_rng(seed)
    states = ["<unk>", "</s>", "x", "y"]
    start, moves, emits = (rng.dirichlet(np.ones(4), shape) for shape in ((), (4, 4), (4,)))
    network = Network(
        {
            "tag": Table(moves, parents=["tag[-1]", "word[-1]"], states=states, initial=start),
            "word": Table(emits, parents=["tag"], states=VOCABULARY),
        },
        layout=Layout(text="word", sequence="sentence"),
    )
    words = [*rng.integers(2, 4, len(tags)).tolist(), 1]
    frame = pl.DataFrame(
        {
            "sentence": 1,
            "word": [VOCABULARY[w] for w in words[:-1]],
            "tag": pl.Series(tags, dtype=str),
        }
    )

    def mass(step, with_word):
        total = 0
        for path in itertools.product(range(4), repeat=step + 1):
            if all(
                tag in (None, states[code]) for tag, code in zip(tags[:step], path, strict=False)
            ):
                weight = start[path[0]] * (emits[path[-1], words[step]] if with_word else 1)
                for before, after, word in zip(path, path[1:], words, strict=False):
                    weight *= emits[before, word] * moves[before, word, after]
                total += weight
        return total

    expected = [np.log(mass(step, True) / mass(step, False)) for step in range(len(words))]
    assert word_log_probs(network, frame) == pytest.approx(expected, abs=1e-10)


@given(st.integers(0, 1000), st.lists(st.integers(-2, 1), min_size=3, max_size=3))
def test_the_prior_is_the_enumerated_conditional(seed, codes):
    rng = np.random.default_rng(seed)
    parents = {"a": "", "b": "a", "c": "ab", "d": "c", "e": "bd"}
    cells = {name: rng.dirichlet([1, 1], (2,) * len(each)) for name, each in parents.items()}
    network = Network(
        {n: Table(cells[n], parents=list(p), static=True) for n, p in parents.items()}
    )
    joint = np.einsum("a,ab,abc,cd,bde->acedb", *cells.values())
    for code in codes:
        joint = joint[code] if code >= 0 else joint.sum(axis=0)
    known = {name: np.array([code]) for name, code in zip("ace", codes, strict=True)}
    assert ContextPrior(network)(["d", "b"], known, 1)[0] == pytest.approx(
        joint.ravel() / joint.sum()
    )


def test_past_the_bound_the_word_backs_off_and_says_so(models, calls, monkeypatch, caplog):
    network, frame = models["context"], calls(4, seed=2).select("call", "text")
    monkeypatch.setattr(context, "MOST_COMBINATIONS", 2)
    with caplog.at_level(logging.INFO, "dbnkit"):
        bounded = word_log_probs(network, frame)
    assert "Backing off from 'act'" in caplog.text
    assert bounded == pytest.approx(word_log_probs(network, frame.with_columns(act=pl.lit("new"))))


def test_a_context_that_is_asked_about_is_summed_whatever_its_size(models, calls, monkeypatch):
    network, frame = models["context"], calls(4, seed=2).drop("act")
    exact = context_posteriors(network, frame)["act"]
    monkeypatch.setattr(context, "MOST_COMBINATIONS", 1)
    assert context_posteriors(network, frame)["act"] == pytest.approx(exact)


def test_a_pruned_sum_over_factors_is_still_a_distribution(models, monkeypatch):
    vocabulary = models["hmm"].variable("word").labels
    frame = pl.DataFrame({"text": [f"so the {word}" for word in vocabulary]})
    exact = evaluate_text(models["hmm"], frame).steps.filter(position=3)["log_prob"].exp()
    monkeypatch.setattr(hypotheses, "MOST_EXACT", 1)
    monkeypatch.setattr(hypotheses, "BEAM", 3)
    pruned = evaluate_text(models["hmm"], frame).steps.filter(position=3)["log_prob"].exp()
    assert pruned.sum() == pytest.approx(1)
    assert 0 < (pruned - exact).abs().max() < 0.05


def test_an_impossible_word_costs_only_itself():
    network = Network(
        {
            "topic": Table([0.5, 0.5], static=True),
            "word": Table(
                [[0, 0.5, 0.5, 0], [0, 0.9, 0.1, 0]], parents=["topic"], states=VOCABULARY
            ),
        }
    )
    scores = word_log_probs(network, pl.DataFrame({"text": ["b a"]}))
    assert np.exp(scores) == pytest.approx([0, 0.3, (0.25 + 0.09) / 0.6])


def test_neither_the_parts_nor_the_workers_change_the_scores(models, calls, monkeypatch):
    frame = calls(6, seed=4).select("call", "text")
    for text in frame, frame.drop("call"):
        whole = word_log_probs(models["rich"], text, workers=1)
        with monkeypatch.context() as patch:
            patch.setattr(context, "_STEPS_AT_ONCE", 50)
            assert word_log_probs(models["rich"], text, workers=2) == pytest.approx(
                whole, abs=1e-12
            )


def test_only_context_that_no_group_changes_lasts(calls):
    assert constant_in_groups(read(calls(4, seed=0), text="text", group="call")) == ("topic",)
    assert constant_in_groups(read(calls(4, seed=0), text="text")) == ()


def test_inferring_needs_something_unknown(models, calls):
    with pytest.raises(DbnkitError, match="nothing to infer"):
        context_posteriors(models["context"], calls(2, seed=0))
    with pytest.raises(DbnkitError, match="Did you mean 'topic'"):
        context_posteriors(models["context"], calls(2, seed=0), ["topik"])
