"""The commands that take a model and no data."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dbnkit
from dbnkit.cli.options import Given, Model, OptionalOutput, Output, Seed, assignments, repeatable
from dbnkit.cli.output import Outcome, say


def show(
    model: Model,
    output: OptionalOutput = None,
    hidden: Annotated[list[str] | None, repeatable("NAME", "Draw a variable as hidden.")] = None,
) -> Outcome:
    """Summarise a model, draw it, or write a report.

    The output's name ends in .svg or .png for a picture, or in .html for a report.
    """
    from dbnkit.report.subject import network_of, opened

    loaded = opened(model)
    network, text = network_of(loaded), dbnkit.show(loaded, output, hidden=hidden or None)
    facts = {"arcs": network.arcs, "variables": list(network), "static": network.structure.static}
    return Outcome(facts, f"Wrote {output}." if output else text)


def convert(
    model: Model,
    output: Annotated[Path, Argument(help="A .dbn, .toml, .bif, .xmlbif, .arpa or .dot file.")],
    given: Given = None,
    order: Annotated[int | None, Option(min=1, help="The order of the ARPA n-gram.")] = None,
    data: Annotated[Path | None, Option(help="A text on which to measure what ARPA loses.")] = None,
) -> Outcome:
    """Write a model in another format.

    As ARPA, a richer language model becomes the n-gram nearest to it in the --given context.
    """
    context = assignments(given) or None
    cost = dbnkit.save(dbnkit.load(model), output, given=context, order=order, data=data)
    facts = {"perplexity": cost.model, "ngram_perplexity": cost.ngram} if cost else {}
    return Outcome({"output": output, **facts}, f"Wrote {output}.")


def sample(
    model: Model,
    n: Annotated[int, Option("-n", min=1, help="How many rows, sequences or sentences.")],
    output: Output,
    length: Annotated[int | None, Option(min=1, help="The steps in each sequence.")] = None,
    given: Given = None,
    seed: Seed = 0,
) -> Outcome:
    """Draw rows, sequences or sentences from a model."""
    from dbnkit.data.textfile import format_suffix
    from dbnkit.data.write import writable_table, write_table

    writable_table(output)
    data = dbnkit.sample(model, n, length=length, given=assignments(given), seed=seed)
    frame = dbnkit.to_frame(data)
    if format_suffix(output) == ".txt" and data.layout.text and not data.layout.sequence:
        if frame.width > 1:
            say("A .txt file holds the sentences alone. Write .csv to keep their context.")
        frame = frame.select(data.layout.text)
    write_table(frame, output)
    facts = {"output": output, "sequences": data.sequence_count, "steps": data.step_count}
    return Outcome(facts, f"Wrote {output}.")
