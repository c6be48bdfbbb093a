import io
import subprocess
import sys
import zipfile

import attrs
import numpy as np
import pytest
import soundfile

from dbnkit import Corpus, DbnkitError, Utterance, decode_speech, load, read_corpus, train_speech
from dbnkit.runtime.errors import DbnkitWarning
from dbnkit.speech import paths, schedule
from dbnkit.speech.defaults import NETWORK
from dbnkit.speech.description import network_names, network_text, parse_description
from dbnkit.speech.material import Material
from tests.speech.synthetic import RATE, record, write_corpus

KILLED_ONCE_ADAPTED = """
import os, signal, sys, dbnkit
from dbnkit.speech.material import Material

def aligned(material, model, align=Material.aligned):
    if material.maps("observation"):
        os.kill(os.getpid(), signal.SIGKILL)
    return align(material, model)

Material.aligned = aligned
dbnkit.train_speech(sys.argv[1], lexicon=sys.argv[2], snapshot=sys.argv[3], workers=1)
"""


@pytest.fixture
def train(folder):
    def train(corpus=folder / "train.csv", **options):
        return train_speech(corpus, **{"lexicon": folder / "lexicon.txt", "workers": 1} | options)

    return train


def means(recogniser):
    models = filter(None, (recogniser.model, recogniser.adapted))
    return np.concatenate([each.streams["observation"].mixtures.means.ravel() for each in models])


@pytest.mark.parametrize("name", [name for name in network_names() if name != NETWORK])
def test_every_other_network_recognises_new_voices(train, unheard, name):
    recogniser = train(network=name)
    assert decode_speech(recogniser, unheard[0], workers=1).word_error.rate < 0.1


def test_the_network_has_the_papers_variables(recogniser):
    papers = {"word", "word_transition", "position", "phone", "phone_transition", "component"}
    assert papers | {"observation"} <= set(recogniser.network)


def test_a_saved_recogniser_decodes_alike(recogniser, saved, unheard):
    decodings = [decode_speech(each, unheard[0], workers=1) for each in (recogniser, load(saved))]
    assert decodings[0].transcriptions == decodings[1].transcriptions


@pytest.mark.parametrize("spoil", [lambda x: x.astype(np.int8), lambda x: x * np.nan])
def test_a_saved_recogniser_with_a_spoiled_array_is_refused(saved, tmp_path, spoil):
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for name in filter(lambda name: name.endswith(".npy"), members):
        spoiled = io.BytesIO()
        np.save(spoiled, spoil(np.load(io.BytesIO(members[name]))))
        with zipfile.ZipFile(tmp_path / "model.dbn", "w") as archive:
            for each, content in (members | {name: spoiled.getvalue()}).items():
                archive.writestr(each, content)
        with pytest.raises(DbnkitError, match="is damaged"):
            load(tmp_path / "model.dbn")


def test_a_bad_seed_is_refused(train):
    with pytest.raises(DbnkitError, match="seed must be"):
        train(seed=-1)


def test_learning_keeps_the_column_that_changes_the_sound(train, tmp_path):
    path = tmp_path / "own.toml"
    path.write_text('learn_parents = true\n[observed.observation]\nparents = ["phone", "state"]')
    voices = write_corpus(tmp_path, "two", [0.8, 1.2] * 4, utterances=14, seed=2)[0]
    recogniser = train(voices, network=path)
    assert recogniser.parents == {"observation": ("phone", "state", "pitch")}
    unlabelled = Corpus([attrs.evolve(each, context={}) for each in read_corpus(voices).utterances])
    assert decode_speech(recogniser, unlabelled, workers=1).word_error.rate < 0.05


def test_training_in_parts_changes_nothing(train, recogniser, monkeypatch):
    monkeypatch.setattr(paths, "PART_FRAMES", 2000)
    np.testing.assert_allclose(means(train()), means(recogniser), atol=1e-4)


def test_killed_training_resumes_from_its_last_round(
    train, folder, recogniser, tmp_path, monkeypatch
):
    snapshot, align, rounds = tmp_path / "snapshot.dbn", Material.aligned, []
    files = folder / "train.csv", folder / "lexicon.txt", snapshot
    assert subprocess.run([sys.executable, "-c", KILLED_ONCE_ADAPTED, *files]).returncode == -9
    monkeypatch.setattr(Material, "aligned", lambda *both: rounds.append(1) or align(*both))
    np.testing.assert_array_equal(means(train(snapshot=snapshot)), means(recogniser))
    assert len(rounds) == len(schedule.LATE_COMPONENTS)

    kept = snapshot.read_bytes()
    with pytest.raises(DbnkitError, match=r"not a snapshot of these.*version.*another file"):
        train(snapshot=snapshot, network="monophone")
    assert snapshot.read_bytes() == kept


def test_bad_recordings_are_named_and_the_rest_are_trained_on(train, folder, tmp_path):
    soundfile.write(tmp_path / "silent.wav", np.zeros(RATE), RATE)
    record(tmp_path / "odd.wav", ["see", "zorp"])
    extra = [
        Utterance("silent", tmp_path / "silent.wav", "see"),
        Utterance("untold", tmp_path / "odd.wav"),
        Utterance("odd", tmp_path / "odd.wav", "see zorp"),
    ]
    corpus = Corpus([*read_corpus(folder / "train.csv").utterances, *extra])
    with pytest.warns(DbnkitWarning, match="lacks 1 word: '?zorp"):
        recogniser = train(corpus, network="monophone")
    assert dict(recogniser.failures) == {
        "silent": "It is silent.",
        "untold": "It has no transcript. Give it under `text`, or in a .txt file for a folder.",
    }
    assert recogniser.unknown_words == ("zorp",)


def test_one_english_recording_needs_no_lexicon(train, tmp_path):
    record(tmp_path / "one.wav", ["see", "sue"])
    (tmp_path / "one.txt").write_text("See, Sue!")
    recogniser = train(tmp_path / "one.wav", lexicon=None)
    assert recogniser.words == ("see", "sue")
    assert decode_speech(recogniser, tmp_path, workers=1).word_error.words == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("components", "componets", "components"),
        ('"phone", "state", "context"', '"context"', "must include 'phone'"),
        ("context[-1]", "observation", "cannot be a parent"),
        ("states = 2", "states = 1", "states"),
        ("[hidden.context]", "[hidden.word]", "cannot be called"),
        ("[hidden.context]", "[hidden", "not a speech network"),
    ],
)
def test_a_bad_description_is_refused(old, new, message):
    with pytest.raises(DbnkitError, match=message):
        parse_description(network_text("context").replace(old, new), "own.toml")
