"""What a command prints: its result on standard output, all else on standard error."""

import json
import logging
import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from dbnkit.runtime import progress


class Outcome(NamedTuple):
    """A command's result: `facts` for --json, `text` for people. `failed` gives exit status 1."""

    facts: Mapping[str, Any]
    text: str
    failed: bool = False


def print_outcome(outcome: Outcome, as_json: bool) -> None:
    if as_json:
        print(_json(outcome.facts))
    elif outcome.text:
        print(printable(outcome.text))


def say(message: str) -> None:
    """Tell the user something on the way to the result."""
    print(printable(message), file=sys.stderr)


def printable(text: str) -> str:
    """Spell out control characters, with which a label could drive the terminal."""
    return text.translate(_CONTROLS)


_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(9), *range(11, 32), *range(127, 160))}


@contextmanager
def reporting() -> Iterator[None]:
    """Show the library's stages, choices and warnings."""
    handler = _SayOnce()
    progress.logger.addHandler(handler)
    progress.logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(), _stages_shown():
            warnings.showwarning = lambda message, *_: say(f"Warning: {message}")
            yield
    finally:
        progress.logger.removeHandler(handler)


class _SayOnce(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage() not in self.said:
            self.said.add(record.getMessage())
            say(record.getMessage())


@contextmanager
def _stages_shown() -> Iterator[None]:
    """Bars on a terminal; in a log, a line for each stage."""
    if not sys.stderr.isatty():
        with progress.listening(_logged_stage):
            yield
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)

    @contextmanager
    def bar(description: str, total: float | None) -> Iterator[progress.Advance]:
        task = bars.add_task(printable(description), total=total)
        try:
            yield lambda amount: bars.advance(task, amount)
        finally:
            bars.remove_task(task)

    with bars, progress.listening(bar):
        yield


@contextmanager
def _logged_stage(description: str, total: float | None) -> Iterator[progress.Advance]:
    progress.tell(f"{description}...")
    yield lambda amount: None


def _json(value: Any) -> str:
    """JSON has no infinity, so an impossible score is -1e999, which readers take for that."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        pairs = (f"{json.dumps(str(key))}: {_json(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_json, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return {math.inf: "1e999", -math.inf: "-1e999"}.get(value, "null")
    return json.dumps(value, default=str)
