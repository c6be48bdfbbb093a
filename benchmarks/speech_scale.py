"""Speech: one hour of audio and ten."""

import math
import tempfile
from pathlib import Path

import polars as pl
import soundfile

from benchmarks.harness import Figures, data_folder, run_dbnkit

HOURS = (1, 10)


def manifest_of(hours, folder):
    """AN4's training part over and over, each time under new names."""
    an4 = data_folder().resolve() / "an4"
    rows = pl.read_csv(an4 / "train.csv").with_columns(audio=f"{an4}/" + pl.col("audio"))
    seconds = [soundfile.info(path).duration for path in rows["audio"]]
    rounds = math.ceil(3600 * hours / sum(seconds))
    copies = pl.concat(rows.with_columns(pl.col("id", "speaker") + f"-{n}") for n in range(rounds))
    copies.filter(pl.Series(seconds * rounds).cum_sum() <= 3600 * hours).write_csv(folder / "m.csv")
    return folder / "m.csv"


def run():
    an4, runs = data_folder().resolve() / "an4", {"train": [], "decode": [], "align": []}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for hours in (0.05, *HOURS):  # The first run compiles.
            manifest = manifest_of(hours, folder)
            model = f"{min(hours, HOURS[0])}.dbn"
            jobs = {
                "train": [manifest, "--lexicon", an4 / "lexicon.txt", "-o", f"{hours}.dbn"],
                "decode": [model, manifest, "--lm", an4 / "bigram.arpa", "-o", "heard.csv"],
                "align": [model, manifest, "-o", "words.ctm"],
            }
            for job, words in jobs.items():
                runs[job].append(run_dbnkit("speech", job, *words, "--workers", 1, cwd=folder))
    yield Figures(
        "The default network",
        "CPU seconds and peak memory of each command, on one thread. The audio is AN4's training "
        "part, repeated under new speakers' names. Both sizes are decoded and aligned with the "
        "model of one hour.",
        [
            {
                "Command": job,
                "1 hour, s": short.cpu,
                "10 hours, s": long.cpu,
                "Ratio": long.cpu / short.cpu,
                "1 hour, MB": short.megabytes,
                "10 hours, MB": long.megabytes,
            }
            for job, (_, short, long) in runs.items()
        ],
    )
