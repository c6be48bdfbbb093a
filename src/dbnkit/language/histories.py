"""A language model as a function of the last few words, for n-gram files."""

import attrs
import numpy as np

from dbnkit.data.variable import MISSING, START, UNSEEN, WORD
from dbnkit.distributions.smoothing.component import Recall
from dbnkit.language.hypotheses import Hypotheses
from dbnkit.language.prior import combinations
from dbnkit.language.word_model import Given, WordModel
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.runtime.errors import DbnkitError

_CASES_AT_ONCE = 1 << 18
# Histories come by the million, so each keeps few guesses at its factors.
_BEAM = 3


def history_log_probs(
    network: Network, histories: Integers, words: Integers, given: Given | None = None
) -> Floats:
    """The log probability of each word code after its row of `histories`, the latest word first.

    START pads a history that reaches the sentence's start, and UNSEEN one that is cut short.
    A few words say little about context that is not `given`, so the word backs off from it where
    it can. The cache holds the history alone. `Scorer` has neither limit.
    """
    model = WordModel(network)
    histories, words = np.asarray(histories, dtype=np.int32), np.asarray(words, dtype=np.int32)
    size = model.size(WORD)
    if histories.ndim != 2 or words.shape != histories.shape[:1]:
        raise DbnkitError("Give a row of earlier words for each word.")
    if ((words < 0) | (words >= size)).any() or ((histories < START) | (histories >= size)).any():
        raise DbnkitError(f"The codes of this model's words run from 0 to {size - 1:,}.")
    start = attrs.evolve(_start(model, given), beam=_BEAM)
    result = np.empty(len(words))
    step = max(1, _CASES_AT_ONCE // len(start.sentences) // (32 if model.factors else 1))
    for first in range(0, len(words), step):
        cases = slice(first, first + step)
        result[cases] = _log_probs(start, histories[cases], words[cases])
    return result


def _start(model: WordModel, given: Given | None) -> Hypotheses:
    codes = dict.fromkeys(model.contexts, MISSING) | model.encode_context(given)
    summed = model.to_sum([name for name, code in codes.items() if code < 0], room=1)
    known = {name: np.array([code]) for name, code in codes.items()}
    [weights] = model.prior(summed, known, 1)
    grid = combinations(model.network, summed)[weights > 0]
    context = {name: np.repeat(code, len(grid)) for name, code in known.items()}
    context |= dict(zip(summed, grid.T, strict=True))
    sentences = np.zeros(len(grid), dtype=np.int64)
    return Hypotheses.at_start(model, sentences, np.log(weights[weights > 0]), context)


def _log_probs(start: Hypotheses, histories: Integers, words: Integers) -> Floats:
    if not start.model.factors:
        return _hear(_remembering(start, histories), histories, words)[0]
    # The factors are inferred from the history, word by word.
    result = np.empty(len(words))
    for length in np.unique(lengths := _lengths(histories)):
        cases = np.flatnonzero(lengths == length)
        hypotheses = _remembering(start, histories[cases, length:])
        for lag in reversed(range(length)):
            _, hypotheses = _hear(hypotheses, histories[cases, lag + 1 :], histories[cases, lag])
        result[cases], _ = _hear(hypotheses, histories[cases], words[cases])
    return result


def _lengths(histories: Integers) -> Integers:
    return np.asarray(np.cumprod(histories >= 0, axis=1).sum(axis=1))


def _remembering(start: Hypotheses, histories: Integers) -> Hypotheses:
    model, lengths = start.model, _lengths(histories)
    hypotheses = start.take_sentences(np.zeros_like(lengths))
    columns = dict(hypotheses.columns)
    for node in model.memory:
        if node.lag:
            codes = _earlier(histories, node.lag)[hypotheses.sentences]
            if node.name != WORD:
                values = model.derived[node.name][codes] if node.name in model.derived else UNSEEN
                codes = np.where(codes < 0, codes, values)
            columns[node] = codes
    return attrs.evolve(hypotheses, columns=columns, positions=lengths)


def _earlier(histories: Integers, lag: int) -> Integers:
    if lag <= histories.shape[1]:
        return histories[:, lag - 1]
    return np.where((histories == START).any(axis=1), START, UNSEEN).astype(np.int32)


def _hear(
    hypotheses: Hypotheses, histories: Integers, words: Integers
) -> tuple[Floats, Hypotheses]:
    recall = None
    if hypotheses.model.has_cache:
        stream = np.column_stack([np.full(len(words), START, np.int32), histories[:, ::-1]])
        stream[stream < 0] = START
        recall = Recall(stream.ravel(), np.arange(1, len(words) + 1) * stream.shape[1])
    return hypotheses.hear(words, recall)
