"""Speech: the word error of each network."""

import tempfile
from functools import partial
from pathlib import Path

import attrs
import numpy as np
import polars as pl
import soundfile

import dbnkit
from benchmarks.harness import Figures, data_folder, timed
from dbnkit.experiments.digits import errors_by_utterance, interval
from dbnkit.speech.defaults import NETWORK
from dbnkit.speech.description import network_names

IN_NOISE = ("monophone", "noise", "multi-band", NETWORK)
DECIBELS = 10


def part(corpus, name):
    return dbnkit.read_corpus(data_folder() / corpus / f"{name}.csv").utterances


def trained(corpus, utterances, network):
    lexicon = data_folder() / corpus / "lexicon.txt"
    return dbnkit.train_speech(
        dbnkit.Corpus(utterances), lexicon=lexicon, network=network, workers=1
    )


def errors(recogniser, utterances, lm=None):
    language = {"lm": data_folder() / "an4" / f"{lm}.arpa"} if lm else {"isolated": True}
    decoding = dbnkit.decode_speech(recogniser, dbnkit.Corpus(utterances), workers=1, **language)
    return errors_by_utterance(decoding, utterances)


def percent(rows, less=None):
    """Word error, or its difference from that of other rows, with an interval."""
    wrong, sign = (rows["errors"], "") if less is None else (rows["errors"] - less["errors"], "+")
    low, high = interval(wrong, rows["words"])
    return (
        f"{100 * wrong.sum() / rows['words'].sum():{sign}.1f} ({low:{sign}.1f} to {high:{sign}.1f})"
    )


def nameless(utterances):
    return [attrs.evolve(each, speaker=None) for each in utterances]


def boundaries_agreeing(recogniser):
    ctm = (data_folder() / "an4" / "test.kaldi.ctm").read_text().splitlines()
    theirs = sorted((row[0], float(row[2]), float(row[3])) for row in map(str.split, ctm))
    aligning = dbnkit.align_speech(recogniser, dbnkit.Corpus(part("an4", "test")), workers=1)
    ours = sorted((a.utterance.id, w.start, w.end) for a in aligning.alignments for w in a.words)
    pairs = zip(ours, theirs, strict=True)
    gaps = [(start - first, end - first - span) for (_, start, end), (_, first, span) in pairs]
    return 100 * float(np.mean(np.abs(gaps) < 0.0501))


def an4():
    rows, test = [], part("an4", "test")
    for network in ("monophone", NETWORK):
        recogniser = trained("an4", part("an4", "train"), network)
        rows.append(
            {
                "Network": f"`{network}`",
                "Bigram": percent(errors(recogniser, test, "bigram")),
                "Word loop": percent(errors(recogniser, test, "loop")),
                "Word loop, no speakers named": percent(errors(recogniser, nameless(test), "loop")),
                "Boundaries within 50 ms, %": boundaries_agreeing(recogniser),
            }
        )
    return Figures(
        "AN4",
        "Word error in percent on the 773 words of the test part, with 95% intervals that resample "
        "utterances. `bigram.arpa` is a Witten-Bell bigram of the training text; in `loop.arpa` "
        "all 101 words are equally likely. Word starts and ends are compared with "
        "`test.kaldi.ctm`, the alignment of Kaldi's monophones, which is no ground truth.",
        rows,
    )


def fsdd():
    train, test, rows = part("fsdd", "train"), part("fsdd", "test"), []
    for network in ("monophone", NETWORK):
        named, alone = [], []
        for speaker in sorted({each.speaker for each in train}):
            recogniser = trained("fsdd", [u for u in train if u.speaker != speaker], network)
            own = [each for each in (*train, *test) if each.speaker == speaker]
            named.append(errors(recogniser, own))
            alone.append(errors(recogniser, nameless(own)))
        unseen = pl.concat(named)
        rows.append(
            {
                "Network": f"`{network}`",
                "Own split": percent(errors(trained("fsdd", train, network), test)),
                "Unseen speakers": percent(unseen),
                "Their test takes": percent(unseen.filter(pl.col("id").str.contains("_[0-4]$"))),
                "Worst speaker": max(100 * each["errors"].mean() for each in named),
                "Unseen, no speakers named": percent(pl.concat(alone)),
            }
        )
    return Figures(
        "FSDD",
        "Isolated digits. The corpus's own split has the same six speakers in both parts. For "
        "unseen speakers, each one's 500 recordings are decoded by a network of the other five's "
        "training takes. Settings were chosen with the help of such folds of the training takes, "
        "so these speakers are new to the network but not to its settings.",
        rows,
    )


def with_noise(utterances, folder, lowest):
    """Copies under noise that is flat from `lowest` Hz upwards."""
    rng, copies = np.random.default_rng(0), []
    for each in utterances:
        samples, rate = soundfile.read(each.audio)
        band = np.fft.rfftfreq(len(samples), 1 / rate) >= lowest
        noise = np.fft.irfft(np.fft.rfft(rng.normal(size=len(samples))) * band, len(samples))
        samples += noise * samples.std() / noise.std() / 10 ** (DECIBELS / 20)
        copies.append(attrs.evolve(each, audio=folder / f"{each.id}-{lowest}.wav"))
        soundfile.write(copies[-1].audio, samples, rate, "FLOAT")
    return copies


def every_network(folder):
    everyone, test = part("an4", "train"), part("an4", "test")
    speakers = sorted({each.speaker for each in everyone})[::4]
    held_out = [each for each in everyone if each.speaker in speakers]
    train = [each for each in everyone if each.speaker not in speakers]
    noises = {"white noise": with_noise(test, folder, 0), "hiss": with_noise(test, folder, 3000)}
    rows, plain = [], None
    for network in dict.fromkeys(["monophone", *network_names()]):
        training = timed(partial(trained, "an4", train, network))
        recogniser = training.result
        found = errors(recogniser, held_out, "loop")
        testing = timed(partial(errors, recogniser, test, "loop"))
        row = {
            "Network": f"`{network}`",
            "Parameters": recogniser.parameter_count,
            "Train, s": training.cpu,
            "Decode, s": testing.cpu,
            "Held out": percent(found),
            "Less `monophone`'s": "" if plain is None else percent(found, plain),
            "Test": percent(testing.result),
        }
        for name, noisy in noises.items() if network in IN_NOISE else ():
            row[f"Test in {name}"] = percent(errors(recogniser, noisy, "loop"))
        plain = found if plain is None else plain
        rows.append(row)
    return Figures(
        "Every network",
        "AN4 with `loop.arpa`. Each network is trained on three quarters of the training speakers. "
        "The other quarter, held out, chooses the default. A network helps only if the interval of "
        f"its difference lies below zero. Noise is added {DECIBELS} dB below each recording's mean "
        "power; hiss lies above 3 kHz. Times are CPU seconds on one thread of a busy machine; "
        "decoding is of the test part.",
        rows,
    )


def run():
    yield an4()
    yield fsdd()
    with tempfile.TemporaryDirectory() as folder:
        yield every_network(Path(folder))
