"""Scoring word by word, for decoders: a state and a word in, a score and the next state out."""

import math
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from dbnkit.data.variable import MISSING, SENTENCE_START, START, WORD
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.smoothing.cache import CACHE, WINDOW
from dbnkit.distributions.smoothing.component import Recall
from dbnkit.distributions.smoothing.path import FittedPath
from dbnkit.language.hypotheses import Hypotheses
from dbnkit.language.prior import combinations, distinct_rows
from dbnkit.language.word_model import MOST_COMBINATIONS, Given, WordModel, is_plain_ngram
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.errors import DbnkitError
from dbnkit.structure.node import Node


class State(NamedTuple):
    """All that a model keeps of the words so far. Equal states score every future alike."""

    memories: tuple[tuple[int, ...], ...]
    """The context and the recent past: one for each way that they may be."""
    log_weights: tuple[float, ...]
    position: int
    """The number of words so far, as far as that matters."""
    heard: bytes
    """The group's words so far, if the model has a cache."""


class Scorer:
    """A language model for someone else's decoder. Scores are natural logs.

    Context that is not `given` is summed out, and each state carries the belief about it.
    """

    def __init__(self, network: Network, given: Given | None = None) -> None:
        self.model = model = WordModel(network)
        self._codes = model.codes
        self._context = model.encode_context(given)
        stages = [stage for name in model.ancestry for stage in network[name].stages()]
        self._horizon = max(stage.first for stage in stages)
        self._look_up = _look_up(model)

    @property
    def vocabulary(self) -> tuple[str, ...]:
        """The words in the order of their codes."""
        return self.model.vocabulary

    def start(self, given: Given | None = None, *, after: State | None = None) -> State:
        """The state before a sentence's first word. `given` adds to the scorer's context.

        `after` is the state at the end of the sentence before it in the same group: the cache
        and the belief about context that lasts through a group go on from there.
        """
        return self.start_in({**self._context, **self.model.encode_context(given)}, after)

    def start_in(self, context: Mapping[str, int], after: State | None) -> State:
        """As `start`, for a context in codes."""
        model, network = self.model, self.model.network
        known = {
            name: np.array([context.get(name, MISSING)]) for name in (*model.contexts, *context)
        }
        lacking = [name for name in model.contexts if model.is_unknown(name, known[name]).any()]
        lasting = [name for name in lacking if name in network.per_group]
        summed = model.to_sum(lasting, MOST_COMBINATIONS)
        room = MOST_COMBINATIONS // math.prod(map(model.size, summed))

        if after is None:
            evidence = [name for name in known if name in network.per_group]
            known, weights = _spread(model, known, np.ones(1), summed, evidence)
        else:
            earlier = np.array(after.memories).reshape(len(after.memories), -1)
            rows, which = distinct_rows(earlier[:, list(map(model.contexts.index, lasting))])
            weights = np.bincount(which, np.exp(after.log_weights)).astype(float)
            known = {name: np.repeat(codes, len(rows)) for name, codes in known.items()}
            known |= dict(zip(lasting, rows.T, strict=True))
        brief = model.to_sum(set(lacking) - set(lasting), room)
        known, weights = _spread(model, known, weights, brief, list(known))

        sentences = np.zeros(len(weights), dtype=np.int64)
        hypotheses = Hypotheses.at_start(model, sentences, np.log(weights), known)
        return self._states(hypotheses, [after.heard if after else b""])[0]

    def score(self, state: State, word: str) -> tuple[float, State]:
        """The log probability of `word`, and the state after it. `</s>` ends a sentence."""
        if self._look_up is not None and len(state.memories) == 1:
            return self._look_up(state, self._code(word))
        scores, states = self.score_many([state], [word])
        return float(scores[0]), states[0]

    def score_many(
        self, states: Sequence[State], words: Sequence[str]
    ) -> tuple[Floats, list[State]]:
        """`score` for many pairs at once. A pair that repeats is worked out once."""
        if len(states) != len(words):
            raise DbnkitError(f"There are {len(states):,} states but {len(words):,} words.")
        if not states:
            return np.zeros(0), []
        pairs: dict[tuple[State, int], int] = {}
        which = [
            pairs.setdefault((state, self._code(word)), len(pairs))
            for state, word in zip(states, words, strict=True)
        ]
        distinct = [state for state, _ in pairs]
        codes = np.array([code for _, code in pairs], dtype=np.int32)
        heard, recall = [state.heard for state in distinct], None
        if self.model.has_cache:
            wipe = np.int32(START).tobytes()
            stream = np.frombuffer(wipe + wipe.join(heard), dtype=np.int32)
            recall = Recall(stream, np.cumsum([len(each) // len(wipe) + 1 for each in heard]))
            heard = [_after(before, code) for before, code in zip(heard, codes, strict=True)]
        scores, hypotheses = self._hypotheses(distinct).hear(codes, recall)
        following = self._states(hypotheses, heard)
        return scores[which], [following[index] for index in which]

    def distribution(self, state: State) -> Floats:
        """The probability of each word of the `vocabulary` to come next."""
        heard = np.frombuffer(state.heard, dtype=np.int32) if self.model.has_cache else None
        return self._hypotheses([state]).next_word_probabilities(heard)

    def _code(self, word: str) -> int:
        code = self._codes.get(word)
        if code is not None:
            return code
        if not isinstance(word, str) or word == SENTENCE_START:
            raise DbnkitError(f"{word!r} is no word to score. A sentence begins with `start()`.")
        if self.model.unknown_code < 0:
            raise DbnkitError(
                f"The model lacks the word '{word}', and has no <unk> to stand for it."
            )
        return self.model.unknown_code

    def _hypotheses(self, states: Sequence[State]) -> Hypotheses:
        memories = np.array([each for state in states for each in state.memories], dtype=np.int32)
        return Hypotheses(
            self.model,
            positions=np.array([state.position for state in states]),
            sentences=np.repeat(range(len(states)), [len(state.memories) for state in states]),
            log_weights=np.array([each for state in states for each in state.log_weights]),
            columns=dict(zip(self.model.memory, np.ascontiguousarray(memories.T), strict=True)),
        )

    def _states(self, hypotheses: Hypotheses, heard: Sequence[bytes]) -> list[State]:
        columns = np.array([hypotheses.columns[node] for node in self.model.memory], dtype=np.int32)
        memories = list(map(tuple, columns.reshape(-1, len(hypotheses.sentences)).T.tolist()))
        weights = hypotheses.log_weights.tolist()
        stops = np.cumsum(np.bincount(hypotheses.sentences)).tolist()
        positions = np.minimum(hypotheses.positions, self._horizon).tolist()
        return [
            State(tuple(memories[first:stop]), tuple(weights[first:stop]), position, words)
            for first, stop, position, words in zip(
                [0, *stops], stops, positions, heard, strict=False
            )
        ]


def _spread(
    model: WordModel,
    known: Mapping[str, Array],
    weights: Floats,
    names: Sequence[str],
    evidence: Sequence[str],
) -> tuple[dict[str, Array], Floats]:
    """Share each case's weight out among the values that `names` may have in it."""
    prior = model.prior(names, {n: known[n] for n in evidence}, len(weights))
    joint = weights[:, None] * prior
    case, value = np.nonzero(joint)
    spread = {name: codes[case] for name, codes in known.items()}
    spread |= dict(zip(names, combinations(model.network, names)[value].T, strict=True))
    return spread, joint[case, value] / joint.sum()


def _look_up(model: WordModel) -> Callable[[State, int], tuple[float, State]] | None:
    """A way to score without arrays, for a back-off word whose parents are all certain."""
    word = model.network[WORD]
    if not isinstance(word, Backoff) or word.initial or model.factors:
        return None
    derived = {name: model.derived[name] for name in model.ancestry if name in model.derived}
    present = np.column_stack([np.arange(model.size(WORD)), *derived.values()])
    present = np.column_stack([present, np.full(len(present), START)])
    news = list(map(tuple, present.tolist()))
    slots = [*model.memory, Node(WORD), *map(Node, derived), Node(CACHE)]
    parents = _picker([slots.index(node) for node in word.parents])
    moved_on = _picker([slots.index(Node(n.name, max(n.lag - 1, 0))) for n in model.memory])
    has_cache = model.has_cache
    log_prob_of = _along_path(word) if is_plain_ngram(model.network) else word.log_prob_of

    def score(state: State, code: int) -> tuple[float, State]:
        values, heard, recall = state.memories[0] + news[code], state.heard, None
        if has_cache:
            recall, heard = np.frombuffer(heard, dtype=np.int32), _after(heard, code)
        log_prob = log_prob_of(code, parents(values), recall)
        return log_prob, State((moved_on(values),), (0.0,), 0, heard)

    return score


def _along_path(word: Backoff) -> Callable[[int, Sequence[int], object], float]:
    """`log_prob_of` for a plain n-gram, without the checks that a scorer's codes do not need."""
    [path] = word.components
    assert isinstance(path, FittedPath)
    locate, chances = path.trie.locate, path.trie.chances

    def log_prob_of(code: int, context: Sequence[int], _recall: object) -> float:
        nodes = locate(np.array(context, np.int32).reshape(-1, 1))
        chance = chances(nodes, np.array((code,), np.int32)).item(-1)
        return math.log(chance) if chance else -math.inf

    return log_prob_of


def _after(heard: bytes, code: int) -> bytes:
    word = np.int32(code).tobytes()
    return (heard + word)[-WINDOW * len(word) :]


def _picker(places: Sequence[int]) -> Callable[[tuple[int, ...]], tuple[int, ...]]:
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
