"""Text in a network's terms, and the variables that are derived from its words."""

from collections.abc import Mapping, Sequence
from functools import partial
from operator import or_

import numpy as np

from dbnkit.data.conform import conform
from dbnkit.data.dataset import Dataset
from dbnkit.data.labels import recoded
from dbnkit.data.read import DataSource
from dbnkit.data.recode import Policy
from dbnkit.data.shards import Data, changed, first_sequences, parts_of
from dbnkit.data.variable import END_CODE, UNSEEN, WORD, Variable
from dbnkit.distributions.smoothing.cache import CACHE, cache_column
from dbnkit.language.word_model import WordModel, derived_maps, has_cache
from dbnkit.learning.blanks import settle
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.workers import Workers


def conform_text(model: WordModel, source: DataSource) -> Dataset:
    """The text with the model's codes and without derived variables. New labels are UNSEEN."""
    computed = {*model.derived, *[CACHE] * model.has_cache}
    variables = {n: each for n, each in model.network.variables.items() if n not in computed}
    unseen: dict[str, Policy] = dict.fromkeys(variables, "back-off")
    if model.unknown_code < 0:
        unseen[WORD] = "error"
    data = conform(source, variables, model.network.table_layout, unseen=unseen)
    words = data.columns[data.variable(WORD).name]
    if words.min() == UNSEEN:
        words = np.where(words == UNSEEN, model.unknown_code, words)
        data = data.with_column(variables[WORD], words)
    if words.min() < 0:
        sentence = np.searchsorted(data.offsets, words.argmin(), "right") - 1
        raise DbnkitError(
            f"Sentence {data.sequence_name(int(sentence))} of {data.source} has a missing word. "
            "Write <unk> for a word that is not known."
        )
    if (words[data.offsets[1:] - 1] != model.end_code).any():
        raise DbnkitError(
            f"The sequences of {data.source} are not sentences that end in </s>. "
            "Read it as a text, with --text."
        )
    return data


def sentence_numbers(data: Dataset) -> Integers:
    """Each sentence's place in the input, from 1."""
    rows = np.arange(data.sequence_count) if data.rows is None else data.rows
    return np.argsort(np.argsort(rows)) + 1


def training_text(network: Network, source: DataSource, workers: Workers = None) -> Data:
    """The text in the terms of a network that may be blank, with its classes and its cache."""
    network, data = settle(network, source, network.table_layout, workers)
    maps = derived_maps(network)
    if maps:
        data = with_derived(data, {network.variables[name]: maps[name] for name in maps})
    return with_cache(data) if has_cache(network) else data


def with_derived(data: Data, maps: Mapping[Variable, Integers]) -> Data:
    """The text with variables that the word fixes, given each one's value for every word."""
    return changed(data, partial(_with_derived, maps))


def with_cache(data: Data) -> Data:
    return changed(data, [partial(_with_cache, first > 0) for first in first_sequences(data)])


def constant_in_groups(data: Data) -> tuple[str, ...]:
    """The static variables that never change within a group, where groups have several members."""
    if data.group_count in (None, data.sequence_count):
        return ()
    names = [name for name, each in data.variables.items() if each.static and each.discrete]
    changing = parts_of(data).total(partial(_changing_in_groups, names), or_)
    return tuple(name for name in names if name not in changing)


def _with_derived(maps: Mapping[Variable, Integers], data: Dataset) -> Dataset:
    for variable, values in maps.items():
        data = data.with_column(variable, recoded(data.columns[WORD], values, variable.size))
    return data


def _with_cache(follows: bool, data: Dataset) -> Dataset:
    # A dataset's column cannot hold START, and any code of no state empties the cache.
    column = np.maximum(cache_column(data), UNSEEN)
    if follows and data.groups is None:
        column[0] = END_CODE
    return data.with_column(Variable(CACHE, data.variable(WORD).labels), column)


def _changing_in_groups(names: Sequence[str], data: Dataset) -> set[str]:
    def changes(column: Integers) -> bool:
        assert data.groups is not None
        known = column >= 0
        return bool(((np.diff(column[known]) != 0) & (np.diff(data.groups[known]) == 0)).any())

    return {name for name in names if changes(data.columns[name])}
