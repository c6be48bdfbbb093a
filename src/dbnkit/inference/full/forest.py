"""The sums that hang from a graph's layers, evaluated for a stretch of steps at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dbnkit.inference.batches import Batch
from dbnkit.inference.evidence import Evidence, Scorer, Uses
from dbnkit.inference.full import forest_kernels as kernels
from dbnkit.inference.full.forest_kernels import Sums
from dbnkit.inference.graph import Graph
from dbnkit.inference.lanes import WIDTH
from dbnkit.inference.layout import Findings
from dbnkit.inference.plan import Stop
from dbnkit.runtime.arrays import Array, Floats, aligned

# The rows that stand for a probability of one, and of zero.
ONE, ZERO = 0, 1


class Lookup(NamedTuple):
    """A table whose values follow from the step's context: a sum for each node and context."""

    rows: slice
    context: int
    contexts: int
    sums: Sums
    labelled: bool


class Scores(NamedTuple):
    rows: slice
    table: int
    keys: Array


class Forest(NamedTuple):
    """Every node that is not in a layer has a row. `row_of` finds it from the graph's number."""

    size: int
    row_of: Array
    sums: Sums
    lookups: list[Lookup]
    scores: list[Scores]

    @property
    def by_context(self) -> bool:
        """Whether it is one look-up, so that it can be evaluated once for each context."""
        alone = len(self.lookups) == 1 and not self.scores and not len(self.sums.rows)
        return alone and not self.labelled

    @property
    def labelled(self) -> bool:
        """Whether any of its arcs report a variable."""
        return any(each.labelled for each in self.lookups) or bool((self.sums.labels >= 0).any())


def forest_of(graph: Graph) -> Forest | None:
    """None if some table both reads the data and multiplies other tables."""
    stops = [
        stop for stop in reversed(graph.stops) if stop.scores or (stop.moves and not stop.target)
    ]
    if any(stop.moves[0].context and stop.links for stop in stops if stop.moves):
        return None
    entry, size = graph.circuit.entry, 2
    row_of = np.zeros(len(entry), dtype=np.uint32)
    plain, lookups, scores = [], [], []
    for stop in stops:
        nodes = graph.nodes_of(stop)
        rows, size = slice(size, size + len(nodes)), size + len(nodes)
        row_of[nodes] = np.arange(rows.start, rows.stop)
        if stop.scores:
            scores.append(Scores(rows, graph.numbers[stop], entry[nodes].astype(np.int64)))
        elif context := stop.moves[0].context:
            count = graph.contexts[context].size
            sums = _sums(graph, [stop], row_of, np.arange(1, 1 + len(nodes) * count))
            number = list(graph.contexts).index(context)
            lookups.append(Lookup(rows, number, count, sums, bool(stop.labels)))
        else:
            plain.append(stop)
    own = np.concatenate([row_of[:0], *(row_of[graph.nodes_of(stop)] for stop in plain)])
    return Forest(size, row_of, _sums(graph, plain, row_of, own), lookups, scores)


def _sums(graph: Graph, stops: list[Stop], row_of: Array, rows: Array) -> Sums:
    circuit, none = graph.circuit, np.empty(0, dtype=np.int64)
    found = [graph.arcs_of(stop) for stop in stops]
    counts = np.concatenate([[0], *(counts for counts, _ in found)])
    arcs = np.concatenate([none, *(arcs for _, arcs in found)])
    summed = np.repeat([stop.summed for stop in stops], [len(each) for each, _ in found])
    labels = circuit.labels[arcs, 0] if circuit.labels.size else np.full(len(arcs), -1, np.int32)
    # An arc without a link names the start node, whose row is ONE.
    left, right = row_of[circuit.left[arcs]], row_of[circuit.right[arcs]]
    first, cell = np.cumsum(counts), circuit.cell[arcs]
    return Sums(rows.astype(np.uint32), summed.astype(bool), first, cell, left, right, labels)


class Evaluator:
    """Works out a forest's values, and later shares out the posteriors of some of its rows."""

    def __init__(self, forest: Forest, evidence: Evidence, weights: Floats, best: bool) -> None:
        self.forest, self._evidence, self._weights, self._best = forest, evidence, weights, best
        self._buffers: dict[str, Array] = {}
        self._looked_up = []
        for lookup in forest.lookups:
            values, shares = (
                np.zeros((len(lookup.sums.rows) + 1, 1)),
                np.empty((len(lookup.sums.cell), 1)),
            )
            kernels.add_up(lookup.sums, weights, values, shares, np.empty(1), best)
            self._looked_up.append((values[1:].reshape(-1, lookup.contexts), shares))

    @property
    def step_size(self) -> int:
        """How many numbers it holds for each step."""
        return 0 if self.forest.by_context else 2 * self.forest.size + len(self.forest.sums.cell)

    def buffer(self, name: str, *shape: int, dtype: type = np.float64) -> Array:
        """An array that takes the place of the last one with this name."""
        size = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = aligned((size + size // 8,), dtype)
        return self._buffers[name][:size].reshape(shape)

    def evaluate(self, batch: Batch, rows: Array, scale: float) -> tuple[Floats, Array]:
        """These rows' log values side by side, and which line of them each step has."""
        forest = self.forest
        lines = self._lines(batch)
        count = forest.lookups[0].contexts if forest.by_context else batch.size
        values = self.buffer("values", forest.size, count)
        values[ONE], values[ZERO] = 0, -np.inf
        for lookup, (table, _) in zip(forest.lookups, self._looked_up, strict=True):
            values[lookup.rows] = (
                table if forest.by_context else table[:, batch.contexts[lookup.context]]
            )
        for scores in forest.scores:
            self._score(
                self._evidence.scorers[scores.table], scores.keys, batch, values[scores.rows]
            )
        if len(forest.sums.rows):
            shares = self.buffer("shares", len(forest.sums.cell), count)
            kernels.add_up(forest.sums, self._weights, values, shares, np.empty(count), self._best)
        columns = self.buffer("columns", count, len(rows))
        kernels.by_step(values, rows, scale, columns)
        return columns, lines

    def share_out(
        self, batch: Batch, rows: Array, posterior: Floats, findings: Findings, origin: int
    ) -> Floats:
        """Add to the findings, given the posterior of what `evaluate` gave. Gives every row's."""
        forest, count = self.forest, len(posterior)
        posteriors = self.buffer("values", forest.size, count)
        posteriors[:] = 0
        kernels.add_by_node(posterior, rows, posteriors)
        if len(forest.sums.rows):
            shares = self.buffer("shares", len(forest.sums.cell), count)
            kernels.share_out(forest.sums, posteriors, shares, findings, origin)
        for lookup, (table, shares) in zip(forest.lookups, self._looked_up, strict=True):
            if lookup.labelled:
                contexts = batch.contexts[lookup.context].astype(np.int64)
                own = posteriors[lookup.rows]
                kernels.report(lookup.sums, own, shares, contexts, findings, origin)
            if len(findings.counts):
                own = posteriors[lookup.rows]
                if not forest.by_context:
                    cells = (
                        np.arange(0, table.size, lookup.contexts)[:, None]
                        + batch.contexts[lookup.context]
                    )
                    own = np.bincount(cells.ravel(), own.ravel(), table.size)
                kernels.share_out(lookup.sums, np.append(0, own)[:, None], shares, findings, 0)
        return posteriors

    def uses(self, posteriors: Floats) -> Iterator[tuple[Scorer, Uses]]:
        for scores in self.forest.scores:
            own = posteriors[scores.rows]
            listed = self.buffer("listed", 2, own.size + 1, dtype=np.int64)
            weights = self.buffer("weights", own.size + 1)
            used = kernels.list_uses(own, scores.keys, listed, weights)
            uses = Uses(listed[0, :used], listed[1, :used], weights[:used])
            yield self._evidence.scorers[scores.table], uses

    def _lines(self, batch: Batch) -> Array:
        if self.forest.by_context:
            return batch.contexts[self.forest.lookups[0].context].astype(np.uint32)
        return np.arange(batch.size, dtype=np.uint32)

    def _score(self, scorer: Scorer, keys: Array, batch: Batch, out: Floats) -> None:
        if not scorer.direct:
            out[:] = scorer.scores(batch)[keys]
            return
        points, rows = batch.vectors[scorer.factor.child], scorer.rows(self._evidence.packed)
        tile = aligned((scorer.width + 1, kernels.TILE + WIDTH))
        tile.fill(0)
        kernels.score_gaussians(points, rows, keys, tile, out)
