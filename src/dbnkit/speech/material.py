"""The clips and transcripts that training goes over, and the steps that it takes on them."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import Variable
from dbnkit.distributions.table import Table
from dbnkit.learning.fit import fit
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array
from dbnkit.runtime.workers import Workers
from dbnkit.speech.acoustic_model import AcousticModel, Mixtures, Stream
from dbnkit.speech.clips import Clip
from dbnkit.speech.composition import Composition
from dbnkit.speech.description import PHONE_STATE, TRANSITION
from dbnkit.speech.estimation import VARIANCE_FLOOR, gaussians
from dbnkit.speech.paths import best_paths, evidence, following, labelled, with_context
from dbnkit.speech.phones import STATES_PER_PHONE
from dbnkit.speech.transcripts import Transcript
from dbnkit.speech.tying import Tying
from dbnkit.speech.word_graph import PAUSE, WordGraph

Observations = Mapping[str, Array]

FLAT_START_FRAMES = 40_000
FLAT_START_ITERATIONS = 6
QUIET_SHARE = 0.1
PAUSE_LOG_WEIGHT = -0.7


@attrs.frozen(eq=False)
class Material:
    clips: Sequence[Clip]
    transcripts: Sequence[Transcript]
    phones: tuple[str, ...]
    columns: Sequence[Variable]
    workers: Workers

    @cached_property
    def composition(self) -> Composition:
        """Every transcript's automaton, with optional pauses."""
        graph = WordGraph.of_transcripts(self.transcripts).with_filler(PAUSE, PAUSE_LOG_WEIGHT)
        return Composition(graph, self.phones)

    @cached_property
    def known(self) -> Dataset:
        """The manifest's columns."""
        utterances = [clip.utterance for clip in self.clips]
        return with_context(
            evidence({}, [clip.frames for clip in self.clips]), utterances, self.columns
        )

    def aligned(self, model: AcousticModel, observations: Observations) -> Dataset:
        """The frames, labelled by their best paths."""
        return self._labels(self.composition.network(model), model, observations)

    def flat_start(
        self, observations: Observations, projections: Mapping[str, Array], seed: int
    ) -> Dataset:
        """The frames, labelled after EM from phones that all sound alike, but for silence."""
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
        network = self.composition.network(model)
        shuffled = np.random.default_rng(seed).permutation(len(self.clips))
        enough = np.searchsorted(np.cumsum(self.known.lengths[shuffled]), FLAT_START_FRAMES) + 1
        fitted = fit(
            network,
            self._data(network, observations).take(np.sort(shuffled[:enough])),
            iterations=FLAT_START_ITERATIONS,
            tolerance=0,
            variance_floor=VARIANCE_FLOOR,
            shrinkage=20,
            workers=self.workers,
        )
        return self._labels(fitted, model, observations)

    def _labels(
        self, network: Network, model: AcousticModel, observations: Observations
    ) -> Dataset:
        codes, _ = best_paths(network, model, self._data(network, observations), self.workers)
        return labelled(self.composition, model, codes, self.known.offsets)

    def _data(self, network: Network, observations: Observations) -> Dataset:
        data = self.known.select(name for name in self.known.variables if name in network.variables)
        for name, frames in observations.items():
            data = data.with_column(network.variable(name), frames)
        return following(network, data, np.arange(len(self.clips)))
