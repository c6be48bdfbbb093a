"""Automata over words: what a transcript, a grammar or a bigram allows to be said."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import attrs
import numpy as np

from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.speech.lexicon import Pronunciation, Word
from dbnkit.speech.phones import ANY_SPEECH, SILENCE

PAUSE = Word("<sil>", "<sil>", (Pronunciation((SILENCE,)),))
PAUSE_LOG_WEIGHT = -0.7
ASIDE = Word("<aside>", "<aside>", (Pronunciation((ANY_SPEECH,) * 3),))
"""Speech that the transcript leaves out."""


class Arcs(NamedTuple):
    source: Integers
    target: Integers
    word: Integers
    log_weight: Floats


class BackOff(NamedTuple):
    """Every state may also take the arcs of `state`, at its own price."""

    state: int
    log_weights: Floats


@attrs.frozen(eq=False)
class WordGraph:
    """Arcs labelled with positions in `words`. Each of `starts` begins an automaton of its own."""

    words: Sequence[Word]
    arcs: Arcs
    starts: Integers
    final: Floats
    """The log weight of ending in each state."""
    back_off: BackOff | None = None

    @classmethod
    def of_transcripts(cls, transcripts: Sequence[Sequence[Word]]) -> Self:
        """A chain for each transcript."""
        lengths = np.array([len(words) for words in transcripts])
        ends = np.cumsum(lengths + 1) - 1
        source = np.delete(np.arange(ends[-1] + 1), ends)
        positions: dict[Word, int] = {}
        word = [
            positions.setdefault(each, len(positions)) for words in transcripts for each in words
        ]
        final = np.full(ends[-1] + 1, -np.inf)
        final[ends] = 0
        arcs = Arcs(source, source + 1, np.array(word, dtype=np.int64), np.zeros(len(source)))
        return cls(list(positions), arcs, ends - lengths, final)

    @classmethod
    def of_choice(cls, words: Sequence[Word], *, repeated: bool) -> Self:
        """Any one of the words, or any number of them, all equally likely."""
        first = np.zeros(len(words), dtype=np.int64)
        log_weights = np.full(len(words), -np.log(len(words)))
        arcs = Arcs(first, first + (not repeated), np.arange(len(words)), log_weights)
        return cls(words, arcs, first[:1], np.array([0.0] if repeated else [-np.inf, 0.0]))

    @property
    def state_count(self) -> int:
        return len(self.final)

    @property
    def starting_costs(self) -> Floats:
        """What starting a word costs, in nats: usually, and for the rarest one in a hundred."""
        arcs, back_off = self.arcs, self.back_off
        rare = arcs.log_weight
        if back_off is not None:
            possible = back_off.log_weights[np.isfinite(back_off.log_weights)]
            rare = rare[arcs.source == back_off.state] + np.median(possible)
        if not len(rare):
            return np.zeros(2)
        return -np.array([np.median(arcs.log_weight), np.quantile(rare, 0.01)])

    def with_filler(self, word: Word, log_weight: float) -> Self:
        """A copy in which `word` may come, any number of times, before and after the others."""
        states = np.arange(self.state_count)
        if self.back_off is not None:
            states = np.delete(states, self.back_off.state)
        loops = (
            states,
            states,
            np.full(len(states), len(self.words)),
            np.full(len(states), log_weight),
        )
        arcs = Arcs._make(map(np.concatenate, zip(self.arcs, loops, strict=True)))
        return attrs.evolve(self, words=[*self.words, word], arcs=arcs)

    def weighted(self, scale: float, per_word: float) -> Self:
        """A copy whose log weights are multiplied by `scale`, with `per_word` added to each arc."""
        back_off = self.back_off and BackOff(self.back_off.state, scale * self.back_off.log_weights)
        arcs = self.arcs._replace(log_weight=scale * self.arcs.log_weight + per_word)
        return attrs.evolve(self, arcs=arcs, final=scale * self.final, back_off=back_off)

    def log_weights(self, source: Integers, word: Integers, target: Integers) -> Floats:
        """The best weight of each step, taken directly or by backing off."""
        direct = self._listed(source, word, target)
        if self.back_off is None:
            return direct
        shared = self._listed(np.full(len(source), self.back_off.state), word, target)
        return np.maximum(direct, self.back_off.log_weights[source] + shared)

    def _listed(self, source: Integers, word: Integers, target: Integers) -> Floats:
        keys, log_weights = self._ordered
        wanted = self._keys(source, word, target)
        found = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
        return np.where(keys[found] == wanted, log_weights[found], -np.inf)

    def _keys(self, source: Integers, word: Integers, target: Integers) -> Integers:
        return (source.astype(np.int64) * len(self.words) + word) * self.state_count + target

    @cached_property
    def _ordered(self) -> tuple[Integers, Floats]:
        keys = self._keys(self.arcs.source, self.arcs.word, self.arcs.target)
        order = np.argsort(keys)
        return keys[order], self.arcs.log_weight[order]
