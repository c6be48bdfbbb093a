"""The words that each value of a context makes more likely."""

from collections.abc import Mapping

import numpy as np

from dbnkit.data.variable import END_CODE, START, UNKNOWN_CODE, UNSEEN, WORD, Label
from dbnkit.distributions.backoff import Backoff
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats
from dbnkit.structure.node import Node

WORDS_SHOWN = 10
MOST_VALUES = 100
# A context may matter only after certain words, so it is tried after the commonest ones.
COMMON_WORDS = 30
MOST_TRIES = 300
# A word that gains less than this share of the favourite's gain is likely to be noise.
LEAST_GAIN = 0.02


def favoured_words(network: Network, context: str) -> dict[Label, list[Label]]:
    """For the context's first values, the words that add most to its divergence from their mean."""
    word, variable = network.variables[WORD], network.variables[context]
    codes = range(min(variable.size, MOST_VALUES))
    tries = min(COMMON_WORDS, MOST_TRIES // len(codes))
    chances = np.array([_word_chances(network, {Node(context): code}, tries) for code in codes])
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = chances / chances.mean(axis=0)
        gains = np.where(ratio > 1, chances * (np.log(ratio) - 1 + 1 / ratio), 0)
    if isinstance(network[WORD], Backoff):
        gains[:, [UNKNOWN_CODE, END_CODE]] = 0
    best = np.argsort(-gains, axis=1, kind="stable")[:, :WORDS_SHOWN]
    clear = gains > LEAST_GAIN * gains.max(axis=1, keepdims=True) + 1e-9
    return {
        variable.labels[code]: [word.labels[w] for w in best[code] if clear[code, w]]
        for code in codes
    }


def _word_chances(network: Network, known: Mapping[Node, int], tries: int) -> Floats:
    """The word's distribution, averaged over some values of its other parents."""
    word, size = network[WORD], network.variables[WORD].size
    if isinstance(word, Backoff):
        common = range(END_CODE + 1, min(size, END_CODE + 1 + tries))
        contexts = ({Node(WORD, 1): previous, **known} for previous in (START, *common))
        after = [
            word.distribution([each.get(n, UNSEEN) for n in word.parents]) for each in contexts
        ]
        anywhere = word.distribution([known.get(node, UNSEEN) for node in word.parents])
        return np.asarray((anywhere + np.mean(after, axis=0)) / 2)
    rng, draws = np.random.default_rng(0), 50_000
    parents = [
        np.full(draws, known[node]) if node in known else rng.integers(variable.size, size=draws)
        for node, variable in zip(word.parents, network.parent_variables(word), strict=True)
    ]
    drawn = word.sample(parents, draws, rng)
    return np.bincount(drawn[drawn >= 0], minlength=size) / draws
