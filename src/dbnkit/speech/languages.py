"""What the decoder may hear: an automaton for the first pass, and a judge for the second."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, Self

import attrs
import numpy as np

from dbnkit.data.variable import END_CODE, SENTENCE_END, START, UNKNOWN_CODE, WORD
from dbnkit.distributions.backoff import Backoff
from dbnkit.language.nearest import nearest_ngram
from dbnkit.language.prior import ContextPrior, combinations
from dbnkit.language.scorer import Scorer
from dbnkit.network.automaton import Automaton
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError, counted, listing, warn
from dbnkit.speech.corpus import Utterance
from dbnkit.speech.lattice import Judge
from dbnkit.speech.lexicon import Lexicon, Word
from dbnkit.speech.word_graph import Arcs, BackOff, WordGraph

MOST_READINGS = 16
REMEMBERED = 2**11
"""How many of a language model's latest answers are kept for other utterances."""


@attrs.frozen(eq=False)
class Grammar:
    """An automaton that is the whole truth, so both passes use it. Its weights are scaled."""

    graph: WordGraph

    @classmethod
    def of(cls, automaton: Automaton, lexicon: Lexicon, scale: float, per_word: float) -> Self:
        """The grammar of an automaton whose submodels are words."""
        spellings = dict.fromkeys(automaton.submodels.get(each, each) for each in automaton.states)
        words = list(map(lexicon.find, spellings))
        if lacking := [word.spelling for word in words if not word.entry]:
            raise DbnkitError(
                f"The lexicon lacks {counted(len(lacking), 'word')} of the grammar: "
                f"{listing(lacking, most=20)}. Add them to it."
            )
        listed = automaton.arcs({spelling: code for code, spelling in enumerate(spellings)})
        start = len(listed.start)
        source = np.concatenate([listed.source, np.full(start, start)])
        target = np.concatenate([listed.target, np.arange(start)])
        weight = np.concatenate([listed.weight, listed.start])
        source, target, weight = source[weight > 0], target[weight > 0], weight[weight > 0]
        arcs = Arcs(source, target, listed.submodel[target], np.log(weight))
        with np.errstate(divide="ignore"):
            final = np.log(np.append(listed.final, 0))
        return cls(WordGraph(words, arcs, np.array([start]), final).weighted(scale, per_word))

    def readings(
        self, utterance: Utterance, columns: Sequence[str]
    ) -> list[tuple[Utterance, float]]:
        return [(utterance, 0.0)]

    def judge(self, utterance: Utterance) -> Judge:
        return self

    def heard(self, utterance: Utterance, words: Sequence[Word]) -> None:
        pass

    def start(self) -> Hashable:
        return int(self.graph.starts[0])

    def step(self, state: Any, word: int, target: int) -> tuple[float, Hashable]:
        return self._arcs.get((state, word, target), -math.inf), target

    def end(self, state: Any) -> float:
        return float(self.graph.final[state])

    @cached_property
    def _arcs(self) -> Mapping[tuple[int, int, int], float]:
        source, target, word, log_weight = (column.tolist() for column in self.graph.arcs)
        return dict(zip(zip(source, word, target, strict=True), log_weight, strict=True))


@attrs.frozen(eq=False)
class LanguageModel:
    """A bigram finds the plausible words; the whole model, in context, chooses among them."""

    graph: WordGraph
    network: Network
    scale: float
    per_word: float
    _ends: dict[str, Any] = attrs.field(factory=dict, init=False)
    """The scorer's state after the latest utterance of each group."""

    @classmethod
    def of(cls, network: Network, lexicon: Lexicon, scale: float, per_word: float) -> Self:
        return cls(_bigram(network, lexicon).weighted(scale, per_word), network, scale, per_word)

    def readings(
        self, utterance: Utterance, columns: Sequence[str]
    ) -> list[tuple[Utterance, float]]:
        """The utterance with each value of what both models depend on but the manifest omits.

        Such a variable is one variable: its prior here multiplies the acoustic model's.
        """
        contexts = self._scorer.model.contexts
        lacking = [name for name in contexts if name in columns and name not in utterance.context]
        if not lacking:
            return [(utterance, 0.0)]
        given = self._scorer.model.encode_context(self._given(utterance))
        known = {name: np.array([code]) for name, code in given.items()}
        [prior] = ContextPrior(self.network)(lacking, known, 1)
        values, readings = combinations(self.network, lacking), []
        for row in np.argsort(-prior, kind="stable")[: min(MOST_READINGS, np.count_nonzero(prior))]:
            pairs = zip(lacking, values[row], strict=True)
            filled = {name: str(self.network.variable(name).labels[code]) for name, code in pairs}
            context = {**utterance.context, **filled}
            readings.append((attrs.evolve(utterance, context=context), math.log(prior[row])))
        return readings

    def judge(self, utterance: Utterance) -> Judge:
        return _InContext(self, self._start(utterance))

    def heard(self, utterance: Utterance, words: Sequence[Word]) -> None:
        """Carry the cache, and the belief about context, into the next utterance of the group."""
        if group := self._group(utterance):
            state = self._start(utterance)
            for spelling in (*(word.spelling for word in words), SENTENCE_END):
                _, state = self._scorer.score(state, spelling)
            self._ends[group] = state

    def score(self, state: Any, spelling: str) -> tuple[float, Hashable]:
        log_prob, following = self._remembered_score(state, spelling)
        return self.scale * log_prob, following

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.network)

    @cached_property
    def _remembered_score(self) -> Callable[[Any, str], tuple[float, Hashable]]:
        return lru_cache(REMEMBERED)(self._scorer.score)

    @cached_property
    def _remembered_start(self) -> Callable[..., Any]:
        start = self._scorer.start
        return lru_cache(REMEMBERED)(lambda given, earlier: start(dict(given), after=earlier))

    def _start(self, utterance: Utterance) -> Any:
        earlier = self._ends.get(self._group(utterance) or "")
        return self._remembered_start(tuple(self._given(utterance).items()), earlier)

    def _given(self, utterance: Utterance) -> dict[str, str | None]:
        cells = {"speaker": utterance.speaker, **utterance.context}
        variables = self.network.variables.values()
        return {v.name: cells.get(v.name) for v in variables if v.static and v.discrete}

    def _group(self, utterance: Utterance) -> str | None:
        column = self.network.layout and self.network.layout.group
        cells = {
            "speaker": utterance.speaker,
            "recording": utterance.recording,
            **utterance.context,
        }
        return cells.get(column) if column else None


@attrs.frozen(eq=False)
class _InContext:
    model: LanguageModel
    first: Hashable
    _steps: dict[tuple[Hashable, int], tuple[float, Hashable]] = attrs.field(factory=dict)

    def start(self) -> Hashable:
        return self.first

    def step(self, state: Any, word: int, target: int) -> tuple[float, Hashable]:
        if (state, word) not in self._steps:
            score, following = self.model.score(state, self.model.graph.words[word].spelling)
            self._steps[state, word] = score + self.model.per_word, following
        return self._steps[state, word]

    def end(self, state: Any) -> float:
        return self.model.score(state, SENTENCE_END)[0]


def _pronounceable(words: Sequence[Word]) -> list[int]:
    """The positions of the words that the lexicon has. The others are named in a warning."""
    kept = [position for position, word in enumerate(words) if word.entry]
    lacking = [word.spelling for word in words if not word.entry]
    if not kept:
        raise DbnkitError(
            f"The lexicon has none of the language model's words ({listing(lacking)})."
        )
    if lacking:
        warn(
            f"The lexicon lacks {counted(len(lacking), 'word')} of the language model, which "
            f"cannot be recognised: {listing(lacking, most=20)}."
        )
    return kept


def _bigram(network: Network, lexicon: Lexicon) -> WordGraph:
    """The states are the words, then the sentence's start, then the one that they back off to."""
    bigram = nearest_ngram(network, order=2)[WORD]
    assert isinstance(bigram, Backoff)
    first = max(UNKNOWN_CODE, END_CODE) + 1
    words = [lexicon.find(str(label)) for label in bigram.states[first:]]
    kept = _pronounceable(words)
    start, shared = len(kept), len(kept) + 1
    state_of = np.full(len(bigram.states) - START, -1)
    state_of[np.array(kept) + first], state_of[START] = np.arange(len(kept)), start

    single, *pairs = bigram.ngrams()
    back_off = np.ones(shared + 1)
    source, code, chance = (
        np.full(len(single.grams), shared),
        single.grams[:, 0],
        single.probabilities,
    )
    for level in pairs:
        listed = state_of[level.contexts[:, 0]]
        back_off[listed[listed >= 0]] = level.weights[listed >= 0]
        source = np.concatenate([source, state_of[level.grams[:, 0]]])
        code = np.concatenate([code, level.grams[:, 1]])
        chance = np.concatenate([chance, level.probabilities])
    ending = (code == END_CODE) & (source >= 0)
    final = back_off * chance[ending & (source == shared)].sum()
    final[source[ending]] = chance[ending]
    target = state_of[code]
    usable = (source >= 0) & (target >= 0) & (target < start) & (chance > 0)
    arcs = Arcs(source[usable], target[usable], target[usable], np.log(chance[usable]))
    with np.errstate(divide="ignore"):
        log_final, log_back_off = np.log(final), np.log(back_off)
    said = [words[position] for position in kept]
    return WordGraph(said, arcs, np.array([start]), log_final, BackOff(shared, log_back_off))
