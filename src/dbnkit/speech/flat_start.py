"""The first model: phones that all sound alike but silence, after EM on some short clips."""

from collections.abc import Collection, Mapping
from functools import partial
from operator import attrgetter

import attrs
import numpy as np

from dbnkit.distributions.table import Table
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.workers import Workers
from dbnkit.speech.acoustic_model import AcousticModel, Mixtures, Observations, Stream
from dbnkit.speech.composition import stream_variables
from dbnkit.speech.description import PHONE_STATE, TRANSITION
from dbnkit.speech.estimation import gaussians, refined
from dbnkit.speech.material import Material, Materials, by_clip, in_order, quantiles, spelled_out
from dbnkit.speech.paths import evidence, following
from dbnkit.speech.phones import STATES_PER_PHONE
from dbnkit.speech.transcripts import Transcript
from dbnkit.speech.tying import Tying, moments

FLAT_START_FRAMES = 20_000
QUIET_SHARE = 0.1


def flat_start(
    corpus: Materials,
    phones: tuple[str, ...],
    projections: Mapping[str, Array],
    seed: int,
    workers: Workers,
) -> AcousticModel:
    """The short clips are few, so they are brought to this machine and its `workers`."""
    model = _flat(corpus, phones, projections)
    lengths = np.array(by_clip(corpus, attrgetter("labels.lengths")))
    chosen = _short_clips(lengths, seed)
    transcripts, heard = zip(*in_order(corpus, partial(_clips, set(chosen.tolist()))), strict=True)
    network = spelled_out(transcripts, model).network(model)
    observations = {name: np.concatenate([each[name] for each in heard]) for name in projections}
    data = evidence(observations, lengths[chosen].tolist())
    fitted = refined(network, following(network, data, np.arange(len(chosen))), workers)
    streams = {}
    for name, stream in model.streams.items():
        _, component = stream_variables(name)
        moved = Mixtures.of(stream.mixtures.shares, fitted[component], fitted[name])
        streams[name] = attrs.evolve(stream, mixtures=moved)
    return attrs.evolve(model, streams=streams)


def _flat(
    corpus: Materials, phones: tuple[str, ...], projections: Mapping[str, Array]
) -> AcousticModel:
    roots, quiet = len(phones) * STATES_PER_PHONE, quantiles(corpus, _loudness, QUIET_SHARE)
    kind, even = (np.arange(roots) >= STATES_PER_PHONE).astype(np.int64), np.full(roots, 1 / roots)
    streams = {}
    for name, projection in projections.items():
        two = gaussians(corpus.total(partial(_quiet_and_loud, name, quiet)))
        flat = Mixtures(even, two.weights[kind], two.means[kind], two.variances[kind])
        streams[name] = Stream(projection, Tying(roots), flat)
    moves = np.full((len(phones), STATES_PER_PHONE, 2), [0.75, 0.25])
    chains = {TRANSITION: Table(moves, parents=PHONE_STATE, frozen=True)}
    return AcousticModel(phones, streams, chains)


def _short_clips(lengths: Integers, seed: int) -> Integers:
    """A sample that favours the short ones, in which a flat model can go least astray."""
    order = np.argsort(lengths * np.random.default_rng(seed).exponential(size=len(lengths)))
    return np.sort(order[: np.cumsum(lengths[order]).searchsorted(FLAT_START_FRAMES) + 1])


def _loudness(material: Material) -> Array:
    return np.concatenate([clip.energies.sum(axis=1) for clip in material.clips])


def _quiet_and_loud(name: str, quiet: Array, material: Material) -> Floats:
    return moments(material.frames(name), (_loudness(material) > quiet).astype(np.int64), 2)


def _clips(
    chosen: Collection[int], material: Material
) -> dict[int, tuple[Transcript, Observations]]:
    found: dict[int, tuple[Transcript, Observations]] = {}
    for position, number in enumerate(material.numbers.tolist()):
        if number in chosen:
            steps = slice(*material.labels.offsets[position : position + 2])
            heard = {name: material.frames(name)[steps] for name in material.views}
            found[number] = material.transcripts[position], heard
    return found
