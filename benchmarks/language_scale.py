"""Language models of 8 and of 80 million words."""

import json
import tempfile
from pathlib import Path

import dbnkit
from benchmarks.generated_corpus import TRUE_ARCS, generate
from benchmarks.harness import Figures, run_dbnkit

PART, PARTS = 8_000_000, 10


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_corpora(folder)
        blank = dbnkit.Backoff(parents=["word[-1]", "word[-2]", "word[-3]"])
        dbnkit.save(dbnkit.Network({"word": blank}), folder / "4gram.toml")
        jobs = {
            "`learn`": lambda size: ["learn", f"{size}.csv", "--text", "text"],
            "`fit`, plain 4-gram": lambda size: ["fit", "4gram.toml", f"{size}.txt"],
        }
        rows = [row for job, words in jobs.items() for row in measured(job, words, folder)]
    yield Figures(
        "Ten times the text",
        "The generated corpus of [the language benchmark](language.md), and one ten times as long. "
        "Each is a whole command, from a CSV or text file to the saved model. Nearly every 4-gram "
        "of this corpus is new, so its model is larger than that of a real text.",
        rows,
    )


def write_corpora(folder):
    for sample in range(PARTS):
        part = generate(PART, sample=sample)
        for size in ("large", "small") if sample == 0 else ("large",):
            with (folder / f"{size}.csv").open("ab") as table:
                part.write_csv(table, include_header=sample == 0)
            with (folder / f"{size}.txt").open("ab") as text:
                part.select("text").write_csv(text, include_header=False)


def measured(job, words, folder):
    small = None
    for size, count in (("small", PART), ("large", PART * PARTS)):
        process = run_dbnkit(*words(size), "-o", "model.dbn", "--json", cwd=folder)
        small = small or process
        arcs = json.loads(process.stdout).get("arcs")
        yield {
            "Command": job,
            "Words": count,
            "Seconds": process.wall,
            "CPU seconds": process.cpu,
            "CPU time / 8 million's": process.cpu / small.cpu,
            "Peak MB": process.megabytes,
            "Model's MB": (folder / "model.dbn").stat().st_size / 2**20,
            "Exactly the true arcs": {*map(tuple, arcs)} == TRUE_ARCS if arcs else "",
        }
        (folder / "model.dbn").unlink()
