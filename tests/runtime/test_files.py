import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

import dbnkit
from dbnkit import DbnkitError
from dbnkit.formats.models import output_format
from dbnkit.runtime.files import replacing

ARPA = "\\data\\\nngram 1=4\n\n\\1-grams:\n-1 <unk>\n-99 <s>\n-0.4 </s>\n-0.3 a\n\n\\end\\\n"
KILLED_WHILE_SAVING = """
import os, signal, dbnkit
os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL)
dbnkit.save(dbnkit.Network({"b": dbnkit.Table([1.0])}), "coin.dbn")
"""


@pytest.fixture
def coin(run):
    dbnkit.save(dbnkit.Network({"a": dbnkit.Table([0.5, 0.5])}), "coin.dbn")
    Path("words.arpa").write_text(ARPA)


@pytest.mark.parametrize(
    ("accident", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "Disk full"), DbnkitError)],
)
def test_an_accident_while_writing_leaves_the_earlier_file(tmp_path, accident, raised):
    path = tmp_path / "model.dbn"
    path.write_text("earlier")

    def write_half():
        with replacing(path) as draft:
            draft.write_text("half")
            raise accident

    with pytest.raises(raised):
        write_half()
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(mode=0o600)
    link.symlink_to(real)
    with replacing(link) as draft:
        draft.write_text("new")
    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(
    "command",
    [
        *(f"convert coin.dbn out.{end}" for end in ("dbn", "toml", "bif", "xmlbif", "dot")),
        "convert words.arpa out.arpa",
        *(f"sample coin.dbn -n 50 -o out.{end}" for end in ("csv", "parquet", "jsonl", "xlsx")),
        *(f"show coin.dbn -o out.{end}" for end in ("svg", "png", "html")),
    ],
)
def test_a_disk_that_fills_up_spares_the_earlier_file_of_any_format(run, coin, command):
    resource = pytest.importorskip("resource")
    assert run(*command.split()).exit_code == 0
    before = {path: path.read_bytes() for path in Path().iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        result = run(*command.split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.exit_code == 2
    assert "Cannot write out." in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_kill_while_saving_spares_the_earlier_model(coin):
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING]).returncode == -9
    assert list(dbnkit.load("coin.dbn")) == ["a"]


@pytest.mark.parametrize("locked", ["coin.dbn", "."])
def test_a_read_only_output_is_refused_before_the_work(coin, monkeypatch, locked):
    # Permissions themselves would not stop a test that runs as root.
    monkeypatch.setattr(os, "access", lambda path, *_, **__: not Path(locked).samefile(path))
    with pytest.raises(DbnkitError, match="read-only"):
        output_format("coin.dbn")


def test_a_name_may_be_as_long_as_the_file_system_allows(tmp_path):
    path = tmp_path / f"{'x' * 251}.dbn"
    with replacing(path) as draft:
        draft.write_text("new")
    assert path.read_text() == "new"
