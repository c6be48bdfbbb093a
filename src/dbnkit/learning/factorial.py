"""Starting several hidden chains from one flat chain over their joint states.

EM cannot move a joint state to another combination of the chains' states, and so it sticks. The
flat chain has no such trouble, and its states can then be shared out by a search.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.distributions.sparse import Deterministic
from dbnkit.distributions.table import Table
from dbnkit.learning.guessing import unconstrained
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Integers
from dbnkit.structure.node import Node

JOINT = "(joint state)"
MOST_JOINT_STATES = 32
CLIMBS = 5


def sibling_chains(network: Network, known: Dataset) -> list[str]:
    """Hidden chains that share an observed child, if they have few enough joint states."""
    free = [
        name
        for name in network
        if name not in known.variables
        and Node(name, 1) in network[name].parents
        and unconstrained(network, name)
    ]
    families = [[n for n in free if Node(n) in network[child].parents] for child in known.variables]
    chains = max(families, key=len, default=[])
    joint = math.prod(network.variables[name].size for name in chains)
    return chains if len(chains) > 1 and joint <= MOST_JOINT_STATES else []


def flattened(network: Network, chains: list[str]) -> Network:
    """The network with the chains as functions of one uniform chain."""
    sizes = [network.variables[name].size for name in chains]
    uniform = np.full((math.prod(sizes),) * 2, 1 / math.prod(sizes))
    parts = {
        name: Deterministic(codes.ravel(), parents=JOINT, states=network.variables[name].labels)
        for name, codes in zip(chains, np.indices(sizes), strict=True)
    }
    joint = Table(uniform, parents=[Node(JOINT, 1)], initial=uniform[0])
    return network.with_distributions({JOINT: joint, **parts})


def regrouped(drawn: Dataset, chains: list[str], rng: np.random.Generator) -> Dataset:
    """Draws from the flattened network, with the joint states shared out anew."""
    sizes = [drawn.variables[name].size for name in chains]
    joint = drawn.columns[JOINT].astype(np.int64)
    for name, codes in zip(chains, _factorised(joint, sizes, rng), strict=True):
        drawn = drawn.with_column(drawn.variables[name], codes.astype(drawn.columns[name].dtype))
    return drawn


def _factorised(joint: Integers, sizes: Sequence[int], rng: np.random.Generator) -> Integers:
    """A series of joint states as several chains, which predict themselves as well as can be."""
    count = math.prod(sizes)
    moves = np.bincount(joint[:-1] * count + joint[1:], minlength=count**2).reshape(count, -1)
    grid = np.indices(sizes).reshape(len(sizes), count)
    members = [np.eye(size)[codes] for size, codes in zip(sizes, grid, strict=True)]

    def log_likelihood(cells: Integers) -> float:
        tables = [each[cells].T @ moves @ each[cells] + 1e-9 for each in members]
        return sum(float((t * np.log(t / t.sum(axis=1, keepdims=True))).sum()) for t in tables)

    def climbed(cells: Integers) -> Integers:
        best, before = log_likelihood(cells), -math.inf
        while best > before:
            before = best
            for one, other in itertools.combinations(range(count), 2):
                swapped = cells.copy()
                swapped[[one, other]] = cells[[other, one]]
                if (score := log_likelihood(swapped)) > best:
                    cells, best = swapped, score
        return cells

    cells = max((climbed(rng.permutation(count)) for _ in range(CLIMBS)), key=log_likelihood)
    return np.asarray(grid[:, cells[joint]])
