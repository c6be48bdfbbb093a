"""One decoding of some clips: the engine's beam search, and then the lattice of its words."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import attrs
import numpy as np

from dbnkit.data.variable import Variable
from dbnkit.inference.engine import Engine
from dbnkit.inference.lattice import Segments
from dbnkit.network.network import Network
from dbnkit.runtime.workers import Workers
from dbnkit.speech.acoustic_model import AcousticModel
from dbnkit.speech.clips import Clip
from dbnkit.speech.composition import Composition
from dbnkit.speech.corpus import Utterance
from dbnkit.speech.languages import Grammar, LanguageModel
from dbnkit.speech.lattice import Lattice, Segment, Sentence
from dbnkit.speech.lexicon import Word
from dbnkit.speech.material import Observations
from dbnkit.speech.paths import components, evidence, following, with_context

WIDENINGS = (1, 3, 10)
MOST_ACTIVE = 7000
LATTICE_SHARE = 0.5
"""The lattice keeps the words within this share of the beam."""
# Frames are not independent, as the network takes them to be, so their evidence is tempered.
POSTERIOR_SCALE = 0.07


class Found(NamedTuple):
    """The best sentences; and the words of the first, with their frames and confidences."""

    sentences: list[Sentence]
    spoken: list[Segment]
    confidences: list[float]


@attrs.frozen(eq=False)
class Search:
    composition: Composition
    """The language's graph with pauses, which come last among its words."""
    language: Grammar | LanguageModel
    model: AcousticModel
    columns: Sequence[Variable]
    beam: float
    n_best: int
    workers: Workers

    @cached_property
    def network(self) -> Network:
        return self.composition.network(self.model)

    def words(self, segments: Sequence[Segment]) -> list[Word]:
        return [self.language.graph.words[each.word] for each in segments if each.word >= 0]

    def run(self, clips: Sequence[Clip], observations: Observations) -> list[Found | None]:
        """What was said in each clip, or None if no sentence fits into it."""
        names = [each.name for each in self.columns]
        readings = [self.language.readings(clip.utterance, names) for clip in clips]
        owners = np.repeat(np.arange(len(clips)), list(map(len, readings)))
        utterances = [utterance for own in readings for utterance, _ in own]
        segments = iter(self._segments(clips, observations, owners.tolist(), utterances))
        self.language.forget()
        return [self._best(own, segments) for own in readings]

    def _best(
        self, readings: Sequence[tuple[Utterance, float]], segments: Iterator[list[Segment]]
    ) -> Found | None:
        rivals = []
        for (utterance, log_prior), own in zip(readings, segments, strict=False):
            if own:
                lattice = Lattice(own, self.language.judge(utterance), self.beam)
                if sentences := list(islice(lattice.sentences(), self.n_best)):
                    rivals.append((sentences[0].score + log_prior, utterance, lattice, sentences))
        if not rivals:
            return None
        _, utterance, lattice, sentences = max(rivals, key=lambda rival: rival[0])
        spoken = [segment for segment in sentences[0].segments if segment.word >= 0]
        self.language.heard(utterance, self.words(spoken))
        return Found(sentences, spoken, lattice.confidences(spoken, POSTERIOR_SCALE))

    def _segments(
        self,
        clips: Sequence[Clip],
        observations: Observations,
        owners: Sequence[int],
        utterances: Sequence[Utterance],
    ) -> list[list[Segment]]:
        data = evidence(observations, [clip.frames for clip in clips])
        if len(owners) > len(clips):
            data = data.take(np.array(owners))
        data = following(
            self.network, with_context(data, utterances, self.columns), np.zeros(len(owners))
        )
        found: list[list[Segment]] = [[] for _ in owners]
        for widening in WIDENINGS:
            lost = np.flatnonzero([not segments for segments in found])
            if not len(lost):
                break
            engine = Engine(
                self.network,
                data if len(lost) == len(found) else data.take(lost),
                variables=["token", "word_transition"],
                summed=components(self.model),
                beam=self.beam * widening,
                max_active=MOST_ACTIVE * widening,
            )
            records = engine.segments(
                self.network,
                boundary="word_transition",
                label="token",
                width=self.beam * LATTICE_SHARE,
                workers=self.workers,
            )
            for sequence, own in zip(lost, records, strict=True):
                found[sequence] = self._acoustic(own)
        return found

    def _acoustic(self, records: Segments) -> list[Segment]:
        """Segments with the first pass's language weights taken out again."""
        start, stop, token, previous, score = records
        graph = self.language.graph
        word = self.composition.word_of_token[token]
        target = self.composition.target_of_token[token]
        spoken = word < len(graph.words)
        source = np.where(previous >= 0, target[previous], graph.starts[0])
        acoustic = score - np.where(previous >= 0, score[previous], 0)
        acoustic[spoken] -= graph.log_weights(source[spoken], word[spoken], target[spoken])
        columns = (start, stop, np.where(spoken, word, -1), target, acoustic)
        return list(map(Segment, *(column.tolist() for column in columns)))
