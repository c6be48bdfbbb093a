"""Save a small model of each kind in today's format: `python -m tests.saved.make`.

Run it once for each new format. Beside each network go some data and their log-likelihood.
"""

import json
import tempfile
from pathlib import Path

import attrs
import numpy as np
import polars as pl

import dbnkit
from dbnkit.formats.dbn import FORMAT_VERSION
from tests.language.conftest import make_calls
from tests.speech.synthetic import LEXICON, write_corpus

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL_SPEECH_NETWORK = """
projection = true
adaptation = true

[observed.observation]
parents = ["phone", "state", "left", "right", "pitch"]
components = 2
"""


def hand_written_paths(words):
    by_kind = {"parents": ["word[-1]", "cache"], "through": "kind"}
    paths = [["word[-1]", "word[-2]"], ["topic", "word[-1]"], ["cache"], by_kind]
    parents = ["word[-1]", "word[-2]", "topic", "cache", "kind[-1]"]
    blank = {
        "topic": dbnkit.Table(static=True),
        "cache": dbnkit.Input(states=words),
        "kind": dbnkit.Deterministic(np.minimum(np.arange(len(words)), 4), parents=["word"]),
        "word": dbnkit.Backoff(parents=parents, paths=[*paths, ["kind[-1]"]], states=words),
    }
    network = dbnkit.Network(blank).with_layout(text="text", group="call")
    return dbnkit.fit(network, make_calls(40, seed=0).drop("act"))


def networks():
    calls = dbnkit.read(make_calls(40, seed=0), text="text", group="call")
    new_calls = make_calls(2, seed=1)
    yield "language", dbnkit.learn(calls, derive=["classes", "cache"]), new_calls
    yield "tree", dbnkit.learn(calls, score="mdl-local"), new_calls
    yield "paths", hand_written_paths(calls.variable("word").labels), new_calls.drop("act")

    cycles = pl.read_csv(EXAMPLES / "cycle" / "cycles.csv")
    stages = dict.fromkeys(["fill", "press", "cool"], dbnkit.load(EXAMPLES / "cycle/stage.toml"))
    blank = dbnkit.compose(stages, cycles["transcript"])
    composed = dbnkit.fit(blank, dbnkit.read(cycles, sequence="cycle"), iterations=5)
    yield "composed", composed, cycles.filter(cycle=cycles["cycle"][0])
    yield "blank", blank, None
    yield "undecided", dbnkit.load(EXAMPLES / "cycle" / "stage.toml"), None

    rng = np.random.default_rng(0)
    kind, size = rng.integers(2, size=500), rng.normal(size=500)
    rows = pl.DataFrame({"kind": kind, "size": size, "mass": size + kind + rng.normal(size=500)})
    yield "mixed", dbnkit.learn(rows), rows[:10]


def recogniser(folder):
    (folder / "lexicon.txt").write_text(LEXICON)
    manifest, _ = write_corpus(folder, "train", [0.9, 0.97, 1.03, 1.1], utterances=20, seed=0)
    (folder / "train-0-0.wav").write_bytes(b"")
    (folder / "small.toml").write_text(SMALL_SPEECH_NETWORK)
    trained = dbnkit.train_speech(
        manifest, lexicon=folder / "lexicon.txt", network=folder / "small.toml"
    )
    failures = [each._replace(cause="it is empty") for each in trained.failures]
    return attrs.evolve(trained, failures=tuple(failures))


def save_all(target):
    target.mkdir()
    answers = {}
    for name, network, table in networks():
        dbnkit.save(network, target / f"{name}.dbn")
        if table is not None:
            table.write_csv(target / f"{name}.csv")
            answers[name] = dbnkit.evaluate(network, target / f"{name}.csv").log_likelihood
    (target / "log_likelihoods.json").write_text(json.dumps(answers, indent=2) + "\n")
    with tempfile.TemporaryDirectory() as folder:
        dbnkit.save(recogniser(Path(folder)), target / "recogniser.dbn")


if __name__ == "__main__":
    save_all(Path(__file__).with_name(f"format-{FORMAT_VERSION}"))
