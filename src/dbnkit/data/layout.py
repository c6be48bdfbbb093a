"""How a table is to be read. A saved model remembers it."""

from collections.abc import Iterable
from typing import Literal

import attrs

Shape = Literal["rows", "steps", "sentences"]


def _as_names(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@attrs.frozen(kw_only=True)
class Layout:
    """The roles of a table's columns."""

    sequence: str | None = None
    time: str | None = None
    text: str | None = None
    group: str | None = None
    ignore: tuple[str, ...] = attrs.field(default=(), converter=_as_names)
    discrete: tuple[str, ...] = attrs.field(default=(), converter=_as_names)
    continuous: tuple[str, ...] = attrs.field(default=(), converter=_as_names)
    min_count: int = 2
    delimiter: str | None = None
    encoding: str | None = None

    @property
    def shape(self) -> Shape:
        """What a row of the table is: independent, a step of a sequence, or a sentence."""
        if self.text is not None:
            return "sentences"
        return "rows" if self.sequence is None and self.time is None else "steps"
