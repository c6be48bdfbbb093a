"""Learning a language model, with variables derived from the words."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import attrs
import numpy as np

from dbnkit.counting.tally import Tally, tally
from dbnkit.data.cases import Cases
from dbnkit.data.dataset import Dataset
from dbnkit.data.read import DataSource
from dbnkit.data.sharding import as_data, dealt_out
from dbnkit.data.shards import Data, parts_of
from dbnkit.data.variable import UNKNOWN_CODE, WORD, Variable
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import Distribution
from dbnkit.distributions.input import Input
from dbnkit.distributions.smoothing.cache import CACHE
from dbnkit.distributions.smoothing.split import without_held
from dbnkit.distributions.sparse import Deterministic, SparseTable
from dbnkit.language.classes import GRANULARITIES, class_counts, induce_classes
from dbnkit.language.corpus import constant_in_groups, with_cache, with_derived
from dbnkit.learning.learn import learn_network
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array
from dbnkit.runtime.errors import DbnkitError, listing, unknown_name
from dbnkit.runtime.progress import stage, tell
from dbnkit.runtime.workers import Workers, at_home

DERIVABLE = {"classes": tuple(GRANULARITIES), "cache": (CACHE,)}


def learn_language_model(
    data: DataSource,
    derive: Iterable[str] = (),
    *,
    seed: int = 0,
    workers: Workers = None,
    **options: Any,
) -> Network:
    """Learn a network for a text. Other `options` are those of `learn_network`.

    `derive` may name "classes" (induced word classes) and "cache" (the words so far in the group).
    The search may take or leave these, and the earlier words' factors, as parents of the word.
    """
    data = dealt_out(as_data(data, None, workers), workers)
    derive = _checked(derive, data)
    if "cache" in derive and options.get("score", "auto") != "auto":
        raise DbnkitError(
            "Only the score 'auto' can tell what a cache is worth. Leave out one of them."
        )
    inputs: dict[str, Distribution] = {
        name: _given_word(data, name)
        for name, variable in data.variables.items()
        if name != WORD and variable.discrete and not variable.static
    }
    sizes = class_counts(data.variable(WORD).size) if "classes" in derive else {}
    if "classes" in derive and not sizes:
        tell("The vocabulary is too small to divide into classes.")
    if sizes:
        # Classes that had seen the held-out words would seem better than they are.
        classes = _induced(without_held(data.select([WORD]), WORD, seed), sizes, seed, workers)
        data, inputs = _with_classes(data, classes), inputs | classes
    if "cache" in derive:
        inputs[CACHE] = Input(states=data.variable(WORD).labels)
        data = with_cache(data)

    network = learn_network(data, inputs=inputs, seed=seed, workers=workers, **options)
    if taken := {name: size for name, size in sizes.items() if name in network.variables}:
        network = _with_final_classes(network, data, taken, seed, workers)
    lasting = [name for name in constant_in_groups(data) if name in network.variables]
    return attrs.evolve(network, per_group=tuple(lasting))


def _checked(derive: Iterable[str], data: Data) -> list[str]:
    if data.layout.shape != "sentences":
        raise DbnkitError(f"{data.source} was not read as a text. Name its sentences with --text.")
    kinds = [derive] if isinstance(derive, str) else list(derive)
    for kind in kinds:
        if kind not in DERIVABLE:
            raise unknown_name("derived variable", kind, DERIVABLE)
        if clashing := [name for name in DERIVABLE[kind] if name in data.variables]:
            raise DbnkitError(
                f"Deriving {kind} needs the name {listing(clashing)}, which a column of "
                f"{data.source} has. Rename or ignore the column."
            )
    return kinds


def _given_word(data: Data, name: str) -> SparseTable:
    """A factor's frequencies beside each word. Few values each keep it cheap to sum out."""
    pairs = tally(parts_of(data), partial(_known_factors, name))
    unmet = np.setdiff1d(np.arange(data.variable(WORD).size), pairs.columns[0])
    pairs += Tally.of([unmet, np.full_like(unmet, UNKNOWN_CODE)])
    entries, counts = np.column_stack(pairs.columns), pairs.counts
    return SparseTable(
        entries=entries,
        probabilities=counts / np.bincount(entries[:, 0], counts)[entries[:, 0]],
        parents=[WORD],
        states=data.variable(name).labels,
    )


def _known_factors(name: str, data: Dataset) -> list[Array]:
    known = data.columns[name] >= 0
    return [data.columns[WORD][known], data.columns[name][known]]


def _induced(
    data: Data, sizes: Mapping[str, int], seed: int, workers: Workers
) -> dict[str, Deterministic]:
    with stage(f"Dividing the words into {', '.join(map(str, sizes.values()))} classes"):
        maps = induce_classes(data, list(sizes.values()), seed, at_home(workers))
    return {
        name: Deterministic(entries=list(enumerate(classes)), parents=[WORD], states=size)
        for (name, size), classes in zip(sizes.items(), maps, strict=True)
    }


def _with_classes(data: Data, classes: Mapping[str, Deterministic]) -> Data:
    maps = {Variable(name, each.states): each.listed[:, -1] for name, each in classes.items()}
    return with_derived(data, maps)


def _with_final_classes(
    network: Network, data: Data, sizes: Mapping[str, int], seed: int, workers: Workers
) -> Network:
    """Induce the classes again on all the text. As with counts, the held-out weights still hold."""
    word = network[WORD]
    if not isinstance(word, Backoff):
        return network
    classes = _induced(data, sizes, seed, workers)
    cases = Cases(_with_classes(data, classes), WORD, word.parents)
    counted = word.counted(cases, word.gate, at_home(workers))
    return network.with_distributions({**classes, WORD: counted})
