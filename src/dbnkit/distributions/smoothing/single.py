"""The probability of a single case, in one compiled call.

The paths and the gate work on many cases at once, and a call to them costs as much as a hundred
cases do. A decoder asks about one word at a time.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import attrs
import numpy as np
from numba.typed import List

from dbnkit.distributions.smoothing.gate import LEAST_LOGIT, Gate
from dbnkit.distributions.smoothing.path import FittedPath
from dbnkit.distributions.smoothing.trie_kernels import ABSENT, features_of, find_one
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.kernels import bound, kernel, lean_kernel, summing_kernel
from dbnkit.structure.node import Node

Case = tuple[int, ...]


class _Path(NamedTuple):
    """A FittedPath as kernels can take it, with the places of its parents in a case."""

    places: Integers
    classes: Integers
    shares: Floats
    children: Integers
    child_slots: Integers
    entries: Integers
    value_slots: Integers
    weights: Floats
    counts: Array
    probabilities: Floats


def mixture_scorer(
    paths: Sequence[FittedPath], gate: Gate | None, nodes: Sequence[Node]
) -> Callable[[Case], float]:
    """The log probability of a case, which has the codes of `nodes`. The first is the child."""
    first, *others = (
        _Path(
            np.array(list(map(nodes.index, path.parents)), dtype=np.int32),
            path.classes,
            path.shares,
            *(getattr(path.trie, name) for name in _Path._fields[3:]),
        )
        for path in paths
    )
    listed = _list_of(first)
    for path in others:
        _append(listed, path)
    layers = attrs.astuple(gate or Gate((), (), (), ()), recurse=False)
    return bound(_log_prob, listed, *layers, last=(0,) * len(nodes))


# A typed list is passed at no cost, but its own methods would be compiled anew in every process.
@kernel
def _list_of(path: _Path) -> list[_Path]:
    paths: list[_Path] = List()
    paths.append(path)
    return paths


@kernel
def _append(paths: list[_Path], path: _Path) -> None:
    paths.append(path)


@kernel
def _log_prob(
    paths: list[_Path],
    inner: Floats,
    inner_bias: Floats,
    outer: Floats,
    outer_bias: Floats,
    case: Case,
) -> float:
    levels = max(len(outer_bias), len(case))
    work = np.empty((4, max(2 * levels, len(inner_bias))))
    chances, features, hidden, logits = work[0], work[1], work[2], work[3]
    level = feature = 0
    for path in paths:
        _walk(path, case, chances[level:], features[feature:])
        level, feature = level + len(path.places) + 1, feature + 2 * len(path.places)
    if not len(outer_bias):
        return math.log(chances[level - 1])
    _layer(inner, inner_bias, features[:feature], hidden, 0.0)
    top = _layer(outer, outer_bias, hidden[: len(inner_bias)], logits, -np.inf)
    mixed = total = 0.0
    for each in range(level):
        weight = math.exp(max(logits[each] - top, LEAST_LOGIT))
        mixed, total = mixed + weight * chances[each], total + weight
    return math.log(mixed / total)


@lean_kernel
def _walk(path: _Path, case: Case, chances: Floats, features: Floats) -> None:
    """Fill in what `PathLookup` gives: the chance at every level, and the features."""
    value, share, depth = case[0], 1.0, len(path.places)
    if len(path.classes):
        value, share = path.classes[value], path.shares[value]
    node, chance = 0, 0.0
    for level in range(depth + 1):
        if level:
            node = find_one(path.children, path.child_slots, node, case[path.places[level - 1]])
        weight = 1.0 if node == ABSENT else path.weights[node]
        entry = find_one(path.entries, path.value_slots, node, value)
        chance = chance * weight if entry == ABSENT else path.probabilities[entry]
        chances[level] = chance * share
        if level and len(path.counts):
            found = features_of(path.counts, path.weights, node)
            features[level - 1], features[depth + level - 1] = found


@summing_kernel
def _layer(weights: Floats, bias: Floats, inputs: Floats, outputs: Floats, floor: float) -> float:
    """Fill `outputs`, none below `floor`. Gives the greatest."""
    top = -np.inf
    for unit in range(len(bias)):
        total, row = bias[unit], weights[unit * len(inputs) :]
        for each in range(len(inputs)):
            total += row[each] * inputs[each]
        outputs[unit] = max(total, floor)
        top = max(top, total)
    return top
