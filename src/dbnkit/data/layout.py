"""How a table is to be read. A saved model remembers it."""

from collections.abc import Iterable
from typing import Any, Literal, Self

import attrs

from dbnkit.runtime.errors import unknown_name

Shape = Literal["rows", "steps", "sentences"]


def _as_name(name: object) -> str | None:
    """The columns of a pandas frame may be named by numbers."""
    return None if name is None else str(name)


def _as_names(names: Iterable[str] | None) -> tuple[str, ...]:
    if names is None:
        return ()
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(map(str, names)) if several else (str(names),)


@attrs.frozen(kw_only=True)
class Layout:
    """The roles of a table's columns."""

    sequence: str | None = attrs.field(default=None, converter=_as_name)
    time: str | None = attrs.field(default=None, converter=_as_name)
    text: str | None = attrs.field(default=None, converter=_as_name)
    group: str | None = attrs.field(default=None, converter=_as_name)
    ignore: tuple[str, ...] = attrs.field(default=(), converter=_as_names)
    discrete: tuple[str, ...] = attrs.field(default=(), converter=_as_names)
    continuous: tuple[str, ...] = attrs.field(default=(), converter=_as_names)
    min_count: int = 2
    delimiter: str | None = None
    encoding: str | None = None

    def changed(self, **options: Any) -> Self:
        """A copy with these fields, as a user has named them."""
        for option in options:
            if option not in attrs.fields_dict(Layout):
                raise unknown_name("option", option, attrs.fields_dict(Layout))
        return attrs.evolve(self, **options)

    @property
    def shape(self) -> Shape:
        """What a row of the table is: independent, a step of a sequence, or a sentence."""
        if self.text is not None:
            return "sentences"
        return "rows" if self.sequence is None and self.time is None else "steps"
