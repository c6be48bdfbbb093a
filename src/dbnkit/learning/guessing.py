"""Guessing hidden values by clustering what is observed below them."""

import numpy as np

from dbnkit.counting.rows import distinct_rows, places_by_key
from dbnkit.data.cases import Cases
from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import MISSING
from dbnkit.distributions.sparse import Deterministic
from dbnkit.distributions.table import Table
from dbnkit.learning.clustering import k_means, means
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.structure.node import Node
from dbnkit.structure.structure import topological_order

# States that persist show more clearly in a moving average. The guesses take these in turn.
WINDOWS = (1, 5, 1, 15, 1, 3, 1, 41)
MOST_LABEL_FEATURES = 32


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
    replaced: set[Node] = set()
    for name in topological_order(network.structure.parents):
        if name not in hidden:
            continue
        rule, column = network[name], drawn.columns[name]
        children = [child for child in seen if _depends(network, child, name, hidden)]
        if isinstance(rule, Deterministic) and not rule.initial and replaced & set(rule.parents):
            codes = rule.apply(Cases(drawn, name, rule.parents).parents, len(column))
            codes = np.where(codes == MISSING, column, codes)
        elif children and (unconstrained(network, name) or turn % 4 > 1):
            window = WINDOWS[turn % len(WINDOWS)]
            codes = _clustered(network, drawn, known, name, children, settled, window, rng)
        else:
            codes = column
        if codes is not column:
            drawn = drawn.with_column(drawn.variables[name], codes.astype(column.dtype))
            replaced.add(Node(name))
        settled.append(name)
    return drawn


def unconstrained(network: Network, name: str) -> bool:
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
    others = {child: [n for n in network[child].parents if n.name in settled] for child in direct}
    features = np.hstack([_unexplained(drawn, child, others[child], rng) for child in direct])
    # A mixture's components are found separately for each state of its own parents.
    within = [n for n in network[name].parents if any(n in nodes for nodes in others.values())]
    groups = _groups(drawn, within)
    if variable.static:
        features = np.add.reduceat(features, drawn.offsets[:-1]) / drawn.lengths[:, None]
        groups = groups[drawn.offsets[:-1]]
    elif window > 1 and any(node.lag for node in network[name].parents):
        features = _moving_average(features, window)
    codes = known.columns.get(name, np.full(len(features), MISSING)).astype(np.int64)
    for _, members in places_by_key(groups):
        codes[members] = k_means(features[members], variable.size, codes[members], rng)
    return codes


def _groups(data: Dataset, nodes: list[Node]) -> Integers:
    """A number for each step's combination of the discrete ones among these nodes."""
    columns = [data.aligned(node) for node in nodes if data.variables[node.name].discrete]
    if not columns:
        return np.zeros(data.step_count, dtype=np.int64)
    return distinct_rows(np.column_stack(columns))[1]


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
