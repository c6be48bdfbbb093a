"""What runs on a cluster's workers: a task, with its notices kept for the user's own machine."""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

from dbnkit.runtime.errors import DbnkitError, DbnkitWarning
from dbnkit.runtime.progress import logger, tell

Task = bytes | Callable[[Any], Any]
"""A task, pickled unless the worker has it already."""


class Notice(NamedTuple):
    text: str
    is_warning: bool

    def repeat(self) -> None:
        if self.is_warning:
            warnings.warn(self.text, DbnkitWarning, stacklevel=2)
        else:
            tell(self.text)


class Kept:
    """A value on a worker, or why there is none, and the notices that are still to be passed on."""

    def __init__(self, value: Any, notices: list[Notice]) -> None:
        self.value, self.notices = value, notices


def keep(source: Kept | bytes, *tasks: Task) -> Kept:
    """What the tasks, one after the other, make of a value.

    Bad input is a result and not a failure, or Dask would log it with a traceback.
    """
    earlier = source if isinstance(source, Kept) else Kept(pickle.loads(source), [])
    kept, earlier.notices = Kept(earlier.value, earlier.notices), []
    with _noting(kept.notices):
        for task in tasks:
            if isinstance(kept.value, DbnkitError):
                break
            function = pickle.loads(task) if isinstance(task, bytes) else task
            try:
                kept.value = function(kept.value)
            except (DbnkitError, OSError) as error:
                kept.value = DbnkitError(str(error))
    return kept


_notices: ContextVar[list[Notice] | None] = ContextVar("notices", default=None)


@contextmanager
def _noting(notices: list[Notice]) -> Iterator[None]:
    """`warnings.catch_warnings` would also catch those of the worker's other threads."""
    _listen()
    token = _notices.set(notices)
    try:
        yield
    finally:
        _notices.reset(token)


@cache
def _listen() -> None:
    show = warnings.showwarning

    def note_warning(message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
        if (notices := _notices.get()) is not None and category is DbnkitWarning:
            notices.append(Notice(str(message), is_warning=True))
        else:
            show(message, category, *place, **more)

    def note_record(record: logging.LogRecord) -> bool:
        if (notices := _notices.get()) is not None:
            notices.append(Notice(record.getMessage(), is_warning=False))
        return notices is None

    warnings.showwarning = note_warning
    warnings.simplefilter("always", DbnkitWarning, append=True)
    logger.addFilter(note_record)
    logger.setLevel(logging.INFO)
