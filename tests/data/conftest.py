import pytest


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def told(caplog):
    """Its `text` is what the user has been told."""
    caplog.set_level("INFO", logger="dbnkit")
    return caplog
