"""Reading a table or corpus as a Dataset."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from dbnkit.data.assemble import ROLES, assemble
from dbnkit.data.columns import vector_parts
from dbnkit.data.corpora import read_corpus
from dbnkit.data.dataset import Dataset
from dbnkit.data.header import require_column
from dbnkit.data.layout import Layout
from dbnkit.data.recode import recode
from dbnkit.data.shards import Shards, gathered
from dbnkit.data.table import Table, TableSource, open_table, source_name
from dbnkit.data.variable import Label, as_states
from dbnkit.data.vocabulary import is_open, with_vocabularies
from dbnkit.runtime.errors import DbnkitError

DataSource = Dataset | Shards | TableSource
"""A Dataset, Shards, a pandas or Polars frame, a file, or a list or folder of Parquet shards."""

NAME_LISTS = ("ignore", "discrete", "continuous")
_ROWS = Layout()


def read(
    source: TableSource,
    *,
    states: Mapping[str, int | Iterable[Label]] | None = None,
    **layout: Any,
) -> Dataset:
    """Read a file, shards, or a pandas or Polars frame. By default its rows are independent.

    With `sequence` or `time`, which name columns, a row is a step. With `text` it is a sentence,
    and with `text` and `sequence` a word. `group` names the column of sequences that belong
    together. `ignore`, `discrete` and `continuous` list columns; `states` declares their states.
    Words that occur less than `min_count` times become `<unk>`. `delimiter` and `encoding`
    override what is detected in a text file.
    """
    return _read(source, layout_of(layout), states or {})


def layout_of(options: Mapping[str, Any]) -> Layout:
    return Layout().changed(**options)


def as_dataset(source: DataSource, layout: Layout | None = None) -> Dataset:
    """A Dataset with its codes checked, or a table read with `layout`."""
    if isinstance(source, Shards):
        return gathered(source)
    if not isinstance(source, Dataset):
        return _read(source, layout or _ROWS, {})
    checked = recode(source, source.variables, "back-off")
    unchanged = all(checked.columns[name] is source.columns[name] for name in source.variables)
    return source if unchanged and checked.offsets is source.offsets else checked


def _read(
    source: TableSource, layout: Layout, states: Mapping[str, int | Iterable[Label]]
) -> Dataset:
    name = source_name(source)
    frame, layout = read_corpus(source, layout) or (open_table(source, layout), layout)
    if states or layout != _ROWS:
        named = attrs.evolve(layout, discrete=[*layout.discrete, *states])
        layout = _spelled_as_in(frame, named, name)
    data = assemble(frame, layout, name, {}, steps=layout.shape == "steps")
    if not data.variables:
        raise DbnkitError(f"No column of {name} is left to be a variable. Ignore fewer of them.")
    declared = {}
    for column, labels in states.items():
        variable = data.variable(require_column(column, list(data.variables), name))
        declared[variable.name] = attrs.evolve(variable, states=as_states(labels))
    if declared:
        data = recode(data, declared)
    if layout.text is None:
        return data
    vocabularies = [n for n, each in data.variables.items() if is_open(each) and n not in declared]
    return with_vocabularies(data, vocabularies)


def _spelled_as_in(frame: Table, layout: Layout, source: str) -> Layout:
    """`layout` with the table's own spelling of each column, each of which has one role."""
    names = [*frame.columns, *vector_parts(frame.columns)]
    roles: dict[str, str] = {}

    def claim(given: str, role: str) -> str:
        column = require_column(given, names if role in NAME_LISTS else frame.columns, source)
        if roles.setdefault(column, role) != role:
            raise DbnkitError(
                f"Column '{column}' is given as both --{roles[column]} and --{role}. Choose one."
            )
        return column

    fields: dict[str, Any] = {}
    for role in ROLES:
        fields[role] = None if getattr(layout, role) is None else claim(getattr(layout, role), role)
    for role in NAME_LISTS:
        fields[role] = dict.fromkeys(claim(given, role) for given in getattr(layout, role))
    return attrs.evolve(layout, **fields)
