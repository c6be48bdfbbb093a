"""How far the sequences of a group repeat each other, as those of one speaker do."""

from functools import partial

import numpy as np

from dbnkit.counting.columns import Columns
from dbnkit.counting.counts import sparse_counts
from dbnkit.runtime.arrays import Integers
from dbnkit.structure.candidates import Level

_NOTICEABLE = 2.0  # How many times the groups must differ more than chance makes them.


def likeness_in_groups(columns: Columns, variable: int) -> float:
    """The intraclass correlation of a discrete variable: 1 if it is constant in every group."""
    level = columns.candidates.levels[variable]
    if level == Level.GROUP:
        return 1.0
    if level == Level.STEP or columns.given.group_count is None or not columns.sizes[variable]:
        return 0.0
    cases, group_count = columns.case_count(level), columns.case_count(Level.GROUP)
    margin = columns.counts(variable, ())
    freedom = (group_count - 1) * (np.count_nonzero(margin) - 1)
    if not freedom or group_count == cases:
        return 0.0
    chi_square = cases * (columns.summed(partial(_concentration, variable, margin)) - 1)
    if chi_square < _NOTICEABLE * freedom:
        return 0.0
    return min(1.0, (chi_square / int(freedom) - 1) / (cases / group_count - 1))


def _concentration(variable: int, margin: Integers, columns: Columns) -> float:
    """The sum, over groups and states, of a count's square divided by both of its margins."""
    groups, values = columns.data.groups, columns.column(variable, Level.SEQUENCE)
    assert groups is not None
    table = sparse_counts([groups, values], [groups[-1] + 1, len(margin)])
    by_group = np.add.reduceat(table.counts**2 / margin[table.states], table.starts)
    return float((by_group / table.totals).sum())
