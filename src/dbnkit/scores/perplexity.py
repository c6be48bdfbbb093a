"""The likelihood of held-out data, whose perplexity falls as the score rises."""

import math
from collections.abc import Mapping
from numbers import Real

import numpy as np

from dbnkit.counting.columns import Columns
from dbnkit.counting.counts import joint_keys
from dbnkit.data.variable import WORD
from dbnkit.runtime.arrays import Array, Mask
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.scores.base import FamilyScore
from dbnkit.structure.candidates import Level, Parents

_BLOCKS = 130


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
        self.ess, self.share, self.seed = ess, test_ratio / (1 + test_ratio), seed
        self._held_out: dict[Level, Mask] = {}

    def compute(self, child: int, parents: Parents) -> float:
        columns, sizes = self.columns.family(child, parents)
        held_out = self.held_out(self.columns.level(child, parents))
        joint = self._log_counts(columns, sizes, held_out)
        return joint - self._log_counts(columns[:-1], sizes[:-1], held_out)

    def held_out(self, level: Level) -> Mask:
        """Runs of whole groups or sequences; of steps only if there is a single sequence."""
        if level not in self._held_out:
            data, units = self.columns.data, self.columns.sequences(level)
            count = data.sequence_count
            if data.groups is not None and data.groups[-1] > 0:
                units, count = data.groups[units], int(data.groups[-1]) + 1
            elif count == 1:
                units, count = np.arange(len(units)), max(len(units), 1)
            blocks = min(count, _BLOCKS)
            wanted = min(max(1, round(blocks * self.share)), blocks - 1)
            chosen = np.random.default_rng(self.seed).permutation(blocks) < wanted
            self._held_out[level] = chosen[units * blocks // count]
        return self._held_out[level]

    def _log_counts(self, columns: list[Array], sizes: list[int], held_out: Mask) -> float:
        """The sum over held-out cases of the log of their cell's smoothed count in the rest."""
        keys = joint_keys([*columns, held_out], [*sizes, 2])
        cells = math.prod(sizes, start=1.0)
        if cells > len(keys):
            keys = 2 * np.unique(keys // 2, return_inverse=True)[1] + held_out
        counts = np.bincount(keys, minlength=(keys.max(initial=0) | 1) + 1).reshape(-1, 2)
        return float(counts[:, 1] @ np.log(counts[:, 0] + self.ess / cells))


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
