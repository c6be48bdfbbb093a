"""What training learns about sounds, whatever words they are then put together into."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import attrs
import numpy as np

from dbnkit.distributions.base import Distribution
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.table import Table
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.errors import DbnkitError
from dbnkit.speech.features import spliced
from dbnkit.speech.front_end import finite_reals
from dbnkit.speech.phones import STATES_PER_PHONE
from dbnkit.speech.tying import Tying

BLOCK_FRAMES = 2**14

Observations = Mapping[str, Array]


class Outline(NamedTuple):
    """Each sound's share of the training frames, and the one Gaussian that sums up its mixture."""

    shares: Floats
    means: Floats
    variances: Floats


@attrs.frozen(eq=False)
class Mixtures:
    """A mixture of Gaussians for each sound. A weight of zero marks an unused component."""

    shares: Floats = attrs.field(validator=finite_reals)
    weights: Floats = attrs.field(validator=finite_reals)
    means: Floats = attrs.field(validator=finite_reals)
    variances: Floats = attrs.field(validator=finite_reals)

    def __attrs_post_init__(self) -> None:
        _ = self.network

    @classmethod
    def of(cls, shares: Floats, component: Distribution, observation: Distribution) -> Self:
        """The mixtures of a fitted network's two distributions."""
        assert isinstance(component, Table)
        assert isinstance(observation, Gaussian)
        means, variances = np.asarray(observation.mean), np.asarray(observation.variance)
        return cls(shares, component.cells, means, variances)

    @cached_property
    def network(self) -> Network:
        """The mixtures as a network in which a sequence is the frames of one sound."""
        return Network(
            {
                "sound": Table(self.shares, static=True, frozen=True),
                "component": Table(self.weights, parents=["sound"]),
                "observation": Gaussian(self.means, self.variances, parents=["sound", "component"]),
            }
        )

    @cached_property
    def outline(self) -> Outline:
        means = np.einsum("sc,scd->sd", self.weights, self.means)
        spreads = self.variances + np.square(self.means - means[:, None])
        return Outline(self.shares, means, np.einsum("sc,scd->sd", self.weights, spreads))

    @property
    def parameter_count(self) -> int:
        used = int(np.count_nonzero(self.weights))
        return int(used * (2 * self.means.shape[-1] + 1) - len(self.weights))


@attrs.frozen(eq=False)
class Stream:
    """An observed variable: its `projection` of spliced cepstra, and the sounds that explain it."""

    projection: Array = attrs.field(validator=finite_reals)
    tying: Tying
    mixtures: Mixtures

    def __attrs_post_init__(self) -> None:
        sounds, _, dimensions = self.mixtures.means.shape
        if sounds != self.tying.size or self.projection.shape[1:] != (dimensions,):
            raise DbnkitError("An observation's mixtures do not suit its tying or its projection.")


@attrs.frozen(eq=False)
class AcousticModel:
    """`chains` are the phone transition, the hidden variables and the manifest's columns."""

    phones: tuple[str, ...]
    streams: Mapping[str, Stream]
    chains: Mapping[str, Distribution]

    def __attrs_post_init__(self) -> None:
        roots = len(self.phones) * STATES_PER_PHONE
        if not self.streams or any(each.tying.roots != roots for each in self.streams.values()):
            raise DbnkitError("An acoustic model needs a sound for each state of each phone.")

    @property
    def parameter_count(self) -> int:
        mixtures = sum(stream.mixtures.parameter_count for stream in self.streams.values())
        return mixtures + sum(chain.parameter_count for chain in self.chains.values())

    def observations(self, cepstra: Sequence[Array]) -> dict[str, Array]:
        """Each observed variable's column, for clips laid end to end."""
        return {name: projected(cepstra, each.projection) for name, each in self.streams.items()}


def projected(cepstra: Sequence[Array], projection: Array) -> Array:
    frames = np.empty((sum(map(len, cepstra)), projection.shape[1]), dtype=np.float32)
    filled = 0
    for clip in cepstra:
        for first in range(0, len(clip), BLOCK_FRAMES):
            steps = np.arange(first, min(first + BLOCK_FRAMES, len(clip)))
            frames[filled : filled + len(steps)] = spliced(clip, steps) @ projection
            filled += len(steps)
    return frames
