"""Opening and saving a model in the format that its extension names."""

from importlib import import_module
from pathlib import Path
from typing import Any

from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike, existing_file, writable_file

# Each names a module beside this one, with read_NAME and write_NAME.
READABLE = ("dbn", "toml", "bif", "xmlbif", "arpa")
WRITABLE = (*READABLE, "dot")


def load(path: PathLike) -> Network:
    """Open a saved model (.dbn), a hand-written network (.toml), or BIF, XMLBIF or ARPA."""
    file = existing_file(path)
    name = _format_name(file.with_suffix("") if file.suffix == ".gz" else file, READABLE, "open")
    model = _function("read", name)(file)
    if not isinstance(model, Network):
        raise DbnkitError(f"{file} holds a {type(model).__name__.lower()}, not a network.")
    return model


def save(network: Network, path: PathLike) -> None:
    """Write a network as .dbn, .toml, .bif, .xmlbif, .arpa or .dot, whole or not at all."""
    _function("write", output_format(path))(network, Path(path))


def output_format(path: PathLike) -> str:
    """The format that `save` would write. Long jobs ask first, so as not to fail at their end."""
    return _format_name(writable_file(path), WRITABLE, "write")


def _format_name(file: Path, known: tuple[str, ...], action: str) -> str:
    name = file.suffix.lower().removeprefix(".")
    if name not in known:
        raise DbnkitError(
            f"Cannot {action} {file} as a model: its name must end in one of "
            f"{', '.join(f'.{each}' for each in known)}."
        )
    return name


def _function(action: str, name: str) -> Any:
    return getattr(import_module(f"dbnkit.formats.{name}"), f"{action}_{name}")
