import json
from pathlib import Path

import polars as pl
import pytest

from dbnkit.speech.description import network_names
from tests.speech.synthetic import record


@pytest.fixture
def clips(tmp_path):
    """A good clip, an empty one and one without a transcript."""
    folder = tmp_path / "clips"
    folder.mkdir()
    record(folder / "good.wav", ["ma", "sue"])
    record(folder / "untold.wav", ["sham"])
    (folder / "empty.wav").touch()
    (folder / "good.lab").write_text("ma sue")
    (folder / "empty.txt").write_text("ma")
    return folder


def test_a_copied_network_trains_and_decodes(run, folder, unheard):
    assert (
        list(json.loads(run("speech", "networks", "--json").stdout)["networks"]) == network_names()
    )
    Path("own.toml").write_text(run("speech", "networks", "monophone").stdout)
    options = "--lexicon", folder / "lexicon.txt", "--network", "own.toml", "--workers", 1
    assert run("speech", "train", folder / "train.csv", *options, "-o", "m.dbn").exit_code == 0
    decoded = run("speech", "decode", "m.dbn", unheard[0], "-o", "out.csv", "--json")
    assert json.loads(decoded.stdout)["word_error"] < 0.1
    assert pl.read_csv("out.csv").columns == ["id", "text"]


@pytest.mark.parametrize("output", ["out.ctm", "grids"])
def test_each_clip_has_its_own_outcome_in_alignment(run, saved, clips, output):
    result = run("speech", "align", saved, clips, "-o", output)
    assert result.exit_code != 0
    assert "empty.wav is empty" in " ".join(result.stderr.split())
    assert "untold: It has no transcript" in result.stderr
    if output == "grids":
        assert [path.name for path in Path(output).iterdir()] == ["good.TextGrid"]
    else:
        assert [line.split()[4] for line in Path(output).read_text().splitlines()] == ["ma", "sue"]


def test_each_clip_has_its_own_outcome_in_decoding(run, saved, clips):
    result = run("speech", "decode", saved, clips, "-o", "out.csv")
    assert result.exit_code != 0
    assert "empty:" in result.stderr
    assert pl.read_csv("out.csv").rows() == [("good", "ma sue"), ("untold", "sham")]


@pytest.mark.parametrize("source", ["m.csv", "."])
def test_the_words_of_an_entry_without_audio_are_deletions(run, saved, clips, source):
    Path("m.csv").write_text("id,audio,text\na,clips/good.wav,ma sue\nb,,see sham\n")
    Path("wav.scp").write_text("a clips/good.wav\n")
    Path("text").write_text("a ma sue\nb see sham\n")
    facts = json.loads(run("speech", "decode", saved, source, "-o", "out.csv", "--json").stdout)
    assert (facts["word_error"], facts["deletions"]) == (0.5, 2)


@pytest.mark.parametrize("output", ["good.TextGrid", "words.csv"])
def test_a_files_name_is_not_made_a_folder_of_textgrids(run, saved, clips, output):
    result = run("speech", "align", saved, clips / "good.wav", "-o", output)
    assert result.exit_code == 2
    assert not Path(output).exists()


def test_a_misspelled_phone_is_named(run, saved, clips):
    Path("more.txt").write_text("sea S YI")
    result = run("speech", "align", saved, clips / "good.wav", "--lexicon=more.txt", "-o", "a.ctm")
    assert "never heard ('YI')" in " ".join(result.stderr.split())


def test_n_best_lists_go_to_rescore(run, saved, folder, unheard):
    Path("homophone.txt").write_text("sea S IY")
    options = "--n-best", 5, "--lexicon", "homophone.txt"
    assert run("speech", "decode", saved, unheard[0], *options, "-o", "n.csv").exit_code == 0
    Path("text.txt").write_text("\n".join(pl.read_csv(folder / "train.csv")["text"]))
    assert run("learn", "text.txt", "-o", "lm.dbn").exit_code == 0
    assert run("rescore", "lm.dbn", "n.csv", "-o", "best.csv").exit_code == 0
    assert pl.read_csv("n.csv")["text"].str.contains("sea").any()
    assert pl.read_csv("best.csv")["text"].equals(pl.read_csv(unheard[0])["text"])


def test_the_digits_experiment_gives_a_verdict_on_held_out_speakers(run, folder):
    result = run("reproduce", "digits", "--quick", "--data", folder / "train.csv", "-o", "digits")
    assert result.exit_code == 0
    rows = pl.read_csv("digits/utterances.csv")
    assert set(rows["model"]) == {"monophone", "articulator", "default"}
    assert rows["id"].str.starts_with("train-0-").all()
    assert "onfirmed** (§4). Without articulators" in Path("digits/verdict.md").read_text()
