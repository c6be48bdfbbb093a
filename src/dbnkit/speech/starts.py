"""First labels for hidden variables, from which training lets them find their own meaning."""

from collections.abc import Sequence

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask
from dbnkit.runtime.errors import DbnkitError
from dbnkit.speech.clips import Clip, by_speaker
from dbnkit.speech.description import TRANSITION, Hidden
from dbnkit.speech.phones import FEATURES, SILENCE, STATES_PER_PHONE
from dbnkit.speech.tying import moments, phone_states

RESIDUAL_FRAMES = 5
RATE_FRAMES = 50
NOISE_FRAMES = 100


def first_labels(hidden: Hidden, labels: Dataset, frames: Array, clips: Sequence[Clip]) -> Integers:
    """The variable's codes: for each frame, or for each clip if it is static."""
    if hidden.start in FEATURES:
        targets = _targets(hidden.start, labels)
        return targets[labels.offsets[:-1] + labels.lengths // 2] if hidden.static else targets
    if hidden.start == "residual" and hidden.static:
        return _quantiles(_speaker_differences(labels, frames, clips), hidden.states)
    if hidden.start == "residual":
        measure = _smoothed(_main_direction(_residuals(labels, frames)), RESIDUAL_FRAMES)
    else:
        measure = _haste(labels) if hidden.start == "rate" else _noise_level(clips)
    if hidden.static:
        measure = np.add.reduceat(measure, labels.offsets[:-1]) / labels.lengths
    return _quantiles(measure, hidden.states)


def is_speech(labels: Dataset) -> Mask:
    return np.asarray(labels.columns["phone"] != labels.variable("phone").labels.index(SILENCE))


def _quantiles(measure: Array, states: int) -> Integers:
    return np.searchsorted(np.quantile(measure, np.arange(1, states) / states), measure)


def _smoothed(values: Array, frames: int) -> Floats:
    from scipy.ndimage import uniform_filter1d

    return uniform_filter1d(values.astype(np.float64), frames)


def _targets(feature: str, labels: Dataset) -> Integers:
    """Each phone's own value of the feature, reached only once its first state is over."""
    phones = labels.variable("phone").labels
    values = {phone: code for code, ps in enumerate(FEATURES[feature].values()) for phone in ps}
    if not values.keys() & set(phones) - {SILENCE}:
        raise DbnkitError(
            f"The start '{feature}' knows only the phones of CMUdict (AA, AE, ...), and the "
            "lexicon has none of them. Choose a network without it, such as 'context'."
        )
    targets = np.array([values.get(str(phone), -1) for phone in phones])[labels.columns["phone"]]
    reached = ((targets >= 0) & (labels.columns["state"] > 0)) | (labels.positions == 0)
    latest = np.maximum.accumulate(np.where(reached, np.arange(len(targets)), 0))
    return np.asarray(np.maximum(targets[latest], 0))


def _residuals(labels: Dataset, frames: Array) -> Floats:
    roots = phone_states(labels.columns)
    sums = moments(frames, roots, roots.max() + 1)
    residuals = frames - (sums[:, 1 : 1 + frames.shape[1]] / np.maximum(sums[:, :1], 1))[roots]
    return np.asarray(residuals / (residuals.std(axis=0) + 1e-9))


def _main_direction(rows: Floats) -> Floats:
    """Each row's place along the direction in which they differ most."""
    centred = rows - rows.mean(axis=0)
    if len(rows) < rows.shape[1]:
        return np.linalg.svd(centred, full_matrices=False)[0][:, 0]
    return np.asarray(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1])


def _speaker_differences(labels: Dataset, frames: Array, clips: Sequence[Clip]) -> Floats:
    """For each clip, how its speaker's phones differ from everyone's, as one number."""
    groups = by_speaker(clips)
    speaker = np.empty(len(clips), dtype=np.int64)
    for number, group in enumerate(groups):
        speaker[group] = number
    phones = labels.variable("phone").size
    classes = np.repeat(speaker, labels.lengths) * phones + labels.columns["phone"]
    residuals = _residuals(labels, frames) * is_speech(labels)[:, None]
    sums = moments(residuals, classes, len(groups) * phones)
    profiles = sums[:, 1 : 1 + frames.shape[1]] / (sums[:, :1] + RATE_FRAMES)
    return _main_direction(profiles.reshape(len(groups), -1))[speaker]


def _haste(labels: Dataset) -> Floats:
    """How much shorter than usual the phones around each frame are."""
    ends = (labels.columns["state"] == STATES_PER_PHONE - 1) & (labels.columns[TRANSITION] == 1)
    durations = np.diff(np.flatnonzero(ends), prepend=-1)
    phones = labels.columns["phone"][ends]
    usual = np.bincount(phones, np.log(durations)) / np.maximum(np.bincount(phones), 1)
    haste = np.repeat(usual[phones] - np.log(durations), durations)
    return _smoothed(haste * is_speech(labels), RATE_FRAMES)


def _noise_level(clips: Sequence[Clip]) -> Floats:
    """The log energy of the quietest frame nearby."""
    from scipy.ndimage import minimum_filter1d

    loudness = (np.log(clip.energies + 1e-9).mean(axis=1) for clip in clips)
    return np.concatenate([minimum_filter1d(each, NOISE_FRAMES) for each in loudness])
