"""The gate, which sets the mixture weights from the context alone."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import attrs
import numpy as np

from dbnkit.distributions.smoothing.trie import as_numbers
from dbnkit.runtime.arrays import Array, Floats, Mask
from dbnkit.runtime.errors import DbnkitError

LEAST_LOGIT = -30.0
"""No weight may vanish: the levels that give every value a chance must stay in the mixture."""

_HIDDEN = 32
_BATCH = 256
_EPOCHS = 6
_LEAST_STEPS = 600
_CHECKS = 12
_RATE = 0.01
_DECAY = 0.02


@attrs.frozen(eq=False, repr=False)
class Gate:
    """A softmax over the levels of all components, with one hidden layer.

    It sees features of the context and never the value, so the mixture sums to one.
    """

    inner: Floats = attrs.field(converter=as_numbers)
    inner_bias: Floats = attrs.field(converter=as_numbers)
    outer: Floats = attrs.field(converter=as_numbers)
    outer_bias: Floats = attrs.field(converter=as_numbers)

    def __attrs_post_init__(self) -> None:
        if not all(np.isfinite(numbers).all() for numbers in attrs.astuple(self, recurse=False)):
            raise DbnkitError("The mixture weights of a back-off distribution are damaged.")

    @classmethod
    def constant(cls, weights: Array) -> Self:
        return cls((), (), (), np.log(weights))

    @property
    def parameter_count(self) -> int:
        return sum(map(len, attrs.astuple(self, recurse=False)))

    def suits(self, features: int, levels: int) -> bool:
        hidden = len(self.inner_bias)
        sizes = len(self.inner), len(self.outer), len(self.outer_bias)
        return sizes == (features * hidden, hidden * levels, levels)

    def weights(self, features: Array) -> Floats:
        """The weights (levels, contexts) for `features` (features, contexts)."""
        hidden, levels = len(self.inner_bias), len(self.outer_bias)
        layers = _Layers(
            self.inner.reshape(hidden, len(features)),
            self.inner_bias[:, None],
            self.outer.reshape(levels, hidden),
            self.outer_bias[:, None],
        )
        return _forward(layers, features)[1]


class _Layers(NamedTuple):
    inner: Array
    inner_bias: Array
    outer: Array
    outer_bias: Array


def _forward(layers: _Layers, features: Array) -> tuple[Array, Array]:
    hidden = layers.inner @ features
    hidden += layers.inner_bias
    np.maximum(hidden, 0, out=hidden)
    weights = layers.outer @ hidden
    weights += layers.outer_bias
    weights -= weights.max(axis=0)
    np.exp(np.maximum(weights, LEAST_LOGIT, out=weights), out=weights)
    weights /= weights.sum(axis=0)
    return hidden, weights


def train_gate(
    features: Array, chances: Array, checking: Mask, start: Array, rng: np.random.Generator
) -> Gate:
    """The gate that does best on the `checking` cases, trained by Adam on the others.

    It sets out from the fixed weights `start`, and is left there if it cannot better them.
    """
    mean = features.mean(axis=1, keepdims=True)
    spread = features.std(axis=1, keepdims=True) + 0.1
    features = (features - mean) / spread
    check = features[:, checking], chances[:, checking]
    order = rng.permutation(np.flatnonzero(~checking))
    cuts = np.array_split(order, max(1, len(order) // _BATCH))
    batches = [(features.take(cut, axis=1), chances.take(cut, axis=1)) for cut in cuts]
    inner = rng.normal(size=(_HIDDEN, len(features))) / np.sqrt(max(1, len(features)))
    outer_bias = np.log(start + 0.02 / len(start))[:, None]
    flat, layers = _flattened(
        [inner, np.zeros((_HIDDEN, 1)), np.zeros((len(start), _HIDDEN)), outer_bias]
    )
    best = Gate.constant(start)
    best_fit = np.log(start @ check[1]).sum(dtype=np.float64)
    steps = max(_EPOCHS * len(batches), _LEAST_STEPS) // _CHECKS * _CHECKS
    first, second = np.zeros_like(flat), np.zeros_like(flat)
    for step in range(1, steps + 1):
        gradient = _gradient(layers, *batches[step % len(batches)])
        first += 0.1 * (gradient - first)
        second += 0.01 * (gradient * gradient - second)
        rate = _RATE * min(step / 20, 1 - step / steps)
        flat += rate * (first / (np.sqrt(second / (1 - 0.99**step)) + 1e-8) - _DECAY * flat)
        if step % (steps // _CHECKS) == 0:
            fit = np.log((_forward(layers, check[0])[1] * check[1]).sum(axis=0)).sum(
                dtype=np.float64
            )
            if fit > best_fit:
                best, best_fit = _unscaled(layers, mean, spread), fit
    return best


def _flattened(arrays: Sequence[Array]) -> tuple[Array, _Layers]:
    """One array for the optimiser, and the layers as views of it."""
    flat = np.concatenate([array.ravel() for array in arrays], dtype=np.float32)
    parts = np.split(flat, np.cumsum([array.size for array in arrays[:-1]]))
    return flat, _Layers(*(part.reshape(a.shape) for part, a in zip(parts, arrays, strict=True)))


def _gradient(layers: _Layers, features: Array, chances: Array) -> Array:
    """Of the mean log-likelihood, flattened."""
    hidden, weights = _forward(layers, features)
    outer = weights * chances
    outer /= outer.sum(axis=0)
    outer -= weights
    inner = (layers.outer.T @ outer) * (hidden > 0)
    parts = inner @ features.T, inner.sum(axis=1), outer @ hidden.T, outer.sum(axis=1)
    gradient: Array = np.concatenate([part.ravel() for part in parts]) / features.shape[1]
    return gradient


def _unscaled(layers: _Layers, mean: Array, spread: Array) -> Gate:
    """The gate for features as they come."""
    inner, inner_bias, outer, outer_bias = (array.astype(np.float64) for array in layers)
    inner /= spread.T
    return Gate(inner, inner_bias - inner @ mean, outer, outer_bias)
