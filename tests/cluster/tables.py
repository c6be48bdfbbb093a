"""Tables with a known structure, their shards, and what must not depend on those."""

import numpy as np
import polars as pl
import pytest

from dbnkit import Gaussian, Network, Table, evaluate

PANEL = {"sequence": "unit", "time": "day", "group": "site"}


def panel(units=240, seed=0):
    """Sequences of 1 to 12 steps in groups of six, with variables of every kind and level."""
    rng, rows = np.random.default_rng(seed), []
    for unit in range(units):
        if unit % 6 == 0:
            region, taste = rng.integers(2), rng.choice([0.1, 0.9])
        kind, size, wet, level = int(rng.random() < taste), rng.normal(region), 0, 1e6
        for day in range(rng.integers(1, 13)):
            wet = int(rng.random() < 0.1 + 0.6 * wet + 0.2 * region)
            level = 1e6 + 0.7 * (level - 1e6) + 2 * wet + rng.normal()
            # Only the last shard has seen hail.
            sky = "hail" if unit > units - 9 and day == 1 else ["sun", "rain"][wet]
            sky = sky if rng.random() < 0.85 else "fog"
            rows.append((unit // 6, unit, day, "ns"[region], "ab"[kind], size, wet, level, sky))
    names = ["site", "unit", "day", "region", "kind", "size", "wet", "level", "sky"]
    return pl.DataFrame(rows, names, orient="row")


def chain(rows=3000, seed=0):
    """Independent rows of a -> b -> c, with a weak arc to d."""
    rng = np.random.default_rng(seed)
    a = rng.integers(3, size=rows)
    b = np.where(rng.random(rows) < 0.7, a, rng.integers(3, size=rows))
    c = (b > 0) ^ (rng.random(rows) < 0.1)
    d = rng.random(rows) < 0.45 + 0.09 * c
    return pl.DataFrame({"a": a, "b": b, "c": c.astype(int), "d": d.astype(int)})


def talks(count=30, seed=0):
    """Talks of 20 sentences. A word's kind follows the one before; a talk has pet words."""
    rng, rows = np.random.default_rng(seed), []
    for talk in range(count):
        topic, pets = rng.integers(2), rng.integers(40, size=3)
        for _ in range(20):
            kinds = np.arange(rng.integers(3), 6) % 3
            usual = rng.zipf(1.4, len(kinds)) % 400 * 2 + topic
            words = np.where(rng.random(len(kinds)) < 0.5, rng.choice(pets, len(kinds)), usual)
            text = " ".join(f"{'abc'[k]}{word}" for k, word in zip(kinds, words, strict=True))
            rows.append((talk, "xy"[topic], rng.integers(3), text))
    return pl.DataFrame(rows, ["talk", "topic", "noise", "text"], orient="row")


def blank_hmm():
    """For `panel`: a hidden state behind the level and the sky."""
    return Network(
        {
            "state": Table(parents=["state[-1]"], states=2),
            "level": Gaussian(parents=["state"]),
            "sky": Table(parents=["state"]),
            "kind": Table(static=True),
        }
    )


def write_shards(frame, folder, count, key=None):
    """Parquet files of consecutive rows, each with all the rows of its keys."""
    folder.mkdir()
    ranks = pl.int_range(pl.len()) if key is None else pl.col(key).rle_id()
    shards = frame.with_columns(shard=ranks * count // (ranks.max() + 1))
    for number, part in enumerate(shards.partition_by("shard", include_key=False)):
        part.write_parquet(folder / f"part-{number}.parquet")
    return folder


def assert_same_fit(found, expected):
    assert found.variables == expected.variables
    ours, theirs = found.history.fit, expected.history.fit
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, rel=1e-9)
    assert ours.skipped == theirs.skipped


def assert_same_search(found, expected):
    assert found.arcs == expected.arcs != []
    assert found.structure.initial == expected.structure.initial
    assert found.history.search.score == pytest.approx(expected.history.search.score, rel=1e-9)


def assert_same_network(found, expected):
    assert_same_search(found, expected)
    assert_same_fit(found, expected)


def assert_same_model(found, expected, data):
    """For networks that keep no record of a fit."""
    assert_same_search(found, expected)
    assert list(found.variables.items()) == list(expected.variables.items())
    ours, theirs = (evaluate(each, data, workers=1).log_probs for each in (found, expected))
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)
