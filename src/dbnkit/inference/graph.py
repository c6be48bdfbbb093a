"""A plan's nodes and arcs. They are found by following the moves from the start, either all at
once or, where they are too many, as passes come to need them.
"""

import math
from collections.abc import Callable, Mapping, Sequence

import attrs
import numpy as np

from dbnkit.data.variable import MISSING
from dbnkit.distributions.base import spans
from dbnkit.distributions.sparse import Listed
from dbnkit.inference.batches import Context
from dbnkit.inference.evidence import Evidence
from dbnkit.inference.factors import Factor
from dbnkit.inference.layout import Circuit
from dbnkit.inference.moves import CERTAIN, Rows, Weights
from dbnkit.inference.numbering import Growing, Numbering
from dbnkit.inference.plan import Move, Phase, Stop, stops
from dbnkit.inference.program import program
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.runtime.limits import MAX_COMPILED_ARCS, MAX_STATES
from dbnkit.structure.node import Node

ARCS_AT_A_TIME = 2**18
SPARSE_FAN_OUT = 4
# One round of the search for new states costs as much as finding the arcs of so many.
ROUND_COST = 2000
PATIENCE = 4


@attrs.define
class _Table:
    numbering: Numbering
    nodes: Growing = attrs.field(factory=lambda: Growing(np.uint32))
    explored: int = 0


class Graph:
    """The reachable part of a plan, with the parameters of the network that was last loaded."""

    def __init__(
        self,
        network: Network,
        factors: Sequence[Factor],
        phases: Sequence[Phase],
        labels: Mapping[str, int],
        context_of: Callable[[tuple[Node, ...]], Context],
    ) -> None:
        """`labels` gives the number of the first state of each variable that arcs report."""
        self.phases, self.stops = phases, stops(phases)
        self.numbers = {stop: number for number, stop in enumerate(self.stops)}
        needed = dict.fromkeys(stop.moves[0].context for stop in self.stops if stop.moves)
        self.contexts = {nodes: context_of(nodes) for nodes in needed}
        self.weights = Weights(factors, network.variables)
        self.complete = False
        self.deep = False
        """Whether some states take many steps to reach."""
        self._network, self._labels = network, labels
        self._exits = {phase.exit for phase in phases}
        self.clear()
        self.load(network)
        self._program = program(phases, self.numbers, list(self.contexts), self.evidence)

    def clear(self) -> None:
        """Forget all nodes but the start."""
        self._tables = {stop: _Table(Numbering(self._sizes(stop))) for stop in self.stops}
        self._entry, self._number, self._first = (Growing(np.uint32) for _ in range(3))
        self._cell, self._left, self._right = (Growing(np.uint32) for _ in range(3))
        self._final = Growing(np.float64)
        self._arc_labels = Growing(np.int32, max(len(stop.labels) for stop in self.stops))
        self.weights.logs.size = self.weights.cell_count
        # Entry zero stands for no arcs yet, and arc zero for the arcs that close a step.
        self._first.append(0, 1)
        self._add_arcs(1, CERTAIN, [], [])
        self.find(self.phases[0].layers[0], [], 1)

    def load(self, network: Network) -> None:
        self.weights.load(network)
        scored = {number: stop.scores for stop, number in self.numbers.items() if stop.scores}
        self.evidence = Evidence.of(scored, network)

    @property
    def size(self) -> int:
        return max(self._cell.size, self._first.size)

    @property
    def circuit(self) -> Circuit:
        arrays = (self._entry, self._final, self._first, self._cell, self._left, self._right)
        filled = (each.filled for each in (*arrays, self._arc_labels, self.weights.logs))
        return Circuit(*filled, *self._program, 0)  # type: ignore[call-arg, arg-type]

    def nodes_of(self, stop: Stop) -> Array:
        return self._tables[stop].nodes.filled

    def places_of(self, nodes: Array) -> Array:
        """Where these nodes are in their tables."""
        return np.asarray(self._number.filled[nodes])

    def arcs_of(self, stop: Stop) -> tuple[Array, Array]:
        """How many arcs each of a table's nodes has in each context, and those arcs in order."""
        entries = self._entry.filled[self.nodes_of(stop)].astype(np.int64)[:, None]
        slots = (entries + np.arange(self.contexts[stop.moves[0].context].size)) * (entries > 0)
        first = self._first.filled
        starts, ends = (
            first[each].ravel().astype(np.int64) for each in (slots, slots + (slots > 0))
        )
        return ends - starts, spans(starts, ends)[1]

    def values_of(self, stop: Stop, nodes: Array) -> dict[Node, Array]:
        """The assignment at each of these nodes of a table."""
        columns = self._tables[stop].numbering.columns(self._number.filled[nodes])
        return dict(zip(stop.scope, columns, strict=True))

    def explore(self, longest: float, budget: int) -> None:
        """Find all that sequences up to this length can reach, if that is within the budget."""
        *early, steady = self.phases
        if not all(self._catch_up(layer, budget) for phase in early for layer in phase.layers):
            return
        rounds, states = 0, self._tables[steady.layers[0]]
        names = [node.name for node in steady.layers[0].scope]
        widest = max(names, key=lambda name: self._network.variables[name].size, default=None)
        while states.explored < states.nodes.size and rounds < longest:
            if not all(self._catch_up(layer, budget) for layer in steady.layers):
                return
            rounds += 1
            if widest and rounds >= PATIENCE + self._network.variables[widest].size / ROUND_COST:
                self._guess(steady, Node(widest))
                widest = None
        self.deep = rounds >= PATIENCE and bool(steady.layers[0].scope)
        sums = (stop for stop in self.stops if stop.moves and stop.target is None)
        self.complete = all(self._catch_up(stop, budget) for stop in sums)

    def expand(self, stop: Stop, nodes: Array) -> None:
        """Find the arcs of those of a table's nodes that have none yet."""
        nodes = nodes[self._entry.filled[nodes] == 0]
        context, share = self.contexts[stop.moves[0].context], self._share(stop)
        for start in range(0, len(nodes), share):
            chosen = nodes[start : start + share]
            if self.size + len(chosen) * context.size > MAX_COMPILED_ARCS:
                raise too_large(f"more than {MAX_COMPILED_ARCS:,}", stop)
            rows = self._follow(stop.moves, self._rows(stop, chosen, context))
            for link in stop.links:
                if link.scores is not None:
                    keys = self.weights.score_keys(link.scores, rows)
                    rows = rows._replace(columns={**rows.columns, _key(link): keys})
                    rows = (
                        rows if keys.min(initial=0) >= 0 else rows.take(np.flatnonzero(keys >= 0))
                    )
            self._record(stop, chosen, context.size, rows)

    def _catch_up(self, stop: Stop, budget: int) -> bool:
        table, share = self._tables[stop], self._share(stop)
        known = table.nodes.size
        while table.explored < known and self.size < budget:
            start, table.explored = table.explored, min(table.explored + share, known)
            self.expand(stop, table.nodes.filled[start : table.explored])
        return table.explored == known

    def _guess(self, phase: Phase, variable: Node) -> None:
        """Add a node for every value of a variable, so that a long chain needs no round per link.

        A wrong guess costs only memory: passes never visit a node that cannot be reached.
        """
        for layer in phase.layers:
            drawn = [move.variable for move in layer.moves]
            if variable in drawn and layer.target is not None:
                at, context = drawn.index(variable), self.contexts[layer.moves[0].context]
                rows = self._rows(layer, self.nodes_of(layer)[:1], context)
                rows = self._follow(layer.moves[:at], rows)
                free = {node: each for node, each in rows.columns.items() if node != variable}
                rows = rows._replace(columns=free).take(np.arange(min(rows.size, 1)))
                rows = self._follow([Move(variable), *layer.moves[at + 1 :]], rows)
                self.find(layer.target, [rows.columns[each] for each in layer.carried], rows.size)

    def _share(self, stop: Stop) -> int:
        """How many of a table's nodes to expand at a time."""
        variable, factor, context = stop.moves[0]
        fan_out = self._network.variables[variable.name].size if variable else 1
        if factor and factor.child == variable and isinstance(factor.leaves[0], Listed):
            fan_out = min(fan_out, SPARSE_FAN_OUT)
        contexts = self.contexts[context].size
        if variable in context:
            missing = np.count_nonzero(self.contexts[context].columns[variable] <= MISSING)
            return max(1, ARCS_AT_A_TIME // int(contexts + missing * fan_out))
        return max(1, ARCS_AT_A_TIME // (contexts * fan_out))

    def _rows(self, stop: Stop, nodes: Array, context: Context) -> Rows:
        """Each node in each context."""
        columns, count = self.values_of(stop, nodes), len(nodes) * context.size
        if context.columns:
            columns = {node: np.repeat(column, context.size) for node, column in columns.items()}
            columns |= {node: np.tile(each, len(nodes)) for node, each in context.columns.items()}
        return Rows(columns, np.arange(count), np.full(count, CERTAIN))

    def _follow(self, moves: Sequence[Move], rows: Rows) -> Rows:
        for move in moves:
            rows = self.weights.apply(move, rows)
        return rows

    def _record(self, stop: Stop, nodes: Array, contexts: int, rows: Rows) -> None:
        ends = [(link, [_key(link)] if link.scores else link.scope) for link in stop.links]
        if stop.target is not None:
            ends.insert(0, (stop.target, stop.carried))
        neighbours = [
            self.find(table, [rows.columns[node] for node in scope], rows.size)
            for table, scope in ends
        ]
        labels = [rows.columns[node] + np.int32(self._labels[node.name]) for node in stop.labels]
        start = self._add_arcs(rows.size, rows.cell, neighbours, labels)
        count = len(nodes) * contexts
        entry = self._first.append(start, 1)
        self._first.append(start + np.cumsum(np.bincount(rows.origin, minlength=count)), count)
        self._entry.filled[nodes] = entry + contexts * np.arange(len(nodes))

    def _add_arcs(
        self, count: int, cells: Integers | int, neighbours: list[Array], labels: list[Array]
    ) -> int:
        ends: list[Array | int] = [*neighbours, 0, 0]
        for side, nodes in zip((self._left, self._right), ends, strict=False):
            side.append(nodes, count)
        start = self._arc_labels.append(-1, count)
        for index, column in enumerate(labels):
            self._arc_labels.filled[start:, index] = column
        return self._cell.append(cells, count)

    def find(self, stop: Stop, columns: Sequence[Array], count: int) -> Array:
        """The table's node for each assignment, made if need be."""
        table = self._tables[stop]
        numbers, known = table.numbering.number(columns, count), table.nodes.size
        if new := len(table.numbering) - known:
            fresh = slice(known, None)
            start = self._entry.append(table.numbering.columns(fresh)[0] if stop.scores else 0, new)
            self._number.append(np.arange(known, known + new), new)
            self._final.append(self._final_weights(stop, fresh), new)
            table.nodes.append(np.arange(start, start + new), new)
        return np.asarray(table.nodes.filled[numbers])

    def _final_weights(self, stop: Stop, numbers: slice) -> Array | float:
        final = self._network.final
        if not final or stop not in self._exits:
            return 0.0
        columns = zip(stop.scope, self._tables[stop].numbering.columns(numbers), strict=True)
        weights = (
            final[name][codes] for (name, lag), codes in columns if name in final and lag < 2
        )
        with np.errstate(divide="ignore"):
            return sum(map(np.log, weights), 0.0)

    def _sizes(self, stop: Stop) -> list[int]:
        if stop.scores is not None:
            return [MAX_STATES * 100]
        return [self._network.variables[node.name].size for node in stop.scope]


def least_arcs(phases: Sequence[Phase], sizes: Mapping[str, int]) -> tuple[int, Stop]:
    """The arcs of a step, counting only the variables in `sizes`, and the table with most."""

    def arcs(stop: Stop) -> int:
        nodes = [*stop.scope, *(move.variable for move in stop.moves if move.variable)]
        return math.prod(sizes.get(node.name, 1) for node in nodes) * bool(stop.moves)

    counts = {stop: arcs(stop) for stop in stops(phases[-1:])}
    return sum(counts.values()), max(counts, key=counts.__getitem__)


def too_large(arcs: str, stop: Stop) -> DbnkitError:
    return DbnkitError(
        f"The network is too large for exact inference: a step has {arcs} arcs, and the limit is "
        f"{MAX_COMPILED_ARCS:,}. It must track {len(stop.scope)} unknown variables together "
        f"({listing(stop.scope)}). Give a beam (such as 10) or a narrower one, observe more "
        "variables, or use fewer states or lags."
    )


def _key(scores: Stop) -> Node:
    """The name of the column that holds the keys into a table of scores. No variable has it."""
    return Node("", id(scores))
