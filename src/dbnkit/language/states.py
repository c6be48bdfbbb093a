"""Hypotheses in a form that a decoder can hash, compare and keep."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbnkit.data.variable import START
from dbnkit.distributions.smoothing.cache import WINDOW
from dbnkit.distributions.smoothing.component import Recall
from dbnkit.language.hypotheses import Hypotheses
from dbnkit.language.word_model import WordModel
from dbnkit.runtime.arrays import Floats


class State(NamedTuple):
    """All that a model keeps of the words so far. Equal states score every future alike."""

    memories: tuple[tuple[int, ...], ...]
    """The context and the recent past: one for each way that they may be."""
    log_weights: tuple[float, ...]
    position: int
    """The number of words so far, as far as that matters."""
    heard: bytes
    """The group's words so far, if the model has a cache."""


def follow(
    model: WordModel, states: Sequence[State], words: Sequence[int]
) -> tuple[Floats, list[State]]:
    """Each word code's log probability, and the state after it. A pair that repeats costs once."""
    pairs: dict[tuple[State, int], int] = {}
    which = [pairs.setdefault(pair, len(pairs)) for pair in zip(states, words, strict=True)]
    distinct = [state for state, _ in pairs]
    codes = np.array([code for _, code in pairs], dtype=np.int32)
    heard, recall = [state.heard for state in distinct], None
    if model.has_cache:
        wipe = np.int32(START).tobytes()
        stream = np.frombuffer(wipe + wipe.join(heard), dtype=np.int32)
        recall = Recall(stream, np.cumsum([len(each) // len(wipe) + 1 for each in heard]))
        heard = list(map(heard_after, heard, codes))
    scores, hypotheses = as_hypotheses(model, distinct).hear(codes, recall)
    following = states_of(hypotheses, heard)
    return scores[which], [following[index] for index in which]


def heard_after(heard: bytes, code: int) -> bytes:
    word = np.int32(code).tobytes()
    return (heard + word)[-WINDOW * len(word) :]


def as_hypotheses(model: WordModel, states: Sequence[State]) -> Hypotheses:
    memories = np.array([each for state in states for each in state.memories], dtype=np.int32)
    return Hypotheses(
        model,
        positions=np.array([state.position for state in states]),
        sentences=np.repeat(range(len(states)), [len(state.memories) for state in states]),
        log_weights=np.array([each for state in states for each in state.log_weights]),
        columns=dict(zip(model.memory, np.ascontiguousarray(memories.T), strict=True)),
    )


def states_of(hypotheses: Hypotheses, heard: Sequence[bytes]) -> list[State]:
    model = hypotheses.model
    columns = np.array([hypotheses.columns[node] for node in model.memory], dtype=np.int32)
    memories = list(map(tuple, columns.reshape(-1, len(hypotheses.sentences)).T.tolist()))
    weights = hypotheses.log_weights.tolist()
    stops = np.cumsum(np.bincount(hypotheses.sentences)).tolist()
    positions = np.minimum(hypotheses.positions, model.horizon).tolist()
    return [
        State(tuple(memories[first:stop]), tuple(weights[first:stop]), position, words)
        for first, stop, position, words in zip([0, *stops], stops, positions, heard, strict=False)
    ]
