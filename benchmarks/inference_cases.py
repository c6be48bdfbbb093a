"""The six models on which inference is timed, as plain arrays and as networks."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.table import Table
from dbnkit.network.network import Network


class Case(NamedTuple):
    """An HMM whose state is a tuple of `chains`, each a start and a transition matrix.

    It emits symbols, or else mixtures of Gaussians: `mean` is (states, components, dimensions).
    """

    chains: list
    observations: np.ndarray
    lengths: np.ndarray
    emission: np.ndarray | None = None
    weights: np.ndarray | None = None
    mean: np.ndarray | None = None
    variance: np.ndarray | None = None

    @property
    def flat(self):
        """The start and the transitions of the one chain that the others amount to."""
        return tuple(reduce(np.kron, each) for each in zip(*self.chains, strict=True))

    @property
    def names(self):
        return [f"chain{index}" for index in range(len(self.chains))]

    def first_tenth(self):
        lengths = (
            self.lengths[: len(self.lengths) // 10] if self.lengths[1:].size else self.lengths // 10
        )
        return self._replace(observations=self.observations[: lengths.sum()], lengths=lengths)

    def network(self):
        sizes = [len(start) for start, _ in self.chains]
        families = {
            name: Table(transition, parents=[f"{name}[-1]"], initial=start)
            for name, (start, transition) in zip(self.names, self.chains, strict=True)
        }
        if self.emission is not None:
            families["x"] = Table(self.emission.reshape(*sizes, -1), parents=self.names)
        elif self.weights.shape[1] == 1:
            mean, variance = (each.reshape(*sizes, -1) for each in (self.mean, self.variance))
            families["x"] = Gaussian(mean, variance, parents=self.names)
        else:
            families["component"] = Table(self.weights, parents=self.names)
            families["x"] = Gaussian(self.mean, self.variance, parents=[*self.names, "component"])
        return Network(families)

    def dataset(self):
        states = {} if self.emission is None else {"x": self.emission.shape[1]}
        return Dataset.from_arrays({"x": self.observations}, self.lengths, states=states)


def dense_chain(rng, states):
    transition = 0.5 * np.eye(states) + 0.5 * rng.dirichlet(np.ones(states), states)
    return rng.dirichlet(np.ones(states)), transition


def left_to_right(states, stay=0.9):
    transition = stay * np.eye(states) + (1 - stay) * np.eye(states, k=1)
    transition[-1, -1] = 1
    return np.eye(states)[0], transition


def walk(rng, chains, lengths):
    """The flat state at each step of sequences that are drawn from the chains."""
    state = np.zeros(sum(lengths), dtype=np.int64)
    starts = set(np.cumsum([0, *lengths]).tolist())
    for start, transition in chains:
        rows, path, now = np.cumsum([*transition, start], axis=1), [], -1
        for step, chance in enumerate(rng.random(len(state)) * (1 - 1e-12)):
            path.append(now := rows[-1 if step in starts else now].searchsorted(chance, "right"))
        state = state * len(start) + path
    return state


def symbols(rng, chains, lengths):
    state = walk(rng, chains, lengths)
    emission = rng.dirichlet(np.ones(32), np.prod([len(start) for start, _ in chains]))
    drawn = (emission.cumsum(axis=1)[state, :-1] < rng.random((len(state), 1))).sum(axis=1)
    return Case(chains, drawn, np.array(lengths), emission)


def vectors(rng, chains, lengths, components, dimensions=39):
    state = walk(rng, chains, lengths)
    shape = (np.prod([len(start) for start, _ in chains]), components, dimensions)
    mean, variance = rng.normal(size=shape), rng.uniform(0.5, 2, shape)
    weights = np.full(shape[:2], 1 / components)
    which = state, rng.integers(components, size=len(state))
    drawn = rng.normal(mean[which], np.sqrt(variance[which]))
    return Case(chains, drawn, np.array(lengths), None, weights, mean, variance)


def _utterances(rng):
    return rng.integers(80, 121, size=1000)


CASES = {
    "8 states, 32 symbols, 100,000 steps": lambda rng: symbols(
        rng, [dense_chain(rng, 8)], [100_000]
    ),
    "64 states, 100,000 steps": lambda rng: symbols(rng, [dense_chain(rng, 64)], [100_000]),
    "16 states, 39-d Gaussians, 1,000 sequences": lambda rng: vectors(
        rng, [dense_chain(rng, 16)], _utterances(rng), 1
    ),
    "The same with 8 components": lambda rng: vectors(
        rng, [dense_chain(rng, 16)], _utterances(rng), 8
    ),
    "Left to right, 500 states, 5,000 steps": lambda rng: symbols(
        rng, [left_to_right(500)], [5000]
    ),
    "10 binary chains, 2,000 steps": lambda rng: symbols(
        rng, [dense_chain(rng, 2) for _ in range(10)], [2000]
    ),
}
