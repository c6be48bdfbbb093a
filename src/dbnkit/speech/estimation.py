"""The parts of an acoustic model, estimated from frames that an alignment has labelled."""

import warnings
from collections.abc import Sequence

import attrs
import numpy as np

from dbnkit.data.cases import Cases
from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import Variable, code_type
from dbnkit.distributions.base import Distribution, Prior
from dbnkit.distributions.table import Table
from dbnkit.learning.fit import fit
from dbnkit.learning.mixtures import split_mixture
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Integers, Mask
from dbnkit.runtime.errors import DbnkitWarning
from dbnkit.runtime.workers import Workers
from dbnkit.speech.acoustic_model import Mixtures
from dbnkit.speech.features import spliced
from dbnkit.speech.transforms import Scatter, discriminant_projection
from dbnkit.speech.tying import Tying, distinct, mean_and_variance, members_of, moments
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


def sounds_of(labels: Dataset, tying: Tying) -> Integers:
    """The sound of each labelled frame."""
    columns = {name: labels.aligned(Node(name)) for name in ("phone", "state", *tying.gains)}
    first, combination = distinct(list(columns.values()))
    listed = {name: column[first] for name, column in columns.items()}
    return tying.sounds(listed, labels.variables)[combination]


def chain(labels: Dataset, name: str, parents: Sequence[Node]) -> Distribution:
    """The table of a discrete variable. No cell is zero, as new words bring new combinations."""

    def table(nodes: Sequence[Node], first: int) -> Table:
        variable = labels.variable(name)
        blank = Table(parents=nodes, static=variable.static)
        shaped = blank.shaped(variable, [labels.variable(node.name) for node in nodes])
        prior = Prior(ess=IMAGINARY_CASES_PER_CELL * shaped.cells.size)
        return shaped.estimate(Cases(labels, name, tuple(nodes), first), prior)

    if not longest_lag(parents):
        return table(parents, 0)
    return attrs.evolve(table(parents, 1), initial=table([n for n in parents if not n.lag], 0))


def projection(
    cepstra: Sequence[Array], selection: Array, sounds: Integers, dimensions: int
) -> Array:
    """The map from the `selection` of spliced cepstra to features that tell the sounds apart."""
    stride = -(-len(sounds) // PROJECTION_FRAMES)
    starts = np.cumsum([0, *map(len, cepstra)])
    picked = [np.arange(-start % stride, len(clip), stride) for start, clip in zip(starts, cepstra)]  # noqa: B905
    frames = np.concatenate(list(map(spliced, cepstra, picked)))[:, selection.any(axis=1)]
    found = discriminant_projection(Scatter.of(frames, sounds[::stride]), dimensions)
    return (selection @ found).astype(np.float32)


def gaussians(frames: Array, sounds: Integers, count: int) -> Mixtures:
    """One Gaussian for each sound."""
    sums = moments(frames, sounds, count)
    means, variances = mean_and_variance(sums, sums.sum(axis=0))
    return Mixtures(
        sums[:, 0] / len(frames), np.ones((count, 1)), means[:, None], variances[:, None]
    )


def mixtures(
    frames: Array,
    sounds: Integers,
    speech: Mask,
    start: Mixtures | int,
    components: int,
    workers: Workers,
) -> Mixtures:
    """Mixtures that are doubled, as far as each sound's frames allow, up to `components`.

    They grow from `start`, or from one Gaussian for each of so many sounds. A sound without
    frames, such as that of unknown words, gets one Gaussian of all `speech`: a mixture would fit
    so well that it took the place of the known words.
    """
    count = start if isinstance(start, int) else len(start.shares)
    sizes = np.bincount(sounds, minlength=count)
    pool = np.flatnonzero(speech) if speech.any() else np.arange(len(frames))
    stand_in = _evenly(pool, FRAMES_PER_GAUSSIAN)
    members = [own if len(own) else stand_in for own in members_of(sounds, count)]
    wanted = np.clip(sizes // FRAMES_PER_COMPONENT, 1, components)

    if isinstance(start, int) or wanted.max() == 1:
        data = _sample(frames, members, np.full(count, FRAMES_PER_GAUSSIAN))
        result = gaussians(data.columns["observation"], data.aligned(Node("sound")), count)
    else:
        result = attrs.evolve(start, shares=np.full(count, 1 / count))
    doublings = int((wanted.max() - 1) // result.weights.shape[1]).bit_length()
    for halvings in reversed(range(max(doublings, int(wanted.max() > 1)))):
        counts = -(-wanted // 2**halvings)
        data = _sample(frames, members, counts * (SPLITTING_FRAMES if halvings else FITTING_FRAMES))
        fitted = refined(split_mixture(result.network, "component", counts), data, workers)
        result = Mixtures.of(result.shares, fitted["component"], fitted["observation"])
    return attrs.evolve(result, shares=sizes / len(sounds))


def refined(network: Network, data: Dataset, workers: Workers) -> Network:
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


def _sample(frames: Array, members: Sequence[Integers], most: Integers) -> Dataset:
    """A sequence for each sound, of up to so many of its frames."""
    steps, count = list(map(_evenly, members, most)), len(members)
    variables = {
        "sound": Variable("sound", tuple(range(count)), static=True),
        "observation": Variable("observation", dimensions=frames.shape[1]),
    }
    columns = {
        "sound": np.arange(count, dtype=code_type(count)),
        "observation": frames[np.concatenate(steps)],
    }
    return Dataset(variables, columns, np.cumsum([0, *map(len, steps)]))


def _evenly(steps: Integers, most: int) -> Integers:
    return steps if len(steps) <= most else steps[np.arange(most) * len(steps) // most]
