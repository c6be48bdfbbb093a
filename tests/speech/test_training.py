import attrs
import numpy as np
import pytest
import soundfile

from dbnkit import Corpus, DbnkitError, Utterance, decode_speech, load, read_corpus, train_speech
from dbnkit.runtime.errors import DbnkitWarning
from dbnkit.speech import paths, schedule
from dbnkit.speech.defaults import NETWORK
from dbnkit.speech.description import network_names, network_text, parse_description
from tests.speech.synthetic import RATE, record, write_corpus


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


def test_training_resumes_from_its_last_round(train, recogniser, tmp_path, monkeypatch):
    snapshot, realign, calls = tmp_path / "snapshot.dbn", schedule.Trainer._realign, []
    last = len(schedule.EARLY_COMPONENTS) + len(schedule.LATE_COMPONENTS)

    def interrupted_once(trainer, components):
        calls.append(components)
        if len(calls) == last:
            raise KeyboardInterrupt
        realign(trainer, components)

    monkeypatch.setattr(schedule.Trainer, "_realign", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        train(snapshot=snapshot)
    np.testing.assert_array_equal(means(train(snapshot=snapshot)), means(recogniser))
    assert len(calls) == last + 1

    kept = snapshot.read_bytes()
    with pytest.raises(DbnkitError, match="not a snapshot of these"):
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
