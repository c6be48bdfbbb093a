"""Structure learning, beside PyBNesian and pyAgrum's ktbn."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import dbnkit
from benchmarks.dynamic_networks import LAGS, generate, recovery
from benchmarks.harness import Figures, timed
from benchmarks.standard_networks import Case, Result

LARGE = [("alarm", 1_000_000), ("hepar2", 100_000), ("andes", 20_000), ("pigs", 10_000)]
TINY = [("asia", 200), ("sachs", 200)]
SMALL = [("asia", 1_000), ("sachs", 1_000), ("child", 2_000), ("alarm", 5_000), ("alarm", 20_000)]
DYNAMIC_SEEDS = (1, 2, 3)


def run():
    for search in ("hc", "auto"):  # Loading the kernels is not timed.
        Case.sampled(*SMALL[0]).own(search)
    compared = [_beside_pybnesian(Case.sampled(name, rows)) for name, rows in TINY + SMALL + LARGE]
    yield Figures(
        "Standard networks",
        "BIC on samples of each network, in CPU seconds on one core. Both tools start from the "
        "same pandas frame of categories. A cell has the time, the score less the true network's, "
        "and the structural Hamming distance. PyBNesian climbs hills. The results of bnlearn are "
        "in [search_accuracy.md](search_accuracy.md).",
        [from_frame for from_frame, _ in compared],
    )
    yield Figures(
        "Hill climbing alone",
        "The same without reading the frame: dbnkit is given a Dataset, and PyBNesian an Arrow "
        "batch. About half a millisecond of dbnkit's time is Python, however small the table.",
        [alone for _, alone in compared],
    )
    yield Figures(
        "Dynamic networks",
        f"The defaults on {len(DYNAMIC_SEEDS)} generated networks of 20 variables, three of them "
        "static, with two lags and 300 sequences of 10 to 50 steps. A cell has the mean CPU time, "
        "the share of the true arcs found, and the share of found arcs that are false. ktbn climbs "
        "hills with BIC, is told the order and the static variables, and takes only discrete data.",
        [
            _dynamic(kind, missing)
            for kind in ("discrete", "gaussian", "mixed")
            for missing in (0.0, 0.1)
        ],
    )


def _beside_pybnesian(case):
    import pandas as pd
    import pyarrow as pa
    import pybnesian

    frame = pd.DataFrame(
        {
            column: pd.Categorical.from_codes(case.data.columns[column], variable.labels)
            for column, variable in case.data.variables.items()
        }
    )
    repeats = 20 if len(frame) <= 5_000 else 3

    def peer(data):
        climb = partial(pybnesian.hc, bn_type=pybnesian.DiscreteBNType(), operators=["arcs"])
        timing = timed(lambda: climb(data, score="bic"), repeats if len(frame) <= 5_000 else 1)
        return Result(timing.result.arcs(), timing.cpu)

    own = {"hc": case.own("hc", repeats, frame), "auto": case.own("auto", 1, frame)}
    results = own | {"PyBNesian": peer(frame)}
    from_frame = (
        {"Case": case.name}
        | {name: f"{each.seconds:.3g}; {case.judged(each)}" for name, each in results.items()}
        | {f"PyBNesian / {name}": results["PyBNesian"].seconds / own[name].seconds for name in own}
    )
    ours, theirs = case.own("hc", repeats).seconds, peer(pa.RecordBatch.from_pandas(frame)).seconds
    return from_frame, {
        "Case": case.name,
        "hc": ours,
        "PyBNesian": theirs,
        "PyBNesian / hc": theirs / ours,
    }


def _dynamic(kind, missing):
    told = partial(_dbnkit_arcs, score="bic", search="hc", lags=LAGS)
    learners = {"Defaults": _dbnkit_arcs}
    if kind == "discrete":
        learners |= {"hc, told the lags": told, "ktbn": _ktbn_arcs}
    row = {"Variables": kind, "Missing": f"{missing:.0%}"}
    for name, learn in learners.items():
        trials = []
        for seed in DYNAMIC_SEEDS:
            data, arcs = generate(kind, seed, missing=missing)
            timing = learn(data)
            trials.append((timing.cpu, *recovery(timing.result, arcs)))
        row[name] = "{:.2f}; {:.1%}; {:.1%}".format(*np.mean(trials, axis=0))
    return row


def _dbnkit_arcs(data, **options):
    return timed(lambda: dbnkit.learn_structure(data, workers=1, **options).arcs)


def _ktbn_arcs(data):
    from pyagrum import ktbn

    ktbn.setNumberOfThreads(1)
    static = {name for name, variable in data.variables.items() if variable.static}
    schema = ktbn.BayesNet()
    for name, variable in data.variables.items():
        schema.add(name, variable.size)

    def learn(folder):
        learner = ktbn.KTBNLearner(
            folder, "s", data.sequence_count, LAGS + 1, schema, static, ["?"], True
        )
        model = learner.useScoreBIC().useGreedyHillClimbing().useSmoothingPrior(1e-3).learnKTBN()
        return {
            (parent if parent in static or step == LAGS else f"{parent}[-{LAGS - step}]", child)
            for (parent, step), (child, child_step) in model.arcs()
            if child in static or child_step == LAGS
        }

    with tempfile.TemporaryDirectory() as folder:
        for number, (_, steps) in enumerate(dbnkit.to_frame(data).group_by("sequence"), start=1):
            steps.select(*data.variables).write_csv(Path(folder) / f"s{number}.csv", null_value="?")
        return timed(partial(learn, folder))
