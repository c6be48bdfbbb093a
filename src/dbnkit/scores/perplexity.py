"""The likelihood of held-out data, whose perplexity falls as the score rises."""

import math
from collections.abc import Mapping
from functools import partial
from numbers import Real
from operator import methodcaller

import numpy as np

from dbnkit.counting.columns import Columns
from dbnkit.counting.counts import dense_counts
from dbnkit.counting.rows import run_starts
from dbnkit.counting.sharded import column_parts
from dbnkit.counting.tally import Tally, tally
from dbnkit.data.shards import first_units
from dbnkit.data.variable import WORD
from dbnkit.runtime.arrays import Array, Integers, Mask
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.scores.base import FamilyScore
from dbnkit.structure.candidates import Level, Parents

_BLOCKS = 130
_DENSE_CELLS = 2**13


class Perplexity(FamilyScore):
    """The held-out part is `test_ratio` times the size of the rest, on which tables are counted.

    They are smoothed by `ess` imaginary cases as in BDeu, so equivalent structures tie.
    """

    def __init__(
        self, columns: Columns, *, test_ratio: float = 0.3, ess: float = 1.0, seed: int = 0
    ) -> None:
        super().__init__(columns)
        if not (0 < test_ratio < math.inf and 0 < ess < math.inf):
            raise DbnkitError(f"test_ratio and ess must be above zero, not {test_ratio} and {ess}.")
        data, self.ess = columns.given, ess
        grouped = (data.group_count or 0) > 1
        count = (grouped and data.group_count) or data.sequence_count
        split = partial(SplitColumns, test_ratio / (1 + test_ratio), seed, grouped, count)
        tasks = [partial(split, first) for first in first_units(data)]
        self.parts = column_parts(columns).keep_each(tasks)

    def compute(self, child: int, parents: Parents) -> float:
        sizes = [self.columns.sizes[node] for node in (*parents, child)]
        cells = math.prod(sizes, start=1.0)
        if cells <= _DENSE_CELLS:
            table = self.parts.total(methodcaller("table", child, parents))
            joint, margin = table.reshape(-1, 2), table.sum(axis=-2).reshape(-1, 2)
        else:
            cases = tally(self.parts, methodcaller("family", child, parents))
            joint, margin = _by_side(cases, len(sizes)), _by_side(cases, len(parents))
        prior = self.ess / cells
        return _log_counts(joint, prior) - _log_counts(margin, prior * sizes[-1])


class SplitColumns:
    """A part of the data, which begins with the unit `first` of `count` groups or sequences."""

    def __init__(
        self, share: float, seed: int, grouped: bool, count: int, first: int, columns: Columns
    ) -> None:
        self.share, self.seed, self.columns = share, seed, columns
        self.grouped, self.count, self.first = grouped, count, first
        self._held_out: dict[Level, Mask] = {}

    def family(self, child: int, parents: Parents) -> list[Array]:
        """The parents, the child, and whether each case is held out."""
        held_out = self.held_out(self.columns.level(child, parents))
        return [*self.columns.family(child, parents)[0], held_out.view(np.int8)]

    def table(self, child: int, parents: Parents) -> Integers:
        """With an axis for each column of the `family`."""
        sizes = [self.columns.sizes[node] for node in (*parents, child)]
        return dense_counts(self.family(child, parents), [*sizes, 2])

    def held_out(self, level: Level) -> Mask:
        """Runs of whole groups or sequences; of steps only if there is a single sequence."""
        if level not in self._held_out:
            units, count = self.columns.sequences(level), self.count
            if self.grouped and (groups := self.columns.data.groups) is not None:
                units = groups[units]
            elif count == 1:
                units, count = np.arange(len(units)), max(len(units), 1)
            blocks = min(count, _BLOCKS)
            wanted = min(max(1, round(blocks * self.share)), blocks - 1)
            chosen = np.random.default_rng(self.seed).permutation(blocks) < wanted
            self._held_out[level] = chosen[(units + self.first) * blocks // count]
        return self._held_out[level]


def _by_side(cases: Tally, width: int) -> Integers:
    """The kept and the held-out cases of each cell of the first so many columns."""
    cells = np.array(cases.columns[:width]).reshape(width, len(cases.counts))
    sides = np.column_stack([1 - cases.columns[-1], cases.columns[-1]]) * cases.counts[:, None]
    return np.add.reduceat(sides, np.flatnonzero(run_starts(cells)))


def _log_counts(sides: Integers, imaginary: float) -> float:
    """The sum over held-out cases of the log of their cell's smoothed count in the rest."""
    return float(sides[:, 1] @ np.log(sides[:, 0] + imaginary))


class ModifiedPerplexity(Perplexity):
    """Each variable's held-out log-likelihood is multiplied by its weight. The weights sum to one.

    Variables without one share what is left. By default the word has half.
    """

    def __init__(
        self,
        columns: Columns,
        *,
        weights: Mapping[str, float] | None = None,
        test_ratio: float = 0.3,
        ess: float = 1.0,
        seed: int = 0,
    ) -> None:
        super().__init__(columns, test_ratio=test_ratio, ess=ess, seed=seed)
        names = self.candidates.names
        if weights is None:
            weights = {WORD: 0.5} if WORD in names else {}
        self.candidates.parents(weights)
        for name, weight in weights.items():
            if not (isinstance(weight, Real) and 0 < weight < math.inf):
                raise DbnkitError(f"The weight of '{name}' must be above zero, not {weight!r}.")
        total, others = sum(weights.values()), [name for name in names if name not in weights]
        if others and total >= 1:
            raise DbnkitError(
                f"The weights sum to {total:g}, which leaves nothing for {listing(others)}. "
                "Lower them, or give every variable one."
            )
        self.weights = [
            weights.get(name, (1 - total) / len(others)) if others else weights[name] / total
            for name in names
        ]

    def compute(self, child: int, parents: Parents) -> float:
        return self.weights[child] * super().compute(child, parents)
