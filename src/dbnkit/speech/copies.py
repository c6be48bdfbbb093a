"""Changed copies of training clips: in other voices, and in noise."""

from collections.abc import Sequence

import numpy as np

from dbnkit.speech.clips import Clip
from dbnkit.speech.features import FILTERS, frequency_warp, white_noise_energies

WARPS = (0.92, 1.08)
ENOUGH_FRAMES = 550_000
"""Other voices are added until there are so many frames."""
DECIBEL_RANGE = 15
# A filter's energy in one frame is a sum of about this many squared amplitudes.
DEGREES_OF_FREEDOM = np.geomspace(2, 16, FILTERS)


def in_other_voices(clips: Sequence[Clip], rate: int, rng: np.random.Generator) -> list[Clip]:
    """Copies as from a shorter and a longer vocal tract. A large corpus needs few, or none."""
    frames = sum(clip.frames for clip in clips)
    chance = (ENOUGH_FRAMES - frames) / (frames * len(WARPS))
    copies = []
    for warp in WARPS:
        matrix, chosen = frequency_warp(rate, warp), dict[str, bool]()
        for clip in clips:
            if chosen.setdefault(clip.person, rng.random() < chance):
                energies = np.exp(np.log(clip.energies + np.float32(1e-12)) @ matrix)
                copies.append(clip._replace(energies=energies, change=f"warped by {warp}"))
    return copies


def with_noise(clip: Clip, rate: int, decibels: float, rng: np.random.Generator) -> Clip:
    """A copy under steady noise, from white to dull, at least `decibels` below the speech."""
    colour = white_noise_energies(rate) * np.geomspace(1, 10 ** rng.uniform(-3, 0), FILTERS)
    level = 10 ** (-rng.uniform(decibels, decibels + DECIBEL_RANGE) / 10)
    flutter = rng.gamma(DEGREES_OF_FREEDOM, 1 / DEGREES_OF_FREEDOM, clip.energies.shape)
    energies = (clip.energies + level * colour / colour.sum() * flutter) / (1 + level)
    return clip._replace(energies=energies.astype(np.float32), change=f"{clip.change} in noise")
