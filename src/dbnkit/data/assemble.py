"""From a frame of cells and the roles of its columns to a Dataset."""

from collections.abc import Mapping

import attrs
import numpy as np

from dbnkit.data.columns import (
    CodedColumns,
    Column,
    continuous_column,
    detected_column,
    discrete_column,
    is_vector,
    vector_parts,
)
from dbnkit.data.layout import Layout
from dbnkit.data.pandas_table import PandasTable
from dbnkit.data.sentences import factor_column, read_words
from dbnkit.data.sequences import arrange
from dbnkit.data.static import looks_static, observed, per_sequence
from dbnkit.data.table import Table
from dbnkit.data.variable import WORD, Variable
from dbnkit.data.written import WrittenDataset
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.limits import MAX_VARIABLES
from dbnkit.runtime.progress import tell
from dbnkit.runtime.workers import parallel_map
from dbnkit.structure.node import as_node

ROLES = ("sequence", "time", "text", "group")
"""The fields of a Layout that name a column which is no variable."""

_THREADED_CELLS = 200_000


def assemble(
    frame: Table,
    layout: Layout,
    source: str,
    known: Mapping[str, Variable],
    *,
    steps: bool,
) -> WrittenDataset:
    """Read each column as its `known` variable's kind, or else as what it looks like.

    `layout` names columns exactly, and `steps` says whether a row is a step. Every word is kept.
    """
    arrangement = arrange(frame, layout, source, steps=steps)
    offsets, rows, positions = arrangement.offsets, arrangement.rows, None
    columns: list[Column] = []
    blanks = {}
    if layout.text is not None:
        words, offsets, positions = read_words(
            frame[layout.text], arrangement, source, known.get(WORD)
        )
        columns.append(words)
        if positions is not None or rows is not None:
            rows = arrangement.ordered(np.arange(frame.height))[arrangement.offsets[:-1]]
    has_steps = positions is not None or len(arrangement.offsets) <= frame.height
    for variable, column in _read_columns(frame, layout, source, known):
        column = arrangement.ordered(column)
        if layout.text is not None and positions is None:
            variable = attrs.evolve(variable, static=True)
        elif has_steps and _is_static(
            variable, column, arrangement.offsets, known, text=positions is not None
        ):
            variable = attrs.evolve(variable, static=True)
            if positions is None and not (seen := observed(column)).all():
                blanks[variable.name] = ~seen
            column = per_sequence(column, arrangement.offsets)[0]
        elif positions is not None:
            variable, column = factor_column(variable, column, positions)
        columns.append((variable, column))
    if layout.delimiter or layout.encoding:  # They belong to one file, not to the model.
        layout = attrs.evolve(layout, delimiter=None, encoding=None)
    return WrittenDataset(
        {variable.name: variable for variable, _ in columns},
        {variable.name: column for variable, column in columns},
        offsets,
        layout=layout,
        groups=arrangement.groups,
        group_names=arrangement.group_names,
        sequence_names=arrangement.sequence_names,
        times=arrangement.times,
        rows=rows,
        source=source,
        blanks=blanks,
    )


def _is_static(
    variable: Variable,
    column: Array,
    offsets: Integers,
    known: Mapping[str, Variable],
    *,
    text: bool,
) -> bool:
    if variable.name not in known:
        return looks_static(column, offsets)
    # Steps are left for `recode` to fold, which can name the row that changes.
    return text and known[variable.name].static and per_sequence(column, offsets)[1] is None


def _read_columns(
    frame: Table, layout: Layout, source: str, known: Mapping[str, Variable]
) -> list[Column]:
    discrete = {*layout.discrete, *(name for name, each in known.items() if each.discrete)}
    continuous = {*layout.continuous, *known} - discrete
    members = _members(frame, layout, source, discrete, continuous)

    wordlike, coded_columns = bool(layout.text and layout.sequence), CodedColumns(source)

    def read(name: str) -> Column:
        if isinstance(frame, PandasTable) and members[name] == [name] and name not in continuous:
            coded, doubted = frame.coded(name), not (wordlike or name in discrete)
            if coded and (column := coded_columns.read(name, coded, doubted=doubted)):
                return column
        parts = [frame[part] for part in members[name]]
        if name in continuous or len(parts) > 1:
            return continuous_column(name, parts, source)
        if name in discrete:
            return discrete_column(parts[0], source)
        return detected_column(parts[0], source, wordlike=wordlike)

    workers = None if frame.height * len(members) > _THREADED_CELLS else 1
    columns = []
    for variable, column in parallel_map(read, members, workers):
        if variable.states == () and variable.name not in known:
            tell(f"Column '{variable.name}' of {source} is empty, and is left out.")
        else:
            columns.append((variable, column))
    return columns


def _members(
    frame: Table, layout: Layout, source: str, discrete: set[str], continuous: set[str]
) -> dict[str, list[str]]:
    """The columns that make up each variable."""
    taken = {*(getattr(layout, role) for role in ROLES), *layout.ignore}
    names = [name for name in frame.columns if name not in taken]
    owners: dict[str, tuple[str, list[str]]] = {}
    for name, parts in vector_parts(names).items():
        apart = any(part in discrete or part in continuous for part in parts)
        if name in taken | continuous or (
            not apart and is_vector([frame[part] for part in parts], source)
        ):
            owners |= dict.fromkeys(parts, (name, parts))
    owned = [owners.get(name, (name, [name])) for name in names]
    members = {name: parts for name, parts in owned if name not in taken}
    if len(members) > MAX_VARIABLES:
        raise DbnkitError(
            f"{source} has {len(members):,} variables; the limit is {MAX_VARIABLES:,}. "
            "Keep the columns that you need."
        )
    for name in members:
        lagged = name.endswith("]") and as_node(name).name != name  # The first test is far quicker.
        if lagged or (name == WORD and layout.text is not None):
            meaning = "the text's words" if name == WORD else "a variable at an earlier step"
            raise DbnkitError(
                f"{source} has a column '{name}', but that name stands for {meaning}. "
                "Rename the column, or leave it out with --ignore."
            )
    return members
