"""Zweig and Russell's Figure 6: several binary chains against one chain of as many states."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from dbnkit.data.dataset import Dataset
from dbnkit.distributions.table import Table
from dbnkit.experiments.frame import Claim, Plot, Results, Setup, listed
from dbnkit.inference.queries import log_likelihood
from dbnkit.learning.fit import fit
from dbnkit.learning.learn import learn_network
from dbnkit.network.network import Network
from dbnkit.network.sampling import sample_dataset
from dbnkit.runtime.progress import listening, silent, stage

SYMBOL = "symbol"
LENGTH = 50
TEST_SEQUENCES = 100
# A few imaginary cases keep a symbol that training missed from making the test set impossible.
FITTING = {"ess": 1.0, "iterations": 60, "tolerance": 1e-4, "restarts": 2, "workers": 1}


def run(setup: Setup) -> Results:
    chain_counts = range(1, 4 if setup.quick else 6)
    sizes = (100, 1_000) if setup.quick else (100, 300, 1_000, 3_000, 10_000)
    trials = range(1 if setup.quick else 5)
    measured: list[dict[str, object]] = []
    with stage("Fitting the chains", len(chain_counts) * len(trials)) as advance, listening(silent):
        for chains, trial in product(chain_counts, trials):
            measured += _trial(chains, sizes, np.random.default_rng([setup.seed, chains, trial]))
            advance(1)
    rows = pl.DataFrame(measured)
    totals = rows.group_by("chains", "steps", "model").agg(pl.sum("log_likelihood", "seconds"))
    wide = totals.pivot("model", index=["chains", "steps"]).sort("chains", "steps")
    summary = wide.select(
        "chains",
        "steps",
        likelihood_ratio=pl.col("log_likelihood_factored") / pl.col("log_likelihood_flat"),
        default_ratio=pl.col("log_likelihood_factored") / pl.col("log_likelihood_default"),
        time_ratio=pl.col("seconds_factored") / pl.col("seconds_flat"),
    )
    by_chains = summary.with_columns(pl.col("chains").cast(pl.String))
    return Results(
        title="Factored against flat state",
        method=(
            f"P binary chains jointly emit a symbol. Random networks for each P: {len(trials)}. EM "
            "fits the true structure (factored) and one chain with as many states (flat). "
            "`likelihood_ratio` is the factored model's test log-likelihood over the flat one's, "
            "so below 1 the flat one is worse; `time_ratio` is the same for the time to fit. In "
            "`default_ratio` the rival is what the default score and search learn from the "
            "symbols alone, told of no hidden variable."
        ),
        summary=summary,
        claims=list(_claims(summary)),
        tables={"fits": rows},
        plots=[Plot("ratios", by_chains, "steps", summary.columns[2:], "chains")],
    )


def _trial(
    chains: int, sizes: tuple[int, ...], rng: np.random.Generator
) -> Iterator[dict[str, object]]:
    truth, seed = _random_chains(chains, rng), int(rng.integers(2**31))

    def symbols(sequences: int, draw: int) -> Dataset:
        return sample_dataset(truth, sequences, length=LENGTH, seed=seed + draw).select([SYMBOL])

    learners: dict[str, Callable[[Dataset], Network]] = {
        "factored": partial(fit, _blank(chains, 2), seed=seed, **FITTING),  # type: ignore[arg-type]
        "flat": partial(fit, _blank(1, 2**chains), seed=seed, **FITTING),  # type: ignore[arg-type]
        "default": partial(learn_network, seed=seed, workers=1),
    }
    test = symbols(TEST_SEQUENCES, 0)
    for learn in learners.values():
        learn(symbols(2, 0))  # Compiling is no part of the time to fit.
    for steps, (model, learn) in product(sizes, learners.items()):
        train = symbols(steps // LENGTH, steps)
        started = time.thread_time()
        network = learn(train)
        yield {
            "chains": chains,
            "steps": steps,
            "model": model,
            "seconds": time.thread_time() - started,
            "log_likelihood": log_likelihood(network, test, workers=1),
        }


def _random_chains(count: int, rng: np.random.Generator) -> Network:
    """The paper does not say how it drew its tables. Peaked rows leave something to learn."""
    names = [f"chain{number}" for number in range(count)]
    chains = {
        name: Table(
            rng.dirichlet([0.5, 0.5], 2) * 0.9 + 0.05, parents=[f"{name}[-1]"], initial=[0.5, 0.5]
        )
        for name in names
    }
    emission = rng.dirichlet(np.full(2**count, 2.0**-count), (2,) * count)
    return Network({**chains, SYMBOL: Table(emission, parents=names)})


def _blank(count: int, states: int) -> Network:
    names = [f"chain{number}" for number in range(count)]
    chains = {name: Table(parents=[f"{name}[-1]"], states=states) for name in names}
    return Network({**chains, SYMBOL: Table(parents=names, states=states**count)})


def _claims(summary: pl.DataFrame) -> Iterator[Claim]:
    def by_chains(rows: pl.DataFrame, column: str) -> dict[str, float]:
        means = rows.group_by("chains", maintain_order=True).agg(pl.mean(column))
        return {f"P = {chains}": value for chains, value in means.rows()}

    single = summary.filter(chains=1)["likelihood_ratio"].to_numpy()
    yield Claim(
        "Figure 6",
        "With one chain the two representations are the same.",
        bool(np.allclose(single, 1)),
        f"ratios from {single.min():.3f} to {single.max():.3f}",
    )
    ratios = by_chains(summary, "likelihood_ratio")
    yield Claim(
        "Figure 6",
        "The more chains, the further the flat model falls behind.",
        bool((np.diff(list(ratios.values())) < 0).all()),
        f"mean likelihood ratio with {listed(ratios, '.3f')}",
    )
    needed = {
        f"P = {chains}": _steps_to_catch_up(rows)
        for (chains,), rows in summary.group_by("chains", maintain_order=True)
    }
    steps = list(needed.values())
    yield Claim(
        "Figure 6",
        "With more chains the flat model needs ever more data to come within 1% of the other.",
        steps == sorted(steps) and steps[-1] >= 2 ** (len(steps) - 1) * steps[0],
        f"steps needed (inf: more than were tried) with {listed(needed, ',.0f')}",
    )
    times = by_chains(summary, "time_ratio")
    yield Claim(
        "§5",
        "The factored model is also quicker to fit, the more so with more chains.",
        list(times.values())[-1] < min(1, *list(times.values())[:-1]),
        f"mean time ratio with {listed(times)}",
    )


def _steps_to_catch_up(rows: pl.DataFrame) -> float:
    """The training size from which the flat model stays within 1% of the factored one."""
    behind = rows.filter(pl.col("likelihood_ratio") < 0.99)["steps"].to_list()
    return float(min((s for s in rows["steps"] if s > max(behind, default=0)), default=np.inf))
