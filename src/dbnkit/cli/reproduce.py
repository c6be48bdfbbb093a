"""The `reproduce` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dbnkit.cli.options import Seed, TableOptions, Workers
from dbnkit.cli.output import Outcome
from dbnkit.experiments.registry import EXPERIMENTS


def reproduce(
    name: Annotated[str, Argument(help=f"One of {', '.join(EXPERIMENTS)}.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder to write into.")],
    quick: Annotated[bool, Option("--quick", help="Make a small run.")] = False,
    data: Annotated[
        Path | None, Option(help="The corpus or manifest, for an experiment on real data.")
    ] = None,
    seed: Seed = 0,
    workers: Workers = None,
    *,
    table: TableOptions,
) -> Outcome:
    """Run an experiment of the papers, and check their claims against its results."""
    from dbnkit.experiments.reproduce import reproduce as run

    results = run(name, output, quick=quick, data=data, seed=seed, workers=workers, **table)
    facts = {
        "summary": results.summary.to_dicts(),
        "claims": [claim._asdict() for claim in results.claims],
    }
    return Outcome(facts, f"{results.verdict}\nWrote {output}.")
