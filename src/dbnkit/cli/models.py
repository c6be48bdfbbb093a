"""Commands that take a model and no data."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import dbnkit
from dbnkit.cli.options import Given, Model, OptionalOutput
from dbnkit.cli.output import Outcome


def show(model: Model, output: OptionalOutput = None) -> Outcome:
    """Summarise a model, or draw it (-o x.svg or x.png), or write a report (-o x.html)."""
    from dbnkit.report.summary import summary

    network = dbnkit.load(model)
    return Outcome({"arcs": network.arcs}, summary(network))


def convert(
    model: Model,
    output: Annotated[Path, Argument(help="A .dbn, .toml, .bif, .xmlbif, .arpa or .dot file.")],
    given: Given = None,
) -> Outcome:
    """Write a model in another format, chosen by the extension."""
    dbnkit.save(dbnkit.load(model), output)
    return Outcome({"output": output}, f"Wrote {output}.")
