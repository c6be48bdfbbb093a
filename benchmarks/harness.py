"""What the benchmarks share. Each is a module with `run()`, which yields `Figures`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Figures(NamedTuple):
    """A table of measurements, with how they were taken. Each row maps headings to cells."""

    title: str
    method: str
    rows: list[dict]


class Timing(NamedTuple):
    result: object
    cpu: float
    wall: float


class Process(NamedTuple):
    stdout: str
    cpu: float
    wall: float
    megabytes: float
    stderr: str


def data_folder():
    if "DBNKIT_DATA" not in os.environ:
        sys.exit("Set DBNKIT_DATA to the folder that docs/data.md describes.")
    return Path(os.environ["DBNKIT_DATA"])


def timed(work, repeats=1):
    """The fastest of several calls of `work`, in seconds."""
    timings = []
    for _ in range(repeats):
        cpu, wall = time.process_time(), time.perf_counter()
        result = work()
        timings.append(Timing(result, time.process_time() - cpu, time.perf_counter() - wall))
    return min(timings, key=lambda timing: timing.wall)


# A child inherits its parent's peak memory, so a small launcher stands between them.
_LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - start
with open(sys.argv[1], "w") as report:
    print(cpu, wall, usage.ru_maxrss, file=report)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def run_process(*command, status=0, **options):
    """Run a program, which must end with this status, measuring its time and its peak memory."""
    with tempfile.NamedTemporaryFile("r") as report:
        words = [sys.executable, "-S", "-c", _LAUNCHER, report.name, *map(str, command)]
        done = subprocess.run(words, capture_output=True, text=True, **options)
        if done.returncode != status:
            raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
        cpu, wall, kilobytes = map(float, report.read().split())
    return Process(done.stdout, cpu, wall, kilobytes / 1024, done.stderr)


def run_dbnkit(*words, **options):
    return run_process(sys.executable, "-m", "dbnkit", *words, **options)


def first_runs(count, *words, **options):
    """A command run so many times, the first of them with no compiled kernels."""
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | {"NUMBA_CACHE_DIR": cache}
        return [run_dbnkit(*words, env=settings, **options) for _ in range(count)]
