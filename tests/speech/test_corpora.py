import os
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from praatio.textgrid import openTextgrid

from dbnkit import DbnkitError
from dbnkit.formats.ctm import write_ctm
from dbnkit.formats.kaldi import read_kaldi
from dbnkit.formats.manifest import read_folder, read_manifest
from dbnkit.formats.textgrid import textgrid_folder, write_textgrids
from dbnkit.speech.corpus import Utterance
from dbnkit.speech.results import Alignment, Interval


def files(folder, **texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


@pytest.mark.parametrize(
    "text",
    [
        "id,audio,text,speaker,start,end,topic\n007,in/a.wav,null,7,1.5,2.25,pets\n",
        " ID ;Audio;Text;Speaker;Start;End;topic\r\n007;in\\a.wav; null ;7;1,5;2,25;pets\r\n\r\n",
    ],
)
def test_a_manifest_gives_utterances_beside_it(tmp_path, text):
    [utterance] = read_manifest(files(tmp_path, **{"m.csv": text}) / "m.csv").utterances
    fields = {"speaker": "7", "start": 1.5, "end": 2.25, "context": {"topic": "pets"}}
    assert utterance == Utterance("007", tmp_path / "in/a.wav", "null", recording="a", **fields)


def test_a_manifest_needs_only_audio(tmp_path):
    files(tmp_path, **{"m.csv": "audio,text\nx/a.wav,\ny/a.wav,\nb.wav,\n,hello\n"})
    corpus = read_manifest(tmp_path / "m.csv")
    assert [each.id for each in corpus.utterances] == ["x/a.wav", "y/a.wav", "b"]
    assert list(map(str, corpus.failures)) == ["row 4: It names no audio file."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,audio\na,a.wav\na,b.wav\n", "'a' is used 2 times"),
        ("id,wav\na,a.wav\n", "no column 'audio'"),
        ("audio,start\na.wav,0:01:30\n", "Row 1 .* in seconds"),
    ],
)
def test_a_bad_manifest_is_refused(tmp_path, text, message):
    with pytest.raises(DbnkitError, match=message):
        read_manifest(files(tmp_path, **{"m.csv": text}) / "m.csv")


def test_a_folder_pairs_audio_with_transcripts(tmp_path):
    names = {"a.wav": "", "a.txt": "one\ntwo\n", "in/b.1.FLAC": "", "in/b.1.lab": "three"}
    corpus = read_folder(files(tmp_path, **names, **{"c.wav": "", "._c.wav": "", "notes.txt": ""}))
    assert {each.id: each.text for each in corpus.utterances} == {
        "a": "one\ntwo",
        "b.1": "three",
        "c": None,
    }


def test_a_kaldi_directory_has_segments_of_recordings(tmp_path):
    texts = {
        "wav.scp": "call my call.wav\n",
        "my call.wav": "",
        "segments": "first call 0 1.5\nsecond call 1.5 -1\nthird other 0 1\n",
        "text": "first one two\nsecond\n",
        "utt2spk": "first a\nsecond b\n",
        "spk2gender": "a f\n",
    }
    corpus = read_kaldi(files(tmp_path, **texts))
    audio = tmp_path / "my call.wav"
    assert corpus.utterances == (
        Utterance(
            "first",
            audio,
            "one two",
            speaker="a",
            end=1.5,
            context={"gender": "f"},
            recording="call",
        ),
        Utterance("second", audio, speaker="b", start=1.5, recording="call"),
    )
    assert [failure.id for failure in corpus.failures] == ["third"]


@pytest.mark.parametrize("entry", ["touch ran |", "touch ran|  ", "-", "feats.ark:1234"])
def test_a_piped_entry_is_never_run(tmp_path, monkeypatch, entry):
    monkeypatch.chdir(tmp_path)
    corpus = read_kaldi(files(tmp_path, **{"wav.scp": f"a {entry}\nb b.wav\n"}))
    assert [each.id for each in corpus.utterances] == ["b"]
    assert "Name an audio file" in corpus.failures[0].cause
    assert not Path("ran").exists()


PIECES = st.sampled_from(["a", "b", " ", "\n", ",", "|", "0", "-1", "1.5", "nan", "inf", "a.wav"])
TEXTS = st.lists(PIECES | st.text(st.characters(codec="utf-8"), max_size=2)).map("".join)


@given(TEXTS, TEXTS, TEXTS)
def test_any_text_is_a_corpus_or_a_clear_error(tmp_path_factory, first, second, third):
    texts = {"wav.scp": first, "segments": second, "text": third}
    folder = files(tmp_path_factory.mktemp("any"), **texts, **{"m.csv": f"audio,start,id\n{first}"})
    for read, source in ((read_kaldi, folder), (read_manifest, folder / "m.csv")):
        with suppress(DbnkitError):
            corpus = read(source)
            assert corpus.utterances or corpus.failures


def alignment(label, start, recording="call", speaker=None):
    utterance = Utterance(label, "a.wav", start=start, recording=recording, speaker=speaker)
    word = Interval.of_frames(label, 10, 60, 0.9, utterance)
    return Alignment(utterance, (word,), (word._replace(label="AH"),), 20.0)


def test_ctm_is_sorted_and_timed_from_the_recordings_start(tmp_path):
    alignments = [alignment("late", 10), alignment("early", 2), alignment("x", 0, ";; a b")]
    write_ctm(((each.utterance, each.words) for each in alignments), tmp_path / "out.ctm")
    assert (tmp_path / "out.ctm").read_text().splitlines() == [
        "%3B;%20a%20b 1 0.100 0.500 x 0.90",
        "call 1 2.100 0.500 early 0.90",
        "call 1 10.100 0.500 late 0.90",
    ]


def test_a_textgrid_keeps_labels_and_overlaps(tmp_path):
    alignments = [
        alignment('"né"', 0, speaker="a"),
        alignment("over", 0.2, speaker="a"),
        alignment("other", 0.3, speaker="b"),
    ]
    write_textgrids(alignments, tmp_path / "grids")
    grid = openTextgrid(str(tmp_path / "grids/call.TextGrid"), includeEmptyIntervals=True)
    assert [tuple(each) for each in grid.getTier("a - words").entries] == [
        (0, 0.1, ""),
        (0.1, 0.6, '"né"'),
        (0.6, 20, ""),
    ]
    assert grid.getTier("a - words 2").entries[1].label == "over"
    assert grid.getTier("b - word confidence").entries[1].label == "0.90"


@pytest.mark.parametrize("name", [".", "new"])
def test_a_read_only_place_for_textgrids_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(os, "access", lambda path, *_, **__: path != tmp_path)
    with pytest.raises(DbnkitError, match="read-only"):
        textgrid_folder(tmp_path / name)


def test_a_textgrid_stays_inside_its_folder(tmp_path):
    write_textgrids([alignment("x", 0, "../up")], tmp_path / "grids")
    assert [path.name for path in tmp_path.rglob("*.TextGrid")] == ["..%2Fup.TextGrid"]
    assert [path.name for path in tmp_path.iterdir()] == ["grids"]
