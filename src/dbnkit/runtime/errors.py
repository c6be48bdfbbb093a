"""What dbnkit raises and warns with."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice
from numbers import Integral


class DbnkitError(ValueError):
    """Bad input. The message says what is wrong, where, and what to do."""


class DbnkitWarning(UserWarning):
    """Something that the user should know about a result."""


def warn(message: str) -> None:
    warnings.warn(message, DbnkitWarning, stacklevel=3)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put a place before the message of any refusal."""
    try:
        yield
    except DbnkitError as error:
        raise DbnkitError(f"{place}: {error}") from None


def check_whole(**numbers: object) -> None:
    """Refuse what is no whole number from zero up, such as a negative seed."""
    for name, number in numbers.items():
        if not (isinstance(number, Integral) and int(number) >= 0):
            raise DbnkitError(f"{name} must be a whole number from zero up, not {number!r}.")


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, quoted, for a message."""
    head = [f"'{item}'" for item in islice(items, most + 1)]
    return ", ".join(head[:most]) + (", ..." if len(head) > most else "")


def counted(count: int, noun: str) -> str:
    """A number of things, for a message: '1 arc', '1,200 arcs'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def unknown_name(kind: str, name: str, known: Iterable[str], where: str = "") -> DbnkitError:
    """The error for a name that is none of `known`, with the likeliest repair."""
    names = list(known)
    close = get_close_matches(name, names, n=1)
    hint = f"Did you mean '{close[0]}'?" if close else f"Choose from {listing(names, most=20)}."
    place = f" in {where}" if where else ""
    return DbnkitError(f"There is no {kind} '{name}'{place}. {hint}")
