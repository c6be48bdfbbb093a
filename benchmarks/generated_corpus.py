"""A corpus at the scale of Harahap's thesis, from a network whose arcs are known."""

import numpy as np
import polars as pl

CONTEXTS = {"language": 2, "gender": 2, "region": 21, "conversation_type": 4}
TRUE_ARCS = {("word[-1]", "word"), ("language", "word")}
MEAN_LENGTH = 12


def generate(words=8_000_000, vocabulary=22_000, sample=0):
    """A row per sentence. Half the words come from one Zipf law, half from a law that is
    reshuffled for each previous word and language. The contexts are independent.
    Every `sample` is of the same language."""
    laws = vocabulary + 1, CONTEXTS["language"]
    shifts = np.random.default_rng(0).integers(vocabulary, size=laws)
    rng = np.random.default_rng([1, sample])
    lengths = rng.geometric(1 / MEAN_LENGTH, words // MEAN_LENGTH)
    contexts = {name: rng.integers(size, size=len(lengths)) for name, size in CONTEXTS.items()}
    zipf = np.cumsum(1 / np.arange(1, vocabulary + 1))
    starts = np.cumsum(lengths) - lengths
    codes = np.empty(lengths.sum(), dtype=np.int64)
    for position in range(lengths.max()):
        rows = np.flatnonzero(lengths > position)
        previous = codes[starts[rows] + position - 1] if position else vocabulary
        ranks = np.searchsorted(zipf, rng.random(len(rows)) * zipf[-1])
        shift = shifts[previous, contexts["language"][rows]] * (rng.random(len(rows)) < 0.5)
        codes[starts[rows] + position] = (ranks + shift) % vocabulary
    steps = pl.DataFrame({"row": np.repeat(np.arange(len(lengths)), lengths), "code": codes})
    text = steps.group_by("row", maintain_order=True).agg(
        text=pl.format("w{}", "code").str.join(" ")
    )
    labels = {name: pl.Series(values).cast(pl.String) for name, values in contexts.items()}
    return text.select("text").with_columns(**labels)
