"""The `compose` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dbnkit.cli.options import Output
from dbnkit.cli.output import Outcome


def compose(
    spec: Annotated[Path, Argument(help="A .toml file of submodels and their automaton.")],
    output: Output,
    transcripts: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Give each sequence the transcript that this table holds."),
    ] = None,
    trained: Annotated[
        Path | None,
        Option(metavar="MODEL", help="Take the submodels from this composed, fitted model."),
    ] = None,
) -> Outcome:
    """Join submodels by an automaton into one network."""
    from dbnkit.formats.composition import read_composition
    from dbnkit.formats.models import output_format, save
    from dbnkit.network.compose import STAGE
    from dbnkit.network.merging import SUBMODEL
    from dbnkit.runtime.errors import counted

    output_format(output)
    network = read_composition(spec, transcripts=transcripts, trained=trained)
    save(network, output)
    submodels, stages = network.variable(SUBMODEL).labels, network.variable(STAGE).size
    facts = {
        "submodels": submodels,
        "stages": stages,
        "variables": [*network],
        "arcs": network.arcs,
    }
    return Outcome(
        facts,
        f"Composed {counted(len(submodels), 'submodel')} over {counted(stages, 'automaton state')} "
        f"into {output}, with the variables {', '.join(network)}.",
    )
