"""Open vocabularies: those of a text's words and of their factors."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from numbers import Integral

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.labels import recoded
from dbnkit.data.shards import Data, parts_of
from dbnkit.data.variable import SENTENCE_END, UNKNOWN_CODE, UNKNOWN_WORD, Label, Variable
from dbnkit.data.written import WrittenDataset, as_written
from dbnkit.runtime.arrays import Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.limits import MAX_STATES
from dbnkit.runtime.spread import Spread

MARKERS = (UNKNOWN_WORD, SENTENCE_END)


def is_open(variable: Variable) -> bool:
    """Whether labels that the variable lacks count as `<unk>`."""
    return variable.discrete and variable.labels[:2] == MARKERS


def with_vocabularies(data: WrittenDataset, names: Sequence[str]) -> WrittenDataset:
    """Give these variables the labels that occur `min_count` times, the commonest first."""
    for name in names:
        labels, counts = data.variables[name].labels, _own_counts(name, data)
        kept = _common_codes(name, labels, counts, data.layout.min_count, data.source)
        new_codes = np.full(len(labels), UNKNOWN_CODE)
        new_codes[kept] = np.arange(len(kept))
        data = _renumbered(data, Variable(name, tuple(labels[c] for c in kept.tolist())), new_codes)
    return data


def with_shared_vocabulary(
    parts: Spread[Dataset], name: str, min_count: int, source: str
) -> Spread[Dataset]:
    """The same for the parts of one text. They send how often they have each label."""
    found = parts.total(partial(_label_counts, name))
    labels = [*MARKERS, *(label for label in found if label not in MARKERS)]
    kept = _common_codes(
        name, labels, np.array([found[each] for each in labels]), min_count, source
    )
    return parts.keep(partial(_in_vocabulary, Variable(name, tuple(labels[c] for c in kept))))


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


def _label_counts(name: str, data: Dataset) -> Counter[Label]:
    written = as_written(data, [name])
    counts = _own_counts(name, written).tolist()
    return Counter(dict(zip(written.variables[name].labels, counts, strict=True)))


def _common_codes(
    name: str, labels: Sequence[Label], counts: Integers, min_count: int, source: str
) -> Integers:
    if not isinstance(min_count, Integral) or min_count < 1:
        raise DbnkitError(f"--min-count is a whole number from 1 up, not {min_count!r}.")
    common = np.flatnonzero(counts[len(MARKERS) :] >= min_count) + len(MARKERS)
    if (size := len(MARKERS) + len(common)) > MAX_STATES:
        raise DbnkitError(
            f"'{name}' has {size:,} different values in {source}; the limit is "
            f"{MAX_STATES:,}. Raise --min-count."
        )
    spelled = np.array(sorted(common.tolist(), key=lambda code: str(labels[code])), np.int64)
    return np.append(range(len(MARKERS)), spelled[np.argsort(-counts[spelled], kind="stable")])


def _in_vocabulary(vocabulary: Variable, data: Dataset) -> Dataset:
    assert isinstance(data, WrittenDataset)
    data = data.as_written(vocabulary.name)
    labels = data.variables[vocabulary.name].labels
    new_codes = [vocabulary.codes.get(str(label), UNKNOWN_CODE) for label in labels]
    return _renumbered(data, vocabulary, np.array(new_codes))


def _renumbered(data: WrittenDataset, vocabulary: Variable, new_codes: Integers) -> WrittenDataset:
    """The labels that become `<unk>` are remembered."""
    name, rare = vocabulary.name, dict(data.rare)
    codes = data.columns[name]
    column = recoded(codes, new_codes, vocabulary.size)
    if np.count_nonzero(new_codes == UNKNOWN_CODE) > 1:
        labels = np.array(data.variables[name].labels, dtype=object)
        rare[name] = labels[codes[column == UNKNOWN_CODE]]
    return attrs.evolve(data.with_column(vocabulary, column), rare=rare)
