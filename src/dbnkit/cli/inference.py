"""The commands that reason about hidden and missing values."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import dbnkit
from dbnkit.cli.options import (
    Beam,
    Data,
    Model,
    Output,
    Seed,
    TableOptions,
    UnseenLabels,
    Workers,
    assignments,
    repeatable,
)
from dbnkit.cli.output import Outcome
from dbnkit.runtime.errors import DbnkitError, counted


def fit(
    model: Model,
    data: Data,
    output: Output,
    ess: Annotated[
        float, Option(min=0, help="Imaginary cases in each table, for a MAP estimate.")
    ] = 0.0,
    iterations: Annotated[int, Option(min=1, help="The most iterations of EM.")] = 100,
    tolerance: Annotated[
        float, Option(min=0, help="Stop when an iteration gains fewer nats a step.")
    ] = 1e-6,
    restarts: Annotated[
        int | None,
        Option(min=1, help="How many starting points compete.", show_default="as needed"),
    ] = None,
    states: Annotated[list[str] | None, repeatable("NAME=N", "A hidden variable's states.")] = None,
    freeze: Annotated[list[str] | None, repeatable("NAME", "Keep a variable's parameters.")] = None,
    variance_floor: Annotated[
        float, Option(min=0, help="The least variance, as a share of the data's.")
    ] = 1e-9,
    viterbi: Annotated[bool, Option("--viterbi", help="Train on the best path alone.")] = False,
    beam: Beam = None,
    snapshot: Annotated[
        Path | None, Option(help="Keep each iteration in this .dbn file; if it is there, resume.")
    ] = None,
    seed: Seed = 0,
    workers: Workers = None,
    *,
    table: TableOptions,
) -> Outcome:
    """Fit the parameters of a given structure, by counting or by EM."""
    from dbnkit.formats.models import load_network, output_format
    from dbnkit.report.summary import fit_text

    output_format(output)
    network = dbnkit.fit(
        load_network(model).with_layout(**table),
        data,
        ess=ess,
        iterations=iterations,
        tolerance=tolerance,
        restarts=restarts,
        states={name: _state_count(name, text) for name, text in assignments(states).items()},
        freeze=freeze or (),
        variance_floor=variance_floor,
        viterbi=viterbi,
        beam=beam,
        snapshot=snapshot,
        seed=seed,
        workers=workers,
    )
    dbnkit.save(network, output)
    record = network.history.fit
    assert record is not None
    facts = {
        key: getattr(record, key) for key in ("log_likelihood", "converged", "skipped", "hidden")
    }
    return Outcome(facts, "\n".join([fit_text(record), *network.history.notes, f"Wrote {output}."]))


def infer(
    model: Model,
    data: Data,
    output: Output,
    mode: Annotated[
        Literal["filter", "smooth", "viterbi", "forecast"],
        Option(help="Given the past; given the whole sequence; the best path; or the future."),
    ] = "smooth",
    variable: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A variable to infer. Repeatable. The best path sums out the others where it can.",
            show_default="all unknown",
        ),
    ] = None,
    steps: Annotated[int, Option(min=1, help="How far to forecast.")] = 1,
    unseen: UnseenLabels = "error",
    beam: Beam = None,
    workers: Workers = None,
    *,
    table: TableOptions,
) -> Outcome:
    """Infer hidden and missing values; for a text, each sentence's unknown context."""
    from dbnkit.data.write import writable_table, write_table
    from dbnkit.formats.models import load_network

    writable_table(output)
    frame = dbnkit.infer(
        load_network(model).with_layout(**table),
        data,
        mode,
        variables=variable or None,
        steps=steps,
        unseen=unseen,
        beam=beam,
        workers=workers,
    )
    write_table(frame, output)
    facts = {"output": output, "rows": frame.height, "columns": frame.columns}
    return Outcome(facts, f"Wrote {counted(frame.height, 'row')} to {output}.")


def _state_count(name: str, text: str) -> int:
    if not text.isdecimal():
        raise DbnkitError(f"The states of '{name}' are given by their number, not as '{text}'.")
    return int(text)
