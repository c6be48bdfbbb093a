"""Open vocabularies: those of a text's words and of their factors."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.labels import recoded
from dbnkit.data.variable import SENTENCE_END, UNKNOWN_CODE, UNKNOWN_WORD, Label, Variable
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.limits import MAX_STATES

MARKERS = (UNKNOWN_WORD, SENTENCE_END)


@attrs.frozen(eq=False, repr=False)
class PrunedText(Dataset):
    """A text whose rare words became `<unk>`. It keeps them, as a model may know them well."""

    rare: Mapping[str, Array] = attrs.field(kw_only=True)
    """For each variable, the label that each of its `<unk>` stands for, in order."""

    def take(self, sequences: Integers) -> Self:
        rare = {}
        for name, labels in self.rare.items():
            if (steps := self._unknown_steps(name)) is not None:
                before = np.searchsorted(steps, self.offsets)
                counts = np.diff(before)[sequences]
                shifts = before[sequences] - (np.cumsum(counts) - counts)
                rare[name] = labels[np.repeat(shifts, counts) + np.arange(counts.sum())]
        return attrs.evolve(super().take(sequences), rare=rare)

    def spelled_out(self) -> Dataset:
        """The text with every word as it was written."""
        variables, columns = dict(self.variables), dict(self.columns)
        for name, labels in self.rare.items():
            if (steps := self._unknown_steps(name)) is not None:
                position = {label: code for code, label in enumerate(variables[name].labels)}
                columns[name] = columns[name].astype(np.int32)
                columns[name][steps] = [position.setdefault(w, len(position)) for w in labels]
                variables[name] = Variable(name, tuple(position))
        return Dataset(**_fields(self) | {"variables": variables, "columns": columns})

    def _unknown_steps(self, name: str) -> Integers | None:
        """None if the column has since been replaced or left out."""
        steps = np.flatnonzero(self.columns.get(name, np.ones(0)) == UNKNOWN_CODE)
        return steps if len(steps) == len(self.rare[name]) > 0 else None


def is_open(variable: Variable) -> bool:
    """Whether labels that the variable lacks count as `<unk>`."""
    return variable.discrete and variable.labels[:2] == MARKERS


def spelled_out(data: Dataset) -> Dataset:
    return data.spelled_out() if isinstance(data, PrunedText) else data


def with_vocabularies(data: Dataset, names: Sequence[str]) -> Dataset:
    """Give these variables the labels that occur `min_count` times, the commonest first."""
    variables, columns, rare = dict(data.variables), dict(data.columns), {}
    for name in names:
        labels, codes = np.array(variables[name].labels, dtype=object), columns[name]
        kept = _common_codes(variables[name].labels, codes, data.layout.min_count)
        if len(kept) > MAX_STATES:
            raise DbnkitError(
                f"'{name}' has {len(kept):,} different values in {data.source}; the limit is "
                f"{MAX_STATES:,}. Raise --min-count."
            )
        new_codes = np.full(len(labels), UNKNOWN_CODE)
        new_codes[kept] = np.arange(len(kept))
        variables[name] = Variable(name, tuple(labels[kept]))
        columns[name] = recoded(codes, new_codes, len(kept))
        if len(kept) < len(labels):
            rare[name] = labels[codes[columns[name] == UNKNOWN_CODE]]
    fields = _fields(data) | {"variables": variables, "columns": columns}
    return PrunedText(**fields, rare=rare) if rare else Dataset(**fields)


def _common_codes(labels: Sequence[Label], codes: Integers, min_count: int) -> Integers:
    counts = np.zeros(len(labels), dtype=np.int64)
    for start in range(0, len(codes), 2**22):  # In parts, as bincount widens what it is given.
        part = codes[start : start + 2**22]
        counts += np.bincount(part[part >= 0] if part.min() < 0 else part, minlength=len(labels))
    common = np.flatnonzero(counts[len(MARKERS) :] >= max(min_count, 1)) + len(MARKERS)
    spelled = np.array(sorted(common.tolist(), key=lambda code: str(labels[code])), np.int64)
    return np.append(range(len(MARKERS)), spelled[np.argsort(-counts[spelled], kind="stable")])


def _fields(data: Dataset) -> dict[str, Any]:
    return {field.name: getattr(data, field.name) for field in attrs.fields(Dataset)}
