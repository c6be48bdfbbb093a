"""Moving each speaker's observations towards the sounds that they were aligned with."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.distributions.base import spans
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.workers import Workers, parallel_map
from dbnkit.speech.acoustic_model import Outline
from dbnkit.speech.starts import is_speech
from dbnkit.speech.transforms import Scatter, speaker_transform

PRIOR_FRAMES = 200
MOST_FRAMES = 50_000


def adapted(
    frames: Array,
    sounds: Integers,
    labels: Dataset,
    speakers: Sequence[Sequence[int]],
    outline: Outline,
    workers: Workers,
) -> Array:
    """The frames under one linear map for each of `speakers`, a list of sequences of `labels`."""
    bounds = labels.offsets[:-1], labels.offsets[1:]
    steps = [spans(bounds[0][list(group)], bounds[1][list(group)])[1] for group in speakers]
    speech = is_speech(labels)
    heard = (own[speech[own]][:MOST_FRAMES] for own in steps)
    evidence = ((frames[own], sounds[own]) for own in heard)
    result = frames.copy()
    transforms = parallel_map(partial(_transform, outline=outline), evidence, workers)
    for own, transform in zip(steps, transforms, strict=True):
        result[own] = frames[own] @ transform[:, :-1].T + transform[:, -1]
    return result


def _transform(evidence: tuple[Array, Integers], outline: Outline) -> Array:
    frames, sounds = evidence
    if not len(frames):
        return np.eye(frames.shape[1], frames.shape[1] + 1, dtype=np.float32)
    return speaker_transform(Scatter.of(frames, sounds), *outline, PRIOR_FRAMES).astype(np.float32)
