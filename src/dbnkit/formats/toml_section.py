"""A table of a TOML file, read key by key with messages that say where."""

import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from dbnkit.data.textfile import read_text
from dbnkit.runtime.errors import DbnkitError, unknown_name
from dbnkit.runtime.files import PathLike

_KINDS = {
    str: "text in quotes",
    bool: "true or false",
    int: "a whole number",
    list: "a list",
    dict: "a table",
}


@attrs.frozen
class Section:
    items: Mapping[str, Any]
    where: str = ""

    def __contains__(self, key: str) -> bool:
        return key in self.items

    def __iter__(self) -> Iterator[str]:
        return iter(self.items)

    def path(self, key: str) -> str:
        return f"{self.where}.{key}" if self.where else key

    def allow(self, *keys: str) -> None:
        for key in self.items:
            if key not in keys:
                raise unknown_name("key", key, keys, f"[{self.where}]" if self.where else "")

    def get(self, key: str, *kinds: type, default: Any = None) -> Any:
        """The key's value, which must be of one of these kinds."""
        if key in self.items and type(self.items[key]) not in kinds:
            raise DbnkitError(
                f"{self.path(key)} must be {' or '.join(map(_KINDS.__getitem__, kinds))}."
            )
        return self.items.get(key, default)

    def require(self, key: str) -> Any:
        if key not in self.items:
            raise DbnkitError(f"{self.path(key)} is missing. Add it.")
        return self.items[key]

    def section(self, key: str) -> "Section":
        return Section(self.get(key, dict, default={}), self.path(key))

    def names(self, key: str) -> list[str]:
        """A list of names, or one alone."""
        value = self.get(key, list, str, default=[])
        names = [value] if isinstance(value, str) else value
        if not all(isinstance(name, str) for name in names):
            raise DbnkitError(f"{self.path(key)} must list names, each in quotes.")
        return [name.strip() for name in names]


def read_document(path: PathLike) -> Section:
    text = read_text(path)
    try:
        return Section(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        raise DbnkitError(
            f"{path} is not valid TOML: {error}. Names and other text go in straight quotes."
        ) from None
