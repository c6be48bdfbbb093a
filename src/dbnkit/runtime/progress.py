"""How long work tells a front end what it is doing. Nothing is shown unless one listens."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]


class Listener:
    """Receives progress. This one ignores it."""

    def stage(self, description: str, total: float | None) -> AbstractContextManager[Advance]:
        return nullcontext(lambda amount: None)

    def tell(self, message: str) -> None:
        pass


_SILENT = Listener()
_listener: ContextVar[Listener] = ContextVar("listener", default=_SILENT)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send this thread's progress to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def stage(description: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """A stretch of work. Call what it yields with each amount of `total` that is done."""
    return _listener.get().stage(description, total)


def tell(message: str) -> None:
    """Report a choice that was made for the user."""
    _listener.get().tell(message)
