"""What the language tools cost: unknown context, ARPA files and scoring word by word."""

import tempfile
from functools import partial
from pathlib import Path

import kenlm
import polars as pl

import dbnkit
from benchmarks.harness import Figures, data_folder, timed
from dbnkit.formats.arpa import read_arpa, write_arpa
from dbnkit.language.nearest import nearest_ngram, perplexity_cost

CONVERSATIONS = 30
TOPIC = "pets"


def run():
    folder = data_folder() / "switchboard"
    train = dbnkit.read(
        folder / "train.parquet", text="text", group="conversation", ignore=["act", "prev_act"]
    )
    test = pl.read_parquet(folder / "test.parquet")
    blank = dbnkit.Backoff(parents=[f"word[-{lag}]" for lag in range(1, 5)])
    plain = dbnkit.fit(dbnkit.Network({"word": blank}), train.select(["word"]))
    learned = dbnkit.learn(train)

    yield unknown_context(learned, test)
    yield export_for_a_topic(learned, plain, test)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "plain.arpa"
        yield arpa_files(plain, path)
        yield word_by_word(plain, learned, kenlm.Model(str(path), quiet()), test)


def quiet():
    config = kenlm.Config()
    config.show_progress = False
    return config


def unknown_context(network, test):
    first = test["conversation"].unique(maintain_order=True)[:CONVERSATIONS]
    test = test.filter(pl.col("conversation").is_in(first.implode()))
    texts = {
        "All context known": test,
        "Topic never met: backs off": test.with_columns(topic=pl.lit("new")),
        "Topic unknown: summed out": test.drop("topic"),
        "All context unknown": test.select("conversation", "text"),
    }
    dbnkit.evaluate(network, test[:2].drop("topic"))
    rows = []
    for name, text in texts.items():
        timing = timed(partial(dbnkit.evaluate, network, text, workers=1))
        rows.append(
            {
                "Test text": name,
                "Perplexity": round(timing.result.perplexity, 2),
                "Tokens a CPU second": round(timing.result.tokens / timing.cpu, -2),
            }
        )
    belief = dbnkit.context_posteriors(network, test.drop("topic"), ["topic"])["topic"]
    found = test.with_columns(found=network.variable("topic").decode(belief.argmax(1)).astype(str))
    right = found.filter(pl.col("found") == pl.col("topic"))["conversation"].n_unique()
    return Figures(
        "Unknown context",
        f"The default model of Switchboard, on the first {CONVERSATIONS} test conversations. "
        f"The likeliest of the 66 topics is the assigned one in {right} of them.",
        rows,
    )


def export_for_a_topic(network, plain, test):
    text, given = test.filter(topic=TOPIC), {"topic": TOPIC}
    cost = perplexity_cost(network, nearest_ngram(network, given), given, text)
    perplexities = {
        "The default model, told the topic": cost.model,
        "Its nearest n-gram for the topic": cost.ngram,
        "A plain 5-gram": dbnkit.evaluate(plain, text).perplexity,
    }
    return Figures(
        "Export for a context",
        f"The {len(text):,} test sentences of Switchboard whose topic is `{TOPIC}`.",
        [{"Model": name, "Perplexity": round(value, 2)} for name, value in perplexities.items()],
    )


def arpa_files(network, path):
    saved = path.with_suffix(".dbn")
    dbnkit.save(network, saved)
    timings = {
        "dbnkit writes ARPA": timed(lambda: write_arpa(network, path)),
        "dbnkit reads ARPA": timed(lambda: read_arpa(path)),
        "dbnkit opens .dbn": timed(lambda: dbnkit.load(saved)),
        "KenLM reads ARPA": timed(lambda: kenlm.Model(str(path), quiet())),
    }
    peer = timings["KenLM reads ARPA"]
    return Figures(
        "ARPA files",
        f"Switchboard's 5-gram, with {network['word'].parameter_count:,} n-grams.",
        [
            {
                "Job": name,
                "Seconds": round(timing.wall, 2),
                "CPU seconds": round(timing.cpu, 2),
                "CPU time / KenLM's reading": round(timing.cpu / peer.cpu, 2),
            }
            for name, timing in timings.items()
        ],
    )


def word_by_word(plain, learned, peer, test):
    sentences = [[*text.split(), "</s>"] for text in test["text"][:2000]]
    given = {name: test[name][0] for name in learned.structure.static}
    scorers = {"5-gram": dbnkit.Scorer(plain), "default model": dbnkit.Scorer(learned, given)}
    jobs = {"KenLM `BaseScore`, 5-gram": partial(with_kenlm, peer)}
    for name, scorer in scorers.items():
        jobs[f"`score`, {name}"] = partial(singly, scorer)
        jobs[f"`score_many`, {name}"] = partial(together, scorer)
    seconds = {name: timed(partial(job, sentences), repeats=2).cpu for name, job in jobs.items()}
    return Figures(
        "Scoring word by word",
        "2,000 test sentences of Switchboard, from Python. `score_many` takes one word of every "
        "sentence at a time.",
        [
            {
                "Call": name,
                "Microseconds a word": round(1e6 * cpu / sum(map(len, sentences)), 2),
                "Time / KenLM's": round(cpu / next(iter(seconds.values())), 1),
            }
            for name, cpu in seconds.items()
        ],
    )


def with_kenlm(model, sentences):
    start = kenlm.State()
    model.BeginSentenceWrite(start)
    for words in sentences:
        state = start
        for word in words:
            state, before = kenlm.State(), state
            model.BaseScore(before, word, state)


def singly(scorer, sentences):
    start = scorer.start()
    for words in sentences:
        state = start
        for word in words:
            _, state = scorer.score(state, word)


def together(scorer, sentences):
    sentences = sorted(sentences, key=len, reverse=True)
    states = [scorer.start()] * len(sentences)
    for position in range(len(sentences[0])):
        words = [each[position] for each in sentences if len(each) > position]
        _, states = scorer.score_many(states[: len(words)], words)
