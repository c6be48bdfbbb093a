import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public corpora and networks that docs/data.md describes."""
    folder = os.environ.get("DBNKIT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DBNKIT_DATA does not name the data folder")
    return Path(folder)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in an empty folder; gives its exit_code, stdout and stderr."""
    from typer.testing import CliRunner

    from dbnkit.cli.app import app

    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
