"""The default `dbnkit learn` at ten times the usual size, and on its first run."""

import json
import tempfile
from pathlib import Path

import dbnkit
from benchmarks.dynamic_networks import STATES, generate, generate_rows, recovery
from benchmarks.harness import Figures, data_folder, first_runs, run_dbnkit

ROWS = 1_000_000
VARIABLES, WIDE_ROWS = 200, 10_000


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield Figures(
            "First run",
            "CPU seconds of the whole command on 9,000 steps of 20 variables: with an empty Numba "
            "cache, and then again.",
            [
                _first_run(folder / f"{kind}{missing}", kind, missing)
                for kind, missing in (("discrete", 0.0), ("gaussian", 0.0), ("mixed", 0.1))
            ],
        )
        yield Figures(
            "Ten times the data",
            "The whole command on one core, from a Parquet file to a saved model. The long tables "
            f"are samples of alarm, in categorical columns. The wide ones have {WIDE_ROWS:,} rows "
            f"from a random network in which each variable has {STATES} states and one or two "
            "parents. Arcs count as found in either direction.",
            [*_tenfold(folder, _long, ROWS), *_tenfold(folder, _wide, VARIABLES)],
        )


def _learning(table):
    return "learn", table, "-o", table.with_suffix(".dbn"), "--workers", 1, "--json"


def _first_run(folder, kind, missing):
    folder.mkdir()
    table = folder / "steps.parquet"
    dbnkit.to_frame(generate(kind, 1, missing=missing).data).write_parquet(table)
    first, later = first_runs(2, *_learning(table), "--sequence", "sequence")
    return {"Variables": kind, "Missing": f"{missing:.0%}", "First": first.cpu, "Later": later.cpu}


def _tenfold(folder, make, size):
    seconds = []
    for count in (size, 10 * size):
        frame, arcs = make(count)
        frame.write_parquet(table := folder / "table.parquet")
        done = run_dbnkit(*_learning(table))
        seconds.append(done.cpu)
        found, false = recovery(
            {frozenset(arc) for arc in json.loads(done.stdout)["arcs"]}, set(map(frozenset, arcs))
        )
        yield {
            "Rows": frame.height,
            "Variables": frame.width,
            "CPU seconds": done.cpu,
            "Times the smaller": done.cpu / seconds[0] if count > size else "",
            "Peak MB": done.megabytes,
            "Arcs found": f"{found:.1%}",
            "False": f"{false:.1%}",
        }


def _long(rows):
    network = dbnkit.load(data_folder() / "networks" / "alarm.bif")
    data = dbnkit.sample(network, rows, seed=1)
    return dbnkit.to_frame(data), network.arcs


def _wide(variables):
    data, arcs = generate_rows("discrete", 1, variables=variables, rows=WIDE_ROWS)
    return dbnkit.to_frame(data).select(*data.variables), arcs
