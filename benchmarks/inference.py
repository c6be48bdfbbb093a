"""Inference and EM, against hmmlearn and dynamax."""

import json
import resource
import sys
import warnings
from functools import partial
from statistics import geometric_mean

import numpy as np

import dbnkit
from benchmarks import inference_cases as cases
from benchmarks.harness import Figures, run_process, timed
from benchmarks.inference_peers import (
    OPERATIONS,
    dbnkit_operations,
    dynamax_operations,
    hmmlearn_operations,
)

SECONDS_OF_REPEATS = 0.3
SLOW_FOR_PEERS = ("The same with 8 components", "10 binary chains, 2,000 steps")


def milliseconds(work):
    """The least CPU time of as many calls as fit in a moment."""
    times = [timed(work).cpu]
    while sum(times) < SECONDS_OF_REPEATS:
        times.append(timed(work).cpu)
    return 1000 * min(times)


def against_peers():
    rows = []
    for name, make in cases.CASES.items():
        case = make(np.random.default_rng(0))
        part = case.first_tenth() if name in SLOW_FOR_PEERS else case
        share = len(part.observations) / len(case.observations)
        tools = dbnkit_operations(case), hmmlearn_operations(part), dynamax_operations(part)
        np.testing.assert_allclose(dbnkit_operations(part)[0](), tools[1][0](), rtol=1e-9)
        for operation, *works in zip(OPERATIONS, *tools, strict=True):
            works[0]()  # Loads the kernels.
            own, *peers = np.divide(list(map(milliseconds, works)), [1, share, share]).tolist()
            times = dict(zip(("dbnkit", "hmmlearn", "dynamax"), (own, *peers), strict=True))
            rows.append({"Case": name, "Operation": operation, **times, "Ratio": min(peers) / own})
    mean = {"Case": "Geometric mean", "Ratio": geometric_mean(row["Ratio"] for row in rows)}
    method = (
        "Milliseconds of CPU time on one core, in float64, through each tool's public functions. "
        "dbnkit's times include building its graph; dynamax is compiled beforehand, and hmmlearn "
        "uses scaling. Both peers run the ten chains as one of 1,024 states. For those and "
        "the mixtures, the peers' times are scaled up from a tenth of the data. The ratio is the "
        "faster peer's time over dbnkit's. dbnkit's likelihoods agree with hmmlearn's to 1e-9."
    )
    return Figures("One core", method, [*rows, mean])


def speed_up(works, repeats):
    one, two = np.min([[timed(work).wall for work in works] for _ in range(repeats)], axis=0)
    return one / two


def many_sequences(scale):
    rng = np.random.default_rng(0)
    for name, make, chain, length, count in (
        ("64 states", cases.symbols, cases.dense_chain(rng, 64), 200, 2000),
        (
            "16 states, 39-d Gaussians",
            partial(cases.vectors, components=1),
            cases.dense_chain(rng, 16),
            100,
            4000,
        ),
        (
            "16 states of 8 Gaussians",
            partial(cases.vectors, components=8),
            cases.dense_chain(rng, 16),
            100,
            2000,
        ),
        ("Left to right, 500 states", cases.symbols, cases.left_to_right(500), 1000, 64),
    ):
        yield f"{name}, {count * scale:,} sequences", make(rng, [chain], [length] * count * scale)


def two_workers():
    rows = []
    for scale, repeats in ((1, 9), (5, 3)):
        for name, case in many_sequences(scale):
            pairs = zip(dbnkit_operations(case, 1), dbnkit_operations(case, 2), strict=True)
            ratios = (speed_up(pair, repeats) for pair in pairs)
            rows.append({"Case": name, **dict(zip(OPERATIONS, ratios, strict=True))})
    method = (
        "Elapsed time with one worker, over that with two. Each is the least of nine calls made in "
        "turn, or of three in the last four rows. It includes checking the data and building the "
        "graph, which take a few milliseconds on one thread; the shortest jobs take under 0.1 s."
    )
    return Figures("Two workers", method, rows)


def sixteen_chains(rng):
    """All are parents of one Gaussian, so no chain can be treated apart from the others."""
    case = cases.vectors(rng, [cases.dense_chain(rng, 2) for _ in range(16)], [200], 1, 2)
    return case.network(), case.dataset(), case.names


def million_steps(rng):
    ring = 0.9 * np.eye(500) + 0.1 * np.roll(np.eye(500), 1, axis=1)
    case = cases.symbols(rng, [(np.full(500, 1 / 500), ring)], [1000])
    coarse = {
        "quarter": dbnkit.Deterministic(np.arange(500) // 125, parents=case.names),
        "odd": dbnkit.Deterministic(np.arange(500) % 2, parents=case.names),
    }
    network = case.network().with_distributions(coarse)
    data = dbnkit.Dataset.from_arrays({"x": np.tile(case.observations, 1000)})
    return network, data, list(coarse)


LARGE = {
    "16 binary chains (65,536 states), 200 steps": sixteen_chains,
    "A ring of 500 states, 1,000,000 steps, two variables": million_steps,
}


def smooth_large(name):
    network, data, variables = LARGE[name](np.random.default_rng(0))
    smoothing = timed(lambda: dbnkit.smooth(network, data, variables, workers=1))
    for posterior in smoothing.result.values():
        np.testing.assert_allclose(posterior.sum(axis=1), 1)
    result = sum(each.nbytes for each in smoothing.result.values()) / 2**20
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"Seconds": smoothing.cpu, "Result, MB": result, "Process beyond it, MB": peak - result}


def large():
    command = (sys.executable, "-m", "benchmarks.inference")
    rows = [{"Case": name, **json.loads(run_process(*command, name).stdout)} for name in LARGE]
    method = (
        "Exact smoothing in a new process, whose peak memory includes Python and its libraries."
    )
    return Figures("Large models and long sequences", method, rows)


def run():
    with warnings.catch_warnings(action="ignore"):
        yield two_workers()
        yield large()
        yield against_peers()


if __name__ == "__main__":
    print(json.dumps(smooth_large(sys.argv[1])))
