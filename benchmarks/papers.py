"""The papers' claims beside what dbnkit measures."""

import tempfile
from functools import partial

import dbnkit
from benchmarks.harness import Figures, data_folder, timed

ARTIFICIAL = ("metrics", "searches", "constraints", "factored")


def run():
    calls = {"text": "text", "group": "conversation", "ignore": ["prev_act", "speaker"]}
    experiments = {name: {} for name in ARTIFICIAL} | {
        "corpus": {"data": data_folder() / "switchboard" / "train.parquet", **calls},
        "digits": {"data": data_folder() / "fsdd" / "train.csv"},
    }
    seconds = {}
    for name, options in experiments.items():
        with tempfile.TemporaryDirectory() as folder:
            results, _, seconds[name] = timed(partial(dbnkit.reproduce, name, folder, **options))
        source = f" The data is `{'/'.join(options['data'].parts[-2:])}`." if options else ""
        yield Figures(
            f"`{name}`: {results.title}", results.method + source, results.summary.to_dicts()
        )
        yield Figures(
            f"`{name}`: the claims",
            "Each verdict is computed from the results.",
            [
                {
                    "Source": claim.source,
                    "Claim": claim.text,
                    "Verdict": "Confirmed" if claim.confirmed else "**Not confirmed**",
                    "Measured": claim.measured,
                }
                for claim in results.claims
            ],
        )
    seconds["the four on artificial data"] = sum(seconds[name] for name in ARTIFICIAL)
    yield Figures(
        "Time",
        "Wall-clock seconds at full size, with the tables and plots.",
        [{"Experiment": name, "Seconds": taken} for name, taken in seconds.items()],
    )
