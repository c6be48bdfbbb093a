"""Structure learning, beside PyBNesian, bnlearn (if Rscript has it) and pyAgrum's ktbn."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import dbnkit
from benchmarks.dynamic_networks import LAGS, generate, recovery
from benchmarks.harness import Figures, data_folder, timed

LARGE = [("alarm", 1_000_000), ("hepar2", 100_000), ("andes", 20_000), ("pigs", 10_000)]
SMALL = [("asia", 1_000), ("sachs", 1_000), ("child", 2_000), ("alarm", 5_000), ("alarm", 20_000)]
UNTUNED = [("insurance", 20_000), ("hailfinder", 20_000), ("munin1", 20_000), ("link", 10_000)]
DYNAMIC_SEEDS = (1, 2, 3)

BNLEARN = """
library(bnlearn)
data <- read.csv(commandArgs(TRUE)[1], colClasses = "factor", check.names = FALSE, na.strings = "")
seconds <- system.time(found <- tabu(data, score = "bic"))[["user.self"]]
cat(seconds, t(arcs(found)), sep = "\\n")
"""


def run():
    yield Figures(
        "Standard networks",
        "BIC on samples of each network, in CPU seconds on one core. A cell has the time, the "
        "score less the true network's, and the structural Hamming distance. PyBNesian climbs "
        "hills; bnlearn runs its tabu search, on the cases that take it less than a minute.",
        [_beside_peers(name, rows) for name, rows in SMALL + LARGE],
    )
    yield Figures(
        "Networks that played no part in choosing the search's settings",
        "As above.",
        [_own_searches(*_case(name, rows), name)[0] for name, rows in UNTUNED],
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


def _case(name, rows):
    network = dbnkit.load(data_folder() / "networks" / f"{name}.bif")
    return network, dbnkit.sample(network, rows, seed=1)


def _cell(network, data, arcs, seconds):
    found = dbnkit.Structure.from_arcs(arcs, network)
    lead = dbnkit.score(found, data, "bic").total - dbnkit.score(network, data, "bic").total
    return f"{seconds:.3g}; {round(lead):+}; {dbnkit.compare(network, found).shd}"


def _own_searches(network, data, name):
    row, seconds = {"Case": f"{name}, {data.step_count:,} rows"}, {}
    for search, repeats in (("hc", 3), ("auto", 1)):
        learn = partial(dbnkit.learn_structure, data, score="bic", search=search, workers=1)
        timing = timed(learn, repeats)
        row[search], seconds[search] = (
            _cell(network, data, timing.result.arcs, timing.cpu),
            timing.cpu,
        )
    return row, seconds


def _beside_peers(name, rows):
    import pandas as pd
    import pybnesian

    network, data = _case(name, rows)
    row, seconds = _own_searches(network, data, name)
    frame = pd.DataFrame(
        {
            column: pd.Categorical.from_codes(data.columns[column], variable.labels)
            for column, variable in data.variables.items()
        }
    )
    climb = partial(
        pybnesian.hc, frame, pybnesian.DiscreteBNType(), score="bic", operators=["arcs"]
    )
    peer = timed(climb, repeats=3 if rows < 5_000 else 1)
    row["PyBNesian"] = _cell(network, data, peer.result.arcs(), peer.cpu)
    found = _bnlearn(frame) if frame.size < 10_000_000 and frame.shape[1] < 300 else None
    row["bnlearn"] = _cell(network, data, *found) if found else ""
    return row | {
        f"PyBNesian / {search}": f"{peer.cpu / own:.2g}" for search, own in seconds.items()
    }


def _bnlearn(frame):
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(table := Path(folder) / "data.csv", index=False)
        (script := Path(folder) / "learn.R").write_text(BNLEARN)
        done = subprocess.run(["Rscript", script, table], capture_output=True, text=True)
    if done.returncode:
        return None
    seconds, *ends = done.stdout.split()
    return list(zip(ends[::2], ends[1::2], strict=True)), float(seconds)


def _dynamic(kind, missing):
    learners = {"dbnkit": _dbnkit_arcs} | ({"ktbn": _ktbn_arcs} if kind == "discrete" else {})
    row = {"Variables": kind, "Missing": f"{missing:.0%}", "dbnkit": "", "ktbn": ""}
    for name, learn in learners.items():
        trials = []
        for seed in DYNAMIC_SEEDS:
            data, arcs = generate(kind, seed, missing=missing)
            timing = learn(data)
            trials.append((timing.cpu, *recovery(timing.result, arcs)))
        row[name] = "{:.2f}; {:.1%}; {:.1%}".format(*np.mean(trials, axis=0))
    return row


def _dbnkit_arcs(data):
    return timed(lambda: dbnkit.learn_structure(data, workers=1).arcs)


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
