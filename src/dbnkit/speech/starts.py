"""First labels for hidden variables, from which training lets them find their own meaning."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.speech.clips import by_speaker
from dbnkit.speech.description import TRANSITION, Hidden
from dbnkit.speech.material import Material, Materials, by_clip, in_order, quantiles
from dbnkit.speech.paths import is_speech
from dbnkit.speech.phones import FEATURES, SILENCE, STATES_PER_PHONE
from dbnkit.speech.tying import moments, phone_states

RESIDUAL_FRAMES = 5
RATE_FRAMES = 50
NOISE_FRAMES = 100

Measure = Callable[[Material], Array]


def first_labels(hidden: Hidden, corpus: Materials, observed: str) -> Measure:
    """What gives the variable's codes: for each frame, or for each clip if it is static."""
    if hidden.start in FEATURES:
        return partial(_targets, hidden)
    shares = np.arange(1, hidden.states) / hidden.states
    if not hidden.static:
        measure = _measure(hidden.start, corpus, observed)
        return partial(_binned, quantiles(corpus, measure, shares), measure)
    if hidden.start == "residual":
        values = _speaker_differences(corpus, _residuals_of(corpus, observed))
    else:
        measure = _measure(hidden.start, corpus, observed)
        values = np.array(by_clip(corpus, partial(_clip_means, measure)))
    return partial(_own, np.searchsorted(np.quantile(values, shares), values))


def _measure(start: str, corpus: Materials, observed: str) -> Measure:
    if start == "noise":
        return _noise_level
    if start == "rate":
        counts, logs = corpus.total(_duration_sums)
        return partial(_haste, logs / np.maximum(counts, 1))
    residuals = _residuals_of(corpus, observed)
    _, directions = np.linalg.eigh(corpus.total(partial(_products, residuals)))
    return partial(_along, directions[:, -1], residuals)


def _binned(bounds: Array, measure: Measure, material: Material) -> Integers:
    return np.searchsorted(bounds, measure(material))


def _own(codes: Array, material: Material) -> Array:
    return codes[material.numbers]


def _clip_means(measure: Measure, material: Material) -> Array:
    labels = material.labels
    return np.add.reduceat(measure(material), labels.offsets[:-1]) / labels.lengths


def _smoothed(values: Floats, labels: Dataset, frames: int) -> Floats:
    from scipy.ndimage import uniform_filter1d

    clips = np.split(values, labels.offsets[1:-1])
    return np.concatenate([uniform_filter1d(each, frames) for each in clips])


def _targets(hidden: Hidden, material: Material) -> Integers:
    """Each phone's own value of the feature, reached only once its first state is over."""
    labels, feature = material.labels, hidden.start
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
    codes: Integers = np.maximum(targets[latest], 0)
    return codes[labels.offsets[:-1] + labels.lengths // 2] if hidden.static else codes


def _residuals_of(corpus: Materials, observed: str) -> Measure:
    """How each frame differs from its phone state's mean, in deviations."""
    sums = corpus.total(partial(_state_moments, observed))
    counts, (first, second) = sums[:, :1], np.split(sums[:, 1:], 2, axis=1)
    means = first / np.maximum(counts, 1)
    variance = np.maximum((second - means * first).sum(axis=0), 0) / counts.sum()
    return partial(_residuals, observed, means, np.sqrt(variance) + 1e-9)


def _state_moments(observed: str, material: Material) -> Floats:
    roots = len(material.outlook.phones) * STATES_PER_PHONE
    return moments(material.frames(observed), phone_states(material.labels.columns), roots)


def _residuals(observed: str, means: Floats, deviations: Floats, material: Material) -> Array:
    return (material.frames(observed) - means[phone_states(material.labels.columns)]) / deviations


def _products(residuals: Measure, material: Material) -> Array:
    rows = residuals(material)
    return rows.T @ rows


def _along(direction: Floats, residuals: Measure, material: Material) -> Floats:
    return _smoothed(residuals(material) @ direction, material.labels, RESIDUAL_FRAMES)


def _speaker_differences(corpus: Materials, residuals: Measure) -> Floats:
    """For each clip, where its speaker lies along the direction in which speakers differ most."""
    clips, profiles = zip(*in_order(corpus, partial(_profiles, residuals)), strict=True)
    places = np.linalg.svd(profiles - np.mean(profiles, axis=0), full_matrices=False)[0][:, 0]
    return np.repeat(places, list(map(len, clips)))[np.argsort(np.concatenate(clips))]


def _profiles(residuals: Measure, material: Material) -> dict[int, tuple[Integers, Floats]]:
    """Each speaker's clips, and how that speaker's phones differ from everyone's."""
    labels, groups = material.labels, by_speaker(material.clips)
    speaker = np.empty(labels.sequence_count, dtype=np.int64)
    for number, group in enumerate(groups):
        speaker[group] = number
    phones, rows = labels.variable("phone").size, residuals(material) * is_speech(labels)[:, None]
    classes = np.repeat(speaker, labels.lengths) * phones + labels.columns["phone"]
    sums = moments(rows, classes, len(groups) * phones)
    profiles = sums[:, 1 : 1 + rows.shape[1]] / (sums[:, :1] + RATE_FRAMES)
    pairs = zip(groups, profiles.reshape(len(groups), -1), strict=True)
    return {int(material.numbers[own[0]]): (material.numbers[own], each) for own, each in pairs}


def _durations(labels: Dataset) -> tuple[Integers, Integers]:
    """Each phone that is said, and its number of frames."""
    ends = (labels.columns["state"] == STATES_PER_PHONE - 1) & (labels.columns[TRANSITION] == 1)
    return labels.columns["phone"][ends], np.diff(np.flatnonzero(ends), prepend=-1)


def _duration_sums(material: Material) -> Floats:
    (phones, durations), size = _durations(material.labels), len(material.outlook.phones)
    return np.array([np.bincount(phones, each, size) for each in (None, np.log(durations))])


def _haste(usual: Floats, material: Material) -> Floats:
    """How much shorter than usual the phones around each frame are."""
    labels = material.labels
    phones, durations = _durations(labels)
    haste = np.repeat(usual[phones] - np.log(durations), durations)
    return _smoothed(haste * is_speech(labels), labels, RATE_FRAMES)


def _noise_level(material: Material) -> Floats:
    """The log energy of the quietest frame nearby."""
    from scipy.ndimage import minimum_filter1d

    loudness = (np.log(clip.energies + 1e-9).mean(axis=1) for clip in material.clips)
    return np.concatenate([minimum_filter1d(each, NOISE_FRAMES) for each in loudness])
