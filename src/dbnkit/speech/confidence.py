"""How well each aligned phone fits its frames, against every other phone."""

import numpy as np

from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.speech.acoustic_model import AcousticModel, Observations, Stream
from dbnkit.speech.phones import STATES_PER_PHONE
from dbnkit.speech.tying import members_of, moments

PHONES_AT_A_TIME = 1000


def phone_confidences(
    model: AcousticModel, observations: Observations, phones: Integers, bounds: Integers
) -> Floats:
    """The probability of each of `phones`, from its average frame. `bounds` are its states'."""
    confidences = np.empty(len(phones))
    for first in range(0, len(phones), PHONES_AT_A_TIME):
        own = phones[first : first + PHONES_AT_A_TIME]
        edges = bounds[STATES_PER_PHONE * first :][: STATES_PER_PHONE * len(own) + 1]
        stretch = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        fits = np.zeros((len(own), len(model.phones)))
        for name, stream in model.streams.items():
            frames = observations[name][edges[0] : edges[-1]]
            fits += _log_likelihoods(stream, moments(frames, stretch, len(edges) - 1))
        fits /= np.diff(edges[::STATES_PER_PHONE])[:, None]
        weights = np.exp(fits - fits.max(axis=1, keepdims=True))
        confidences[first : first + len(own)] = weights[range(len(own)), own] / weights.sum(axis=1)
    return confidences


def _log_likelihoods(stream: Stream, sums: Floats) -> Floats:
    """Each phone's fit to each run of states with these `moments`, by its sounds that fit best."""
    _, means, variances = stream.mixtures.outline
    constant = (np.log(variances) + means * means / variances).sum(axis=1)
    weights = np.column_stack([-0.5 * constant, means / variances, -0.5 / variances])
    phones, states = np.divmod(stream.tying.root_of_sound, STATES_PER_PHONE)
    fits = np.zeros((phones.max() + 1, len(sums) // STATES_PER_PHONE))
    for state in range(STATES_PER_PHONE):
        own = states == state
        by_sound = weights[own] @ sums[state::STATES_PER_PHONE].T
        fits += [by_sound[rows].max(axis=0) for rows in members_of(phones[own], len(fits))]
    return fits.T
