"""Open vocabularies: those of a text's words and of their factors."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.labels import recoded
from dbnkit.data.shards import Data, parts_of
from dbnkit.data.variable import SENTENCE_END, UNKNOWN_CODE, UNKNOWN_WORD, Label, Variable
from dbnkit.data.written import WrittenDataset
from dbnkit.runtime.arrays import Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.limits import MAX_STATES

MARKERS = (UNKNOWN_WORD, SENTENCE_END)


def is_open(variable: Variable) -> bool:
    """Whether labels that the variable lacks count as `<unk>`."""
    return variable.discrete and variable.labels[:2] == MARKERS


def with_vocabularies(data: WrittenDataset, names: Sequence[str]) -> WrittenDataset:
    """Give these variables the labels that occur `min_count` times, the commonest first."""
    if not isinstance(data.layout.min_count, Integral) or data.layout.min_count < 1:
        raise DbnkitError(
            f"--min-count is a whole number from 1 up, not {data.layout.min_count!r}."
        )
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
    return attrs.evolve(data, variables=variables, columns=columns, rare=rare)


def code_counts(codes: Integers, size: int) -> Integers:
    """How often each state occurs."""
    counts = np.zeros(size, dtype=np.int64)
    for start in range(0, len(codes), 2**20):  # In parts, as bincount widens what it is given.
        part = codes[start : start + 2**20]
        counts += np.bincount(part[part >= 0] if part.min() < 0 else part, minlength=size)
    return counts


def state_counts(data: Data, name: str) -> Integers:
    """How often each of a variable's states occurs in all the data."""
    return parts_of(data).total(partial(_own_counts, name))


def _own_counts(name: str, data: Dataset) -> Integers:
    return code_counts(data.columns[name], data.variable(name).size)


def _common_codes(labels: Sequence[Label], codes: Integers, min_count: int) -> Integers:
    counts = code_counts(codes, len(labels))
    common = np.flatnonzero(counts[len(MARKERS) :] >= min_count) + len(MARKERS)
    spelled = np.array(sorted(common.tolist(), key=lambda code: str(labels[code])), np.int64)
    return np.append(range(len(MARKERS)), spelled[np.argsort(-counts[spelled], kind="stable")])
