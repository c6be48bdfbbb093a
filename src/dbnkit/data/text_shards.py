"""Making the shards of a text agree on what is context, and on the vocabularies."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import attrs
import numpy as np

from dbnkit.data.conform import conform
from dbnkit.data.dataset import Dataset
from dbnkit.data.static import Constancy, constancy, shows_static
from dbnkit.data.variable import MISSING, WORD, Variable
from dbnkit.data.vocabulary import is_open, with_shared_vocabulary
from dbnkit.runtime.spread import Spread


class _Reading(NamedTuple):
    """What one shard took its columns for."""

    blanks: Mapping[str, Variable]
    """The variables, without their states."""
    constancy: Mapping[str, Constancy]
    sentences: int
    words: int


def as_one_text(
    parts: Spread[Dataset], min_count: int, source: str, blank: Collection[str] | None
) -> Spread[Dataset]:
    """The parts with the vocabularies of the whole.

    If a network has said what the variables are, only its `blank` ones lack a vocabulary.
    """
    if blank is None:
        readings = list(parts.map(_reading))
        changing = {n for each in readings for n, v in each.blanks.items() if not v.static}
        parts = parts.keep(partial(_read_as, {n: _kind(n, readings) for n in changing - {WORD}}))
    for name in next(parts.map(_open_names)):
        if blank is None or name in blank:
            parts = with_shared_vocabulary(parts, name, min_count, source)
    return parts


def _reading(data: Dataset) -> _Reading:
    findings = {}
    for name in data.variables.keys() - {WORD}:
        column, findings[name] = data.columns[name], Constancy(True, True, False)
        if not data.variables[name].static:
            column = column.copy()
            column[data.offsets[1:] - 1] = MISSING if column.ndim == 1 else np.nan
            findings[name] = constancy(column, data.offsets)
    sentences = data.sequence_count
    return _Reading(_blanks(data), findings, sentences, data.step_count - sentences)


def _blanks(data: Dataset) -> dict[str, Variable]:
    return {
        name: attrs.evolve(each, states=()) if each.discrete else each
        for name, each in data.variables.items()
    }


def _kind(name: str, readings: Sequence[_Reading]) -> Variable:
    """Of a column that some shard took for a factor of each word."""
    holders = [each for each in readings if name in each.blanks]
    kind = min((each.blanks[name] for each in holders), key=lambda blank: blank.discrete)
    sentences, words = sum(r.sentences for r in readings), sum(r.words for r in readings)
    findings = (each.constancy[name] for each in holders)
    return attrs.evolve(kind, static=shows_static(findings, sentences, words))


def _read_as(kinds: Mapping[str, Variable], data: Dataset) -> Dataset:
    blanks = _blanks(data)
    if kinds.items() <= blanks.items():
        return data
    return conform(data.source, {**blanks, **kinds}, data.layout)


def _open_names(data: Dataset) -> list[str]:
    return [name for name, variable in data.variables.items() if is_open(variable)]
