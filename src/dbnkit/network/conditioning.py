"""Exact draws of the variables that evidence, or the end-of-sequence constraint, bears on.

Drawing the variables one by one moves through layers of joint assignments. Weights sent back from
the last layer say how likely each move is to end well, so no draw is ever rejected.
"""

from bisect import bisect
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from dbnkit.distributions.base import Distribution, Tabular
from dbnkit.distributions.drawing import Urns
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.runtime.limits import MAX_COMPILED_ARCS
from dbnkit.structure.node import Node

Frontier = dict[Node, Integers]
"""The joint assignments that can occur, of the nodes that are still needed."""

MAX_MOVES = MAX_COMPILED_ARCS // 10
FEW_SEQUENCES = 30


class Layer(NamedTuple):
    """The moves that drawing one variable can make, in order of their source."""

    name: str
    starts: Integers
    target: Integers
    value: Integers
    log_weight: Floats


def with_ancestors(network: Network, names: Iterable[str]) -> list[str]:
    """These variables and all that they depend on, at any step."""
    found = dict.fromkeys(names)
    waiting = list(found)
    while waiting:
        for stage in network[waiting.pop()].stages():
            new = [node.name for node in stage.distribution.parents if node.name not in found]
            found.update(dict.fromkeys(new))
            waiting += new
    return list(found)


def draw_conditioned(
    network: Network,
    names: list[str],
    evidence: Mapping[str, int],
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> dict[str, Integers] | None:
    """Arrays of shape (sequences, length) for `names`, which include their own ancestors.

    A static variable's array has one column. The result is None if the evidence is impossible.
    """
    count, length = shape
    layers = list(_layers(network, names, evidence, length))
    last = {layer.name: index for index, layer in enumerate(layers)}
    with np.errstate(divide="ignore"):
        for name in last.keys() & network.final.keys():
            layer = layers[last[name]]
            weights = layer.log_weight + np.log(network.final[name])[layer.value]
            layers[last[name]] = layer._replace(log_weight=weights)
    distinct = {id(layer): layer for layer in layers}
    if count <= FEW_SEQUENCES and all(map(_is_even, distinct.values())):
        values = _draw_ahead(layers, distinct, count, rng)
    elif (found := _draw_with_hindsight(layers, count, rng)) is not None:
        values = found
    else:
        return None
    owners = np.array([layer.name for layer in layers], dtype=object)
    return {name: values[:, owners == name] for name in names}


def _is_even(layer: Layer) -> bool:
    """Whether it does not matter, to what follows, from where one enters the layer."""
    sums = _log_sums(layer.log_weight, layer.starts)
    return bool(sums.size and np.isfinite(sums).all() and np.ptp(sums) < 1e-12)


def _draw_ahead(
    layers: list[Layer], distinct: Mapping[int, Layer], count: int, rng: np.random.Generator
) -> Integers:
    """A value for each sequence and layer. One draw at a time is quickest with plain lists."""
    lists = {
        key: (
            Urns.of(np.exp(layer.log_weight), layer.starts).bounds.tolist(),
            layer.starts.tolist(),
            layer.target.tolist(),
            layer.value.tolist(),
        )
        for key, layer in distinct.items()
    }
    route, values = [lists[id(layer)] for layer in layers], []
    for chances in rng.random((count, len(layers))):
        at = 0
        for (bounds, starts, target, value), chance in zip(route, chances.tolist(), strict=True):
            move = bisect(bounds, at + chance, starts[at], starts[at + 1] - 1)
            values.append(value[move])
            at = target[move]
    return np.reshape(values, (count, -1))


def _draw_with_hindsight(
    layers: list[Layer], count: int, rng: np.random.Generator
) -> Integers | None:
    prospects = [np.zeros(1 + layers[-1].target.max(initial=0))]
    for layer in reversed(layers):
        prospects.append(_log_sums(layer.log_weight + prospects[-1][layer.target], layer.starts))
    if prospects[-1][0] == -np.inf:
        return None
    values, at = [], np.zeros(count, dtype=np.int64)
    for layer in layers:
        here = np.nan_to_num(prospects.pop(), neginf=0).repeat(np.diff(layer.starts))
        weights = np.exp(layer.log_weight + prospects[-1][layer.target] - here)
        move = Urns.of(weights, layer.starts).draw(at, rng)
        values.append(layer.value[move].astype(np.int32))
        at = layer.target[move]
    return np.column_stack(values)


def _log_sums(terms: Floats, starts: Integers) -> Floats:
    sums = np.full(len(starts) - 1, -np.inf)
    filled = np.diff(starts) > 0
    sums[filled] = np.logaddexp.reduceat(terms, starts[:-1][filled])
    return sums


def _layers(
    network: Network, names: list[str], evidence: Mapping[str, int], length: int
) -> Iterator[Layer]:
    temporal = [name for name in names if not network[name].static]
    lasting = {
        Node(node.name, lag)
        for name in temporal
        for stage in network[name].stages()
        for node in stage.distribution.parents
        for lag in range(1 if network[node.name].static else node.lag)
    }
    settled = max((next(network[name].stages()).first for name in temporal), default=0)
    frontier: Frontier = {}
    key: Hashable = None
    steps: dict[Hashable, tuple[list[Layer], Frontier, Hashable]] = {}
    for position in range(length if temporal else 1):
        if key not in steps:
            families = {
                name: network[name].at(position) for name in (temporal if position else names)
            }
            layers, after = _step(network, families, frontier, lasting, evidence)
            # Once the initial distributions are past, a frontier always leads to the same layers.
            content = tuple((node, column.tobytes()) for node, column in after.items())
            steps[key] = layers, after, content if position + 1 >= settled else position
        layers, frontier, key = steps[key]
        yield from layers


def _step(
    network: Network,
    families: Mapping[str, Distribution],
    frontier: Frontier,
    lasting: set[Node],
    evidence: Mapping[str, int],
) -> tuple[list[Layer], Frontier]:
    """One position's layers, and the frontier as the next position sees it."""
    order = _depth_first(families)
    last_use = {node: turn for turn, name in enumerate(order) for node in families[name].parents}
    layers = []
    for turn, name in enumerate(order):
        count = len(next(iter(frontier.values()), [0]))
        source, value, log_weight = _moves(network, name, families[name], frontier, count)
        if name in evidence:
            agrees = value == evidence[name]
            source, value, log_weight = source[agrees], value[agrees], log_weight[agrees]
        columns = {node: column[source] for node, column in frontier.items()} | {Node(name): value}
        kept = sorted(node for node in columns if node in lasting or last_use.get(node, -1) > turn)
        target, first = _distinct([columns[node] for node in kept], len(source))
        frontier = {node: columns[node][first] for node in kept}
        starts = source.searchsorted(np.arange(count + 1))
        layers.append(Layer(name, starts, target, value, log_weight))
    return layers, {
        node if network[node.name].static else Node(node.name, node.lag + 1): column
        for node, column in frontier.items()
    }


def _moves(
    network: Network, name: str, distribution: Distribution, frontier: Frontier, count: int
) -> tuple[Integers, Integers, Floats]:
    """The source, value and log probability of each way on from the frontier."""
    leaves, size = distribution.leaves(), network.variable(name).size
    parts: list[tuple[Array, Array, Array]] = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    parents = [frontier[node] for node in distribution.parents]
    for index, cases, columns in distribution.routes(parents, count):
        leaf = leaves[index]
        width = leaf.widest_row if isinstance(leaf, Tabular) else size
        if len(cases) * width > MAX_MOVES:
            raise DbnkitError(
                f"Sampling under these conditions needs over {MAX_MOVES:,} joint values of "
                f"{listing([name, *frontier])}. Give values for fewer variables."
            )
        if isinstance(leaf, Tabular):
            case, value, cell = leaf.outcomes(columns, len(cases))
            parts.append((cases[case], value, np.log(leaf.cells.ravel()[cell])))
        else:
            case, value = np.divmod(np.arange(len(cases) * size), size)
            parts.append((cases[case], value, leaf.log_prob(value, [c[case] for c in columns])))
    source, value, log_weight = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(source, kind="stable")
    return source[order], value[order], log_weight[order]


def _distinct(columns: list[Integers], count: int) -> tuple[Integers, Integers]:
    """Each row's rank among the distinct rows, and an example of each of those."""
    rank, first = np.zeros(count, dtype=np.int64), np.zeros(min(count, 1), dtype=np.int64)
    for column in columns:
        keys = rank * (int(column.max(initial=0)) + 1) + column
        _, first, rank = np.unique(keys, return_index=True, return_inverse=True)
    return rank, first


def _depth_first(families: Mapping[str, Distribution]) -> list[str]:
    """Each variable after its parents, and soon after, which keeps the frontier small."""
    done: dict[str, None] = {}
    path = list(reversed(list(families)))
    while path:
        present = [node.name for node in families[path[-1]].parents if not node.lag]
        if waiting := [name for name in present if name in families and name not in done]:
            path.append(waiting[0])
        else:
            done[path.pop()] = None
    return list(done)
