"""Finding input files, and writing output files whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dbnkit.runtime.errors import DbnkitError

PathLike = str | os.PathLike[str]


def existing_file(path: PathLike) -> Path:
    """`path`, if there is a file there."""
    path = Path(path)
    if path.is_dir():
        raise DbnkitError(f"{path} is a folder. Name a file.")
    if not path.exists():
        raise DbnkitError(f"There is no file {path}. Check the name and the folder.")
    return path


def writable_file(path: PathLike) -> Path:
    """`path`, if a file can be put there. Long jobs ask before they start."""
    path = Path(path)
    if path.exists() and not path.is_file():
        raise DbnkitError(f"Cannot write {path}: it is not an ordinary file. Name a file.")
    if not path.parent.is_dir():
        raise DbnkitError(f"Cannot write {path}: there is no folder {path.parent}. Create it.")
    if not os.access(_real(path).parent, os.W_OK):
        raise DbnkitError(f"Cannot write {path}: its folder is read-only. Name another place.")
    if path.exists() and not os.access(path, os.W_OK):
        raise DbnkitError(f"Cannot write {path}: it is read-only. Name another file.")
    return path


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft to write; it takes the place of `path` only once it is whole and on disk."""
    target = _real(writable_file(path))
    # The name's end keeps the extension, and leaves room within the longest name allowed.
    draft = target.with_name(f".{secrets.token_hex(4)}.{target.name[-40:]}")
    try:
        draft.touch()
        if target.exists():
            draft.chmod(target.stat().st_mode)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        raise DbnkitError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)


def _real(path: Path) -> Path:
    """As `resolve`, which raises a RuntimeError at a link that leads to itself."""
    return Path(os.path.realpath(path))
