"""The `refine` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dbnkit.cli.options import Ess, ScoreName, TableOptions
from dbnkit.cli.output import Outcome

_WORTH_SHOWING = 0.01


def refine(
    batches: Annotated[list[Path], Argument(help="Tables, in the order in which they arrived.")],
    knowledge: Annotated[Path | None, Option(help="A .toml file of beliefs and tiers.")] = None,
    score: ScoreName = "bcge",
    lags: Annotated[int | None, Option(min=0, help="How far back a parent may lie.")] = None,
    ess: Ess = None,
    *,
    table: TableOptions,
) -> Outcome:
    """Follow each arc's probability as batches of data arrive. Arcs go by tier, then by column."""
    import dbnkit
    from dbnkit.report.summary import columns_text

    theory: dbnkit.Knowledge | dbnkit.Theory
    theory = dbnkit.read_knowledge(knowledge) if knowledge else dbnkit.Knowledge()
    history = []
    for batch in batches:
        theory = dbnkit.refine(theory, dbnkit.read(batch, **table), score=score, lags=lags, ess=ess)
        history.append(theory)
    beliefs = {arc: [each.beliefs.get(arc, 0.0) for each in history] for arc in history[-1].beliefs}
    rows = [
        (" -> ".join(arc), *(f"{share:.3f}" for share in shares))
        for arc, shares in beliefs.items()
        if max(shares) >= _WORTH_SHOWING
    ]
    return Outcome(
        {"arcs": history[-1].structure.arcs, "beliefs": [(*arc, beliefs[arc]) for arc in beliefs]},
        columns_text([("After", *(batch.name for batch in batches)), *rows], indent=""),
    )
