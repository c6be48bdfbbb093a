"""The thesis's artificial languages. Its Figure 25 is reconstructed from the text."""

import numpy as np

from dbnkit.data.layout import Layout
from dbnkit.data.variable import SENTENCE_END, UNKNOWN_WORD, WORD
from dbnkit.distributions.table import Table
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats
from dbnkit.structure.structure import Structure

# The contexts are a, b and c, and w is the word. "ab" is the arc from a to b.
NETWORKS = {
    1: "aw",
    2: "aw bw",
    3: "ab bw",
    4: "ab aw bw",
    5: "ab aw",
    6: "aw bw cw",
    7: "ab bc cw",
    8: "ab ac aw",
    9: "ac bc cw",
    10: "ab bw cw",
    11: "ab ac bw cw",
    12: "ab bc aw cw",
    13: "ac bc aw cw",
    14: "ab ac bc bw cw",
    15: "ab ac bc aw bw cw",
}
CONTEXT_STATES = {"a": 2, "b": 3, "c": 2}
WORDS = 10
_END_CHANCE = 0.2


def language(number: int, rng: np.random.Generator, words: int = WORDS) -> Network:
    """A network with random tables, a case of which is a sentence's context and one word."""
    return random_network(_structure(number), CONTEXT_STATES | {WORD: words}, rng)


def bigram_language(number: int, rng: np.random.Generator, words: int = WORDS) -> Network:
    """The same over whole sentences, in which the word depends on the one before too."""
    plain = language(number, rng, words)
    contexts = plain[WORD].parents
    states = (UNKNOWN_WORD, SENTENCE_END, *(f"w{word}" for word in range(words)))

    def rows(shape: tuple[int, ...], end: float) -> Floats:
        markers = np.broadcast_to([0, end], (*shape, 2))
        return np.concatenate([markers, (1 - end) * _rows(shape, words, rng)], axis=-1)

    shape = tuple(CONTEXT_STATES[node.name] for node in contexts)
    word = Table(
        rows((len(states), *shape), _END_CHANCE),
        parents=[f"{WORD}[-1]", *contexts],
        states=states,
        initial=Table(rows(shape, 0), parents=contexts, states=states),
    )
    static = {
        name: Table(each.cells, parents=each.parents, static=True)
        for name, each in plain.distributions.items()
        if name != WORD and isinstance(each, Table)
    }
    return Network(static | {WORD: word}, layout=Layout(text="text"))


def random_network(
    structure: Structure, states: dict[str, int], rng: np.random.Generator
) -> Network:
    return Network(
        {
            name: Table(
                _rows(tuple(states[node.name] for node in parents), states[name], rng),
                parents=parents,
            )
            for name, parents in structure.parents.items()
        }
    )


def _rows(shape: tuple[int, ...], states: int, rng: np.random.Generator) -> Floats:
    return rng.dirichlet(np.ones(states), shape)


def _structure(number: int) -> Structure:
    arcs = [(arc[0], WORD if arc[1] == "w" else arc[1]) for arc in NETWORKS[number].split()]
    return Structure.from_arcs(arcs)
