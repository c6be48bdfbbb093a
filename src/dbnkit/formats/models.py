"""Opening and saving a model in the format that its extension names."""

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbnkit.data.textfile import format_suffix
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.runtime.files import PathLike, existing_file, writable_file
from dbnkit.structure.structure import Structure

if TYPE_CHECKING:
    from dbnkit.language.nearest import PerplexityCost
    from dbnkit.speech.recogniser import Recogniser

# Each names a module beside this one, with read_NAME and write_NAME.
READABLE = ("dbn", "toml", "bif", "xmlbif", "arpa")
WRITABLE = (*READABLE, "dot")


def load(path: PathLike) -> Network | Any:
    """Open a network (.dbn, .toml, .bif, .xmlbif, .arpa) or a saved speech recogniser (.dbn)."""
    file = existing_file(path)
    name = _format_name(file, format_suffix(file), READABLE, "open")
    if name == "dbn" and file.suffix.lower() == ".gz":
        raise DbnkitError(f"{path} is packed with gzip. Unpack it first.")
    model = _function("read", name)(file)
    if isinstance(model, dict):
        raise DbnkitError(f"{path} is a snapshot of unfinished training. Run the training again.")
    return model


def load_network(path: PathLike) -> Network:
    """As `load`, where only a network will do."""
    return _network(load(path), str(path))


def as_network(model: Network | Structure | PathLike) -> Network:
    """A file is opened, and a structure is a network without parameters."""
    if isinstance(model, str | os.PathLike):
        return load_network(model)
    if not isinstance(model, Structure):
        return _network(model, "The model given")
    from dbnkit.learning.blanks import blank_network

    return blank_network(model)


def _network(model: object, name: str) -> Network:
    if not isinstance(model, Network):
        kind = type(model).__name__
        advice = " A recogniser goes with the `speech` commands." * (kind == "Recogniser")
        raise DbnkitError(f"{name} is a {kind.lower()}, but this needs a network.{advice}")
    return model


def save(
    model: "Network | Structure | Recogniser", path: PathLike, **arpa: Any
) -> "PerplexityCost | None":
    """Write a model as .dbn, .toml, .bif, .xmlbif, .arpa or .dot, whole or not at all.

    A structure is saved as a network without parameters. As ARPA, a richer language model becomes
    the nearest n-gram, for a `given` context and of an `order`. The result is then what that costs
    in perplexity, on `data` if that is named.
    """
    name = output_format(path)
    if isinstance(model, Structure):
        model = as_network(model)
    options = {key: value for key, value in arpa.items() if value is not None}
    if name != "dbn" and not isinstance(model, Network):
        raise DbnkitError(f"Only a network can be written as {path}. End the name in .dbn.")
    if options and name != "arpa":
        raise DbnkitError(f"{listing(options)} applies only to an .arpa file, not to {path}.")
    cost: PerplexityCost | None = _function("write", name)(model, Path(path), **options)
    return cost


def output_format(path: PathLike) -> str:
    """The format that `save` would write. Long jobs ask first, so as not to fail at their end."""
    return _format_name(writable_file(path), Path(path).suffix, WRITABLE, "write")


def _format_name(file: Path, suffix: str, known: tuple[str, ...], action: str) -> str:
    name = suffix.lower().removeprefix(".")
    if name not in known:
        raise DbnkitError(
            f"Cannot {action} {file} as a model: its name must end in one of "
            f"{', '.join(f'.{each}' for each in known)}."
        )
    return name


def _function(action: str, name: str) -> Any:
    return getattr(import_module(f"dbnkit.formats.{name}"), f"{action}_{name}")
