"""The examples in the README and the guides run as printed."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import dbnkit
from tests.speech.synthetic import LEXICON, write_corpus

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def write_speech_inputs(folder):
    """The speech guide takes its reader to have recordings, a lexicon and a language model."""
    manifest, _ = write_corpus(folder, "train", [0.95, 1.05], utterances=6, seed=0)
    write_corpus(folder, "test", [1.0], utterances=2, seed=1)
    (folder / "lexicon.txt").write_text(LEXICON)
    bigram = dbnkit.Network({"word": dbnkit.Backoff(parents=["word[-1]"])})
    dbnkit.save(dbnkit.fit(bigram, dbnkit.read(manifest, text="text")), folder / "bigram.arpa")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, run, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    if page == ROOT / "docs" / "speech.md":
        write_speech_inputs(tmp_path)
    names = {}
    for language, block in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
            continue
        for line in re.findall(r"^\$ (.*)", block.replace("\\\n", " "), re.MULTILINE):
            program, *words = shlex.split(line, comments=True)
            assert program == "dbnkit", line
            result = run(*words)
            assert result.exit_code == 0, f"{line}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_is_up_to_date():
    written = runpy.run_path(ROOT / "docs" / "write_reference.py")["reference"]()
    assert written == (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")


def test_the_demo_finds_the_true_arcs_and_beats_the_trigram(capsys):
    demo = runpy.run_path(ROOT / "examples" / "demo.py")
    perplexities = dict(re.findall(r"(\w+) (?:trigram|network) +([\d.]+)", capsys.readouterr().out))
    assert demo["dbnkit"].compare(demo["truth"], demo["learned"]).shd == 0
    assert float(perplexities["learned"]) < 0.9 * float(perplexities["plain"])
