"""Learned language models beside plain n-grams, on small corpora."""

import warnings
from functools import cache, partial

import numpy as np
import polars as pl

import dbnkit
from benchmarks.harness import Figures, data_folder
from dbnkit.experiments.languages import NETWORKS, bigram_language

SEEDS = range(4_000, 4_020)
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


def characters(count, rng):
    texts = stretch("switchboard", count, rng)["text"]
    return pl.DataFrame({"text": [" ".join(text.replace(" ", "_")) for text in texts]})


def independent(count, rng):
    """Words by Zipf's law, whatever came before."""
    chances = 1 / np.arange(1, rng.choice([20, 300, 3_000]) + 1)
    words = partial(rng.choice, len(chances), p=chances / chances.sum())
    lines = (" ".join(f"w{word}" for word in words(n)) for n in rng.geometric(0.12, count))
    return pl.DataFrame({"text": list(lines)})


def commands(count, rng):
    """Eight patterns of up to six slots, each with a few words to choose from."""
    slots = [[f"s{slot}w{word}" for word in range(rng.integers(1, 12))] for slot in range(12)]
    patterns = [rng.integers(12, size=rng.integers(2, 7)) for _ in range(8)]
    lines = ([rng.choice(slots[s]) for s in patterns[rng.integers(8)]] for _ in range(count))
    return pl.DataFrame({"text": list(map(" ".join, lines))})


CORPORA = {
    "Switchboard": (partial(stretch, "switchboard"), (10, 40, 150, 600)),
    "Dutch": (partial(stretch, "ifadv"), (10, 40, 150, 600)),
    "Artificial": (artificial, (30, 150, 600)),
    "Noisy bigram": (noisy, (300, 600)),
    "Characters": (characters, (10, 40, 150, 600)),
    "Independent words": (independent, (10, 40, 150, 600)),
    "Commands": (commands, (10, 40, 150, 600)),
}


def trial(make, count, seed):
    """Percent below the plain n-gram of the same order and below the best one; what was learned."""
    frame = make(count + TEST_SENTENCES, np.random.default_rng([seed, count]))
    data, test = dbnkit.read(frame[:count], text="text"), frame[count:]

    def perplexities(network):
        found = dbnkit.evaluate(network, test, workers=1)
        return np.array([found.perplexity, found.perplexity_known])

    learned, plain = dbnkit.learn(data, workers=1), []
    for order in ORDERS:
        word = dbnkit.Backoff(parents=[f"word[-{lag}]" for lag in range(1, order)])
        plain.append(perplexities(dbnkit.fit(dbnkit.Network({"word": word}), data, workers=1)))
    lags = min(max((node.lag for node in learned["word"].parents), default=0), len(ORDERS) - 1)
    rivals = np.array([plain[lags], min(plain, key=lambda pair: pair[0])])
    (same, _), (best, known) = (100 * (1 - perplexities(learned) / rivals)).round(9)
    return same, best, known, lags > 1


def row(name, make, count):
    same, best, known, longer = np.transpose([trial(make, count, seed) for seed in SEEDS])
    return {
        "Corpus": name,
        "Sentences": count,
        "Takes `word[-2]`": int(longer.sum()),
        "Worse than its order": int((same < 0).sum()),
        "Least gain": f"{same.min():.1f}%",
        "Worse than the best order": int((best < 0).sum()),
        "Least gain on it": f"{best.min():.1f}%",
        "Mean gain on it": f"{best.mean():.1f}%",
        "The same without unknown words": f"{known.mean():.1f}%",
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
        "contexts and the previous word. Characters are Switchboard's. Commands fill the "
        "slots of eight patterns. `word[-2]` is false in the artificial languages, the noisy "
        "bigram and the independent words. The last column leaves the unknown words out of both "
        "perplexities, and so counts against a model all that it rightly gives to `<unk>`.",
        rows,
    )
