"""Text in a network's terms, and the variables that are derived from its words."""

import numpy as np

from dbnkit.data.conform import conform
from dbnkit.data.dataset import Dataset
from dbnkit.data.read import DataSource
from dbnkit.data.recode import Policy
from dbnkit.data.shards import gathered
from dbnkit.data.variable import UNSEEN, WORD, Variable, code_type
from dbnkit.distributions.smoothing.cache import CACHE, cache_column
from dbnkit.language.word_model import WordModel, derived_maps, has_cache
from dbnkit.learning.blanks import settle
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Integers
from dbnkit.runtime.errors import DbnkitError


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


def training_text(network: Network, source: DataSource) -> Dataset:
    """The text in the terms of a network that may be blank, with its classes and its cache."""
    network, settled = settle(network, source, network.table_layout)
    data = gathered(settled, "Fitting a language model")
    for name, values in derived_maps(network).items():
        variable = network.variables[name]
        data = data.with_column(
            variable, values.astype(code_type(variable.size))[data.columns[WORD]]
        )
    return with_cache(data) if has_cache(network) else data


def with_cache(data: Dataset) -> Dataset:
    # A dataset's column cannot hold START, and any code of no state empties the cache.
    column = np.maximum(cache_column(data), UNSEEN)
    return data.with_column(Variable(CACHE, data.variable(WORD).labels), column)
