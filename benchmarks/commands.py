"""Every command and public function, on a small input and a large one."""

import sys
import tempfile
import warnings
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import dbnkit
from benchmarks import generated_corpus
from benchmarks.harness import Figures, data_folder, first_runs, run_dbnkit, run_process, timed

EXAMPLES = Path(__file__).parents[1] / "examples"
SIZES = {"small": 2_000, "large": 500_000}
CLIPS = {"small": 60, "large": 2_700}
COMMANDS = (
    "learn rows.csv -o out.dbn",
    "score rows.dbn rows.csv --score bde",
    "refine rows.csv",
    "fit rows.dbn rows.csv -o out.dbn",
    "evaluate rows.dbn rows.csv",
    "infer rows.dbn gaps.csv -o out.parquet",
    "sample rows.dbn -n {size} -o out.csv",
    "compare rows.dbn rows.dbn",
    "convert rows.dbn out.bif",
    "show rows.dbn -o out.html",
    "learn steps.csv --sequence cycle -o out.dbn",
    "compose {examples}/cycle/machine.toml -o out.dbn",
    "fit steps.dbn steps.csv --iterations 5 -o out.dbn",
    "evaluate steps.dbn steps.csv",
    "infer steps.dbn steps.csv --mode viterbi -o out.parquet",
    "learn text.csv --text text -o out.dbn",
    "evaluate text.dbn text.csv",
    "predict text.dbn w1 --top 3",
    "sample text.dbn -n 1000 -o out.csv",
    "rescore text.dbn nbest.csv -o out.csv",
    "convert text.dbn out.arpa --given language=0",
    "speech train clips.csv -o out.dbn",
    "speech decode speech.dbn clips.csv --isolated -o out.csv",
    "speech align speech.dbn clips.csv -o out.ctm",
)


def write_inputs(name):
    """Write the files that the commands name, and give their contents."""
    size, rng = SIZES[name], np.random.default_rng(0)
    child = dbnkit.load(data_folder() / "networks" / "child.bif")
    machine = dbnkit.load(EXAMPLES / "cycle" / "machine.toml")
    rows = dbnkit.to_frame(dbnkit.sample(child, size))
    steps = dbnkit.to_frame(dbnkit.sample(machine, size // 20).select(["current", "vibration"]))
    text = generated_corpus.generate(size, vocabulary=min(size // 10, 22_000))
    clips = pl.read_csv(data_folder() / "fsdd" / "train.csv").sample(CLIPS[name], seed=0)
    tables = {
        "rows": rows,
        "gaps": rows.select(
            each.scatter(rng.choice(size, size // 10), None) for each in rows.clone()
        ),
        "steps": steps,
        "text": text,
        "nbest": text.with_columns(
            id=pl.int_range(pl.len()) // 10, acoustic=-rng.random(len(text))
        ),
        "clips": clips.with_columns(audio=f"{data_folder()}/fsdd/" + pl.col("audio")),
    }
    tables["nbest"] = tables["nbest"].select("id", "text", "acoustic", language=pl.lit("0"))
    for stem, table in tables.items():
        table.write_csv(f"{stem}.csv")
    models = {
        "rows": child,
        "steps": machine,
        "text": dbnkit.learn(dbnkit.read(text, text="text")),
        "speech": dbnkit.train_speech("clips.csv"),
    }
    for stem, model in models.items():
        dbnkit.save(model, f"{stem}.dbn")
    return models


def calls(models, size):
    """The public functions that do real work, each with its data already read."""
    bn, dbn, lm, recogniser = models.values()
    rows, gaps = dbnkit.read("rows.csv"), dbnkit.read("gaps.csv")
    steps, text = dbnkit.read("steps.csv", sequence="cycle"), dbnkit.read("text.csv", text="text")
    sentences = pl.read_csv("text.csv")["text"].to_list()
    live = pl.DataFrame({"text": sentences})
    on = partial
    return {
        "read, rows": on(dbnkit.read, "rows.csv"),
        "read, steps": on(dbnkit.read, "steps.csv", sequence="cycle"),
        "read, text": on(dbnkit.read, "text.csv", text="text"),
        "to_frame, rows": on(dbnkit.to_frame, rows),
        "learn_structure, rows": on(dbnkit.learn_structure, rows),
        "learn, rows": on(dbnkit.learn, rows),
        "learn, steps": on(dbnkit.learn, steps),
        "learn, text": on(dbnkit.learn, text),
        "arc_confidence (10), rows": on(dbnkit.arc_confidence, rows, 10),
        "refine, rows": on(dbnkit.refine, dbnkit.Knowledge(), rows),
        "score, rows": on(dbnkit.score, bn, rows),
        "fit, rows": on(dbnkit.fit, bn, rows),
        "fit (5 iterations), steps": on(dbnkit.fit, dbn, steps, iterations=5),
        "evaluate, rows": on(dbnkit.evaluate, bn, rows),
        "evaluate, steps": on(dbnkit.evaluate, dbn, steps),
        "evaluate, text": on(dbnkit.evaluate, lm, text),
        "complete, gaps": on(dbnkit.complete, bn, gaps),
        "infer, gaps": on(dbnkit.infer, bn, gaps),
        **{
            f"{name}, steps": on(getattr(dbnkit, name), dbn, steps)
            for name in ("log_likelihood", "filter", "smooth", "viterbi", "forecast")
        },
        "sample, rows": on(dbnkit.sample, bn, size),
        "sample, steps": on(dbnkit.sample, dbn, size // 20),
        "sample, text": on(dbnkit.sample, lm, len(sentences)),
        "context_posteriors, text": on(dbnkit.context_posteriors, lm, live, ["language"]),
        "predict, text": on(dbnkit.predict, lm, "w1"),
        "rescore, nbest": on(dbnkit.rescore, lm, "nbest.csv"),
        "word_error, text": on(dbnkit.word_error, sentences, sentences[::-1]),
        "nearest_ngram, text": on(dbnkit.nearest_ngram, lm, {"language": "0"}),
        "save, text": on(dbnkit.save, lm, "out.dbn"),
        "load, text": on(dbnkit.load, "text.dbn"),
        "show (.html), text": on(dbnkit.show, lm, "out.html"),
        "decode_speech, clips": on(dbnkit.decode_speech, recogniser, "clips.csv", isolated=True),
        "align_speech, clips": on(dbnkit.align_speech, recogniser, "clips.csv"),
    }


def run():
    warnings.simplefilter("ignore", dbnkit.DbnkitWarning)
    commands = {
        line: {"Command": f"`{line.replace('{examples}', 'examples')}`"} for line in COMMANDS
    }
    functions = {}
    for name, size in SIZES.items():
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for title, call in calls(write_inputs(name), size).items():
                function, _, stem = title.partition(", ")
                row = functions.setdefault(title, {"Function": f"`{function}`", "Input": stem})
                row[f"{name}, s"] = seconds = timed(call, 2 if name == "small" else 1).wall
                if name == "large":
                    row["Times reading"] = seconds / timed(partial(pl.read_csv, f"{stem}.csv")).wall
            for line, row in commands.items():
                words = [word.format(size=size, examples=EXAMPLES) for word in line.split()]
                if name == "small":
                    row["First run, s"] = first_runs(1, *words)[0].wall
                    run_dbnkit(*words)
                process = run_dbnkit(*words)
                row[f"{name}, s"] = process.wall
                if name == "large":
                    row["large, MB"] = process.megabytes
    starts = {
        "`python -c pass`": partial(run_process, sys.executable, "-c", "pass"),
        "`dbnkit --version`": partial(run_dbnkit, "--version"),
        "`dbnkit --help`": partial(run_dbnkit, "--help"),
        "Importing Polars and Numba": partial(
            run_process, sys.executable, "-c", "import polars, numba"
        ),
    }
    yield Figures(
        "Starting",
        "The least wall-clock time of five runs.",
        [{"Run": run, "Seconds": min(go().wall for _ in range(5))} for run, go in starts.items()],
    )
    yield Figures(
        "Commands",
        f"Wall-clock time with start-up. Small inputs have {SIZES['small']:,} rows, steps or "
        f"words, or {CLIPS['small']} spoken digits; large ones {SIZES['large']:,}, or "
        f"{CLIPS['large']:,}. Rows come from the network child (`gaps` lacks 10% of the cells), "
        "steps from `examples/cycle`, and text from a generated language. A first run is on the "
        "small input, with no kernel compiled yet.",
        list(commands.values()),
    )
    yield Figures(
        "Functions",
        "The same inputs, in one process. The last column is the time on the large input over the "
        "time that Polars takes to read its CSV file (for speech, only the manifest).",
        list(functions.values()),
    )
