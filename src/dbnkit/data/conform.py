"""New data, in the terms of a network's variables."""

from collections.abc import Container, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import attrs
import polars as pl

from dbnkit.data.assemble import ROLES, assemble
from dbnkit.data.columns import vector_parts
from dbnkit.data.corpora import TEXT, read_corpus
from dbnkit.data.dataset import Dataset
from dbnkit.data.header import find_column, plain_name, require_column
from dbnkit.data.layout import Layout
from dbnkit.data.read import DataSource
from dbnkit.data.recode import Unseen, recode
from dbnkit.data.shards import Shards, gathered
from dbnkit.data.table import TableSource, read_table, require_rows, source_name, without_empty_rows
from dbnkit.data.variable import WORD, Variable
from dbnkit.data.vocabulary import is_open, with_vocabularies
from dbnkit.data.written import as_written
from dbnkit.runtime.errors import DbnkitError, listing, unknown_name, warn
from dbnkit.runtime.progress import tell
from dbnkit.runtime.workers import Workers

SEQUENCE = "sequence"
"""The column that tells sequences apart where no table has named one."""


def conform(
    source: DataSource,
    variables: Mapping[str, Variable],
    layout: Layout | None = None,
    *,
    unseen: Unseen = "error",
    workers: Workers = 1,
    unscanned: Container[str] = (),
) -> Dataset:
    """The data of `variables`, with their states and staticness; a table is read with `layout`.

    Variables that the data lacks are absent from the result, and those without states yet take
    the data's. An unknown word becomes `<unk>`; `unseen` decides about other unknown labels.
    """
    if isinstance(source, Dataset | Shards):
        data = _matching(gathered(source), variables)
    else:
        data = _read_matching(source, variables, layout or Layout())
    return recode(data, variables, unseen, workers, unscanned)


def _matching(data: Dataset, variables: Mapping[str, Variable]) -> Dataset:
    for name in data.soft:
        if name not in variables:
            raise unknown_name("variable", name, variables, "the network to take soft evidence")
    names = _variable_names(data.variables, variables)
    _report_columns(list(data.variables), [*names, *data.soft], variables, data.source)
    data = as_written(
        data, (old for old, new in names.items() if _differs(data.variables[old], variables[new]))
    )
    return attrs.evolve(
        data,
        variables={new: attrs.evolve(data.variables[old], name=new) for old, new in names.items()},
        columns={new: data.columns[old] for old, new in names.items()},
    )


def _differs(given: Variable, wanted: Variable) -> bool:
    """Whether the network disagrees with a choice that reading made."""
    if given.static:
        return not wanted.static
    return bool(wanted.states) and given.states != wanted.states


def _read_matching(
    source: TableSource, variables: Mapping[str, Variable], layout: Layout
) -> Dataset:
    name, steps = source_name(source), layout.shape == "steps"
    corpus = read_corpus(source, layout) if WORD in variables else None
    frame, layout = corpus or (read_table(source, layout, keep_empty_rows=True), layout)
    layout = _present_roles(frame, layout, variables, name)
    roles = [column for role in ROLES if (column := getattr(layout, role)) is not None]
    if roles or not steps:  # Otherwise a blank row is a step at which nothing was observed.
        frame = frame if corpus else without_empty_rows(frame, source)
        require_rows(frame, name)
    frame = frame.select(_variable_columns(frame, layout, roles, variables, name))
    found = attrs.evolve(layout, ignore=(), discrete=(), continuous=())
    data = assemble(frame, found, name, variables, steps=steps or layout.shape == "steps")
    if steps and not roles:
        layout = attrs.evolve(layout, sequence=SEQUENCE)
    empty = {n for n, each in data.variables.items() if each.states == () == variables[n].states}
    data = data.select(n for n in data.variables if n not in empty)
    data = attrs.evolve(data, layout=attrs.evolve(layout, delimiter=None, encoding=None))
    blank = [n for n, each in data.variables.items() if is_open(each) and not variables[n].states]
    return with_vocabularies(data, blank) if blank else data


def _present_roles(
    frame: pl.DataFrame, layout: Layout, variables: Mapping[str, Variable], source: str
) -> Layout:
    """`layout` with the table's spelling of its columns, and without those it can do without."""
    found: dict[str, Any] = {
        role: find_column(name, frame.columns) if (name := getattr(layout, role)) else None
        for role in ROLES
    }
    if layout.text is not None:
        if WORD not in variables:
            raise DbnkitError(f"The network has no variable '{WORD}' for a text. Leave out --text.")
        found["text"] = (
            found["text"]
            or find_column(TEXT, frame.columns)
            or require_column(layout.text, frame.columns, source)
        )
        if layout.sequence and not found["sequence"] and found["text"] == layout.text == WORD:
            require_column(layout.sequence, frame.columns, source)
    elif layout.sequence and not found["sequence"]:
        if layout.sequence != SEQUENCE and not found["time"]:
            require_column(layout.sequence, frame.columns, source)
        if not found["group"]:
            _report_one_sequence(frame.columns, layout, variables, source)
    if layout.group and not found["group"]:
        tell(f"{source} has no column '{layout.group}', so its rows are not grouped.")
    if layout.time and not found["time"] and layout.text is None:
        warn(f"{source} has no column '{layout.time}', so its rows are taken in their order.")
    return attrs.evolve(layout, **found)


def _report_one_sequence(
    columns: list[str], layout: Layout, variables: Mapping[str, Variable], source: str
) -> None:
    message = f"{source} has no column '{layout.sequence}', so its rows are one sequence."
    known = {plain_name(name) for name in (*variables, *layout.ignore, layout.time or "")}
    if spare := [
        c for c in columns if not known & {plain_name(c), plain_name(c.rpartition(".")[0] or c)}
    ]:
        advice = f"If {listing(spare)} tells sequences apart, name it with --sequence."
        warn(f"{message} {advice}")
    else:
        tell(message)


def _variable_columns(
    frame: pl.DataFrame,
    layout: Layout,
    roles: list[str],
    variables: Mapping[str, Variable],
    source: str,
) -> list[pl.Series]:
    """The columns that have a role, and those of variables under the network's names."""
    ignored = set(map(plain_name, layout.ignore))
    vectors = {
        name: parts
        for name, parts in vector_parts(frame.columns).items()
        if not any(part in variables for part in parts)
    }
    taken = {*roles, *(part for parts in vectors.values() for part in parts)}
    offered = [
        name
        for name in (*frame.columns, *vectors)
        if name not in taken and plain_name(name) not in ignored
    ]
    names = _variable_names(offered, variables)
    _report_columns(offered, [*names, *[WORD] * (layout.text is not None)], variables, source)
    for name in layout.ignore:
        absent = not find_column(name, [*frame.columns, *vectors])
        if absent and (alike := get_close_matches(name, names, n=1, cutoff=0.8)):
            warn(f"{source} has no column '{name}' to ignore. Did you mean '{alike[0]}'?")
    columns = [frame[role] for role in roles]
    for old, new in names.items():
        if old in vectors and variables[new].discrete:
            raise DbnkitError(f"'{new}' is discrete in the network, but a vector in {source}.")
        columns += [frame[p].alias(new + p.removeprefix(old)) for p in vectors.get(old, [old])]
    return columns


def _variable_names(columns: Iterable[str], variables: Mapping[str, Variable]) -> dict[str, str]:
    """The variable of each column that has one."""
    offered = list(columns)
    names = {name: name for name in offered if name in variables}
    spare = [name for name in offered if name not in names]
    plain = set(map(plain_name, spare))
    for name in variables if spare else ():
        if name not in names and plain_name(name) in plain and (column := find_column(name, spare)):
            names[column] = name
    return names


def _report_columns(
    offered: list[str], used: list[str], variables: Mapping[str, Variable], source: str
) -> None:
    if not used:
        raise DbnkitError(
            f"No column of {source} ({listing(offered)}) is a variable of the network "
            f"({listing(variables)}). Check the file and its header."
        )
    if unused := sorted(set(offered) - set(used)):
        message = f"Columns of {source} that the network does not use: {listing(unused)}."
        # A misspelt column would otherwise pass for a hidden variable.
        absent = [name for name in variables if name not in used]
        if any(get_close_matches(name, absent, cutoff=0.8) for name in unused[:20]):
            warn(f"{message} Is one misspelt?")
        else:
            tell(message)
