"""The thesis's §5.3.1: how its four scores recover artificial languages."""

from collections.abc import Iterator
from itertools import product

import polars as pl

from dbnkit.data.variable import WORD
from dbnkit.experiments.frame import Claim, Plot, Results, Setup, listed, mean
from dbnkit.experiments.recovery import COUNTS, THESIS_SCORES, Trial, grid, recovered
from dbnkit.learning.structure import score
from dbnkit.structure.structure import Structure

TIES = {"mdl": True, "bse": False, "perplexity": True, "modified-perplexity": False}
SPARING = {"mdl": True, "bse": True, "perplexity": False, "modified-perplexity": False}
SCARCE = 100  # Sentences.
SURPLUS = pl.col("learned") - pl.col("true")


def run(setup: Setup) -> Results:
    rows = recovered(grid(setup, trials=5), setup)
    sizes, trials = ((5, 200), 2) if setup.quick else ((5, 10, 20, 50, 100, 200, 500, 1000), 10)
    growing = recovered(
        [Trial(12, 5000, trial, words) for words, trial in product(sizes, range(trials))], setup
    )
    return Results(
        title="The scores on artificial languages",
        method=(
            f"Networks: {rows['network'].n_unique()}, of two to four variables, reconstructed from "
            f"the thesis's text, with random tables. Trials: {rows['trial'].n_unique()}. "
            "A sentence gives one case, its context and one word, so that no context is counted "
            "twice. Each score gets its exact optimum; `auto` is the default score and search. "
            "The table has the mean arcs at the largest size."
        ),
        summary=_largest(rows).group_by("score", maintain_order=True).agg(pl.mean(*COUNTS, "shd")),
        claims=[*_ties(setup), *_scarcity(rows), *_stability(rows), *_vocabulary(growing)],
        tables={"sentences": rows, "vocabulary": growing},
        plots=[
            Plot("sentences", rows, "sentences", COUNTS[1:], "score"),
            Plot("vocabulary", growing, "words", COUNTS[1:], "score"),
        ],
    )


def _largest(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(pl.col("sentences") == pl.max("sentences"))


def _ties(setup: Setup) -> Iterator[Claim]:
    data = Trial(1, 1000, 0).draw(setup.seed)[1]
    both = [Structure.from_arcs([arc]) for arc in (("a", WORD), (WORD, "a"))]
    for name, ties in TIES.items():
        # With two variables the default weights are equal, and the word is to count for more.
        settings = {"weights": {WORD: 0.75}} if name == "modified-perplexity" else {}
        one, other = (score(each, data, name, **settings).total for each in both)  # type: ignore[arg-type]
        yield Claim(
            "Table 9",
            f"Equivalent networks {'tie' if ties else 'differ'} under `{name}`.",
            (abs(one - other) < 1e-6) == ties,
            f"network 1 and its reverse differ by {abs(one - other):.6f} nats",
        )


def _scarcity(rows: pl.DataFrame) -> Iterator[Claim]:
    for name, sparing in SPARING.items():
        surplus = mean(rows.filter(pl.col("sentences") <= SCARCE), SURPLUS, score=name)
        yield Claim(
            "Table 9",
            f"With too little data `{name}` learns too {'few' if sparing else 'many'} arcs.",
            surplus < 0 if sparing else surplus > 0,
            f"{surplus:+.2f} arcs on average, up to {SCARCE} sentences",
        )
    wrong = pl.col("learned") + pl.col("true") - 2 * pl.col("kept")
    errors = {name: mean(_largest(rows), wrong, score=name) for name in THESIS_SCORES}
    yield Claim(
        "§5.3.1",
        "With enough data every score comes close to the true arcs (here: within half an arc).",
        max(errors.values()) < 0.5,
        f"arcs missing or extra at the largest size: {listed(errors)}",
    )


def _stability(rows: pl.DataFrame) -> Iterator[Claim]:
    spreads = rows.group_by("network", "sentences", "score").agg(pl.std("learned"))
    spread = {name: mean(spreads, "learned", score=name) for name in THESIS_SCORES}
    yield Claim(
        "§5.3.1",
        "Over repeated trials `mdl` and `bse` vary less than the two perplexities.",
        max(spread["mdl"], spread["bse"])
        < min(spread["perplexity"], spread["modified-perplexity"]),
        f"standard deviation of the arcs learned: {listed(spread)}",
    )


def _vocabulary(rows: pl.DataFrame) -> Iterator[Claim]:
    first, last = rows["words"][0], rows["words"][-1]
    growth = {
        name: mean(rows, "learned", score=name, words=last)
        - mean(rows, "learned", score=name, words=first)
        for name in THESIS_SCORES
    }
    yield Claim(
        "§5.3.1",
        "A larger vocabulary makes the two perplexities learn more arcs.",
        min(growth["perplexity"], growth["modified-perplexity"]) > 0,
        f"change in arcs from {first} to {last} words: {listed(growth)}",
    )
