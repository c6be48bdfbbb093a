"""Learned language models beside plain n-grams, on small corpora."""

import warnings
from functools import cache, partial

import numpy as np
import polars as pl

import dbnkit
from benchmarks.harness import Figures, data_folder
from dbnkit.experiments.languages import NETWORKS, bigram_language

SEEDS = range(3_000, 3_020)
TEST_SENTENCES = 1_500
ORDERS = range(1, 6)


@cache
def sentences_of(corpus):
    return pl.read_parquet(data_folder() / corpus / "train.parquet", columns=["text"])


def stretch(corpus, count, rng):
    sentences = sentences_of(corpus)
    return sentences.slice(rng.integers(sentences.height - count), count)


def artificial(count, rng):
    language = bigram_language(int(rng.choice(list(NETWORKS))), rng, int(rng.choice([10, 40])))
    frame = dbnkit.to_frame(dbnkit.sample(language, count, seed=int(rng.integers(2**31))))
    return frame.drop("sentence", "sequence", strict=False)


def noisy(count, rng):
    """Each of 100 words has five successors, and one word in ten is any word at all."""
    successors, texts = rng.integers(100, size=(101, 5)), []
    for length in rng.geometric(0.12, count) - 1:
        words = [100]
        for _ in range(length):
            words.append(rng.choice(100 if rng.random() < 0.1 else successors[words[-1]]))
        texts.append(" ".join(f"w{word}" for word in words[1:]))
    return pl.DataFrame({"text": texts})


CORPORA = {
    "Switchboard": (partial(stretch, "switchboard"), (10, 40, 150, 600)),
    "Dutch": (partial(stretch, "ifadv"), (10, 40, 150, 600)),
    "Artificial": (artificial, (30, 150, 600)),
    "Noisy bigram": (noisy, (300, 600)),
}


def trial(make, count, seed):
    """Percent below the plain n-gram of the same order and below the best one; what was learned."""
    frame = make(count + TEST_SENTENCES, np.random.default_rng([seed, count]))
    data, test = dbnkit.read(frame[:count], text="text"), frame[count:]

    def perplexity(network):
        return dbnkit.evaluate(network, test, workers=1).perplexity

    learned, plain = dbnkit.learn(data, workers=1), []
    for order in ORDERS:
        word = dbnkit.Backoff(parents=[f"word[-{lag}]" for lag in range(1, order)])
        plain.append(perplexity(dbnkit.fit(dbnkit.Network({"word": word}), data, workers=1)))
    lags = min(max((node.lag for node in learned["word"].parents), default=0), len(ORDERS) - 1)
    gains = (100 * (1 - perplexity(learned) / np.array([plain[lags], min(plain)]))).round(9)
    return *gains, learned["word"].plain, lags > 1


def row(name, make, count):
    same, best, plain, longer = np.transpose([trial(make, count, seed) for seed in SEEDS])
    return {
        "Corpus": name,
        "Sentences": count,
        "Is the plain n-gram": int(plain.sum()),
        "Takes `word[-2]`": int(longer.sum()),
        "Worse than its order": int((same < 0).sum()),
        "Least gain": f"{same.min():.1f}%",
        "Worse than the best order": int((best < 0).sum()),
        "Least gain on it": f"{best.min():.1f}%",
        "Mean gain on it": f"{best.mean():.1f}%",
    }


def run():
    with warnings.catch_warnings(action="ignore", category=dbnkit.DbnkitWarning):
        rows = [row(name, make, n) for name, (make, counts) in CORPORA.items() for n in counts]
    yield Figures(
        "How often the learned model loses",
        f"Each row has {len(SEEDS)} corpora, by seeds that no rule was chosen on. `learn` runs "
        f"with its defaults, and the next {TEST_SENTENCES:,} sentences are the test. A gain is how "
        "much lower its perplexity is than that of `fit`'s Kneser-Ney n-gram: of the order that "
        f"`learn` chose, and of the order from 1 to {ORDERS[-1]} that proves best on the test, "
        "which no learner can know. Switchboard and Dutch are stretches of the training splits, "
        "without context. The artificial languages are the thesis's, with 10 or 40 words, their "
        "contexts and the previous word. In those and in the noisy bigram, `word[-2]` is false.",
        rows,
    )
