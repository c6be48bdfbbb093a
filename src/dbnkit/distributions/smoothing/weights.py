"""Mixture weights that are the same in every context. They are quick to fit, so searches use them.

`chances` are (levels, cases): each case's probability under each level that is mixed.
"""

import numpy as np

from dbnkit.runtime.arrays import Array

_MOST_CASES = 50_000
_MOMENTUM = 0.85
_LEAST_WEIGHT = 1e-7


def sample_of(count: int) -> slice:
    """Enough of this many cases to fit weights on."""
    return slice(0, count, 1 + count // _MOST_CASES)


def thinned(chances: Array) -> Array:
    return np.ascontiguousarray(chances[:, sample_of(chances.shape[1])])


def fixed_weights(chances: Array) -> Array:
    """The weights under which the cases are likeliest."""
    return _climb(chances, np.ones(len(chances), dtype=np.float32), rounds=50)


def refitted_weights(chances: Array, earlier: Array) -> Array:
    """The same, from these levels' weights in a mixture that had more."""
    freed = max(0.0, 1 - float(earlier.sum()))
    return _climb(chances, earlier + freed / (4 * len(earlier)), rounds=20)


def mean_log(chances: Array) -> float:
    return float(np.log(chances).mean(dtype=np.float64))


def _climb(chances: Array, start: Array, rounds: int) -> Array:
    """EM, with momentum on the logs of the weights."""
    weights: Array = start / start.sum()
    velocity = np.zeros_like(weights)
    for _ in range(rounds):
        pull = chances @ (1 / (weights @ chances)) / chances.shape[1]
        velocity = _MOMENTUM * velocity + np.log(np.maximum(pull, 1e-3))
        weights = np.maximum(weights * np.exp(np.clip(velocity, -1, 1)), _LEAST_WEIGHT)
        weights /= weights.sum()
    return weights
