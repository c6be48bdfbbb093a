"""Noisy copies of clips, for a network that is to learn what noise does to speech."""

import attrs
import numpy as np

from dbnkit.speech.clips import Clip
from dbnkit.speech.features import FILTERS, white_noise_energies

DECIBEL_RANGE = 15
# A filter's energy in one frame is a sum of about this many squared amplitudes.
DEGREES_OF_FREEDOM = np.geomspace(2, 16, FILTERS)


def with_noise(clip: Clip, rate: int, decibels: float, rng: np.random.Generator) -> Clip:
    """A copy under steady noise, from white to dull, at least `decibels` below the speech."""
    colour = white_noise_energies(rate) * np.geomspace(1, 10 ** rng.uniform(-3, 0), FILTERS)
    level = 10 ** (-rng.uniform(decibels, decibels + DECIBEL_RANGE) / 10)
    flutter = rng.gamma(DEGREES_OF_FREEDOM, 1 / DEGREES_OF_FREEDOM, clip.energies.shape)
    energies = (clip.energies + level * colour / colour.sum() * flutter) / (1 + level)
    speaker = clip.utterance.speaker
    # The copies are normalised apart from the originals, as they would be in use.
    utterance = attrs.evolve(clip.utterance, speaker=speaker and f"{speaker}\nin noise")
    return clip._replace(utterance=utterance, energies=energies.astype(np.float32))
