"""Refusing a job that is past a limit."""

import tempfile
from contextlib import chdir

from benchmarks.harness import Figures, run_dbnkit
from tests.past_limits import CASES


def run():
    rows = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            command, cause = case()
            process = run_dbnkit(*command.split(), status=2)
        if cause not in process.stderr:
            raise RuntimeError(f"{command} was refused for another cause:\n{process.stderr}")
        limit = case.__name__.replace("_", " ")
        rows.append({"Limit": limit, "Seconds": process.wall, "Peak MB": process.megabytes})
    yield Figures(
        "Time and memory until the refusal",
        "One command for each limit, from `tests/past_limits.py`, start-up included.",
        rows,
    )
