"""How sure each arc is: the structure is learned again from resampled data."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral
from typing import Any

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.read import DataSource
from dbnkit.data.sharding import as_data
from dbnkit.data.shards import Data, changed, first_units
from dbnkit.learning.options import Options
from dbnkit.learning.placing import placed_for_samples
from dbnkit.learning.structure import search_data
from dbnkit.runtime.arrays import Integers
from dbnkit.runtime.errors import DbnkitError, counted, warn
from dbnkit.runtime.progress import listening, silent, stage
from dbnkit.runtime.spread import spread
from dbnkit.structure.node import Arc

FEW_UNITS = 10
BLOCK = 2**16
"""Units whose draws have one seed, so that a shard can make its own without all the others."""


def arc_confidence(data: DataSource, samples: int = 100, **options: Any) -> Mapping[Arc, float]:
    """The share of bootstrap samples whose structure has each arc, the surest first.

    A sample draws whole groups, or else whole sequences, with replacement. An arc whose direction
    the sample cannot decide counts for both directions. The options are those of
    `learn_structure`; a time limit holds for each sample.
    """
    chosen = Options(**options)
    dataset, workers = placed_for_samples(as_data(data, None, chosen.workers), chosen)
    if not (isinstance(samples, Integral) and samples > 0):
        raise DbnkitError(f"The bootstrap needs at least one sample, not {samples!r}.")
    _check_units(dataset)
    each = attrs.evolve(chosen, lags=chosen.lags_for(dataset), workers=1, snapshot=None)
    found: Counter[Arc] = Counter()
    with stage("Resampling", samples) as advance:
        for arcs in spread(range(samples), workers).map(partial(_arcs, dataset, each)):
            found.update(arcs)
            advance(1)
    return {arc: count / samples for arc, count in found.most_common()}


def resampled(data: Data, seed: int, sample: int) -> Data:
    """The same sample, however the data is sharded."""
    draws = partial(_draws, [seed, sample], data.group_count or data.sequence_count)
    firsts = first_units(data)
    return changed(data, [partial(_repeated, draws, first) for first in firsts])


def _draws(seed: list[int], total: int, start: int, stop: int) -> Integers:
    """How often each unit from `start` to `stop` comes up in `total` draws from as many units."""
    sizes = np.diff([*range(0, total, BLOCK), total])
    shares, counts = np.random.default_rng(seed).multinomial(total, sizes / total), []
    for block in range(start // BLOCK, (stop - 1) // BLOCK + 1):
        drawn = np.random.default_rng([*seed, 1 + block]).integers(sizes[block], size=shares[block])
        counts.append(np.bincount(drawn, minlength=sizes[block]))
    return np.concatenate(counts)[start % BLOCK :][: stop - start]


def _repeated(draws: Callable[[int, int], Integers], first: int, data: Dataset) -> Dataset:
    """Copies lie side by side, so that a score that holds data out keeps them on one side."""
    units = _units(data)
    drawn = draws(first, first + int(units[-1]) + 1)
    sequences = np.repeat(np.arange(len(units)), drawn[units])
    copy = np.arange(len(sequences)) - sequences.searchsorted(sequences)
    return data.take(sequences[np.lexsort((copy, units[sequences]))])


def _arcs(data: Data, options: Options, sample: int) -> list[Arc]:
    drawn = resampled(data, options.seed, sample)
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


def _check_units(data: Data) -> None:
    count = data.group_count or data.sequence_count
    unit = "group" if data.group_count else "sequence"
    message = f"The bootstrap draws whole {unit}s, and {data.source} has {counted(count, unit)}."
    if count < 2:
        raise DbnkitError(f"{message} Cut it into many {unit}s.")
    if count < FEW_UNITS:
        warn(f"{message} Its confidences are rough.")
