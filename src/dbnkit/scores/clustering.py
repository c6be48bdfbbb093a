"""How far the sequences of a group repeat each other, as those of one speaker do."""

import numpy as np

from dbnkit.counting.columns import Columns
from dbnkit.counting.counts import sparse_counts
from dbnkit.structure.candidates import Level

_NOTICEABLE = 2.0  # How many times the groups must differ more than chance makes them.


def likeness_in_groups(columns: Columns, variable: int) -> float:
    """The intraclass correlation of a discrete variable: 1 if it is constant in every group."""
    level, groups = columns.candidates.levels[variable], columns.data.groups
    if level == Level.GROUP:
        return 1.0
    if level == Level.STEP or groups is None or not columns.sizes[variable]:
        return 0.0
    values, group_count = columns.column(variable, level), columns.case_count(Level.GROUP)
    margin = np.bincount(values)
    freedom = (group_count - 1) * (np.count_nonzero(margin) - 1)
    if not freedom or group_count == len(values):
        return 0.0
    table = sparse_counts([groups, values], [group_count, columns.sizes[variable]])
    by_group = np.add.reduceat(table.counts**2 / margin[table.states], table.starts)
    chi_square = len(values) * (float((by_group / table.totals).sum()) - 1)
    if chi_square < _NOTICEABLE * freedom:
        return 0.0
    return min(1.0, (chi_square / int(freedom) - 1) / (len(values) / group_count - 1))
