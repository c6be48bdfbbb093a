"""The acoustic structure that aligned frames support: an observation's parents and their tying."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dbnkit.data.variable import Variable
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask
from dbnkit.speech.clips import person_of
from dbnkit.speech.corpus import Utterance
from dbnkit.speech.description import PHONE_STATE
from dbnkit.speech.material import Material, Materials, label_variables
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


class _Tally(NamedTuple):
    """The distinct combinations of some parents' codes, and the `moments` of each by fold."""

    columns: Mapping[str, Array]
    sums: Floats

    def joined(self, other: "_Tally") -> "_Tally":
        both = {name: np.append(own, other.columns[name]) for name, own in self.columns.items()}
        first, combination = distinct(list(both.values()))
        sums = np.zeros((len(first), *self.sums.shape[1:]))
        sums[combination[: len(self.sums)]] += self.sums
        sums[combination[len(self.sums) :]] += other.sums
        return _Tally({name: column[first] for name, column in both.items()}, sums)


def folds(utterances: Sequence[Utterance]) -> Integers:
    """Each one's fold: by speaker, if there are enough. A copy stays with its recording."""
    keys = list(map(person_of, utterances))
    if len(set(keys)) < FOLDS:
        keys = [each.id for each in utterances]
    numbers = {key: number % FOLDS for number, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys])


def learn_tying(corpus: Materials, name: str, parents: Sequence[str]) -> Tying:
    """Which combinations of the parents' values share a sound of this observed variable."""
    tally, variables = (
        corpus.total(partial(_tally, name, parents), _Tally.joined),
        label_variables(corpus),
    )
    asked = (parent for parent in parents if parent not in PHONE_STATE)
    questions = {parent: _questions(parent, tally, variables) for parent in asked}
    return grow_tying(tally.columns, questions, variables, tally.sums)


def worthwhile(tying: Tying, costs: dict[str, float]) -> list[str]:
    """The parents whose held-out gain is worth having, after the `costs` of their own values."""
    gains = {name: gain - costs.get(name, 0) for name, gain in tying.gains.items()}
    least = LEAST_SHARE * sum(tying.gains.values())
    return [*PHONE_STATE, *(name for name, gain in gains.items() if gain > least)]


def _tally(name: str, parents: Sequence[str], material: Material) -> _Tally:
    labels = material.labels
    columns = {parent: labels.aligned(Node(parent)) for parent in (*PHONE_STATE, *parents)}
    first, combination = distinct(list(columns.values()))
    classes = combination * FOLDS + np.repeat(material.folds, labels.lengths)
    sums = moments(material.frames(name), classes, len(first) * FOLDS)
    listed = {parent: column[first] for parent, column in columns.items()}
    return _Tally(listed, sums.reshape(len(first), FOLDS, -1))


def _questions(name: str, tally: _Tally, variables: Mapping[str, Variable]) -> Mask:
    size = variables[name].size
    if name not in ("left", "right"):
        frames = np.bincount(tally.columns[name], tally.sums[:, :, 0].sum(axis=1), size)
        return np.asarray(np.flatnonzero(frames >= LEAST_FRAMES_TO_ASK)[:, None] == np.arange(size))
    # A neighbour colours a phone by the end of it that touches.
    return similar_sets(_profiles(tally, variables, STATES_PER_PHONE - 1 if name == "left" else 0))


def _profiles(tally: _Tally, variables: Mapping[str, Variable], state: int) -> Floats:
    """How each neighbour sounds in this state. A word's edge is taken to sound like silence."""
    phones, there = variables["phone"].labels, tally.columns["state"] == state
    sums = np.zeros((len(phones), tally.sums.shape[2]))
    np.add.at(sums, tally.columns["phone"][there], tally.sums[there].sum(axis=1))
    pooled = sums.sum(axis=0)
    (means, _), (_, variance) = mean_and_variance(sums, pooled), mean_and_variance(pooled, pooled)
    rows = [phones.index(SILENCE if p == WORD_EDGE else p) for p in variables["left"].labels]
    return np.asarray(means[rows] / np.sqrt(variance))
