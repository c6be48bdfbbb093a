"""The first pass of decoding: from audio to the stretches in which each word may have been said."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.inference.engine import Engine
from dbnkit.inference.lattice import Segments
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array
from dbnkit.runtime.workers import Workers
from dbnkit.speech import adaptation
from dbnkit.speech.acoustic_model import AcousticModel, Observations
from dbnkit.speech.clips import Clip, listen
from dbnkit.speech.composition import Composition
from dbnkit.speech.corpus import Failure, Utterance
from dbnkit.speech.paths import (
    best_paths,
    components,
    evidence,
    following,
    is_speech,
    labelled,
    sounds_of,
    with_context,
)
from dbnkit.speech.recogniser import Recogniser
from dbnkit.speech.word_graph import PAUSE, PAUSE_LOG_WEIGHT, WordGraph

WIDENINGS = (1, 3, 10)
MOST_ACTIVE = 7000
LATTICE_SHARE = 0.5
"""The lattice keeps the words within this share of the beam."""
HEADROOM = np.array([40.0, 10.0])
"""How much wider than the cost of starting a usual word, and a rare one, the beam must be."""
LEAST_SCALE = 0.6
ADAPTING_NARROWER = 20.0
"""The pass that only labels frames for adaptation does with a beam narrower by so much."""

Stretches = tuple[Array, ...]
"""The fields of a lattice's segments, as columns. No rows mean that no sentence fits."""
Readings = Sequence[Utterance]
"""An utterance, once in each context that it may have."""


@attrs.frozen(eq=False)
class Search:
    """`beam` is how many nats a path may lie behind the best."""

    recogniser: Recogniser
    graph: WordGraph
    beam: float

    @classmethod
    def of(cls, recogniser: Recogniser, graph: WordGraph, beam: float) -> Self:
        """A search in which a rare word can start: its cost is eased, or else the beam widened.

        The second pass restores the whole cost.
        """
        costs = np.maximum(graph.starting_costs, 1)
        scale = float(np.clip(min((beam - HEADROOM) / costs), LEAST_SCALE, 1))
        return cls(recogniser, graph.weighted(scale, 0), max(beam, *(scale * costs + HEADROOM)))

    def run(
        self, portion: Sequence[Readings], workers: Workers = 1
    ) -> dict[str, list[Stretches] | Failure]:
        """By id, the stretches of each reading. Speakers are adapted to within the portion."""
        recogniser, readings = self.recogniser, {own[0].id: own for own in portion}
        clips, failures = listen([own[0] for own in portion], recogniser.front_end.rate, workers)
        cepstra = recogniser.front_end.cepstra(clips)
        talkers = adaptation.talkers(clips) if recogniser.adapted else []
        adaptable = {position for own in talkers for position in own}
        found: dict[str, list[Stretches] | Failure] = {each.id: each for each in failures}
        for model, chosen in (
            (recogniser.model, sorted({*range(len(clips))} - adaptable)),
            (recogniser.adapted, sorted(adaptable)),
        ):
            if model and chosen:
                own, spectra = [clips[i] for i in chosen], [cepstra[i] for i in chosen]
                if model is recogniser.adapted:
                    observations = self._adapted(model, own, spectra, workers)
                else:
                    observations = model.observations(spectra)
                found |= self._stretches(model, own, observations, readings, workers)
        return found

    @cached_property
    def _composition(self) -> Composition:
        """The pause comes last among its words."""
        graph = self.graph.with_filler(PAUSE, PAUSE_LOG_WEIGHT)
        return Composition(graph, self.recogniser.model.phones)

    @cached_property
    def _networks(self) -> Mapping[AcousticModel, Network]:
        models = filter(None, (self.recogniser.model, self.recogniser.adapted))
        return {model: self._composition.network(model) for model in models}

    def _in_context(self, data: Dataset, utterances: Sequence[Utterance]) -> Dataset:
        data = with_context(data, utterances, self.recogniser.column_variables)
        only = np.zeros(len(utterances), dtype=np.int64)
        return following(self._networks[self.recogniser.model], data, only)

    def _adapted(
        self,
        target: AcousticModel,
        clips: Sequence[Clip],
        cepstra: Sequence[Array],
        workers: Workers,
    ) -> Observations:
        """The observations, moved towards the sounds of the words that the other model hears."""
        model, masks = self.recogniser.model, list(map(adaptation.telling_frames, clips))
        telling, lengths = np.concatenate(masks), [int(mask.sum()) for mask in masks]
        heard = {name: frames[telling] for name, frames in model.observations(cepstra).items()}
        data = self._in_context(evidence(heard, lengths), [clip.utterance for clip in clips])
        network, beams = self._networks[model], [self.beam - ADAPTING_NARROWER]
        codes, found = best_paths(network, model, data, workers, beams, most_active=MOST_ACTIVE)
        labels = labelled(self._composition, model, codes, data.offsets)
        speech, sounds = telling.copy(), np.zeros(len(telling), dtype=np.int32)
        speech[telling] = is_speech(labels) & np.repeat(found, lengths)
        observations, speakers = target.observations(cepstra), adaptation.steps_of_talkers(clips)
        for name, stream in target.streams.items():
            frames, sounds[telling] = observations[name], sounds_of(labels, stream.tying)
            outline = stream.mixtures.outline
            maps = adaptation.transforms(frames, sounds, speech, speakers, outline, workers)
            adaptation.apply(maps, frames, speakers)
        return observations

    def _stretches(
        self,
        model: AcousticModel,
        clips: Sequence[Clip],
        observations: Observations,
        readings: Mapping[str, Readings],
        workers: Workers,
    ) -> dict[str, list[Stretches]]:
        wanted = [readings[clip.utterance.id] for clip in clips]
        data = evidence(observations, [clip.frames for clip in clips])
        if any(len(own) > 1 for own in wanted):
            data = data.take(np.repeat(np.arange(len(clips)), list(map(len, wanted))))
        data = self._in_context(data, [utterance for own in wanted for utterance in own])
        found = map(self._acoustic, self._segments(model, data, workers))
        return {own[0].id: [next(found) for _ in own] for own in wanted}

    def _segments(self, model: AcousticModel, data: Dataset, workers: Workers) -> list[Segments]:
        network, lost = self._networks[model], np.arange(data.sequence_count)
        found: dict[int, Segments] = {}
        for widening in WIDENINGS:
            engine = Engine(
                network,
                data.take(lost) if found else data,
                variables=["token", "word_transition"],
                summed=components(model),
                beam=self.beam * widening,
                max_active=MOST_ACTIVE * widening,
                single=True,
            )
            records = engine.segments(
                network,
                boundary="word_transition",
                label="token",
                width=self.beam * LATTICE_SHARE,
                workers=workers,
            )
            found.update(zip(lost.tolist(), records, strict=True))
            lost = lost[[not len(own.start) for own in records]]
            if not len(lost):
                break
        return list(found.values())

    def _acoustic(self, records: Segments) -> Stretches:
        """Segments with the first pass's language weights taken out again."""
        start, stop, token, previous, score = records
        graph = self.graph
        word = self._composition.word_of_token[token]
        target = self._composition.target_of_token[token]
        spoken = word < len(graph.words)
        source = np.where(previous >= 0, target[previous], graph.starts[0])
        acoustic = score - np.where(previous >= 0, score[previous], 0)
        acoustic[spoken] -= graph.log_weights(source[spoken], word[spoken], target[spoken])
        return start, stop, np.where(spoken, word, -1), target, acoustic
