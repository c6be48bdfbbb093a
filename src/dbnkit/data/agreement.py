"""Making shards that were read apart agree, as if they had been one table."""

from collections.abc import Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import NamedTuple

import attrs
import numpy as np
import polars as pl

from dbnkit.data.columns import check_label_count, part_names
from dbnkit.data.conform import conform
from dbnkit.data.dataset import Dataset
from dbnkit.data.labels import match_labels, natural_key
from dbnkit.data.layout import Layout
from dbnkit.data.shards import Extent, Shards
from dbnkit.data.static import Constancy, constancy, observed, shows_static
from dbnkit.data.variable import Label, Variable, empty_column
from dbnkit.data.written import WrittenDataset, as_written
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.runtime.progress import tell
from dbnkit.runtime.spread import Spread


class _Survey(NamedTuple):
    """What one shard made of its table."""

    source: str
    layout: Layout
    extent: Extent
    variables: Mapping[str, Variable]
    empty: frozenset[str]
    constancy: Mapping[str, Constancy]


def agreed(
    parts: Spread[Dataset], order: Sequence[str], source: str, *, find_static: bool
) -> Shards:
    """Shards that all have the same variables, in the `order` of their names or first columns.

    Unless it is to `find_static` variables, the parts agree on those already.
    """
    surveys = list(parts.map(partial(_survey, find_static)))
    found = {name: _variable(name, surveys) for survey in surveys for name in survey.variables}
    # A vector whose numbers are all whole in some shard was taken for several variables there.
    vectors = [each for each in found.values() if not each.discrete and each.dimensions > 1]
    axes = {axis for each in vectors for axis in part_names(each.name, each.dimensions)}
    places = {name: place for place, name in enumerate(dict.fromkeys(order))}
    names = sorted(found.keys() - axes, key=lambda n: places.get(n, places.get(f"{n}.0", 0)))
    variables = {name: found[name] for name in names}
    if find_static:
        variables = {name: _with_staticness(each, surveys) for name, each in variables.items()}
    if partly := [n for n in names if any(n not in each.variables for each in surveys)]:
        tell(f"Columns that are kept, as other shards have values in them: {listing(partly)}.")
    extents = tuple(survey.extent for survey in surveys)
    if any(each.variables != variables for each in surveys):
        parts = parts.keep(partial(_in_terms, variables))
        extents = tuple(parts.map(Extent.of))
    else:
        parts = parts.keep(methodcaller("select", names))
    return Shards(parts, extents, variables, surveys[0].layout, source)


def check_units(shards: Shards) -> None:
    """Refuse a sequence, or a group, that lies in more than one shard."""
    layout = shards.layout
    unit, column = ("group", layout.group) if layout.group else ("sequence", layout.sequence)
    if len(shards.parts) == 1 or (column is None and layout.time is None):
        return
    tables = list(shards.parts.map(_units))
    if any(table.is_empty() for table in tables):
        if layout.shape != "steps":
            return
        raise DbnkitError(
            f"No column tells the sequences of {shards.source} apart, so its shards are pieces of "
            "one sequence. Name that column with --sequence, or read them without a cluster."
        )
    units = pl.concat(tables)
    if (shared := units.filter(pl.col("name").is_duplicated())).height:
        name = shared["name"][0]
        one, other, *_ = shared.filter(pl.col("name") == name)["shard"]
        raise DbnkitError(
            f"The {unit} '{name}' has rows in both {one} and {other}. A worker sees one shard at "
            f"a time, so each {unit} must lie within one. Shard the table by '{column}', or read "
            "it without a cluster."
        )


def _units(data: Dataset) -> pl.DataFrame:
    names = data.sequence_names if data.groups is None else data.group_names
    cells = pl.Series("name", [] if names is None else list(map(str, names)), pl.String)
    return cells.to_frame().with_columns(shard=pl.lit(data.source, pl.Categorical))


def _survey(find_static: bool, data: Dataset) -> _Survey:
    empty = frozenset(name for name, column in data.columns.items() if not observed(column).any())
    findings = {}
    if find_static and data.layout.shape == "steps":
        written = as_written(data, data.variables)
        for name, column in written.columns.items():
            static = written.variables[name].static
            findings[name] = (
                Constancy(True, True, False) if static else constancy(column, data.offsets)
            )
    return _Survey(data.source, data.layout, Extent.of(data), data.variables, empty, findings)


def _variable(name: str, surveys: Sequence[_Survey]) -> Variable:
    """Continuous if it is so anywhere, and otherwise with the states of every shard."""
    holders = [survey for survey in surveys if name in survey.variables]
    holders = [survey for survey in holders if name not in survey.empty] or holders
    versions = [survey.variables[name] for survey in holders]
    if continuous := [each for each in versions if not each.discrete]:
        return continuous[0]
    if all(each.states == versions[0].states for each in versions):
        return versions[0]
    labels: set[Label] = {label for each in versions for label in each.labels}
    if texts := [label for label in labels if isinstance(label, str)]:
        numbers = list(labels.difference(texts))
        matches = zip(numbers, match_labels(numbers, texts), strict=True)
        labels = {*texts, *(str(number) for number, match in matches if match is None)}
    check_label_count(len(labels), name, "the shards")
    return attrs.evolve(versions[0], states=tuple(sorted(labels, key=natural_key)))


def _with_staticness(variable: Variable, surveys: Sequence[_Survey]) -> Variable:
    names = {variable.name, *part_names(variable.name, variable.dimensions)}
    findings = (each.constancy[name] for each in surveys for name in names & each.constancy.keys())
    sequences = sum(survey.extent.sequences for survey in surveys)
    steps = sum(survey.extent.steps for survey in surveys)
    return attrs.evolve(variable, static=shows_static(findings, sequences, steps))


def _in_terms(variables: Mapping[str, Variable], data: Dataset) -> Dataset:
    if not data.variables.keys() <= variables.keys():
        data = conform(data.source, variables, data.layout)
    blanks = dict(data.blanks) if isinstance(data, WrittenDataset) else {}
    for name, variable in variables.items():
        if data.variables.get(name) == variable:
            continue
        seen = observed(data.columns[name]) if name in data.columns else np.zeros(0, np.bool_)
        if not seen.any():
            column = empty_column(variable, data.step_count)
            data = data.with_column(attrs.evolve(variable, static=False), column)
        elif variable.static and not data.variables[name].static and not seen.all():
            blanks[name] = ~seen
    data = conform(data, variables, unseen="back-off").select(variables)
    return attrs.evolve(data, blanks=blanks) if isinstance(data, WrittenDataset) else data
