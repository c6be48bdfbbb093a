"""The thesis's §5.3.2: the genetic algorithm against the particle swarm."""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np
import polars as pl

from dbnkit.counting.columns import Columns
from dbnkit.data.dataset import Dataset
from dbnkit.experiments.frame import Claim, Plot, Results, Setup, listed
from dbnkit.experiments.languages import NETWORKS, random_network
from dbnkit.experiments.recovery import Trial
from dbnkit.network.sampling import sample_dataset
from dbnkit.runtime.progress import listening, silent, stage
from dbnkit.scores.base import FamilyScore
from dbnkit.scores.mdl import Mdl
from dbnkit.search.base import Run, new_run, run_search
from dbnkit.search.problem import Problem
from dbnkit.search.registry import make_search
from dbnkit.structure.candidates import Graph
from dbnkit.structure.history import Checkpoint
from dbnkit.structure.structure import Structure

SEARCHES = ("ga", "pso", "auto")
SENTENCES = 10_000
_MARKS = np.unique(np.geomspace(1, 30_000, 28).astype(int))
_CLOSE = 1e-6


def run(setup: Setup) -> Results:
    seeds = range(setup.seed, setup.seed + (3 if setup.quick else 10))
    corpora = dict(_corpora(setup))
    runs, curves = [], []
    with stage("Running the searches", len(corpora)) as advance:
        for network, data in corpora.items():
            score = Mdl(Columns(data))
            optimum = _trace(score, "exact", 0, np.inf)[-1].best_score
            for search, seed in product(SEARCHES, seeds):
                trace = np.array(_trace(score, search, seed, optimum))
                label = {"network": network, "variables": len(data.variables), "search": search}
                iterations, structures, best = trace[-1]
                ending = {"iterations": int(iterations) + 1, "structures": int(structures)}
                runs.append(label | {"seed": seed, "optimal": best > optimum - _CLOSE} | ending)
                curves += [label | point for point in _curve(trace, optimum)]
            advance(1)
    rows = pl.DataFrame(runs)
    largest = pl.DataFrame(curves).filter(pl.col("variables") == pl.max("variables"))
    summary = rows.group_by("variables", "search").agg(
        pl.mean("optimal"), pl.median("iterations", "structures")
    )
    return Results(
        title="The genetic algorithm against the particle swarm",
        method=(
            f"`mdl` on {SENTENCES:,} cases of the thesis's networks and, since four variables are "
            f"soon exhausted, of larger random ones; {len(seeds)} seeds each. A run stops at the "
            "exact optimum. The table has the share of runs that reach it, and median work. "
            "`auto` is the default search. The plots are of the largest networks."
        ),
        summary=summary.sort("variables", "search"),
        claims=list(_claims(rows)),
        tables={"runs": rows},
        plots=[
            Plot(
                unit,
                largest.filter(unit=unit).rename({"work": unit}),
                unit,
                ["shortfall"],
                "search",
                log_y=True,
            )
            for unit in ("iterations", "structures")
        ],
    )


def _corpora(setup: Setup) -> Iterator[tuple[str, Dataset]]:
    for number in (15,) if setup.quick else NETWORKS:
        yield f"thesis {number}", Trial(number, SENTENCES, 0).draw(setup.seed)[1]
    for size, number in product((6,), (1,)) if setup.quick else product((6, 9), (1, 2, 3)):
        rng = np.random.default_rng([setup.seed, size, number])
        names = [f"x{index}" for index in rng.permutation(size)]
        arcs = [arc for arc in combinations(names, 2) if rng.random() < 3 / size]
        truth = random_network(
            Structure.from_arcs(arcs, sorted(names)), dict.fromkeys(names, 3), rng
        )
        yield f"random {size}.{number}", sample_dataset(truth, SENTENCES, seed=setup.seed)


def _trace(score: FamilyScore, name: str, seed: int, enough: float) -> list[Checkpoint]:
    def until_enough(problem: Problem, run: Run) -> Iterator[Graph]:
        for graph in make_search(name)(problem, run):
            yield graph
            if run.trace[-1].best_score > enough - _CLOSE:
                return

    problem = Problem(score)
    with listening(silent):
        run = run_search(until_enough, problem, new_run(problem, seed))
    if not run.finished:
        raise KeyboardInterrupt  # The search took it as its own signal to stop.
    return run.trace


def _curve(trace: np.ndarray, optimum: float) -> Iterator[dict[str, object]]:
    """How far below the optimum a run stands, in nats, after each amount of work."""
    for unit, work in (("iterations", trace[:, 0] + 1), ("structures", trace[:, 1])):
        for mark in _MARKS[work[0] <= _MARKS].tolist():
            best = trace[work.searchsorted(mark, side="right") - 1, 2]
            yield {"unit": unit, "work": mark, "shortfall": max(0.0, float(optimum - best))}


def _claims(rows: pl.DataFrame) -> Iterator[Claim]:
    small = rows.filter(pl.col("variables") <= 4, pl.col("search") != "auto")
    yield Claim(
        "§5.3.2",
        "Both searches always reach the optimum of the thesis's networks.",
        bool(small["optimal"].all()),
        f"{small['optimal'].sum()} of {len(small)} runs",
    )
    for unit, text in (
        ("iterations", "The swarm needs fewer iterations."),
        ("structures", "Neither is more efficient (here: within 25% in structures scored)."),
    ):
        # Runs differ by orders of magnitude, so the mean is geometric.
        logs = rows.group_by("search").agg(pl.col(unit).clip(1).log().mean().exp())
        work = dict(sorted(logs.rows()))
        ratio = work["pso"] / work["ga"]
        confirmed = ratio < 1 if unit == "iterations" else 0.8 <= ratio <= 1.25
        yield Claim("§5.3.3", text, confirmed, f"typical {unit} of a run: {listed(work, ',.1f')}")
