"""How long work tells a front end what it is doing. Nothing is shown unless one listens."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Listener = Callable[[str, float | None], AbstractContextManager[Advance]]

logger = logging.getLogger("dbnkit")


def silent(description: str, total: float | None) -> AbstractContextManager[Advance]:
    """The listener that shows nothing."""
    return nullcontext(lambda amount: None)


_listener: ContextVar[Listener] = ContextVar("listener", default=silent)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send this thread's stages to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def stage(description: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """A stretch of work. Call what it yields with each amount of `total` that is done."""
    return _listener.get()(description, total)


def tell(message: str) -> None:
    """Report a choice that was made for the user, on the `dbnkit` logger."""
    logger.info(message)
