"""Sentences drawn from a language model."""

import attrs
import numpy as np

from dbnkit.data.arrays import offsets_from_lengths
from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import SENTENCE_END, START, WORD, code_type
from dbnkit.distributions.smoothing.component import Recall
from dbnkit.distributions.table import Table
from dbnkit.language.hypotheses import Hypotheses
from dbnkit.language.word_model import Given, WordModel
from dbnkit.network.network import Network
from dbnkit.network.sampling import sample_dataset
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.structure.node import Node

# Recalling a sentence's words at each of its steps takes time by the square of its length.
LONGEST_WITH_CACHE = 10_000


def sample_sentences(
    network: Network, n: int, given: Given | None = None, seed: int = 0
) -> Dataset:
    """`n` independent sentences, each with a context that is drawn to agree with `given`."""
    model = WordModel(network)
    given = {name: label for name, label in (given or {}).items() if label not in (None, "")}
    model.encode_context(given)
    layout = attrs.evolve(network.table_layout, group=None)
    network = attrs.evolve(network, layout=layout)
    if not model.has_cache:
        data = sample_dataset(network, n, given=given, seed=seed)
        return data.select(name for name in data.variables if name not in model.derived)

    statics = {name: each for name, each in network.distributions.items() if each.static}
    silent = Table([1], states=[SENTENCE_END])
    data = sample_dataset(
        Network({**statics, WORD: silent}, layout=layout), n, given=given, seed=seed
    )
    sentences, columns = _draw_with_cache(model, data, np.random.default_rng([seed, 1]))
    order = np.argsort(sentences, kind="stable")
    return Dataset(
        {name: network.variables[name] for name in (*columns, *statics)},
        {name: codes[order].astype(code_type(model.size(name))) for name, codes in columns.items()}
        | {name: data.columns[name] for name in statics},
        offsets_from_lengths(np.bincount(sentences)),
        layout=layout,
    )


def _draw_with_cache(
    model: WordModel, contexts: Dataset, rng: np.random.Generator
) -> tuple[Integers, dict[str, Array]]:
    """Each step's sentence, word and factors: all first steps, then all second ones, and so on."""
    running = np.arange(contexts.sequence_count)
    hypotheses = Hypotheses.at_start(model, running, np.zeros(len(running)), contexts.columns)
    heard = np.full((len(running), 1), START, dtype=np.int32)
    sentences = []
    steps: list[dict[str, Array]] = []
    while len(running):
        if len(steps) > LONGEST_WITH_CACHE:
            raise DbnkitError(f"A sentence had not ended after {LONGEST_WITH_CACHE:,} words.")
        recall = Recall(heard.ravel(), np.arange(1, len(heard) + 1) * heard.shape[1])
        hypotheses = hypotheses.draw(recall, rng)
        sentences.append(running)
        steps.append({name: hypotheses.columns[Node(name)] for name in (WORD, *model.factors)})
        going = np.flatnonzero(steps[-1][WORD] != model.end_code)
        running, heard = running[going], np.column_stack([heard, steps[-1][WORD]])[going]
        hypotheses = hypotheses.moved_on().take_sentences(going)
    columns = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
    return np.concatenate(sentences), columns
