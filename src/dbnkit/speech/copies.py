"""Changed copies of training clips: in other voices, and in noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbnkit.speech.clips import Clip, person_of
from dbnkit.speech.corpus import Utterance
from dbnkit.speech.description import Description
from dbnkit.speech.features import FILTERS, frequency_warp, white_noise_energies
from dbnkit.speech.transcripts import Transcript

WARPS = (0.92, 1.08)
ENOUGH_FRAMES = 550_000
"""Other voices are added until there are so many frames."""
DECIBEL_RANGE = 15
# A filter's energy in one frame is a sum of about this many squared amplitudes.
DEGREES_OF_FREEDOM = np.geomspace(2, 16, FILTERS)


class Take(NamedTuple):
    """A recording as training is to hear it, told without its audio.

    A copy has a `warp` of its frequencies, or noise at least `decibels` below the speech.
    """

    utterance: Utterance
    words: Transcript
    frames: int
    warp: float | None = None
    decibels: float | None = None
    seed: tuple[int, ...] = ()

    def clip(self, recording: Clip, rate: int) -> Clip:
        if self.warp is not None:
            logs = np.log(recording.energies + np.float32(1e-12)) @ frequency_warp(rate, self.warp)
            return recording._replace(energies=np.exp(logs), change=f"warped by {self.warp}")
        if self.decibels is not None:
            return _in_noise(recording, rate, self.decibels, np.random.default_rng(self.seed))
        return recording


def with_copies(takes: Sequence[Take], description: Description, seed: int) -> list[Take]:
    """The takes, and after them the copies that the description asks for."""
    copies = (
        _in_other_voices(takes, np.random.default_rng(seed)) if description.added_voices else []
    )
    if (decibels := description.added_noise) is not None:
        copies += [t._replace(decibels=decibels, seed=(seed, n)) for n, t in enumerate(takes)]
    return [*takes, *copies]


def _in_other_voices(takes: Sequence[Take], rng: np.random.Generator) -> list[Take]:
    """Copies as from a shorter and a longer vocal tract. A large corpus needs few, or none."""
    frames = sum(take.frames for take in takes)
    chance = (ENOUGH_FRAMES - frames) / (frames * len(WARPS))
    copies = []
    for warp in WARPS:
        chosen: dict[str, bool] = {}
        for take in takes:
            if chosen.setdefault(person_of(take.utterance), rng.random() < chance):
                copies.append(take._replace(warp=warp))
    return copies


def _in_noise(clip: Clip, rate: int, decibels: float, rng: np.random.Generator) -> Clip:
    """A copy under steady noise, from white to dull."""
    colour = white_noise_energies(rate) * np.geomspace(1, 10 ** rng.uniform(-3, 0), FILTERS)
    level = 10 ** (-rng.uniform(decibels, decibels + DECIBEL_RANGE) / 10)
    flutter = rng.gamma(DEGREES_OF_FREEDOM, 1 / DEGREES_OF_FREEDOM, clip.energies.shape)
    energies = (clip.energies + level * colour / colour.sum() * flutter) / (1 + level)
    return clip._replace(energies=energies.astype(np.float32), change="in noise")
