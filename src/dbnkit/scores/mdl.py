"""Lam and Bacchus's minimum description length. Suzuki's is BIC."""

import math

from dbnkit.counting.columns import Columns
from dbnkit.runtime.errors import DbnkitError
from dbnkit.scores.counted import CountScore, Numbers


class Mdl(CountScore):
    """Minus the length of the parents' names, the parameters at `bits` each, and the data."""

    names_parents = True

    def __init__(self, columns: Columns, *, bits: float = 32.0) -> None:
        super().__init__(columns)
        if not 0 < bits < math.inf:
            raise DbnkitError(f"The bits of a parameter must be above zero, not {bits}.")
        self.price = bits * math.log(2)

    def penalty(
        self, configurations: Numbers, states: int, cases: int, parent_count: Numbers
    ) -> Numbers:
        naming = math.log(len(self.candidates.nodes))
        return parent_count * naming + configurations * ((states - 1) * self.price)
