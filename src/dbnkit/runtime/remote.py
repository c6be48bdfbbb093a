"""What runs on a cluster's workers: a task, with its notices kept for the user's own machine."""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

from dbnkit.runtime.errors import DbnkitError, DbnkitWarning, counted
from dbnkit.runtime.progress import logger, tell
from dbnkit.runtime.spread import added_up
from dbnkit.runtime.workers import parallel_map

MOST_NOTICES = 10

Plus = Callable[[Any, Any], Any]


class Job(NamedTuple):
    """A task for each of some values, by number, and how to add up the results, if at all."""

    tasks: Mapping[int, Callable[[Any], Any]]
    plus: Plus | None
    threads: int


class Notice(NamedTuple):
    text: str
    is_warning: bool

    def repeat(self) -> None:
        if self.is_warning:
            warnings.warn(self.text, DbnkitWarning, stacklevel=2)
        else:
            tell(self.text)


class Kept:
    """A job's result, or why there is none, and the notices that are still to be passed on."""

    def __init__(self, result: Any) -> None:
        self.result = result
        self.notices: list[Notice] = []


def receive(values: bytes) -> Kept:
    return Kept(pickle.loads(values))


def work(message: bytes, *sources: Kept) -> Kept:
    """Do a job on the values that the sources hold.

    Bad input is a result and not a failure, or Dask would log it with a traceback.
    """
    job, kept, values = pickle.loads(message), Kept(None), {}
    for source in sources:
        kept.notices += source.notices
        source.notices = []
        if isinstance(source.result, DbnkitError):
            kept.result = source.result
            return kept
        values.update(source.result)

    def run(number: int) -> Any:
        with _noting(kept.notices):
            return job.tasks[number](values[number])

    try:
        results = parallel_map(run, job.tasks, min(job.threads, len(job.tasks)))
        if job.plus:
            kept.result = added_up(results, job.plus)
        else:
            kept.result = dict(zip(job.tasks, results, strict=True))
    except (DbnkitError, OSError) as error:
        kept.result = DbnkitError(str(error))
    return kept


def opened(answers: Sequence[Kept]) -> list[Any]:
    """The workers' results, once their notices and errors have been given on this machine."""
    notices = dict.fromkeys(notice for answer in answers for notice in answer.notices)
    for is_warning in (False, True):
        alike = [notice for notice in notices if notice.is_warning == is_warning]
        for notice in alike[:MOST_NOTICES]:
            notice.repeat()
        if rest := len(alike[MOST_NOTICES:]):
            Notice(f"The workers gave {counted(rest, 'more such notice')}.", is_warning).repeat()
    for answer in answers:
        if isinstance(answer.result, DbnkitError):
            raise answer.result
    return [answer.result for answer in answers]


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
