"""The `dbnkit` program."""

import io
import sys
from typing import Annotated

import typer

from dbnkit import __version__
from dbnkit.cli import (
    compare,
    compose,
    evaluate,
    examples,
    inference,
    language,
    learn,
    models,
    refine,
    reproduce,
    speech,
)
from dbnkit.cli.command import add_commands

app = typer.Typer(
    name="dbnkit",
    rich_markup_mode=None,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
add_commands(
    app,
    learn.learn,
    inference.fit,
    learn.score,
    evaluate.evaluate,
    inference.infer,
    models.sample,
    language.predict,
    language.rescore,
    compose.compose,
    refine.refine,
    compare.compare,
    models.show,
    models.convert,
    reproduce.reproduce,
    examples.examples,
)
app.add_typer(speech.app, name="speech")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dbnkit {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Dynamic Bayesian networks for speech, language and other sequences."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A console may lack the letters of a label.
        sys.stdout.reconfigure(errors="backslashreplace")
    app()
