"""Samples of the standard networks, how a result on one is judged, and bnlearn as a peer."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import dbnkit
from benchmarks.harness import data_folder, timed

# A partly directed result lists an undirected edge both ways.
_SCRIPT = """
library(bnlearn)
data <- read.csv(commandArgs(TRUE)[1], check.names = FALSE, na.strings = "", colClasses = {kinds})
seconds <- system.time(found <- suppressWarnings({call}))[["user.self"]]
cat(seconds, t(arcs(found)), sep = "\\n")
"""


class Result(NamedTuple):
    arcs: list
    seconds: float


class Case(NamedTuple):
    name: str
    network: object
    data: dbnkit.Dataset

    @classmethod
    def sampled(cls, name, rows):
        network = dbnkit.load(data_folder() / "networks" / f"{name}.bif")
        return cls(f"{name}, {rows:,} rows", network, dbnkit.sample(network, rows, seed=1))

    def own(self, search, repeats=1, frame=None):
        data = self.data if frame is None else frame
        options = {"score": "bic", "search": search, "workers": 1}
        timing = timed(lambda: dbnkit.learn_structure(data, **options), repeats)
        return Result(timing.result.arcs, timing.cpu)

    def bnlearn(self, call):
        """What an R expression of `data` finds; None if R or bnlearn is not installed."""
        if not shutil.which("Rscript"):
            return None
        with tempfile.TemporaryDirectory() as folder:
            variables = self.data.variables
            dbnkit.to_frame(self.data).select(*variables).write_csv(table := Path(folder) / "t.csv")
            kinds = '"factor"' if next(iter(variables.values())).discrete else '"numeric"'
            (script := Path(folder) / "learn.R").write_text(_SCRIPT.format(kinds=kinds, call=call))
            done = subprocess.run(["Rscript", script, table], capture_output=True, text=True)
        if "no package called" in done.stderr:
            return None
        if done.returncode:
            raise RuntimeError(done.stderr)
        seconds, *ends = done.stdout.split()
        return Result(list(zip(ends[::2], ends[1::2], strict=True)), float(seconds))

    def structure(self, result):
        return dbnkit.Structure.from_arcs(result.arcs, self.data.variables)

    def judged(self, result):
        """The BIC less the true network's, and the structural Hamming distance."""
        found, true = self.structure(result), self.network
        own, best = (dbnkit.score(each, self.data, "bic").total for each in (found, true))
        return f"{round(own - best):+}; {dbnkit.compare(true, found).shd}"
