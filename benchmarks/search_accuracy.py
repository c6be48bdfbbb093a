"""How close the searches come to the true network."""

from itertools import count

import dbnkit
from benchmarks.dynamic_networks import generate_rows
from benchmarks.harness import Figures
from benchmarks.standard_networks import Case

TUNED = [("alarm", 20_000), ("alarm", 1_000_000), ("hepar2", 100_000), ("andes", 20_000)]
TUNED += [("pigs", 10_000)]
UNTUNED = [("insurance", 20_000), ("hailfinder", 20_000), ("munin1", 20_000), ("link", 10_000)]
SMALL = [("discrete", "k2", 4), ("discrete", "bic", 6), ("discrete", "bde", 6)]
SMALL += [("gaussian", "bge", 6), ("mixed", "bic", 6)]
SEEDS, ROWS = 20, 5_000


def run():
    yield Figures(
        "Standard networks",
        "BIC on samples of each network. A cell has the score less the true network's, and the "
        "structural Hamming distance. bnlearn runs its tabu search.",
        [_beside_bnlearn(Case.sampled(*each)) for each in TUNED],
    )
    yield Figures(
        "Further networks",
        "As above. bnlearn refuses a constant column, as in munin1, and is not run on link.",
        [_beside_bnlearn(Case.sampled(*each)) for each in UNTUNED],
    )
    yield Figures(
        "Finding the optimum of a small network",
        f"How many of {SEEDS} seeds reach the score of `exact`, with each search's defaults. Each "
        f"problem is {ROWS:,} rows of the first random network on which hill climbing fails.",
        [_optima(*problem) for problem in SMALL],
    )


def _beside_bnlearn(case):
    results = {search: case.own(search) for search in ("hc", "tabu", "auto")}
    varied = all(column.min() < column.max() for column in case.data.columns.values())
    if varied and len(case.data.variables) < 500:
        results["bnlearn"] = case.bnlearn('tabu(data, score = "bic")')
    return {"Case": case.name} | {name: case.judged(r) for name, r in results.items() if r}


def _optima(kind, score, variables):
    for network in count():
        data = generate_rows(kind, network, variables=variables, rows=ROWS, most_parents=3).data
        optimum = _best(data, score, "exact") - 1e-6
        if _best(data, score, "hc") < optimum:
            break
    return {"Data": kind, "Variables": variables, "Score": score} | {
        search: sum(_best(data, score, search, seed) >= optimum for seed in range(SEEDS))
        for search in ("auto", "ga", "pso", "metropolis")
    }


def _best(data, score, search, seed=0):
    found = dbnkit.learn_structure(data, score=score, search=search, seed=seed, workers=1)
    return found.history.search.score
