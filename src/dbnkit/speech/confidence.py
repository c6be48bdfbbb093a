"""How well each aligned phone fits its frames, against every other phone."""

import numpy as np

from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.sparse import Deterministic
from dbnkit.distributions.table import Table
from dbnkit.inference.queries import smooth
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.speech.acoustic_model import BLOCK_FRAMES, AcousticModel
from dbnkit.speech.material import Observations
from dbnkit.speech.paths import evidence

# One stray frame must not rule a phone out.
LEAST_PROBABILITY = 1e-5


def phone_confidences(
    model: AcousticModel, observations: Observations, phones: Integers, bounds: Integers
) -> Floats:
    """The probability of each of `phones`, from the average frame between its two `bounds`."""
    stretch = np.repeat(np.arange(len(phones)), np.diff(bounds))
    totals = np.zeros((len(phones), len(model.phones)))
    for name, stream in model.streams.items():
        shares, means, variances = stream.mixtures.outline
        network = Network(
            {
                "sound": Table(shares),
                "phone": Deterministic(
                    stream.tying.phone_of_sound, parents=["sound"], states=len(model.phones)
                ),
                name: Gaussian(means, variances, parents=["sound"]),
            }
        )
        for first in range(0, len(stretch), BLOCK_FRAMES):
            block = slice(first, first + BLOCK_FRAMES)
            data = evidence({name: observations[name][block]}, [len(stretch[block])])
            posteriors = smooth(network, data, variables=["phone"], workers=1)["phone"]
            present, starts = np.unique(stretch[block], return_index=True)
            totals[present] += np.add.reduceat(np.log(posteriors + LEAST_PROBABILITY), starts)
    weights = np.exp(totals / np.diff(bounds)[:, None])
    return np.asarray(weights[np.arange(len(phones)), phones] / weights.sum(axis=1))
