"""The acoustic structure that aligned frames support: an observation's parents and their tying."""

from collections.abc import Sequence

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask
from dbnkit.speech.clips import Clip
from dbnkit.speech.description import PHONE_STATE
from dbnkit.speech.phones import SILENCE, STATES_PER_PHONE, WORD_EDGE
from dbnkit.speech.tying import (
    FOLDS,
    Tying,
    distinct,
    grow_tying,
    mean_and_variance,
    moments,
    similar_sets,
)
from dbnkit.structure.node import Node

LEAST_FRAMES_TO_ASK = 50
LEAST_SHARE = 0.02
"""Of the gain of all candidates, what one must bring to stay a parent."""


def folds(clips: Sequence[Clip]) -> Integers:
    """Each frame's fold: by speaker, if there are enough. A copy stays with its recording."""
    keys = [clip.person for clip in clips]
    if len(set(keys)) < FOLDS:
        keys = [clip.utterance.id for clip in clips]
    numbers = {key: number % FOLDS for number, key in enumerate(dict.fromkeys(keys))}
    return np.repeat([numbers[key] for key in keys], [clip.frames for clip in clips])


def learn_tying(labels: Dataset, frames: Array, parents: Sequence[str], fold: Integers) -> Tying:
    """Which combinations of the parents' values share a sound."""
    columns = {name: labels.aligned(Node(name)) for name in (*PHONE_STATE, *parents)}
    first, combination = distinct(list(columns.values()))
    sums = moments(frames, combination * FOLDS + fold, len(first) * FOLDS)
    questions = {
        name: _questions(name, labels, columns[name], frames)
        for name in parents
        if name not in PHONE_STATE
    }
    listed = {name: column[first] for name, column in columns.items()}
    return grow_tying(listed, questions, labels.variables, sums.reshape(len(first), FOLDS, -1))


def worthwhile(tying: Tying, costs: dict[str, float]) -> list[str]:
    """The parents whose held-out gain is worth having, after the `costs` of their own values."""
    gains = {name: gain - costs.get(name, 0) for name, gain in tying.gains.items()}
    least = LEAST_SHARE * sum(tying.gains.values())
    return [*PHONE_STATE, *(name for name, gain in gains.items() if gain > least)]


def _questions(name: str, labels: Dataset, column: Array, frames: Array) -> Mask:
    size = labels.variable(name).size
    if name not in ("left", "right"):
        common = np.flatnonzero(np.bincount(column, minlength=size) >= LEAST_FRAMES_TO_ASK)
        return np.asarray(common[:, None] == np.arange(size))
    # A neighbour colours a phone by the end of it that touches.
    return similar_sets(_profiles(labels, frames, STATES_PER_PHONE - 1 if name == "left" else 0))


def _profiles(labels: Dataset, frames: Array, state: int) -> Floats:
    """How each neighbour sounds in this state. A word's edge is taken to sound like silence."""
    phones = labels.variable("phone").labels
    there = labels.columns["state"] == state
    sums = moments(frames[there], labels.columns["phone"][there], len(phones))
    means, _ = mean_and_variance(sums, sums.sum(axis=0))
    rows = [phones.index(SILENCE if p == WORD_EDGE else p) for p in labels.variable("left").labels]
    return np.asarray(means[rows] / (frames[there].std(axis=0) + 1e-9))
