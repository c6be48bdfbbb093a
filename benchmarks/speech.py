"""Speech: time beside Kaldi's monophones."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import polars as pl
import soundfile
from threadpoolctl import threadpool_limits

import dbnkit
from benchmarks.harness import Figures, data_folder, first_runs, timed
from benchmarks.kaldi import Monophones
from dbnkit.language.word_error import word_error
from dbnkit.speech.defaults import NETWORK

LARGE_VOCABULARY = 5000


def kaldi_figures(an4, folder):
    kaldi = Monophones(folder, dbnkit.read_lexicon(an4 / "lexicon.txt"))
    train, test = (dbnkit.read_corpus(an4 / f"{part}.csv").utterances for part in ("train", "test"))
    training = kaldi.features("train", train) + kaldi.train("train")
    features = min(kaldi.features("test", test) for _ in range(3))
    decodings = [kaldi.decode("test", an4 / "bigram.arpa") for _ in range(3)]
    decoding, heard = min(decodings, key=lambda each: each[0])
    aligning = min(kaldi.align("test") for _ in range(3))
    error = word_error([each.text for each in test], [heard.get(each.id, "") for each in test])
    seconds = {"Train": training, "Decode": features + decoding, "Align": features + aligning}
    return seconds, error.rate


def beside_kaldi(an4, folder, recognisers):
    theirs, error = kaldi_figures(an4, folder)
    rows = [{"System": "Kaldi", "Word error, %": 100 * error}]
    rows[0] |= {f"{job}, s": seconds for job, seconds in theirs.items()}
    train = partial(dbnkit.train_speech, lexicon=an4 / "lexicon.txt", workers=1)
    train(dbnkit.Corpus(dbnkit.read_corpus(an4 / "train.csv").utterances[:20]))
    for network in ("monophone", NETWORK):
        training = timed(partial(train, an4 / "train.csv", network=network))
        recognisers[network] = training.result
        job = training.result, an4 / "test.csv"
        decoding = timed(partial(dbnkit.decode_speech, *job, lm=an4 / "bigram.arpa", workers=1), 3)
        aligning = timed(partial(dbnkit.align_speech, *job, workers=1), 3)
        row = {"System": f"`{network}`", "Word error, %": 100 * decoding.result.word_error.rate}
        for name, timing in zip(theirs, (training, decoding, aligning), strict=True):
            row |= {f"{name}, s": timing.cpu, f"{name}, times as fast": theirs[name] / timing.cpu}
        rows.append(row)
    return Figures(
        "AN4 beside Kaldi",
        "CPU seconds on one thread, from audio files to results, with kernels already compiled. "
        "Training is on 42 minutes; decoding, with `bigram.arpa`, and alignment are on the 6 "
        "minutes of the test part, at the best of three runs. Kaldi is set up in "
        "`benchmarks/kaldi.py`. It reads WAV where dbnkit reads FLAC, and makes no lattice or "
        "confidences. Kaldi's full recipe, which is not timed here, errs less: 7.2%. "
        f"`{NETWORK}` decodes twice, to adapt to each speaker; the first time, without pauses "
        "and every third frame.",
        rows,
    )


def large_trigram(an4, recogniser):
    english, own = dbnkit.Lexicon(english=True), pl.read_csv(an4 / "train.csv")["text"]
    calls = pl.read_parquet(data_folder() / "switchboard" / "train.parquet")["text"]
    words = pl.concat([own] * 20 + [calls]).str.split(" ")
    counts = words.explode().value_counts(name="count").sort("count", "text", descending=True)
    known = [word for word in counts["text"] if word and english.find(word).entry == word]
    kept = words.list.eval(pl.element().filter(pl.element().is_in(known[:LARGE_VOCABULARY])))
    text = pl.DataFrame({"text": kept.list.join(" ")}).filter(pl.col("text") != "")
    blank = dbnkit.Network({"word": dbnkit.Backoff(parents=["word[-1]", "word[-2]"])})
    trigram = dbnkit.fit(blank, dbnkit.read(text, text="text"))
    test = dbnkit.read_corpus(an4 / "test.csv")
    with warnings.catch_warnings(action="ignore"):
        decoding = timed(
            lambda: dbnkit.decode_speech(recogniser, test, lm=trigram, lexicon=english, workers=1)
        )
    seconds = sum(soundfile.info(each.audio).duration for each in test.utterances)
    row = {
        "CPU seconds": decoding.cpu,
        "Times real time": seconds / decoding.cpu,
        "Word error, %": 100 * decoding.result.word_error.rate,
    }
    return Figures(
        f"A {LARGE_VOCABULARY:,}-word trigram",
        f"`{NETWORK}` on AN4's test part, with the building of its network. The trigram is of "
        "Switchboard's training text and twenty copies of AN4's, cut to their commonest words.",
        [row],
    )


def commands(an4, folder, recogniser):
    dbnkit.save(recogniser, folder / "model.dbn")
    few = pl.read_csv(an4 / "train.csv").head(40)
    few.with_columns(audio=f"{an4}/" + pl.col("audio")).write_csv(folder / "few.csv")
    jobs = {
        "train": ["few.csv", "-o", "few.dbn"],
        "decode": ["model.dbn", "few.csv", "--lm", an4 / "bigram.arpa", "-o", "heard.csv"],
        "align": ["model.dbn", "few.csv", "-o", "words.ctm"],
    }
    rows = []
    for name, words in jobs.items():
        first, later = first_runs(2, "speech", name, *words, cwd=folder)
        rows.append({"Command": name, "First run, s": first.cpu, "Later runs, s": later.cpu})
    return Figures(
        "The commands",
        "CPU seconds of the whole process on 40 recordings. At first the Numba cache is empty.",
        rows,
    )


def run():
    an4, recognisers = data_folder().resolve() / "an4", {}
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        yield beside_kaldi(an4, Path(name), recognisers)
        yield large_trigram(an4, recognisers[NETWORK])
        yield commands(an4, Path(name), recognisers[NETWORK])
