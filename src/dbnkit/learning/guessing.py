"""Guessing hidden values by clustering what is observed below them."""

import math

import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import MISSING
from dbnkit.distributions.table import Table
from dbnkit.learning.clustering import factorised, k_means, means
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.structure.node import Node
from dbnkit.structure.structure import topological_order

# States that persist show more clearly in a moving average. The guesses take these in turn.
WINDOWS = (1, 5, 1, 15, 1, 3, 1, 41)
MOST_LABEL_FEATURES = 32
MOST_JOINT_STATES = 32


def guess(
    network: Network,
    drawn: Dataset,
    known: Dataset,
    hidden: list[str],
    turn: int,
    rng: np.random.Generator,
) -> Dataset:
    """`drawn`, with the `hidden` variables' values replaced by clusters. Each `turn` differs.

    Some turns leave alone the variables that zeros or rules constrain: a transcript says more
    about those than clusters can.
    """
    settled = [name for name in known.variables if name not in hidden]
    seen = list(settled)
    chains = _sibling_chains(network, seen, [name for name in hidden if name not in known.columns])
    if chains and turn % 3 == 0:
        drawn = _with_chains(network, drawn, chains, seen, rng)
        settled += chains
    for name in topological_order(network.structure.parents):
        if name in settled or name not in hidden:
            continue
        children = [child for child in seen if _depends(network, child, name, hidden)]
        if children and (_unconstrained(network, name) or turn % 4 > 1):
            window = WINDOWS[turn % len(WINDOWS)]
            codes = _clustered(network, drawn, known, name, children, settled, window, rng)
            drawn = drawn.with_column(
                drawn.variables[name], codes.astype(drawn.columns[name].dtype)
            )
        settled.append(name)
    return drawn


def _sibling_chains(network: Network, seen: list[str], hidden: list[str]) -> list[str]:
    """Hidden chains that share an observed child, if they have few enough joint states."""
    free = [
        name
        for name in hidden
        if Node(name, 1) in network[name].parents and _unconstrained(network, name)
    ]
    families = [[name for name in free if Node(name) in network[child].parents] for child in seen]
    chains = max(families, key=len, default=[])
    joint = math.prod(network.variables[name].size for name in chains)
    return chains if len(chains) > 1 and joint <= MOST_JOINT_STATES else []


def _with_chains(
    network: Network, drawn: Dataset, chains: list[str], seen: list[str], rng: np.random.Generator
) -> Dataset:
    """Cluster the chains' joint state, and then share it out among them."""
    children = [child for child in seen if set(map(Node, chains)) & set(network[child].parents)]
    features = _features(network, drawn, children, seen, rng)
    sizes = [network.variables[name].size for name in chains]
    clusters = k_means(features, math.prod(sizes), np.full(len(features), MISSING), rng)
    for name, codes in zip(chains, factorised(clusters, sizes, rng), strict=True):
        drawn = drawn.with_column(drawn.variables[name], codes.astype(drawn.columns[name].dtype))
    return drawn


def _unconstrained(network: Network, name: str) -> bool:
    return all(isinstance(leaf, Table) and leaf.cells.all() for leaf in network[name].leaves())


def _depends(network: Network, child: str, name: str, hidden: list[str]) -> bool:
    """Whether `name` is a parent of `child`, or of a hidden parent of it."""
    parents = {node.name for node in network[child].parents}
    above = {node.name for parent in parents & set(hidden) for node in network[parent].parents}
    return name in parents | above


def _clustered(
    network: Network,
    drawn: Dataset,
    known: Dataset,
    name: str,
    children: list[str],
    settled: list[str],
    window: int,
    rng: np.random.Generator,
) -> Integers:
    variable = network.variables[name]
    direct = [child for child in children if Node(name) in network[child].parents] or children
    features = _features(network, drawn, direct, settled, rng)
    # A mixture's components are found separately for each state of its own parents.
    beside = {node for child in direct for node in network[child].parents if node.name in settled}
    within = [node for node in network[name].parents if node in beside]
    groups = _groups(drawn, within)
    if variable.static:
        features = np.add.reduceat(features, drawn.offsets[:-1]) / drawn.lengths[:, None]
        groups = groups[drawn.offsets[:-1]]
    elif window > 1 and any(node.lag for node in network[name].parents):
        features = _moving_average(features, window)
    codes = known.columns.get(name, np.full(len(features), MISSING)).astype(np.int64)
    order = np.argsort(groups, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        codes[members] = k_means(features[members], variable.size, codes[members], rng)
    return codes


def _features(
    network: Network,
    data: Dataset,
    children: list[str],
    settled: list[str],
    rng: np.random.Generator,
) -> Floats:
    others = {child: [n for n in network[child].parents if n.name in settled] for child in children}
    return np.hstack([_unexplained(data, child, nodes, rng) for child, nodes in others.items()])


def _groups(data: Dataset, nodes: list[Node]) -> Integers:
    """A number for each step's combination of the discrete ones among these nodes."""
    columns = [data.aligned(node) for node in nodes if data.variables[node.name].discrete]
    if not columns:
        return np.zeros(data.step_count, dtype=np.int64)
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()


def _unexplained(data: Dataset, child: str, others: list[Node], rng: np.random.Generator) -> Floats:
    """The child as numbers, less their mean under its other parents, on one scale."""
    variable, column = data.variables[child], data.aligned(Node(child))
    if variable.discrete:
        few = variable.size <= MOST_LABEL_FEATURES
        size = variable.size
        features = (np.eye(size) if few else rng.standard_normal((size, MOST_LABEL_FEATURES)))[
            column
        ]
    else:
        features = _standardised(column)
    groups = _groups(data, others)
    features = features - means(features, groups, int(groups.max()) + 1)[groups]
    if inputs := [
        _standardised(data.aligned(n)) for n in others if not data.variables[n.name].discrete
    ]:
        given = np.hstack(inputs)
        features = features - given @ np.linalg.lstsq(given, features)[0]
    return np.asarray(features / (features.std() or 1))


def _standardised(column: Array) -> Floats:
    values = np.ma.masked_invalid(column.astype(np.float64))
    return np.asarray(np.ma.filled((values - values.mean(axis=0)) / values.std(axis=0), 0))


def _moving_average(features: Floats, window: int) -> Floats:
    padded = np.pad(features, ((window // 2 + 1, window // 2), (0, 0)), mode="edge")
    running = np.cumsum(padded, axis=0)
    return np.asarray((running[window:] - running[:-window]) / window)
