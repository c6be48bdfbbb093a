"""The `learn` and `score` commands."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import dbnkit
from dbnkit.cli.options import (
    Data,
    Ess,
    Model,
    Output,
    ScoreName,
    Seed,
    TableOptions,
    Workers,
    assignments,
    repeatable,
)
from dbnkit.cli.output import Outcome, say
from dbnkit.runtime.errors import DbnkitError, unknown_name
from dbnkit.runtime.registry import registered, setting_names
from dbnkit.scores.registry import SCORES
from dbnkit.search.registry import SEARCHES

SearchName = Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(SEARCHES)}.")]
Settings = Annotated[
    list[str] | None, repeatable("NAME=VALUE", "A setting of the score or the search.", "--set")
]


def learn(
    data: Data,
    output: Output,
    score: ScoreName = "auto",
    search: SearchName = "auto",
    lags: Annotated[
        int | None,
        Option(min=0, help="How far back a parent may lie.", show_default="up to 3; for text, 4"),
    ] = None,
    max_parents: Annotated[
        int | None, Option(min=0, help="The most parents of a variable.")
    ] = None,
    require: Annotated[list[str] | None, repeatable("ARC", 'An arc to keep, as "a -> b".')] = None,
    forbid: Annotated[
        list[str] | None, repeatable("ARC", "An arc to rule out; * is any variable.")
    ] = None,
    knowledge: Annotated[
        Path | None, Option(help="A .toml file of constraints and beliefs.")
    ] = None,
    derive: Annotated[
        list[str] | None, repeatable("NAME", "Offer the word 'classes' or a 'cache' as parents.")
    ] = None,
    hidden: Annotated[
        list[str] | None, repeatable("NAME=STATES", "A hidden variable, new at each step.")
    ] = None,
    hidden_static: Annotated[
        list[str] | None, repeatable("NAME=STATES", "A hidden variable of the whole sequence.")
    ] = None,
    ess: Ess = None,
    settings: Settings = None,
    bootstrap: Annotated[int, Option(min=0, help="Resamples, for each arc's confidence.")] = 0,
    time_limit: Annotated[
        float | None, Option(min=0, help="Stop the search after these seconds, keeping its best.")
    ] = None,
    snapshot: Annotated[
        Path | None, Option(help="Keep the search's state here; if it is there, resume.")
    ] = None,
    seed: Seed = 0,
    workers: Workers = None,
    *,
    table: TableOptions,
) -> Outcome:
    """Learn a network's structure and parameters from a table or a text."""
    from dbnkit.data.read import layout_of
    from dbnkit.data.sharding import as_data
    from dbnkit.formats.models import output_format
    from dbnkit.report.summary import data_summary, findings

    output_format(output)
    of_search = setting_names(registered("search", search, SEARCHES))
    values = _settings(settings, score, *of_search)
    dataset = as_data(data, layout_of(table), workers)
    say(data_summary(dataset))
    network = dbnkit.learn(
        dataset,
        score=score,
        search=search,
        lags=lags,
        max_parents=max_parents,
        require=require or (),
        forbid=forbid or (),
        knowledge=knowledge,
        derive=derive or (),
        hidden=_parsed(hidden),
        hidden_static=_parsed(hidden_static),
        ess=ess,
        score_settings={name: value for name, value in values.items() if name not in of_search},
        search_settings={name: value for name, value in values.items() if name in of_search},
        bootstrap=bootstrap,
        time_limit=time_limit,
        snapshot=snapshot,
        seed=seed,
        workers=workers,
    )
    dbnkit.save(network, output)
    return Outcome(_facts(network), f"{findings(network)}\n\nWrote {output}.")


def score(
    model: Model,
    data: Data,
    score: ScoreName = "auto",
    ess: Ess = None,
    settings: Settings = None,
    seed: Seed = 0,
    workers: Workers = None,
    *,
    table: TableOptions,
) -> Outcome:
    """Score a model's structure on data, in nats. Higher is better."""
    from dbnkit.formats.models import load_network
    from dbnkit.report.summary import columns_text

    network = load_network(model).with_layout(**table)
    options = {"ess": ess, "seed": seed, "workers": workers} | _settings(settings, score)
    scores = dbnkit.score(network, data, score, **options)
    rows = columns_text((name, f"{share:,.4f}") for name, share in scores.nodes.items())
    return Outcome(scores._asdict(), f"Score {scores.total:,.4f} ({score}):\n{rows}")


def _facts(network: "dbnkit.Network") -> dict[str, Any]:
    import attrs

    search, held_out = network.history.search, network.history.held_out
    assert search is not None
    return {
        "arcs": network.arcs,
        "score": search.score,
        "initial_arcs": network.structure.initial_arcs if network.structure.initial else [],
        "undecided": search.undecided,
        "confidence": [(*arc, share) for arc, share in search.confidence.items()],
        "finished": search.finished,
        "held_out": held_out and attrs.asdict(held_out),
    }


def _settings(pairs: list[str] | None, score: str, *of_search: str) -> dict[str, Any]:
    values = _parsed(pairs)
    known = {*setting_names(registered("score", score, SCORES)), *of_search} - {"seed"}
    for name in values:
        if name == "seed":
            raise DbnkitError("The seed is an option of its own. Write --seed.")
        if not known:
            raise DbnkitError(f"There is no setting '{name}': the chosen methods have none.")
        if name not in known:
            raise unknown_name("setting", name, sorted(known))
    if "prior_network" in values:
        values["prior_network"] = dbnkit.load(str(values["prior_network"]))
    return values


def _parsed(pairs: list[str] | None) -> dict[str, Any]:
    """Values are written as in TOML, but text needs no quotes."""
    values: dict[str, Any] = assignments(pairs)
    for name, text in values.items():
        try:
            values[name] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            continue
    return values
