import numpy as np
import polars as pl
import pytest

from dbnkit.data.cases import Cases
from dbnkit.data.read import read
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import Prior
from dbnkit.distributions.table import Table
from dbnkit.language.evaluation import evaluate_text
from dbnkit.language.prediction import predict
from dbnkit.language.scorer import Scorer
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError, DbnkitWarning

UNIGRAM = Network({"word": Table([0.1, 0.2, 0.3, 0.4], states=["<unk>", "</s>", "null", "NA"])})


def test_markers_awkward_words_and_empty_sentences():
    result = evaluate_text(UNIGRAM, pl.DataFrame({"text": ["<s> null NA </s>", "", "<unk> zorp"]}))
    chances = np.array([0.3, 0.4, 0.2, 0.2, 0.1, 0.1, 0.2])
    assert (result.tokens, result.unknown, result.sentences) == (7, 2, 3)
    assert result.log_likelihood == pytest.approx(np.log(chances).sum())
    assert result.perplexity == pytest.approx(chances.prod() ** (-1 / 7))
    assert result.perplexity_known == pytest.approx((chances.prod() / 0.01) ** (-1 / 5))


def test_steps_are_in_the_order_of_the_input(models):
    frame = pl.DataFrame({"call": ["x", "y", "x"], "text": ["so", "is a", "so the van"]})
    result = evaluate_text(models["trigram"], frame)
    assert " ".join(result.steps["word"]) == "so </s> is a </s> so the van </s>"
    assert result.steps["sentence"].to_list() == [1, 1, 2, 2, 2, 3, 3, 3, 3]
    alone = [evaluate_text(models["trigram"], frame[row]).log_likelihood for row in range(3)]
    assert result.sentence_log_probs == pytest.approx(alone)


def test_a_small_vocabulary_shows_in_the_unknown_words():
    rng = np.random.default_rng(0)
    text = pl.DataFrame({"text": [" ".join(map(str, s)) for s in rng.zipf(1.3, (3000, 6))]})

    def trained_on(count):
        cases = Cases(read(text[:count], text="text"), "word", ())
        return evaluate_text(Network({"word": Backoff().estimate(cases, Prior())}), text[-200:])

    little, much = trained_on(20), trained_on(2800)
    assert little.perplexity < much.perplexity
    assert little.tokens == much.tokens
    assert little.unknown > 2 * much.unknown
    assert little.perplexity_known > little.perplexity


def test_a_hand_written_vocabulary_may_have_any_order_and_lack_the_unknown_word():
    text = pl.DataFrame({"text": ["b zorp"]})
    closed = Network({"word": Table([0.5, 0.3, 0.2], states=["a", "b", "</s>"])})
    assert evaluate_text(closed, pl.DataFrame({"text": ["b"]})).perplexity == pytest.approx(
        0.06**-0.5
    )
    for ask in lambda: evaluate_text(closed, text), lambda: predict(closed, "zorp"):
        with pytest.raises(DbnkitError, match="zorp"):
            ask()
    result = evaluate_text(
        Network({"word": Table([0.5, 0.3, 0.2], states=["<unk>", "b", "</s>"])}), text
    )
    assert (result.unknown, result.log_likelihood) == (1, pytest.approx(np.log(0.03)))


def test_a_network_without_words_is_refused():
    with pytest.raises(DbnkitError, match="no language model"):
        evaluate_text(Network({"rain": Table([0.5, 0.5])}), pl.DataFrame({"text": ["a"]}))


def test_predict_ranks_and_cuts(models):
    assert predict(UNIGRAM, "<s> NA", top=2) == pytest.approx({"NA": 0.4, "null": 0.3})
    assert next(iter(predict(models["context"], "so a", {"topic": "cars"}))) == "van"
    assert next(iter(predict(models["context"], "so a", {"topic": "pets"}))) == "cat"


def test_predict_names_what_is_wrong(models):
    with pytest.raises(DbnkitError, match="Did you mean 'topic'"):
        predict(models["context"], "", {"topik": "pets"})
    with pytest.raises(DbnkitError, match="no context"):
        predict(models["trigram"], "", {"topic": "pets"})
    with pytest.raises(DbnkitError, match="only begin"):
        predict(UNIGRAM, "null <s>")
    with pytest.warns(DbnkitWarning, match="'cars', 'pets'"):
        assert sum(predict(models["context"], "", {"topic": "pet"}).values()) == pytest.approx(1)


def test_states_with_the_same_future_are_equal(models):
    def state_after(kind, text):
        scorer = Scorer(models[kind])
        state = scorer.start()
        for word in text.split():
            _, state = scorer.score(state, word)
        return state

    texts = "so the cat", "is a dog the cat", "so a cat"
    assert len({state_after("trigram", text) for text in texts}) == 2
    assert len({state_after("rich", text) for text in texts}) == 3
