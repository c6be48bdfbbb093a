"""The thesis's §5.4: the same languages under its constraints, and three bigram languages."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from dbnkit.data.variable import WORD
from dbnkit.experiments.frame import Claim, Plot, Results, Setup, listed, mean
from dbnkit.experiments.languages import bigram_language
from dbnkit.experiments.recovery import COUNTS, THESIS_SCORES, arc_counts, grid, recovered
from dbnkit.network.sampling import sample_dataset
from dbnkit.structure.knowledge import Knowledge

BIGRAM_NETWORKS = (2, 3, 4)


def run(setup: Setup) -> Results:
    trials = grid(setup, trials=3)
    free = recovered(trials, setup).with_columns(constrained=False)
    bound = recovered(trials, setup, Knowledge(word=WORD)).with_columns(constrained=True)
    sentences = 2000 if setup.quick else 20_000
    bigrams = pl.DataFrame(_bigram_rows(sentences, setup))
    rows = pl.concat([free, bound])
    share = (pl.sum("directed") / pl.sum("kept")).alias("share rightly directed")
    shares = rows.group_by("score", "constrained", maintain_order=True).agg(share)
    return Results(
        title="Constraints on artificial languages",
        method=(
            "The languages of the experiment `metrics`, with and without the constraint that the "
            f"word is no parent of its context. Then {sentences:,} sentences of bigram versions "
            "of networks 2, 3 and 4, searched by `ga`. A context is one static "
            "variable, counted once a sentence. `auto` is the default score and search."
        ),
        summary=shares,
        claims=[*_directions(shares), *_bigram_claims(bigrams)],
        tables={"sentences": rows, "bigrams": bigrams},
        plots=[
            Plot("constrained", bound, "sentences", COUNTS[1:], "score"),
            Plot("bigrams", bigrams, "network", COUNTS[1:], "score", log_x=False),
        ],
    )


def _bigram_rows(sentences: int, setup: Setup) -> Iterator[dict[str, object]]:
    for number in BIGRAM_NETWORKS:
        truth = bigram_language(number, np.random.default_rng([setup.seed, number]))
        data = sample_dataset(truth, sentences, seed=setup.seed)
        for row in arc_counts(truth, data, "ga", lags=1, seed=setup.seed):
            yield {"network": f"bigram {number}", **row}


def _directions(shares: pl.DataFrame) -> Iterator[Claim]:
    column = shares.columns[-1]
    gains = {
        name: mean(shares, column, score=name, constrained=True)
        - mean(shares, column, score=name, constrained=False)
        for name in THESIS_SCORES
    }
    measured = f"change in the share of kept arcs that point the right way: {listed(gains, '+.2f')}"
    yield Claim(
        "§5.4.3", "The constraints improve the directions.", min(gains.values()) > 0, measured
    )
    least = min(gains, key=gains.__getitem__)
    yield Claim(
        "§5.4.3", "They improve those of `bse` least.", least == "bse", f"`{least}` gains least"
    )


def _bigram_claims(rows: pl.DataFrame) -> Iterator[Claim]:
    def total(name: str, column: str | pl.Expr) -> int:
        return int(rows.filter(score=name).select(column).sum().item())

    true, kept = total("mdl", "true"), total("mdl", "kept")
    yield Claim(
        "§5.4.2",
        "`mdl` finds every arc of the bigram languages.",
        kept == true,
        f"{kept} of {true}; the defaults find {total('auto', 'kept')}",
    )
    linked = total("bse", pl.col("arcs").str.contains(f"{WORD}[-1] -> {WORD}", literal=True))
    yield Claim(
        "§5.4.2",
        "`bse` leaves out the arc from the previous word.",
        linked == 0,
        f"it has that arc in {linked} of {len(BIGRAM_NETWORKS)} languages",
    )
    for name in ("perplexity", "modified-perplexity"):
        larger = total(name, pl.col("learned") > pl.col("true"))
        yield Claim(
            "§5.4.2",
            f"`{name}` always learns more arcs than there are.",
            larger == len(BIGRAM_NETWORKS),
            f"in {larger} of {len(BIGRAM_NETWORKS)} languages",
        )
