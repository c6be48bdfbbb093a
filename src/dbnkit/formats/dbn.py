"""The `.dbn` file: a zip of one JSON description and the arrays that it refers to.

Values are rebuilt by calling the constructors listed in `KINDS`, so a file can run nothing else.
"""

import hashlib
import io
import json
import zipfile
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import attrs
import numpy as np

from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike, existing_file, replacing
from dbnkit.runtime.limits import MAX_MODEL_BYTES

FORMAT_VERSION = 1
DESCRIPTION = "model.json"

# The name in the file, and the class that it stands for. The names never change.
KINDS = {
    "network": "network.network.Network",
    "layout": "data.layout.Layout",
    "node": "structure.node.Node",
    "history": "structure.history.History",
    "checkpoint": "structure.history.Checkpoint",
    "search-record": "structure.history.SearchRecord",
    "fit-record": "structure.history.FitRecord",
    "held-out-record": "structure.history.HeldOutRecord",
    "table": "distributions.table.Table",
    "sparse-table": "distributions.sparse.SparseTable",
    "deterministic": "distributions.sparse.Deterministic",
    "switching": "distributions.switching.Switching",
    "input": "distributions.input.Input",
    "undecided": "distributions.undecided.Undecided",
    "gaussian": "distributions.gaussian.Gaussian",
    "backoff": "distributions.backoff.Backoff",
    "backoff-path": "distributions.smoothing.path.BackoffPath",
    "fitted-path": "distributions.smoothing.path.FittedPath",
    "trie": "distributions.smoothing.trie.Trie",
    "cache": "distributions.smoothing.cache.Cache",
    "gate": "distributions.smoothing.gate.Gate",
    "adapted-path": "distributions.smoothing.adapted.AdaptedPath",
    "tree": "distributions.tree.Tree",
    "tree-routing": "distributions.local.routing.Routing",
    "recogniser": "speech.recogniser.Recogniser",
    "front-end": "speech.front_end.FrontEnd",
    "lexicon": "speech.lexicon.Lexicon",
    "acoustic-model": "speech.acoustic_model.AcousticModel",
    "mixtures": "speech.acoustic_model.Mixtures",
    "stream": "speech.acoustic_model.Stream",
    "tying": "speech.tying.Tying",
    "split": "speech.tying.Split",
    "pronunciation": "speech.lexicon.Pronunciation",
    "failure": "speech.corpus.Failure",
}
_KIND_OF_CLASS = {f"dbnkit.{path}": kind for kind, path in KINDS.items()}
_SCALARS = (str, int, float, bool, type(None))


def write_dbn(model: object, path: PathLike) -> None:
    with replacing(path) as draft:
        _pack(model, draft)


def model_digest(model: object) -> str:
    """A checksum of all that would be saved."""
    content = io.BytesIO()
    _pack(model, content)
    return hashlib.sha256(content.getbuffer()).hexdigest()


def _pack(model: object, file: Path | IO[bytes]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        description = {"format": FORMAT_VERSION, "model": _Writer(archive).encode(model)}
        archive.writestr(zipfile.ZipInfo(DESCRIPTION), json.dumps(description))


def read_dbn(path: PathLike) -> Any:
    file = existing_file(path)
    if file.stat().st_size > MAX_MODEL_BYTES:
        raise DbnkitError(
            f"{file} is over the limit of {MAX_MODEL_BYTES >> 30} GiB. Learn a smaller model."
        )
    with file.open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                return _read(archive, file)
        except _UnsupportedError:
            raise
        # A damaged description can fail in any constructor, in any way.
        except Exception as error:
            raise DbnkitError(
                f"{file} is damaged, or is not a dbnkit model ({str(error).rstrip('.')}). "
                "Copy it again, or learn the model anew."
            ) from error


class _UnsupportedError(DbnkitError):
    """The file may be whole, but this release cannot open it."""


def _read(archive: zipfile.ZipFile, file: Path) -> Any:
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("it has been zipped again, with compression")
    if sum(member.file_size for member in members) > file.stat().st_size:
        raise ValueError("its parts are larger than the file")
    description = json.loads(archive.read(DESCRIPTION))
    if description["format"] > FORMAT_VERSION:
        raise _UnsupportedError(
            f"{file} has format {description['format']}, from a later dbnkit; this one reads "
            f"up to {FORMAT_VERSION}. Upgrade dbnkit."
        )
    return _Reader(archive).decode(description["model"])


class _Writer:
    """Describes values in JSON. One that is met twice is written once, so that sharing survives."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.numbers: dict[int, int] = {}
        self.alive: list[object] = []

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, _SCALARS):
            return value
        if isinstance(value, Mapping):
            return {"pairs": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if type(value) in (tuple, list):
            return [self.encode(item) for item in value]
        if id(value) in self.numbers:
            return {"same": self.numbers[id(value)]}
        number = self.numbers[id(value)] = len(self.alive)
        self.alive.append(value)
        if isinstance(value, np.ndarray):
            with self.archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as part:
                np.lib.format.write_array(part, value, allow_pickle=False)
            return {"id": number, "kind": "array"}
        kind = _KIND_OF_CLASS.get(f"{type(value).__module__}.{type(value).__name__}")
        if kind is None:
            raise DbnkitError(f"A {type(value).__name__} cannot be saved in a .dbn file.")
        fields = {name: self.encode(item) for name, item in _arguments(value).items()}
        return {"id": number, "kind": kind, "fields": fields}


def _arguments(value: Any) -> dict[str, Any]:
    """What the constructor needs to make `value` again."""
    if isinstance(value, tuple):
        return dict(value._asdict())  # type: ignore[attr-defined]
    fields = (f for f in attrs.fields(type(value)) if f.init and f.metadata.get("saved", True))
    return {field.alias: getattr(value, field.name) for field in fields}


class _Reader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.built: dict[int, Any] = {}

    def decode(self, entry: Any) -> Any:
        if isinstance(entry, _SCALARS):
            return entry
        if isinstance(entry, list):
            return tuple(map(self.decode, entry))
        if "pairs" in entry:
            return {self.decode(key): self.decode(item) for key, item in entry["pairs"]}
        if "same" in entry:
            return self.built[entry["same"]]
        self.built[entry["id"]] = self._build(entry)
        return self.built[entry["id"]]

    def _build(self, entry: dict[str, Any]) -> Any:
        if entry["kind"] == "array":
            with self.archive.open(f"{entry['id']}.npy") as part:
                array = np.lib.format.read_array(part, allow_pickle=False)
                # The checksum is compared only at the part's end.
                if part.read(1):
                    raise ValueError("an array is longer than its header says")
            return array
        module, _, name = KINDS[entry["kind"]].rpartition(".")
        fields = {field: self.decode(item) for field, item in entry["fields"].items()}
        return getattr(import_module(f"dbnkit.{module}"), name)(**fields)
