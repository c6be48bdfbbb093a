"""The knowledge file: the fields of `Knowledge`, in TOML."""

from pathlib import Path
from typing import Any

from dbnkit.formats.models import load
from dbnkit.formats.toml_section import read_document
from dbnkit.runtime.errors import DbnkitError, located, unknown_name
from dbnkit.runtime.files import PathLike
from dbnkit.structure.knowledge import Knowledge

_ARCS = (list, str), 'a list of arcs, such as ["a -> b"]'
_MODEL = (list, str), 'a list of arcs, such as ["a -> b"], or the name of a model file'
_WHOLE = (int,), "a whole number"
_NUMBER = (int, float), "a number"
_FLAG = (bool,), "true or false"
_KEYS: dict[str, tuple[tuple[type, ...], str]] = {
    "require": _ARCS,
    "forbid": _ARCS,
    "tiers": ((list,), 'a list of lists of variables, such as [["a", "b"], ["c"]]'),
    "max_parents": _WHOLE,
    "start": _MODEL,
    "word": ((str,), "the name of a variable"),
    "ngram": _WHOLE,
    "word_needs_context": _FLAG,
    "word_causes_context": _FLAG,
    "prior": _MODEL,
    "kappa": _NUMBER,
    "beliefs": ((dict,), 'a table of arcs and probabilities, such as "a -> b" = 0.9'),
    "default_belief": _NUMBER,
}


def as_knowledge(source: Knowledge | PathLike | None) -> Knowledge | None:
    """Knowledge as it is, or from the file that holds it."""
    return source if source is None or isinstance(source, Knowledge) else read_knowledge(source)


def read_knowledge(path: PathLike) -> Knowledge:
    """Read a TOML file of knowledge. The model files that it names are relative to it."""
    fields = {key.replace("-", "_"): value for key, value in read_document(path).items.items()}
    with located(path):
        return Knowledge(**{key: _field(key, fields[key], Path(path).parent) for key in fields})


def _field(key: str, value: Any, folder: Path) -> Any:
    if key not in _KEYS:
        raise unknown_name("key", key, _KEYS)
    types, expected = _KEYS[key]
    if type(value) not in types or (isinstance(value, list) and not all(map(_is_names, value))):
        raise DbnkitError(f"'{key}' must be {expected}, not {value!r}.")
    if key == "beliefs" and (stray := [name for name in value if name in _KEYS]):
        raise DbnkitError(f"'{stray[0]}' stands under [beliefs]. Move it above that heading.")
    if _KEYS[key] is _MODEL and isinstance(value, str) and "->" not in value:
        return load(folder / value)
    return value


def _is_names(item: Any) -> bool:
    return all(isinstance(name, str) for name in (item if isinstance(item, list) else [item]))
