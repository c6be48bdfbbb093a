"""Scoring word by word, for decoders: a state and a word in, a score and the next state out."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from operator import itemgetter

import numpy as np

from dbnkit.counting.rows import distinct_rows
from dbnkit.data.variable import MISSING, START, WORD
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.smoothing.cache import CACHE_NODE
from dbnkit.distributions.smoothing.path import FittedPath
from dbnkit.distributions.smoothing.single import Case, mixture_scorer
from dbnkit.language.hypotheses import Hypotheses
from dbnkit.language.prior import combinations
from dbnkit.language.states import State, as_hypotheses, follow, heard_after, states_of
from dbnkit.language.word_model import MOST_COMBINATIONS, Given, WordModel, is_plain_ngram
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.errors import DbnkitError
from dbnkit.structure.node import Node

_Step = Callable[[State, str], tuple[float, State]]

# From about this many words on, a mixture scores them faster together.
_MOST_SINGLY = 512


class Scorer:
    """A language model for someone else's decoder. Scores are natural logs.

    Context that is not `given` is summed out, and each state carries the belief about it.
    """

    def __init__(self, network: Network, given: Given | None = None) -> None:
        self.model = WordModel(network)
        self._context = self.model.encode_context(given)

    def __getstate__(self) -> dict[str, object]:
        """Without the compiled step, which is made again where it is needed."""
        return {name: value for name, value in vars(self).items() if name != "_step"}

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
        return states_of(hypotheses, [after.heard if after else b""])[0]

    def score(self, state: State, word: str) -> tuple[float, State]:
        """The log probability of `word`, and the state after it. `</s>` ends a sentence."""
        if (step := self._step) and len(state.memories) == 1:
            return step(state, word)
        scores, states = follow(self.model, [state], [self.model.code_of(word)])
        return float(scores[0]), states[0]

    def score_many(
        self, states: Sequence[State], words: Sequence[str]
    ) -> tuple[Floats, list[State]]:
        """`score` for many pairs at once."""
        if len(states) != len(words):
            raise DbnkitError(f"There are {len(states):,} states but {len(words):,} words.")
        if not states:
            return np.zeros(0), []
        few = len(states) <= _MOST_SINGLY or is_plain_ngram(self.model.network)
        certain = not self.model.has_cache and all(len(state.memories) == 1 for state in states)
        if few and certain and self._step:
            scores, following = zip(*map(self._step, states, words), strict=True)
            return np.array(scores), list(following)
        return follow(self.model, states, list(map(self.model.code_of, words)))

    def distribution(self, state: State) -> Floats:
        """The probability of each word of the `vocabulary` to come next."""
        heard = np.frombuffer(state.heard, dtype=np.int32) if self.model.has_cache else None
        return as_hypotheses(self.model, [state]).next_word_probabilities(heard)

    @cached_property
    def _step(self) -> _Step | None:
        """A way to score without arrays, for a back-off word whose parents are all certain."""
        word = self.model.network[WORD]
        if not isinstance(word, Backoff) or word.initial or self.model.factors:
            return None
        return _certain_step(self.model, word)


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


def _certain_step(model: WordModel, word: Backoff) -> _Step:
    """A case is the word, what follows from it, and the memory."""
    derived = {Node(name): model.derived[name] for name in model.ancestry if name in model.derived}
    if model.has_cache:  # What was heard stands in for its value.
        derived[CACHE_NODE] = np.full(model.size(WORD), START)
    columns = (codes.tolist() for codes in derived.values())
    present = list(zip(range(model.size(WORD)), *columns, strict=True))
    by_spelling = dict(zip(model.vocabulary, present, strict=True))
    nodes = [Node(WORD), *derived, *model.memory]
    moved_on = _picker([nodes.index(Node(n.name, max(n.lag - 1, 0))) for n in model.memory])
    parents = _picker(list(map(nodes.index, word.parents)))

    def with_cache(state: State, spelling: str) -> tuple[float, State]:
        case = present[model.code_of(spelling)] + state.memories[0]
        log_prob = word.log_prob_of(case[0], parents(case), np.frombuffer(state.heard, np.int32))
        return log_prob, State((moved_on(case),), (0.0,), 0, heard_after(state.heard, case[0]))

    if model.has_cache:
        return with_cache
    if is_plain_ngram(model.network):
        log_prob_of = word.running.scorer()
    else:
        paths = [each for each in word.components if isinstance(each, FittedPath)]
        log_prob_of = mixture_scorer(paths, word.gate, nodes)
    new = tuple.__new__  # Calling State itself would take as long as finding an n-gram.

    def compiled(state: State, spelling: str) -> tuple[float, State]:
        case = (by_spelling.get(spelling) or present[model.code_of(spelling)]) + state.memories[0]
        return log_prob_of(case), new(State, ((moved_on(case),), (0.0,), 0, b""))

    return compiled


def _picker(places: Sequence[int]) -> Callable[[Case], Case]:
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
