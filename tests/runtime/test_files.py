import errno

import pytest

from dbnkit import DbnkitError
from dbnkit.runtime.files import replacing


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
