"""The thesis's §5.5: three trials of MDL and the genetic algorithm on a real corpus."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from dbnkit.data.dataset import Dataset
from dbnkit.data.read import read
from dbnkit.data.variable import WORD
from dbnkit.experiments.frame import Claim, Plot, Results, Setup, listed
from dbnkit.language.evaluation import evaluate_text
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.progress import listening, silent, stage
from dbnkit.structure.equivalence import compare
from dbnkit.structure.knowledge import Knowledge
from dbnkit.structure.structure import Structure
from dbnkit.verbs.learn import learn

_THESIS = {"score": "mdl", "search": "ga", "search_settings": {"restarts": 2}, "lags": 1}
MODELS: Mapping[str, Mapping[str, Any]] = {
    "trial 1": _THESIS,
    "trial 2": _THESIS | {"knowledge": Knowledge(ngram=2)},
    "trial 3": _THESIS | {"knowledge": Knowledge(ngram=2, word_needs_context=True)},
    "bigram": {"score": "mdl", "lags": 1, "require": f"{WORD}[-1] -> {WORD}", "forbid": "* -> *"},
    "mdl-local": {"score": "mdl-local", "search": "hc", "lags": 1},
    "default, one lag": {"lags": 1},
    "default": {},
}
THESIS_FALL = 179.427 / 43.0703
QUICK_WORDS = 30_000


def run(setup: Setup) -> Results:
    data = read(setup.needed_data("a corpus of sentences and their contexts"), **setup.table)
    if data.layout.shape != "sentences" or not any(v.static for v in data.variables.values()):
        raise DbnkitError(
            f"{data.source} must have sentences and at least one column of context. "
            "Name the column of sentences with --text."
        )
    training, test = _split(data, setup)
    networks, rows = {}, []
    with stage("Learning language models", len(MODELS)) as advance:
        for name, options in MODELS.items():
            with listening(silent):
                networks[name] = learn(training, seed=setup.seed, workers=setup.workers, **options)
                perplexity = evaluate_text(networks[name], test, setup.workers).perplexity
            parents = ", ".join(map(str, networks[name][WORD].parents)) or "none"
            rows.append({"model": name, "parents of the word": parents, "perplexity": perplexity})
            advance(1)
    table = pl.DataFrame(rows)
    arcs = [(name, *arc) for name, network in networks.items() for arc in network.arcs]
    return Results(
        title="Language models of a real corpus",
        method=(
            f"Learned from {training.step_count:,} tokens and tested on {test.step_count:,}, with "
            f"one vocabulary of {data.variables[WORD].size:,}. Trial 1 is `mdl` with `ga`; trial 2 "
            "must contain the bigram; in trial 3 the word must have a context as a parent too. "
            "Perplexity is per word, given the context. The word's distribution is a smoothed "
            "back-off, but under `mdl-local` its tree."
        ),
        summary=table,
        claims=list(_claims(networks, dict(table.select("model", "perplexity").rows()))),
        tables={
            "models": table,
            "arcs": pl.DataFrame(arcs, ["model", "parent", "child"], orient="row"),
        },
        plots=[
            Plot(
                "perplexity",
                table.with_columns(data=pl.lit("test")),
                "model",
                ["perplexity"],
                "data",
                log_x=False,
            )
        ],
    )


def _split(data: Dataset, setup: Setup) -> tuple[Dataset, Dataset]:
    """A tenth of the groups, or else of the sentences, is the test."""
    units = np.arange(data.sequence_count) if data.groups is None else data.groups
    if units[-1] < 1:
        raise DbnkitError(f"{data.source} is too small: some sentences or groups must be held out.")
    count = used = int(units[-1]) + 1
    if setup.quick:
        used = min(count, max(10, count * QUICK_WORDS // data.step_count))
    places = np.random.default_rng(setup.seed).permutation(count)[units]
    tested = places < max(1, used // 10)
    return data.take(np.flatnonzero(~tested & (places < used))), data.take(np.flatnonzero(tested))


def _claims(networks: Mapping[str, Network], perplexity: Mapping[str, float]) -> Iterator[Claim]:
    def parents(model: str, *, lagged: bool) -> int:
        return sum(bool(node.lag) == lagged for node in networks[model][WORD].parents)

    found = len(networks["trial 1"][WORD].parents)
    yield Claim("§5.5.2", "Unforced, `mdl` gives the word no parent.", not found, f"it has {found}")
    for model, text, expected in (
        ("trial 2", "Given the bigram, `mdl` still gives the word no context.", 0),
        ("trial 3", "Made to give the word a context, it gives just one.", 1),
    ):
        found = parents(model, lagged=False)
        yield Claim("§5.5.2", text, found == expected, f"it has {found}")
    distance = compare(*(_contexts(networks[model]) for model in ("trial 1", "trial 2"))).shd
    text = "The first two trials join the contexts in equivalent ways."
    yield Claim("§5.5.2", text, not distance, f"their distance is {distance}")
    fall = perplexity["bigram"] / perplexity["trial 3"]
    both = listed({model: perplexity[model] for model in ("trial 3", "bigram")})
    yield Claim("§5.5.2", "The third model predicts better than a plain bigram.", fall > 1, both)
    text = f"It divides the perplexity by about {THESIS_FALL:.1f} (here: by at least half of that)."
    yield Claim("§5.5.2", text, fall > THESIS_FALL / 2, f"by {fall:.2f}")
    found = parents("mdl-local", lagged=True)
    text = "Local structure lets MDL find the previous word unforced."
    measured = listed({model: perplexity[model] for model in ("mdl-local", "trial 1")})
    yield Claim(
        "§6.2", text, found > 0, f"it {'does' if found else 'does not'}; perplexity {measured}"
    )


def _contexts(network: Network) -> Structure:
    return Structure({name: network[name].parents for name in network if network[name].static})
