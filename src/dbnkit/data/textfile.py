"""Text files, whatever their encoding and line ends, gzipped or not."""

import codecs
import gzip
import zlib
from pathlib import Path

from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike, existing_file
from dbnkit.runtime.progress import tell

_GZIP_MAGIC = b"\x1f\x8b"
_ZLIB_MAGIC = (b"x\x01", b"x^", b"x\xda")
# Short files fit many legacy encodings equally well, so only the common ones are candidates.
_ENCODINGS = ["cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def format_suffix(path: PathLike) -> str:
    """The extension that names a file's format: `.csv` for `calls.CSV.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def read_bytes(path: PathLike) -> bytes:
    """A file's content, unpacked if it is gzipped."""
    try:
        content = existing_file(path).read_bytes()
        return gzip.decompress(content) if content.startswith(_GZIP_MAGIC) else content
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise DbnkitError(f"{path} is a damaged gzip file. Copy or pack it again.") from None
    except OSError as error:
        raise DbnkitError(f"Cannot read {path}: {error.strerror}.") from None


def read_utf8(path: PathLike, encoding: str | None = None) -> bytes:
    """A file's text as UTF-8, without a byte-order mark, its lines ending in a line feed."""
    content = read_bytes(path)
    if encoding is not None or not _is_utf8(content):
        content = _decode(content, encoding or _likely_encoding(content, path), path).encode()
    content = content.removeprefix(codecs.BOM_UTF8)
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """A file's text, its lines ending in a line feed."""
    return read_utf8(path, encoding).decode()


def for_polars(content: bytes) -> bytes:
    """Polars unpacks whatever starts like a zlib stream, as `x^2` does. So such text is packed."""
    return zlib.compress(content, 0) if content.startswith(_ZLIB_MAGIC) else content


def _is_utf8(content: bytes) -> bool:
    try:
        return b"\0" not in content[:1000] and bool(content.isascii() or content.decode())
    except UnicodeDecodeError:
        return False


def _likely_encoding(content: bytes, path: PathLike) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None or "\0" in str(match):
        raise DbnkitError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252, or it holds NUL characters. "
            "Save it as UTF-8, or name its encoding with --encoding."
        )
    tell(f"{path} is not UTF-8; reading it as {match.encoding}.")
    return match.encoding


def _decode(content: bytes, encoding: str, path: PathLike) -> str:
    try:
        return content.decode(encoding)
    except LookupError:
        raise DbnkitError(f"There is no encoding '{encoding}'. Name one such as cp1250.") from None
    except UnicodeError as error:
        raise DbnkitError(f"{path} is not in {encoding} ({error}). Name another.") from None
