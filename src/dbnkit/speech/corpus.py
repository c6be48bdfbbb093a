"""Recordings and what is known about them. Audio is read on demand."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from dbnkit.runtime.errors import DbnkitError

Seconds = float


class Failure(NamedTuple):
    """An utterance that has no result, and why."""

    id: str
    cause: str

    def __str__(self) -> str:
        return f"{self.id}: {self.cause}"


@attrs.frozen
class Utterance:
    """A recording, or the stretch of it from `start` to `end`, counted from its beginning."""

    id: str
    audio: Path = attrs.field(converter=Path)
    text: str | None = None
    speaker: str | None = attrs.field(default=None, kw_only=True)
    start: Seconds = attrs.field(default=0.0, kw_only=True)
    end: Seconds | None = attrs.field(default=None, kw_only=True)
    context: Mapping[str, str] = attrs.field(factory=dict, kw_only=True)
    """The manifest's other cells, without the empty ones."""
    recording: str = attrs.field(
        default=attrs.Factory(lambda self: self.id, takes_self=True), kw_only=True
    )
    """What an alignment calls the whole audio file."""


def _as_tuple(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(items)


@attrs.frozen
class Corpus:
    """Utterances, and those entries of their source that describe none."""

    utterances: tuple[Utterance, ...] = attrs.field(converter=_as_tuple)
    failures: tuple[Failure, ...] = attrs.field(default=(), converter=_as_tuple)
    failed_texts: Mapping[str, str] = attrs.field(factory=dict, kw_only=True)
    """What is said in those failures that have a transcript."""

    def __attrs_post_init__(self) -> None:
        entries: list[Utterance | Failure] = [*self.utterances, *self.failures]
        if not entries:
            raise DbnkitError("There are no recordings. Check the manifest or the folder.")
        [(name, count)] = Counter(entry.id for entry in entries).most_common(1)
        if count > 1:
            raise DbnkitError(f"The id '{name}' is used {count} times. Give each its own.")


def nothing_usable(failures: Iterable[Failure], job: str) -> DbnkitError:
    """The error for a job in which every utterance failed."""
    causes = [f"  {failure}" for failure in failures]
    shown = causes[:10] + [f"  and {len(causes) - 10:,} more"] * (len(causes) > 10)
    return DbnkitError("\n".join([f"No recording can be used for {job}:", *shown]))
