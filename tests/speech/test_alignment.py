import numpy as np
import pytest
import soundfile
import soxr

from dbnkit import Corpus, Lexicon, Utterance, align_speech, read_corpus
from dbnkit.runtime.errors import DbnkitWarning
from dbnkit.speech import alignment
from dbnkit.speech.lexicon import Pronunciation
from tests.speech.synthetic import RATE, WORDS, record


def aligned(recogniser, path, text, **options):
    result = align_speech(recogniser, Corpus([Utterance("clip", path, text)]), workers=1, **options)
    assert result.failures == ()
    return result.alignments[0]


def gaps(words, times):
    return np.abs(np.array([word[1:3] for word in words]) - times)


def test_boundaries_are_the_true_ones_and_phones_fill_their_words(recogniser, unheard):
    manifest, times = unheard
    alignments = align_speech(recogniser, manifest, workers=1).alignments
    found = np.concatenate([gaps(each.words, times[each.utterance.id]) for each in alignments])
    assert len(alignments) == len(times)
    assert np.mean(found <= 0.05) > 0.9
    for each in alignments:
        for word in each.words:
            inside = [p for p in each.phones if word.start <= p.start < word.end]
            assert " ".join(p.label for p in inside) == WORDS[word.label]
            assert [p.start for p in inside] + [word.end] == [word.start] + [p.end for p in inside]


def test_a_clip_aligns_alone_as_in_a_batch(recogniser, unheard, tmp_path):
    record(tmp_path / "clip.wav", ["sham", "see", "ma"])
    clip = Utterance("clip", tmp_path / "clip.wav", "sham see ma")
    batch = align_speech(recogniser, Corpus([*read_corpus(unheard[0]).utterances, clip]), workers=1)
    alone = aligned(recogniser, clip.audio, clip.text)
    assert [each[:3] for each in alone.phones] == [each[:3] for each in batch.alignments[-1].phones]


def test_a_wrong_word_has_low_confidence(recogniser, tmp_path):
    record(tmp_path / "clip.wav", ["sham", "see", "mesh"])
    first, wrong, last = aligned(recogniser, tmp_path / "clip.wav", "sham ma mesh").words
    assert wrong.confidence < 0.5 < min(first.confidence, last.confidence)


def test_spelling_is_kept_and_an_unknown_word_is_aligned_through(recogniser, tmp_path):
    times = record(tmp_path / "clip.wav", ["mesh", "sue", "ma", "zorp", "sham"], seed=3)
    spellings = {"hello": "mesh", "'em": "sue", "ka:": "ma"}
    more = Lexicon({k: (Pronunciation(tuple(WORDS[w].split())),) for k, w in spellings.items()})
    text = "Hello, 'em ka: zorp sham"
    with pytest.warns(DbnkitWarning, match="lacks 1 word: '?zorp"):
        words = aligned(recogniser, tmp_path / "clip.wav", text, lexicon=more).words
    assert [word.label for word in words] == text.split()
    assert gaps(words, times)[[0, 1, 4]].max() < 0.1


def test_twenty_minutes_with_a_word_left_out(recogniser, tmp_path):
    words = np.random.default_rng(0).choice(list(WORDS), 3800).tolist()
    times = record(tmp_path / "long.wav", words)
    assert times[-1][1] > 1200
    del words[2000], times[2000]
    found = aligned(recogniser, tmp_path / "long.wav", " ".join(words)).words
    assert [word.label for word in found] == words
    assert np.count_nonzero(gaps(found, times).max(axis=1) > 0.15) < 10


def test_a_window_that_ends_within_a_word_needs_no_wider_beam(recogniser, tmp_path, monkeypatch):
    monkeypatch.setattr(alignment, "WINDOW_FRAMES", 200)
    monkeypatch.setattr(alignment, "BEAMS", alignment.BEAMS[:1])
    words = np.random.default_rng(0).choice(list(WORDS), 60).tolist()
    times = record(tmp_path / "clip.wav", words)
    found = aligned(recogniser, tmp_path / "clip.wav", " ".join(words)).words
    assert gaps(found, times).max() < 0.15


def test_a_long_recording_goes_on_past_words_that_are_never_said(recogniser, tmp_path, monkeypatch):
    monkeypatch.setattr(alignment, "WINDOW_FRAMES", 1500)
    words = np.random.default_rng(0).choice(["see", "sue", "ma"], 200).tolist()
    times = record(tmp_path / "clip.wav", words)
    text = " ".join([*words[:20], "mesh", "sham", "mesh", *words[20:]])
    found = aligned(recogniser, tmp_path / "clip.wav", text).words
    assert gaps(found[33:], times[30:]).max() < 0.15


def test_windows_keep_up_with_speech_that_comes_in_a_burst(recogniser, tmp_path, monkeypatch):
    monkeypatch.setattr(alignment, "WINDOW_FRAMES", 500)
    words = np.random.default_rng(0).choice(list(WORDS), 40).tolist()
    times = record(tmp_path / "clip.wav", words)
    samples, _ = soundfile.read(tmp_path / "clip.wav")
    quiet = np.random.default_rng(0).normal(0, 0.001, 30 * RATE)
    soundfile.write(tmp_path / "clip.wav", np.concatenate([quiet, samples, quiet, quiet]), RATE)
    found = aligned(recogniser, tmp_path / "clip.wav", " ".join(words)).words
    assert gaps(found, np.array(times) + 30).max() < 0.15


def test_a_transcript_that_outlasts_the_audio_is_told_where(recogniser, tmp_path, monkeypatch):
    monkeypatch.setattr(alignment, "WINDOW_FRAMES", 500)
    words = np.random.default_rng(0).choice(list(WORDS), 60).tolist()
    record(tmp_path / "clip.wav", words)
    clip = Utterance("clip", tmp_path / "clip.wav", " ".join(words + ["mesh"] * 70))
    [failure] = align_speech(recogniser, Corpus([clip]), workers=1).failures
    assert "The audio ends before the transcript does" in failure.cause


def test_what_falls_out_of_the_beam_is_tried_again(recogniser, tmp_path, monkeypatch):
    record(tmp_path / "clip.wav", ["see", "see"])
    text = "mesh sham ma mesh"
    monkeypatch.setattr(alignment, "BEAMS", (0.01,))
    clip = Utterance("clip", tmp_path / "clip.wav", text)
    assert align_speech(recogniser, Corpus([clip]), workers=1).failures
    monkeypatch.setattr(alignment, "BEAMS", (0.01, None))
    assert [word.label for word in aligned(recogniser, clip.audio, text).words] == text.split()


def test_narrow_audio_is_warned_of_and_then_read_afresh(recogniser, tmp_path):
    path = tmp_path / "clip.wav"
    record(path, ["ma", "mesh"])
    soundfile.write(path, soxr.resample(soundfile.read(path)[0], RATE, 4000), 4000)
    with pytest.warns(DbnkitWarning, match="bandwidth"):
        aligned(recogniser, path, "ma mesh")
    times = record(path, ["ma", "mesh"], seed=5)
    assert gaps(aligned(recogniser, path, "ma mesh").words, times).max() < 0.06
