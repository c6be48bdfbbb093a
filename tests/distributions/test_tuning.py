from collections import Counter

import attrs
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dbnkit
from dbnkit.counting.ngrams import Parent, count_contexts
from dbnkit.data.variable import MISSING
from dbnkit.distributions.smoothing import tuning
from dbnkit.distributions.smoothing.discounts import smooth
from dbnkit.distributions.smoothing.evidence import evidence_of

SIZE = 12
trials = given(seed=st.integers(0, 10**6), count=st.integers(1, 200), depth=st.integers(0, 3))


def draw(rng, count, depth):
    columns = rng.choice([MISSING, 0, 1, 2], (depth, count), p=[0.05, 0.6, 0.25, 0.1])
    return columns.astype(np.int32), (rng.zipf(1.4, count) % SIZE).astype(np.int32)


def counted(columns, values):
    return count_contexts(values, list(map(Parent, columns)), SIZE, continuations=True)


def contexts_of(columns):
    return [tuple(row[: [*row, MISSING].index(MISSING)]) for row in columns.T.tolist()]


def by_formula(rows, rules, context):
    chances = np.full(SIZE, 1 / SIZE)
    for length, (discounts, strength, repeats, unknown) in enumerate(rules[: len(context) + 1]):
        here = [(c, v) for c, v in rows if len(c) >= length and c[:length] == context[:length]]
        if not here:
            break
        longer = {(c[length], v) for c, v in here if len(c) > length}
        kinds = Counter(v for c, v in here if len(c) == length) + Counter(v for _, v in longer)
        fewer = np.array([kinds[value] for value in range(SIZE)])
        counts = fewer + repeats * (np.bincount([v for _, v in here], minlength=SIZE) - fewer)
        taken = np.array([0, *discounts])[np.minimum(fewer, 3)]
        chances = (counts - taken + (taken.sum() + strength) * chances) / (counts.sum() + strength)
        chances = (1 - unknown) * chances + unknown * (np.arange(SIZE) == 0)
    return chances


@trials
def test_tuned_counts_follow_the_formula(seed, count, depth):
    rng = np.random.default_rng(seed)
    columns, values = draw(rng, count, depth)
    rules = tuning.rules_of(rng.normal(size=len(tuning.untuned(depth + 1))), has_unknown=True)
    trie = smooth(counted(columns, values), "tuned", count, rules=rules).trie
    rows, (asked, _) = list(zip(contexts_of(columns), values, strict=True)), draw(rng, 4, depth)
    for column, context in zip(asked.T, contexts_of(asked), strict=True):
        nodes = trie.locate(np.repeat(column[:, None], SIZE, axis=1))
        found = trie.chances(nodes, np.arange(SIZE, dtype=np.int32))[-1]
        assert found == pytest.approx(by_formula(rows, rules, context))
        assert found.sum() == pytest.approx(1)


@trials
def test_tuning_climbs_the_likelihood_of_the_model_that_it_gives(seed, count, depth):
    rng = np.random.default_rng(seed)
    kept, (columns, values) = draw(rng, count, depth), draw(rng, 50, depth)
    evidence = evidence_of(counted(*kept), columns, values)
    numbers = rng.normal(size=len(tuning.untuned(depth + 1)))

    rules = tuning.rules_of(numbers, has_unknown=False)
    trie = smooth(counted(*kept), "tuned", count, rules=rules).trie
    likelihood = np.log(trie.chances(trie.locate(columns), values)[-1]).sum()
    assert tuning._fit(numbers, evidence, False)[0] == pytest.approx(
        likelihood - numbers @ numbers / 2
    )

    fit, slopes = tuning._fit(numbers, evidence, True)
    nudged = [tuning._fit(numbers + step, evidence, True)[0] for step in 1e-6 * np.eye(len(slopes))]
    assert (np.array(nudged) - fit) / 1e-6 == pytest.approx(slopes.sum(axis=1) - numbers, abs=1e-3)


def ngram(order, smoothing, data):
    parents = [f"word[-{lag}]" for lag in range(1, order)]
    word = dbnkit.Backoff(parents=parents, smoothing=smoothing)
    return dbnkit.fit(dbnkit.Network({"word": word}), data, workers=1)


def independent_words(count, seed, vocabulary):
    rng, chances = np.random.default_rng(seed), 1 / np.arange(1, vocabulary + 1)
    lines = (
        rng.choice(vocabulary, n, p=chances / chances.sum()) for n in rng.geometric(0.1, count)
    )
    return pl.DataFrame({"text": [" ".join(f"w{word}" for word in line) for line in lines]})


def test_tuning_learns_that_a_context_tells_nothing():
    data = dbnkit.read(independent_words(300, 0, 30), text="text")
    models = [("kneser-ney", 1), ("tuned", 3), ("kneser-ney", 3)]
    test = independent_words(2_000, 1, 30)
    right, tuned, plain = (dbnkit.evaluate(ngram(n, s, data), test).perplexity for s, n in models)
    assert tuned < 1.01 * right < 0.9 * plain


def test_tuning_comes_nearer_to_the_share_of_unknown_words_in_new_text():
    data = dbnkit.read(independent_words(100, 0, 5_000), text="text")
    models = [ngram(1, smoothing, data) for smoothing in ("tuned", "kneser-ney")]
    found = dbnkit.evaluate(models[0], independent_words(2_000, 1, 5_000))
    tuned, plain = (model["word"].distribution([])[0] for model in models)
    assert abs(tuned - found.unknown / found.tokens) < abs(plain - found.unknown / found.tokens) / 2


@pytest.mark.parametrize("sentences", [1, 2, 200])
@pytest.mark.parametrize("suffix", [".dbn", ".arpa"])
def test_a_tuned_ngram_is_saved_exactly(sentences, suffix, tmp_path):
    data = dbnkit.read(independent_words(sentences, 0, 200), text="text")
    model, test = ngram(3, "tuned", data), independent_words(50, 1, 200)
    dbnkit.save(model, tmp_path / f"model{suffix}")
    again = dbnkit.evaluate(dbnkit.load(tmp_path / f"model{suffix}"), test)
    assert again.perplexity == pytest.approx(dbnkit.evaluate(model, test).perplexity, rel=1e-6)


@pytest.mark.parametrize("stale", [(), (np.full(2, np.nan),)])
def test_fitting_again_owes_nothing_to_the_earlier_tuning(stale):
    data = dbnkit.read(independent_words(50, 0, 30), text="text")
    model = ngram(2, "tuned", data)
    spoilt = model.with_distributions({"word": attrs.evolve(model["word"], tunings=stale)})
    again = dbnkit.fit(spoilt, data, workers=1)
    assert np.array_equal(dbnkit.word_log_probs(again, data), dbnkit.word_log_probs(model, data))


def test_the_report_names_the_smoothing(tmp_path):
    data = dbnkit.read(independent_words(50, 0, 30), text="text")
    dbnkit.show(ngram(2, "tuned", data), tmp_path / "report.html")
    assert "by tuned Kneser-Ney back-off" in (tmp_path / "report.html").read_text("utf-8")
