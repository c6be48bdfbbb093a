"""From clips to cepstra that are alike across microphones and speakers."""

from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np
from attrs.validators import instance_of

from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.errors import DbnkitError
from dbnkit.speech.audio import LOWEST_RATE
from dbnkit.speech.clips import HIGHEST_RATE, Clip, by_speaker
from dbnkit.speech.features import cepstra_per_band, cepstral_transform, white_noise_energies

MOST_BANDS = 4
# Shares of a clip's loudness. The floor hides the difference between quiet and digital silence.
FLOOR = 1e-5
SPEECH_THRESHOLD = 1e-3
# A short clip's statistics tell more of its words than of its speaker.
MEAN_PRIOR_FRAMES = 50
SPREAD_PRIOR_FRAMES = 500


def finite_reals(owner: object, field: "attrs.Attribute[Any]", array: Array) -> None:
    """The validator of an array that a model file holds."""
    if array.dtype not in (np.float32, np.float64) or not np.isfinite(array).all():
        raise DbnkitError(f"A recogniser's {field.name} must be finite floating-point numbers.")


@attrs.frozen(eq=False)
class FrontEnd:
    """The `mean` and `variance` are those of a typical training speaker's cepstra."""

    rate: int = attrs.field(validator=instance_of(int))
    bands: int = attrs.field(validator=instance_of(int))
    mean: Floats = attrs.field(validator=finite_reals)
    variance: Floats = attrs.field(validator=finite_reals)

    def __attrs_post_init__(self) -> None:
        if not (LOWEST_RATE <= self.rate <= HIGHEST_RATE and 1 <= self.bands <= MOST_BANDS):
            raise DbnkitError("The front end's sample rate or number of bands is out of range.")
        shape = (self.bands * cepstra_per_band(self.bands),)
        if not (self.mean.shape == self.variance.shape == shape and self.variance.min() > 0):
            raise DbnkitError(
                "The front end needs a mean and a positive variance for each cepstrum."
            )

    @classmethod
    def suited_to(cls, speakers: Sequence[Floats], rate: int, bands: int) -> Self:
        """The front end for the training speakers that have these `speaker_moments`."""
        count, first, second = np.array(speakers).swapaxes(0, 1)
        variance = (second - first**2 / count).sum(axis=0) / count.sum(axis=0)
        return cls(rate, bands, first.sum(axis=0) / count.sum(axis=0), variance + 1e-6)

    def cepstra(self, clips: Sequence[Clip], *, alone: bool = False) -> list[Array]:
        """Each clip's cepstra, normalised over its speaker's clips, or over itself `alone`."""
        cepstra = [_cepstra(clip, self.rate, self.bands) for clip in clips]
        for group in [[i] for i in range(len(clips))] if alone else by_speaker(clips):
            count, first, second = sum(_moments(clips[i], cepstra[i]) for i in group)  # type: ignore[misc]
            mean = (first + MEAN_PRIOR_FRAMES * self.mean) / (count + MEAN_PRIOR_FRAMES)
            squares = second - 2 * mean * first + count * mean**2
            variance = (squares + SPREAD_PRIOR_FRAMES * self.variance) / (
                count + SPREAD_PRIOR_FRAMES
            )
            for i in group:
                cepstra[i] -= mean.astype(np.float32)
                cepstra[i] /= np.sqrt(variance).astype(np.float32)
        return cepstra


def speaker_moments(clips: Sequence[Clip], rate: int, bands: int) -> Floats:
    return np.asarray(sum(_moments(clip, _cepstra(clip, rate, bands)) for clip in clips))


def _cepstra(clip: Clip, rate: int, bands: int) -> Array:
    floored = clip.energies + np.float32(FLOOR) * white_noise_energies(rate)
    return np.asarray(np.log(floored) @ cepstral_transform(bands))


def _moments(clip: Clip, cepstra: Array) -> Floats:
    """The weight, sum and sum of squares of a clip's speech. Its pauses count for little."""
    loudness = clip.energies.sum(axis=1, dtype=np.float64)
    weights = 1 / (1 + np.square(SPEECH_THRESHOLD / np.maximum(loudness, FLOOR)))
    count = np.full(cepstra.shape[1], weights.sum())
    return np.array([count, weights @ cepstra, weights @ np.square(cepstra)])
