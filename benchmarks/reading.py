"""From files and frames to a Dataset, beside Polars reading the same bytes."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Figures, data_folder, run_process, timed
from dbnkit.data.conform import conform
from dbnkit.data.read import read

WORD_TYPES, SENTENCE_WORDS = 22_000, 10


def run():
    with tempfile.TemporaryDirectory() as scratch:
        small = data_folder() / "reference" / "alarm_5000.csv"
        rows = np.random.default_rng(0).integers(5000, size=1_000_000)
        frame = pl.read_csv(small, infer_schema=False)[rows]
        yield tables(small, frame, Path(scratch))
        yield more_rows(frame, Path(scratch))
        del frame
        corpus = sentences(8_000_000)
        yield texts(corpus, Path(scratch))
        yield more_words(corpus, Path(scratch))


def comparison(name, ours, theirs):
    mine, peer = timed(ours, repeats=3), timed(theirs, repeats=3)
    return {
        "Input": name,
        "dbnkit (s)": round(mine.wall, 3),
        "Polars (s)": round(peer.wall, 3),
        "dbnkit / Polars": round(mine.wall / peer.wall, 2),
        "The same in CPU time": round(mine.cpu / peer.cpu, 2),
    }


def tables(small, frame, folder):
    csv, parquet = folder / "large.csv", folder / "large.parquet"
    frame.write_csv(csv)
    frame.write_parquet(parquet)
    read_cells = partial(pl.read_csv, infer_schema=False)
    return Figures(
        "Tables",
        "Samples of alarm, 37 columns of labels; the best of three runs. Polars only reads the "
        "cells as text, or casts the frame to categories. dbnkit also checks the rows, finds "
        "each column's type and codes its labels.",
        [
            comparison("CSV, 5,000 rows", lambda: read(small), lambda: read_cells(small)),
            comparison("CSV, 1M rows", lambda: read(csv), lambda: read_cells(csv)),
            comparison("Parquet, 1M rows", lambda: read(parquet), lambda: pl.read_parquet(parquet)),
            comparison("Frame, 1M rows", lambda: read(frame), lambda: frame.cast(pl.Categorical)),
        ],
    )


def sentences(word_count):
    """Words with Zipf's frequencies, the common ones short."""
    rng = np.random.default_rng(0)
    ranks = np.arange(1, WORD_TYPES + 1)
    words = pl.Series("text", [f"{rank:x}{'e' * rng.integers(1, 6)}" for rank in ranks])
    drawn = words.gather(rng.choice(WORD_TYPES, word_count, p=1 / ranks / (1 / ranks).sum()))
    return drawn.reshape((-1, SENTENCE_WORDS)).arr.join(" ").to_frame()


def split_by_polars(frame):
    words = frame["text"].str.split(" ").explode()
    return words.cast(pl.Categorical(pl.Categories.random())).to_physical().to_numpy()


def texts(corpus, folder):
    plain, parquet = folder / "corpus.txt", folder / "corpus.parquet"
    corpus.write_csv(plain, include_header=False)
    corpus.write_parquet(parquet)
    known = read(plain)

    def split_lines():
        return split_by_polars(pl.read_lines(plain, name="text"))

    return Figures(
        "Text",
        f"8 million generated words of {WORD_TYPES:,} types; the best of three runs. Polars "
        "splits at single spaces and casts to categories. dbnkit splits at any ASCII whitespace, "
        "adds sentence ends and makes or applies a vocabulary.",
        [
            comparison("Plain text", lambda: read(plain), split_lines),
            comparison(
                "Parquet",
                lambda: read(parquet, text="text"),
                lambda: split_by_polars(pl.read_parquet(parquet)),
            ),
            comparison(
                "Plain text, with a model's vocabulary",
                lambda: conform(plain, known.variables, known.layout),
                split_lines,
            ),
        ],
    )


def in_a_new_process(path):
    done = run_process(sys.executable, "-c", f"import dbnkit; dbnkit.read({str(path)!r})")
    return {
        "Time (s)": round(done.wall, 1),
        "CPU time (s)": round(done.cpu, 1),
        "Peak memory (MB)": round(done.megabytes),
    }


def more_rows(frame, folder):
    path, rows = folder / "growing.parquet", []
    for copies in 1, 10:
        pl.concat([frame.lazy()] * copies).sink_parquet(path)
        rows.append({"Rows": frame.height * copies, **in_a_new_process(path)})
    method = "A new process reads a Parquet file of 37 columns of text, imports included."
    return Figures("Ten times the rows", method, rows)


def more_words(corpus, folder):
    path, rows = folder / "growing.txt", []
    for copies in 1, 10:
        pl.concat([corpus] * copies).write_csv(path, include_header=False)
        rows.append({"Words": corpus.height * SENTENCE_WORDS * copies, **in_a_new_process(path)})
    return Figures("Ten times the text", "A new process reads plain text, imports included.", rows)
