"""Turning a function that returns an `Outcome` into a command."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import typer

from dbnkit.cli.options import TABLE_OPTIONS, Json, Scheduler
from dbnkit.cli.output import Outcome, print_outcome, reporting, say
from dbnkit.runtime.errors import DbnkitError

BAD_INPUT, SOME_FAILED = 2, 1


def add_commands(app: typer.Typer, *functions: Callable[..., Outcome]) -> None:
    for function in functions:
        app.command()(_as_command(function))


def _as_command(function: Callable[..., Outcome]) -> Callable[..., None]:
    parameters = dict(inspect.signature(function, eval_str=True).parameters)
    reads_table = parameters.pop("table", None) is not None

    @wraps(function)
    def command(*, as_json: bool, scheduler: str | None = None, **arguments: Any) -> None:
        if reads_table:
            options = {name: arguments.pop(name) for name in TABLE_OPTIONS}
            arguments["table"] = {name: v for name, v in options.items() if v not in (None, [])}
        try:
            _spare_inputs(arguments)
            with reporting(), _on_cluster(scheduler, arguments) as completed:
                outcome = function(**completed)
        except (DbnkitError, OSError, MemoryError) as error:
            say(f"Error: {str(error) or 'There is not enough memory for this job.'}")
            raise typer.Exit(BAD_INPUT) from error
        print_outcome(outcome, as_json)
        if outcome.failed:
            raise typer.Exit(SOME_FAILED)

    added = [_keyword("scheduler", Scheduler, None)] if "workers" in parameters else []
    added += [_keyword(name, kind, None) for name, kind in TABLE_OPTIONS.items() if reads_table]
    signature = inspect.Signature([*parameters.values(), *added, _keyword("as_json", Json, False)])
    command.__signature__ = signature  # type: ignore[attr-defined]
    command.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}
    return command


def _spare_inputs(arguments: dict[str, Any]) -> None:
    """A new model may replace the one that it came from, but nothing may replace the data."""
    output = arguments.get("output")
    if output is None or not output.is_file():
        return
    from dbnkit.data.table import PARQUET_SUFFIXES
    from dbnkit.data.textfile import format_suffix

    # A Parquet file is also read as a shard of its folder.
    places = [output, output.parent] if format_suffix(output) in PARQUET_SUFFIXES else [output]
    for name, value in arguments.items():
        is_input = isinstance(value, Path) and name not in ("output", "model", "snapshot")
        if is_input and value.exists() and any(map(value.samefile, places)):
            raise DbnkitError(f"{output} is an input, and would be lost. Name another output.")


@contextmanager
def _on_cluster(scheduler: str | None, arguments: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The arguments, with a client of the scheduler for their workers if there is one."""
    if scheduler is None:
        yield arguments
        return
    if arguments["workers"] is not None:
        raise DbnkitError("Give --workers or --scheduler, not both. A cluster brings its own.")
    from dbnkit.runtime.cluster import connected

    with connected(scheduler) as client:
        yield arguments | {"workers": client}


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )
