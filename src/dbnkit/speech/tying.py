"""Which values of an observation's parents share a sound: a decision tree for each phone state.

Every question is judged on speakers held out from the Gaussians that it makes, so the tree stops
where more detail would fit the training speakers alone.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from dbnkit.data.variable import Label, Variable
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask
from dbnkit.runtime.errors import DbnkitError
from dbnkit.speech.phones import STATES_PER_PHONE

FOLDS = 4
LEAST_FRAMES = 100
LEAST_GAIN = 100.0
"""Nats. Neighbouring frames say much the same, so small gains arise by chance."""
SMOOTHING_FRAMES = 20
MOMENT_FRAMES = 2**16


class Split(NamedTuple):
    """Cases of `sound` whose `parent` is among `values` move to a new sound."""

    sound: int
    parent: str
    values: tuple[Label, ...]
    gain: float


@attrs.frozen
class Tying:
    """Each of `roots` phone states starts as one sound, and each split adds another."""

    roots: int
    splits: tuple[Split, ...] = ()

    def __attrs_post_init__(self) -> None:
        if any(not 0 <= split.sound < self.roots + i for i, split in enumerate(self.splits)):
            raise DbnkitError("A split divides a sound that does not exist.")

    @property
    def size(self) -> int:
        return self.roots + len(self.splits)

    @property
    def gains(self) -> Mapping[str, float]:
        """The held-out log-likelihood that each parent brings."""
        gains: dict[str, float] = Counter()  # type: ignore[assignment]
        for split in self.splits:
            gains[split.parent] += split.gain
        return dict(gains)

    @property
    def root_of_sound(self) -> Integers:
        roots = list(range(self.roots))
        for split in self.splits:
            roots.append(roots[split.sound])
        return np.array(roots)

    def sounds(self, columns: Mapping[str, Array], variables: Mapping[str, Variable]) -> Integers:
        """The sound of each case, from its parents' codes."""
        roots = phone_states(columns)
        codes = {
            name: {label: code for code, label in enumerate(variables[name].labels)}
            for name in self.gains
        }
        members = members_of(roots, self.roots)
        sounds = roots.astype(np.int32)
        for new, (sound, parent, values, _) in enumerate(self.splits, self.roots):
            cases = members[sound]
            asked = np.zeros(variables[parent].size, dtype=bool)
            asked[[codes[parent][value] for value in values if value in codes[parent]]] = True
            moves = asked[columns[parent][cases]]
            members[sound] = cases[~moves]
            members.append(cases[moves])
            sounds[cases[moves]] = new
        return sounds


def phone_states(columns: Mapping[str, Array]) -> Integers:
    return np.asarray(columns["phone"].astype(np.int64) * STATES_PER_PHONE + columns["state"])


def members_of(classes: Integers, count: int) -> list[Integers]:
    order = np.argsort(classes, kind="stable")
    return np.split(order, np.cumsum(np.bincount(classes, minlength=count))[:-1])


def distinct(columns: Sequence[Array]) -> tuple[Integers, Integers]:
    """The first case of each combination of codes, and the combination of each case."""
    keys = np.ravel_multi_index(tuple(columns), [int(column.max()) + 1 for column in columns])
    _, first, combination = np.unique(keys, return_index=True, return_inverse=True)
    return first, combination


def moments(frames: Array, classes: Integers, count: int) -> Floats:
    """Each class's number of frames, their sum and the sum of their squares, side by side."""
    from scipy.sparse import csc_array

    sums = np.zeros((count, 1 + 2 * frames.shape[1]))
    sums[:, 0] = np.bincount(classes, minlength=count)
    first, second = np.split(sums[:, 1:], 2, axis=1)
    for start in range(0, len(frames), MOMENT_FRAMES):
        block = frames[start : start + MOMENT_FRAMES].astype(np.float64)
        rows = np.ones(len(block)), classes[start : start + len(block)], np.arange(len(block) + 1)
        member = csc_array(rows, shape=(count, len(block)))
        first += member @ block
        second += member @ np.square(block, out=block)
    return sums


def mean_and_variance(sums: Floats, pooled: Floats) -> tuple[Floats, Floats]:
    """The Gaussians of `moments`, each drawn a little towards that of the `pooled` moments."""
    smoothed = sums + pooled * (SMOOTHING_FRAMES / pooled[0])
    mean, square = np.split(smoothed[..., 1:] / smoothed[..., :1], 2, axis=-1)
    return mean, np.maximum(square - mean * mean, 1e-6)


def grow_tying(
    columns: Mapping[str, Array],
    questions: Mapping[str, Mask],
    variables: Mapping[str, Variable],
    sums: Floats,
) -> Tying:
    """The tying of distinct cases whose `moments` by fold are `sums`, `(cases, FOLDS, ...)`.

    A parent's `questions` are the sets of its values that may be asked about, a row each.
    """
    root_count = variables["phone"].size * STATES_PER_PHONE
    asked = [(name, row) for name, rows in questions.items() for row in rows]
    if not asked:
        return Tying(root_count)
    answers = np.concatenate([rows[:, columns[name]] for name, rows in questions.items()])
    members = members_of(phone_states(columns), root_count)
    splits: list[Split] = []
    waiting = list(range(root_count))
    while waiting:
        sound = waiting.pop()
        cases = members[sound]
        question, gain = _best_question(answers[:, cases], sums[cases])
        if gain > LEAST_GAIN:
            parent, values = asked[question]
            labels = variables[parent].labels
            splits.append(
                Split(sound, parent, tuple(labels[i] for i in np.flatnonzero(values)), gain)
            )
            members[sound] = cases[~answers[question, cases]]
            members.append(cases[answers[question, cases]])
            waiting += [sound, len(members) - 1]
    return Tying(root_count, tuple(splits))


def _best_question(answers: Mask, sums: Floats) -> tuple[int, float]:
    whole = sums.sum(axis=0)
    frames = answers @ sums[:, :, 0].sum(axis=1)
    [allowed] = np.nonzero(np.minimum(frames, whole[:, 0].sum() - frames) >= LEAST_FRAMES)
    if not len(allowed):
        return 0, 0.0
    pooled = whole.sum(axis=0)
    yes = np.tensordot(answers[allowed].astype(np.float64), sums, 1)
    gains = _held_out(yes, pooled) + _held_out(whole - yes, pooled) - _held_out(whole, pooled)
    # Of questions that part these cases alike, the first wins: the broadest goes first.
    best = np.argmax(gains > gains.max() - 1e-3)
    return int(allowed[best]), float(gains[best])


def _held_out(sums: Floats, pooled: Floats) -> Floats:
    """The log-likelihood of each fold under the Gaussian of the others, summed."""
    mean, variance = mean_and_variance(sums.sum(axis=-2, keepdims=True) - sums, pooled)
    first, second = np.split(sums[..., 1:], 2, axis=-1)
    count = sums[..., :1]
    squares = second - 2 * mean * first + count * mean * mean
    return np.asarray(-0.5 * (squares / variance + count * np.log(variance)).sum(axis=(-2, -1)))


def similar_sets(profiles: Floats) -> Mask:
    """Sets of values that sound alike, from broad to single: the clusters of their profiles."""
    sets = list(np.eye(len(profiles), dtype=bool))
    centres, sizes = profiles.copy(), np.ones(len(profiles))
    clusters = dict(enumerate(sets))
    while len(clusters) > 2:
        live = np.array(list(clusters))
        costs = np.square(centres[live, None] - centres[live]).sum(axis=2)
        costs /= 1 / sizes[live, None] + 1 / sizes[live]
        np.fill_diagonal(costs, np.inf)
        kept, gone = live[list(np.unravel_index(costs.argmin(), costs.shape))]
        centres[kept] = np.average(centres[[kept, gone]], axis=0, weights=sizes[[kept, gone]])
        sizes[kept] += sizes[gone]
        clusters[kept] = clusters[kept] | clusters.pop(gone)
        sets.append(clusters[kept])
    return np.array(sets[::-1])
