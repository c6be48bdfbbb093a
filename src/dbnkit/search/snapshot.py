"""The file from which a stopped search resumes."""

import hashlib
import json
from pathlib import Path
from typing import Any

from dbnkit.data.shards import Data
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.files import PathLike, replacing, writable_file
from dbnkit.runtime.progress import tell
from dbnkit.search.base import Run
from dbnkit.structure.history import Checkpoint

VERSION = 1


class Snapshot:
    """The runs of one job, by name, as JSON. It belongs to one dataset and one set of options."""

    def __init__(self, path: PathLike, data: Data, options: object) -> None:
        self.path = writable_file(path)
        self.job = _digest(f"{data.digest()} {options!r}")
        self.runs: dict[str, Any] = self._read(self.path) if self.path.exists() else {}

    def restore(self, name: str, run: Run) -> None:
        if saved := self.runs.get(name):
            run.best = tuple(map(tuple, saved["best"]))
            run.rng.bit_generator.state = saved["rng"]
            run.memory, run.finished = saved["memory"], saved["finished"]
            run.confidence = {(parent, child): p for parent, child, p in saved["confidence"]}
            run.trace = [Checkpoint(*checkpoint) for checkpoint in saved["trace"]]

    def save(self, name: str, run: Run) -> None:
        self.runs[name] = {
            "best": run.best,
            "rng": run.rng.bit_generator.state,
            "memory": run.memory,
            "finished": run.finished,
            "confidence": [(*arc, p) for arc, p in run.confidence.items()],
            "trace": run.trace,
        }
        runs = json.dumps(self.runs, default=lambda array: array.tolist())
        header = json.dumps({"dbnkit snapshot": VERSION, "job": self.job, "sha256": _digest(runs)})
        with replacing(self.path) as draft:
            draft.write_text(f"{header}\n{runs}", encoding="ascii")

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            first_line, _, runs = path.read_text(encoding="ascii").partition("\n")
            header = json.loads(first_line)
            job = header["job"]
            sound = header["dbnkit snapshot"] == VERSION and header["sha256"] == _digest(runs)
        except (ValueError, KeyError, TypeError, RecursionError):
            sound = False
        if not sound:
            raise DbnkitError(f"{path} is not a snapshot, or is damaged. Name another file.")
        if job != self.job:
            raise DbnkitError(
                f"The snapshot {path} is of a search with other data or options. "
                "Give the same ones, or name another file."
            )
        tell(f"Resuming from {path}.")
        return dict(json.loads(runs))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
