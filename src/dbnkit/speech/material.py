"""The clips and transcripts that training goes over, and the steps that it takes on them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.joining import joined
from dbnkit.data.variable import Variable, code_type
from dbnkit.distributions.table import Table
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.workers import Workers
from dbnkit.speech.acoustic_model import AcousticModel, Mixtures, Observations, Stream
from dbnkit.speech.clips import Clip
from dbnkit.speech.composition import Composition, stream_variables
from dbnkit.speech.description import PHONE_STATE, TRANSITION
from dbnkit.speech.estimation import gaussians, refined
from dbnkit.speech.paths import best_paths, evidence, following, labelled, manageable, with_context
from dbnkit.speech.phones import STATES_PER_PHONE
from dbnkit.speech.transcripts import Transcript
from dbnkit.speech.tying import Tying
from dbnkit.speech.word_graph import PAUSE, PAUSE_LOG_WEIGHT, WordGraph

FLAT_START_FRAMES = 20_000
QUIET_SHARE = 0.1
BEAMS = (120.0, None)
"""Wider than an aligner's, as the models are still rough. None is an exact search."""


@attrs.frozen(eq=False)
class Material:
    clips: Sequence[Clip]
    transcripts: Sequence[Transcript]
    phones: tuple[str, ...]
    columns: Sequence[Variable]
    workers: Workers

    @cached_property
    def known(self) -> Dataset:
        """The manifest's columns."""
        utterances = [clip.utterance for clip in self.clips]
        return with_context(
            evidence({}, [clip.frames for clip in self.clips]), utterances, self.columns
        )

    def aligned(self, model: AcousticModel, observations: Observations) -> Dataset:
        """The frames, labelled by their best paths."""
        parts = []
        for clips in manageable(self.known.lengths, model):
            composition = self._composition(clips)
            network = composition.network(model)
            data = self._data(network, observations, clips)
            codes, _ = best_paths(network, model, data, self.workers, BEAMS, single=False)
            parts.append(labelled(composition, model, codes, data.offsets))
        return _joined(parts)

    def flat_start(
        self, observations: Observations, projections: Mapping[str, Array], seed: int
    ) -> AcousticModel:
        """The model after EM on some short clips, from phones that all sound alike but silence."""
        phones = self.phones
        roots = len(phones) * STATES_PER_PHONE
        loudness = np.concatenate([clip.energies.sum(axis=1) for clip in self.clips])
        loud = (loudness > np.quantile(loudness, QUIET_SHARE)).astype(np.int64)
        kind = (np.arange(roots) >= STATES_PER_PHONE).astype(np.int64)
        streams = {}
        for name, frames in observations.items():
            two = gaussians(frames, loud, 2)
            even = np.full(roots, 1 / roots)
            flat = Mixtures(even, two.weights[kind], two.means[kind], two.variances[kind])
            streams[name] = Stream(projections[name], Tying(roots), flat)
        moves = np.full((len(phones), STATES_PER_PHONE, 2), [0.75, 0.25])
        model = AcousticModel(
            phones, streams, {TRANSITION: Table(moves, parents=PHONE_STATE, frozen=True)}
        )
        chosen = self._short_clips(seed)
        network = self._composition(chosen).network(model)
        fitted = refined(network, self._data(network, observations, chosen), self.workers)
        for name, stream in streams.items():
            _, component = stream_variables(name)
            moved = Mixtures.of(stream.mixtures.shares, fitted[component], fitted[name])
            streams[name] = attrs.evolve(stream, mixtures=moved)
        return attrs.evolve(model, streams=streams)

    def _short_clips(self, seed: int) -> Integers:
        """A sample that favours the short ones, in which a flat model can go least astray."""
        lengths = self.known.lengths
        order = np.argsort(lengths * np.random.default_rng(seed).exponential(size=len(lengths)))
        return np.sort(order[: np.cumsum(lengths[order]).searchsorted(FLAT_START_FRAMES) + 1])

    def _composition(self, clips: Iterable[int]) -> Composition:
        """The automata of these clips' transcripts, with optional pauses."""
        graph = WordGraph.of_transcripts([self.transcripts[clip] for clip in clips])
        return Composition(graph.with_filler(PAUSE, PAUSE_LOG_WEIGHT), self.phones)

    def _data(self, network: Network, observations: Observations, clips: Integers) -> Dataset:
        data = self.known.select(name for name in self.known.variables if name in network.variables)
        for name, frames in observations.items():
            data = data.with_column(network.variable(name), frames)
        return following(network, data.take(clips), np.arange(len(clips)))


def _joined(parts: Sequence[Dataset]) -> Dataset:
    """Labels laid end to end. Each part has numbered its own words."""
    own = [part.variable("word").labels for part in parts]
    word = Variable("word", tuple(dict.fromkeys(chain.from_iterable(own))))
    codes = {label: code for code, label in enumerate(word.labels)}
    recoded = [
        part.with_column(
            word, np.array([codes[w] for w in words], code_type(word.size))[part.columns["word"]]
        )
        for part, words in zip(parts, own, strict=True)
    ]
    return joined(recoded, parts[0].source, renumber_rows=False)
