"""The parts of an acoustic model, from the statistics of frames that an alignment has labelled."""

import warnings
from collections.abc import Sequence
from functools import partial

import attrs
import numpy as np

from dbnkit.data.cases import Cases
from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data, parts_of
from dbnkit.distributions.base import Distribution, Prior
from dbnkit.distributions.table import Table
from dbnkit.learning.fit import fit
from dbnkit.learning.mixtures import split_mixture
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask
from dbnkit.runtime.errors import DbnkitWarning
from dbnkit.runtime.workers import Workers
from dbnkit.speech.acoustic_model import Mixtures, Outline
from dbnkit.speech.features import spliced
from dbnkit.speech.material import Material, Materials, label_variables
from dbnkit.speech.paths import is_speech, sounds_of
from dbnkit.speech.samples import Classes, Extra
from dbnkit.speech.transforms import Scatter, discriminant_projection
from dbnkit.speech.tying import Tying, mean_and_variance, moments
from dbnkit.structure.node import Node, longest_lag

FRAMES_PER_COMPONENT = 50
SPLITTING_FRAMES, FITTING_FRAMES = 150, 400
"""The most frames for each component, while a mixture grows and once it has its size."""
ITERATIONS = 3
SHRINKAGE = 10.0
VARIANCE_FLOOR = 0.02
FRAMES_PER_GAUSSIAN = 2000
PROJECTION_FRAMES = 300_000
IMAGINARY_CASES_PER_CELL = 0.5


def chain(corpus: Materials, name: str, parents: Sequence[Node]) -> Distribution:
    """The table of a discrete variable. No cell is zero, as new words bring new combinations."""
    if not longest_lag(parents):
        return _table(corpus, name, parents, 0)
    initial = _table(corpus, name, [node for node in parents if not node.lag], 0)
    return attrs.evolve(_table(corpus, name, parents, 1), initial=initial)


def code_length(corpus: Materials, name: str, parents: Sequence[Node]) -> float:
    """What a hidden variable's labels cost to state, in nats."""
    table = _table(corpus, name, parents, int(bool(longest_lag(parents))))
    return -float((corpus.total(partial(_counts, table, name, 1)) * np.log(table.cells)).sum())


def projection(corpus: Materials, tying: Tying, selection: Array, dimensions: int) -> Array:
    """The map from the `selection` of spliced cepstra to features that tell the sounds apart."""
    scatter = corpus.total(partial(_scatter, tying, selection), Scatter.joined)
    return (selection @ discriminant_projection(scatter, dimensions)).astype(np.float32)


def gaussians(sums: Floats) -> Mixtures:
    """One Gaussian for each row of `moments`."""
    means, variances = mean_and_variance(sums, sums.sum(axis=0))
    shares = sums[:, 0] / sums[:, 0].sum()
    return Mixtures(shares, np.ones((len(sums), 1)), means[:, None], variances[:, None])


def outline(corpus: Materials, name: str, tying: Tying) -> Outline:
    return gaussians(corpus.total(partial(_sound_moments, name, tying))).outline


def mixtures(
    corpus: Materials,
    name: str,
    tying: Tying,
    start: Mixtures | None,
    components: int,
    workers: Workers,
) -> Mixtures:
    """Mixtures that are doubled, as far as each sound's frames allow, up to `components`.

    They grow from `start`, or from one Gaussian for each sound. A sound without frames, such as
    that of unknown words, gets one Gaussian of all speech: a mixture would fit so well that it took
    the place of the known words.
    """
    kinds = Classes(corpus, name, _speech, 2)
    stand_in = kinds.fetched(int(kinds.sizes[1] > 0), FRAMES_PER_GAUSSIAN)
    del kinds
    sounds, count = Classes(corpus, name, partial(_sounds, tying), tying.size), tying.size
    wanted = np.clip(sounds.sizes // FRAMES_PER_COMPONENT, 1, components)

    def sample(most: Integers) -> Data:
        empty = np.flatnonzero(sounds.sizes == 0)
        size = min(int(most[empty].max(initial=0)), len(stand_in))
        steps = np.tile(np.arange(size) * len(stand_in) // max(size, 1), len(empty))
        return sounds.sample(most, Extra(np.repeat(empty, size), stand_in[steps]))

    if start is None or wanted.max() == 1:
        result = gaussians(parts_of(sample(np.full(count, FRAMES_PER_GAUSSIAN))).total(_moments))
    else:
        result = attrs.evolve(start, shares=np.full(count, 1 / count))
    doublings = int((wanted.max() - 1) // result.weights.shape[1]).bit_length()
    for halvings in reversed(range(max(doublings, int(wanted.max() > 1)))):
        counts = -(-wanted // 2**halvings)
        data = sample(counts * (SPLITTING_FRAMES if halvings else FITTING_FRAMES))
        fitted = refined(split_mixture(result.network, "component", counts), data, workers)
        result = Mixtures.of(result.shares, fitted["component"], fitted["observation"])
    return attrs.evolve(result, shares=sounds.sizes / sounds.sizes.sum())


def refined(network: Network, data: Data, workers: Workers) -> Network:
    """The network after a few iterations of EM."""
    # A sound or component that gets no frames is usual here, and nothing that users could mend.
    with warnings.catch_warnings(action="ignore", category=DbnkitWarning):
        return fit(
            network,
            data,
            iterations=ITERATIONS,
            tolerance=0,
            variance_floor=VARIANCE_FLOOR,
            shrinkage=SHRINKAGE,
            workers=workers,
        )


def _table(corpus: Materials, name: str, parents: Sequence[Node], first: int) -> Table:
    variables = label_variables(corpus)
    blank = Table(parents=parents, static=variables[name].static)
    shaped = blank.shaped(variables[name], [variables[node.name] for node in parents])
    prior = Prior(ess=IMAGINARY_CASES_PER_CELL * shaped.cells.size)
    return shaped.update(corpus.total(partial(_counts, shaped, name, first)), prior)


def _counts(table: Table, name: str, first: int, material: Material) -> Floats:
    cases = Cases(material.labels, name, table.parents, first)
    return table.statistics(cases.values, cases.parents)


def _scatter(tying: Tying, selection: Array, material: Material) -> Scatter:
    picked = material.picked(PROJECTION_FRAMES)
    frames = np.concatenate(list(map(spliced, material.cepstra, picked)))[:, selection.any(axis=1)]
    return Scatter.of(frames, material.sample(_sounds(tying, material), PROJECTION_FRAMES))


def _speech(material: Material) -> Mask:
    return is_speech(material.labels)


def _sounds(tying: Tying, material: Material) -> Integers:
    return sounds_of(material.labels, tying)


def _sound_moments(name: str, tying: Tying, material: Material) -> Floats:
    return moments(material.frames(name), _sounds(tying, material), tying.size)


def _moments(sample: Dataset) -> Floats:
    sounds = sample.aligned(Node("sound"))
    return moments(sample.columns["observation"], sounds, sample.variable("sound").size)
