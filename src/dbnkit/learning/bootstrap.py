"""How sure each arc is: the structure is learned again from resampled data."""

import warnings
from collections import Counter
from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import Any

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.read import DataSource, as_dataset
from dbnkit.learning.options import Options
from dbnkit.learning.structure import search_data
from dbnkit.runtime.arrays import Integers
from dbnkit.runtime.errors import DbnkitError, DbnkitWarning, counted
from dbnkit.runtime.progress import listening, silent, stage
from dbnkit.runtime.workers import parallel_map
from dbnkit.structure.node import Arc

FEW_UNITS = 10


def arc_confidence(data: DataSource, samples: int = 100, **options: Any) -> Mapping[Arc, float]:
    """The share of bootstrap samples whose structure has each arc, the surest first.

    A sample draws whole groups, or else whole sequences, with replacement. An arc whose direction
    the sample cannot decide counts for both directions. The options are those of
    `learn_structure`; a time limit holds for each sample.
    """
    dataset, chosen = as_dataset(data), Options(**options)
    if not (isinstance(samples, Integral) and samples > 0):
        raise DbnkitError(f"The bootstrap needs at least one sample, not {samples!r}.")
    _check_units(dataset)
    each = attrs.evolve(chosen, lags=chosen.lags_for(dataset), workers=1, snapshot=None)
    found: Counter[Arc] = Counter()
    with stage("Resampling", samples) as advance:
        for arcs in parallel_map(partial(_arcs, dataset, each), range(samples), chosen.workers):
            found.update(arcs)
            advance(1)
    return {arc: count / samples for arc, count in found.most_common()}


def resampled(data: Dataset, rng: np.random.Generator) -> Dataset:
    """Copies lie side by side, so that a score that holds data out keeps them on one side."""
    units = _units(data)
    drawn = np.bincount(rng.integers(units[-1] + 1, size=units[-1] + 1), minlength=units[-1] + 1)
    sequences = np.repeat(np.arange(len(units)), drawn[units])
    copy = np.arange(len(sequences)) - sequences.searchsorted(sequences)
    return data.take(sequences[np.lexsort((copy, units[sequences]))])


def _arcs(data: Dataset, options: Options, sample: int) -> list[Arc]:
    drawn = resampled(data, np.random.default_rng([options.seed, sample]))
    # A sample may lack the longest sequences.
    if drawn.layout.shape != "sentences":
        options = attrs.evolve(options, lags=min(options.lags or 0, int(drawn.lengths.max()) - 1))
    with listening(silent):
        structure = search_data(drawn, options).structure
    assert structure.history.search is not None
    if not structure.history.search.finished and options.time_limit is None:
        raise KeyboardInterrupt  # The search took it as its own signal to stop.
    return [*structure.arcs, *((b, a) for a, b in structure.history.search.undecided)]


def _units(data: Dataset) -> Integers:
    """The group of each sequence, or else its own number."""
    return np.arange(data.sequence_count) if data.groups is None else data.groups


def _check_units(data: Dataset) -> None:
    count, unit = int(_units(data)[-1]) + 1, "sequence" if data.groups is None else "group"
    message = f"The bootstrap draws whole {unit}s, and {data.source} has {counted(count, unit)}."
    if count < 2:
        raise DbnkitError(f"{message} Cut it into many {unit}s.")
    if count < FEW_UNITS:
        warnings.warn(f"{message} Its confidences are rough.", DbnkitWarning, stacklevel=3)
