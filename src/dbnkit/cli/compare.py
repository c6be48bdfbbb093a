"""The `compare` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from dbnkit.cli.output import Outcome


def compare(
    first: Annotated[Path, Argument(help="The model to compare with, such as the true one.")],
    second: Annotated[Path, Argument(help="The model to judge, such as a learned one.")],
) -> Outcome:
    """List the arcs of one model that another keeps, reverses, misses or adds."""
    import attrs

    from dbnkit.formats.models import load_network
    from dbnkit.structure import equivalence

    comparison = equivalence.compare(load_network(first), load_network(second))
    return Outcome(attrs.asdict(comparison), str(comparison))
