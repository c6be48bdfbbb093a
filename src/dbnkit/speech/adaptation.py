"""Moving each speaker's observations towards the sounds that they were aligned with."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from dbnkit.distributions.base import spans
from dbnkit.runtime.arrays import Array, Integers, Mask
from dbnkit.runtime.workers import Workers, parallel_map
from dbnkit.speech.acoustic_model import Outline
from dbnkit.speech.clips import Clip, by_speaker
from dbnkit.speech.transforms import Scatter, speaker_transforms

LEAST_FRAMES = 500
PRIOR_FRAMES = 200
MOST_FRAMES = 20_000
SPEAKERS_AT_A_TIME = 16
LOUD = 3e-3
"""A share of a clip's loudness."""
MARGIN_FRAMES = 5
SKIP_EVERY = 3


def talkers(clips: Sequence[Clip]) -> list[list[int]]:
    """The clips of each speaker who says enough to be adapted to."""
    return [own for own in by_speaker(clips) if sum(clips[i].frames for i in own) >= LEAST_FRAMES]


def steps_of_talkers(clips: Sequence[Clip]) -> list[Integers]:
    """Where each talker's frames are, when the clips are laid end to end."""
    offsets = np.cumsum([0, *(clip.frames for clip in clips)])
    return [spans(offsets[:-1][own], offsets[1:][own])[1] for own in talkers(clips)]


def telling_frames(clip: Clip) -> Mask:
    """The frames that are worth labelling: two in three of those that are loud, or near a loud one.

    Pauses are not adapted to, and neighbouring frames say much the same.
    """
    loud = clip.energies.sum(axis=1) > LOUD
    near = np.convolve(loud, np.ones(2 * MARGIN_FRAMES + 1))[MARGIN_FRAMES:-MARGIN_FRAMES] > 0
    near[SKIP_EVERY - 1 :: SKIP_EVERY] = False
    return near


def transforms(
    frames: Array,
    sounds: Integers,
    speech: Mask,
    speakers: Sequence[Integers],
    outline: Outline,
    workers: Workers,
) -> Array:
    """A linear map for each speaker's steps, from those of them that are `speech`."""
    heard = [own[speech[own]] for own in speakers]
    heard = [own[:: 1 + len(own) // MOST_FRAMES] for own in heard]
    groups = (heard[i : i + SPEAKERS_AT_A_TIME] for i in range(0, len(heard), SPEAKERS_AT_A_TIME))
    task = partial(_transforms, frames, sounds, outline)
    return np.concatenate(list(parallel_map(task, groups, workers)), dtype=np.float32)


def apply(maps: Iterable[Array], frames: Array, speakers: Iterable[Integers]) -> None:
    """Put each speaker's frames through that speaker's map, in place."""
    for transform, own in zip(maps, speakers, strict=True):
        for first in range(0, len(own), MOST_FRAMES):
            steps = own[first : first + MOST_FRAMES]
            frames[steps] = frames[steps] @ transform[:, :-1].T + transform[:, -1]


def _transforms(
    frames: Array, sounds: Integers, outline: Outline, speakers: Sequence[Integers]
) -> Array:
    scatters = (Scatter.of(frames[own], sounds[own]) for own in speakers)
    return speaker_transforms(scatters, *outline, PRIOR_FRAMES)
