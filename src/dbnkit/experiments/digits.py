"""Zweig and Russell's §4: word error on spoken digits, with and without articulator variables."""

import time
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from dbnkit.experiments.frame import Claim, Plot, Results, Setup
from dbnkit.language.word_error import word_edits
from dbnkit.runtime.errors import DbnkitError, counted
from dbnkit.runtime.progress import stage, tell
from dbnkit.speech.corpus import Corpus, Utterance
from dbnkit.speech.defaults import NETWORK
from dbnkit.speech.lexicon import Lexicon
from dbnkit.speech.results import Decoding
from dbnkit.verbs.speech import decode_speech, read_corpus, train_speech

MODELS = {"monophone": "monophone", "articulator": "articulator", "default": NETWORK}
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
FOLDS = 6
QUICK_UTTERANCES = 400
RESAMPLES = 2000
REPORTED_PERCENT = 5


def run(setup: Setup) -> Results:
    corpus = read_corpus(setup.needed_data("a manifest of spoken digits"))
    utterances = [each for each in corpus.utterances if each.text]
    if len(utterances) < 2:
        raise DbnkitError("The manifest needs at least two recordings with their text.")
    if setup.quick:
        chosen = np.random.default_rng(setup.seed).permutation(len(utterances))[:QUICK_UTTERANCES]
        utterances = [utterances[position] for position in sorted(chosen)]
    by_speaker = len({each.speaker for each in utterances}) > 1
    folds = _folds(utterances, by_speaker)[: 1 if setup.quick else None]
    tables = []
    with stage("Training and decoding", len(folds) * len(MODELS)) as advance:
        for (fold, held_out), model in product(enumerate(folds, 1), MODELS):
            tables.append(_trial(utterances, held_out, model, setup).with_columns(fold=fold))
            advance(1)
    rows = pl.concat(tables)
    by_fold = rows.group_by("model", "fold", maintain_order=True).agg(
        word_error=100 * pl.sum("errors") / pl.sum("words"), seconds=pl.first("seconds")
    )
    summary = pl.DataFrame([_summary(rows.filter(model=model), model) for model in MODELS])
    return Results(
        title="Spoken digits, with and without articulators",
        method=(
            f"Word error in percent on {summary['words'][0]:,} words, in "
            f"{counted(len(folds), 'fold')} of {'speakers' if by_speaker else 'recordings'}. Each "
            "is decoded by networks trained on the rest, from a flat start. The 95% intervals "
            "resample utterances. The paper does not name its recordings, and its articulator "
            "network is reconstructed from its text."
        ),
        summary=summary,
        claims=list(_claims(rows, summary)),
        tables={"utterances": rows.drop("seconds"), "folds": by_fold},
        plots=[Plot("folds", by_fold, "fold", ["word_error", "seconds"], "model", log_x=False)],
    )


def errors_by_utterance(decoding: Decoding, utterances: Sequence[Utterance]) -> pl.DataFrame:
    """The `id`, `errors` and `words` of each utterance. The words of a failure are deleted."""
    heard = {each.utterance.id: (each.reference, each.text) for each in decoding.transcriptions}
    pairs = [heard.get(each.id, (each.text, "")) for each in utterances]
    edits = word_edits([said or "" for said, _ in pairs], [text for _, text in pairs])
    rows = [(u.id, each.errors, each.words) for u, each in zip(utterances, edits, strict=True)]
    return pl.DataFrame(rows, ["id", "errors", "words"], orient="row")


def interval(errors: ArrayLike, words: ArrayLike) -> tuple[float, float]:
    """The 95% bootstrap interval of errors per hundred words, given both for each utterance."""
    counts, rng = np.array([errors, words]), np.random.default_rng(0)
    size = counts.shape[1]
    sums = np.array([counts[:, rng.integers(size, size=size)].sum(1) for _ in range(RESAMPLES)])
    low, high = np.quantile(100 * sums[:, 0] / np.maximum(sums[:, 1], 1), [0.025, 0.975])
    return float(low), float(high)


def _folds(utterances: Sequence[Utterance], by_speaker: bool) -> list[list[Utterance]]:
    numbers: dict[str | None, int] = {}
    folds: dict[int, list[Utterance]] = {}
    for each in utterances:
        number = numbers.setdefault(each.speaker if by_speaker else each.id, len(numbers))
        folds.setdefault(number % FOLDS, []).append(each)
    return list(folds.values())


def _trial(
    utterances: Sequence[Utterance], held_out: Sequence[Utterance], model: str, setup: Setup
) -> pl.DataFrame:
    english, tested = Lexicon(english=True), {each.id for each in held_out}
    figures = {str(digit): english.find(name).pronunciations for digit, name in enumerate(DIGITS)}
    started = time.process_time()
    recogniser = train_speech(
        Corpus([each for each in utterances if each.id not in tested]),
        lexicon=Lexicon(figures, english=True),
        network=MODELS[model],
        seed=setup.seed,
        workers=setup.workers,
    )
    seconds = time.process_time() - started
    isolated = all(len(str(each.text).split()) == 1 for each in utterances)
    decoding = decode_speech(recogniser, Corpus(held_out), isolated=isolated, workers=setup.workers)
    for failure in decoding.failures:
        tell(f"Counted as an error: {failure}")
    return errors_by_utterance(decoding, held_out).with_columns(
        model=pl.lit(model), seconds=seconds
    )


def _summary(rows: pl.DataFrame, model: str) -> dict[str, object]:
    errors, words = rows["errors"].to_numpy(), rows["words"].to_numpy()
    low, high = interval(errors, words)
    rate = 100 * errors.sum() / words.sum()
    return {"model": model, "words": words.sum(), "word_error": rate, "low": low, "high": high}


def _claims(rows: pl.DataFrame, summary: pl.DataFrame) -> Iterator[Claim]:
    plain, articulated, default = summary.rows(named=True)
    yield Claim(
        "§4",
        f"Without articulators, composed phone models err on about {REPORTED_PERCENT}% of digits.",
        plain["low"] <= REPORTED_PERCENT,
        f"{plain['word_error']:.1f}% ({plain['low']:.1f} to {plain['high']:.1f}); the default "
        f"network {default['word_error']:.1f}%",
    )
    without, with_them = (rows.filter(model=model) for model in ("monophone", "articulator"))
    low, high = interval(with_them["errors"] - without["errors"], without["words"])
    yield Claim(
        "§4",
        "Tongue and lips that carry across phones lower the error (expected there, not measured).",
        high < 0,
        f"{articulated['word_error']:.1f}%, a change of {low:+.1f} to {high:+.1f} points",
    )
