"""A graph's layers, arranged for passes in logs over all their nodes."""

from typing import NamedTuple

import numpy as np

from dbnkit.inference.full import sparse_kernels as kernels
from dbnkit.inference.full.forest import ONE, Forest
from dbnkit.inference.full.sparse_kernels import Chain
from dbnkit.inference.graph import Graph
from dbnkit.inference.layout import BEST, Findings, Settings, Stretch
from dbnkit.inference.plan import Stop
from dbnkit.runtime.arrays import Array, Floats

MOST_PADDING = 4


class Sparse(NamedTuple):
    """A chain, and the rows of the forest that its evidence is."""

    chain: Chain
    real: Array
    """Which arcs are the graph's; the others only keep the ranks in order."""
    rows: Array
    width: int
    step_size: int

    def start(self, weights: Floats, settings: Settings) -> "SparsePasses":
        return SparsePasses(self, np.where(self.real, weights[self.chain.cell], -np.inf), settings)


class SparsePasses(NamedTuple):
    shape: Sparse
    weights: Floats
    settings: Settings

    def forward(
        self, stretch: Stretch, memory: Floats, state: Floats, findings: Findings
    ) -> Floats:
        work = self._work(state)
        kernels.forward(
            self.shape.chain, self.weights, stretch, self.settings, memory, work, findings
        )
        return np.array(work[0, : self._state_size(stretch.positions[-1])])

    def backward(
        self, stretch: Stretch, memory: Floats, seed: Floats, findings: Findings, posteriors: Floats
    ) -> Floats:
        """`seed` is what this gave for the stretch after: a posterior, or a node of the path."""
        chain = self.shape.chain
        flows = np.zeros(len(chain.cell) * bool(len(findings.counts)))
        if self.settings.mode == BEST:
            node = int(seed[0]) if len(seed) else -1
            seed = np.array(
                [kernels.trace(chain, stretch, memory, node, findings, flows, posteriors)]
            )
        else:
            work = self._work(seed)
            kernels.backward(
                chain, stretch, self.settings, memory, work, findings, flows, posteriors
            )
            seed = work[0]
        if len(flows):
            np.add.at(findings.counts, chain.cell, flows)
        return seed

    def _work(self, state: Floats) -> Floats:
        work = np.zeros((2, self.shape.width))
        work[0, : len(state)] = state
        return work

    def _state_size(self, position: int) -> int:
        phases, layers = self.shape.chain[:2]
        return int(layers[phases[min(position, len(phases) - 1), 1] - 1, kernels.TARGETS])


def sparse_of(graph: Graph, forest: Forest) -> Sparse | None:
    """None if a table is empty, or if the phases disagree too much about a state's arcs."""
    circuit, place = graph.circuit, np.zeros(len(forest.row_of), dtype=np.uint32)
    layers = [layer for phase in graph.phases for layer in phase.layers]
    found = {layer: graph.arcs_of(layer) for layer in layers}
    # The steady phase comes last, so it decides the order of a table that two layers lead to.
    for target, layer in {layer.target: layer for layer in layers}.items():
        assert target is not None
        nodes = graph.nodes_of(target)
        degrees = np.bincount(graph.places_of(circuit.left[found[layer][1]]), minlength=len(nodes))
        place[nodes[np.argsort(-degrees, kind="stable")]] = np.arange(len(nodes))
    width = max(len(graph.nodes_of(layer.target or layer)) for layer in layers)
    table: list[tuple[int, ...]] = []
    finals: list[Floats] = []
    ranks, listed, sources, phases = [], [], [], []
    arc_count = rank_count = step_size = 0
    for phase in graph.phases:
        phases.append((len(table), len(table) + len(phase.layers), sum(map(len, finals))))
        states, kept = graph.nodes_of(phase.exit), width
        finals.append(circuit.final[states[np.argsort(place[states])]])
        for layer in phase.layers:
            ranked = _ranked(graph, layer, *found[layer], place)
            if ranked is None:
                return None
            counts, arcs, origins = ranked
            sizes = (len(graph.nodes_of(layer)), counts[0], arc_count, arc_count + len(arcs))
            own = (rank_count, rank_count + len(counts), kept * (len(counts) > 1))
            table.append((*sizes, *own, len(layer.links), len(layer.labels)))
            kept += (len(arcs) + counts[0]) * (len(counts) > 1)
            arc_count, rank_count = arc_count + len(arcs), rank_count + len(counts)
            ranks.append(counts)
            listed.append(arcs)
            sources.append(origins)
        step_size = max(step_size, int(kept))
    arcs = np.concatenate(listed)
    linked = forest.row_of[circuit.right[arcs]]
    used = np.bincount(np.append(linked, ONE)) > 0
    chain = Chain(
        np.array(phases),
        np.array(table),
        np.concatenate(ranks),
        np.concatenate(sources),
        (np.cumsum(used) - 1).astype(np.uint32)[linked],
        circuit.cell[arcs],
        np.maximum(circuit.labels[arcs].T, 0).astype(np.uint32, order="C"),
        np.concatenate(finals),
    )
    return Sparse(chain, arcs > 0, np.flatnonzero(used), width, step_size)


def _ranked(
    graph: Graph, layer: Stop, fan_outs: Array, arcs: Array, place: Array
) -> tuple[Array, Array, Array] | None:
    """The number of arcs of each rank, and those arcs and their sources; arc zero pads them."""
    if not len(arcs):
        return None
    targets = place[graph.circuit.left[arcs]]
    degrees = np.bincount(targets, minlength=len(graph.nodes_of(layer.target or layer)))
    padded = np.maximum.accumulate(np.maximum(degrees, 1)[::-1])
    if padded.sum() > MOST_PADDING * max(len(arcs), len(degrees)):
        return None
    counts = len(padded) - np.searchsorted(padded, np.arange(padded[-1]), side="right")
    order = np.argsort(targets, kind="stable")
    rank = np.arange(len(arcs)) - np.repeat(np.cumsum(degrees) - degrees, degrees)
    slots = (np.cumsum(counts) - counts)[rank] + targets[order]
    ranked, sources = np.zeros(counts.sum(), np.int64), np.zeros(counts.sum(), np.uint32)
    ranked[slots] = arcs[order]
    sources[slots] = np.repeat(place[graph.nodes_of(layer)], fan_outs)[order]
    return counts, ranked, sources
