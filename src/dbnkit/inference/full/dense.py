"""Layers that amount to one matrix of transitions, followed by evidence about the new state."""

from typing import NamedTuple

import numpy as np

from dbnkit.inference.full import dense_kernels as kernels
from dbnkit.inference.full.dense_kernels import Matrix
from dbnkit.inference.full.forest import ZERO, Forest
from dbnkit.inference.graph import Graph
from dbnkit.inference.layout import BEST, Findings, Settings, Stretch
from dbnkit.inference.simd import NARROW
from dbnkit.runtime.arrays import Array, Floats, aligned

# A listed arc takes as long as so many cells of a matrix.
CELLS_PER_ARC = 24


class InexactError(Exception):
    """Scaled probabilities would not give the exact answer for this data."""


class Dense(NamedTuple):
    """The cell of each transition, or -1; the last row is the first state's. States are padded."""

    cells: Array
    labels: Array
    rows: Array
    final: Floats
    """Each state's log weight at a sequence's end."""

    @property
    def step_size(self) -> int:
        return 2 * len(self.rows)

    def start(self, weights: Floats, settings: Settings) -> "DensePasses | None":
        """None if a weight is above one, which scaled probabilities do not allow for."""
        logs = np.where(self.cells >= 0, weights[self.cells], -np.inf)
        states, onward, nothing = len(logs) - 1, logs[:-1], -np.inf
        if settings.mode != BEST:
            if onward.max() > 0:
                return None
            onward, nothing = (
                np.maximum(np.exp(onward), kernels.LEAST_FACTOR * (onward > nothing)),
                0,
            )
        square, turned = aligned((2, onward.shape[1], onward.shape[1]))
        square[:states], square[states:] = onward, nothing
        turned[:] = square.T
        final = self.final if settings.uses_final and self.final.any() else self.final[:0]
        matrix = Matrix(square, turned, logs[-1], final, self.labels, states)
        return DensePasses(self, matrix, settings)


class DensePasses(NamedTuple):
    shape: Dense
    matrix: Matrix
    settings: Settings

    def forward(
        self, stretch: Stretch, memory: Floats, state: Floats, findings: Findings
    ) -> Floats:
        filtered, predicted = self._halves(memory)
        filtered[0] = state if len(state) else 0
        steps = slice(stretch.origin, stretch.origin + len(stretch.positions))
        if self.settings.mode == BEST:
            kernels.best_scores(self.matrix, stretch, filtered, predicted, findings.masses[steps])
            return np.array(filtered[-1])
        linear, tops = aligned((stretch.evidence.size,)), np.empty(len(stretch.evidence))
        kernels.exponentiate(stretch.evidence, linear, tops)
        filters, shifts = self.settings.closes_each_step, findings.shifts[steps]
        if not kernels.forward(
            self.matrix, stretch, filters, linear, tops, filtered, predicted, shifts
        ):
            raise InexactError
        return np.array(filtered[-1])

    def backward(
        self, stretch: Stretch, memory: Floats, seed: Floats, findings: Findings, posteriors: Floats
    ) -> Floats:
        """`seed` is what this gave for the stretch after: a posterior, or a state of the path."""
        matrix, cells, (filtered, predicted) = self.matrix, self.shape.cells, self._halves(memory)
        flows = np.zeros((len(cells) * bool(len(findings.counts)), cells.shape[1]))
        if self.settings.mode == BEST:
            state = int(seed[0]) if len(seed) else -1
            seed = np.array(
                [
                    kernels.trace(
                        matrix, stretch, filtered, predicted, state, findings, flows, posteriors
                    )
                ]
            )
        else:
            seed, filters = (
                seed if len(seed) else np.zeros(cells.shape[1]),
                self.settings.closes_each_step,
            )
            kernels.backward(
                matrix, stretch, filters, filtered, predicted, seed, findings, flows, posteriors
            )
            flows[:-1] *= matrix.onward[: len(flows[:-1])]
        if len(flows):
            np.add.at(findings.counts, cells[cells >= 0], flows[cells >= 0])
        return seed

    def _halves(self, memory: Floats) -> Floats:
        return memory.reshape(2, len(memory), -1)


def dense_of(graph: Graph, forest: Forest) -> Dense | None:
    """None unless each of two phases draws the state in one layer, and weighs it in another."""
    circuit, phases = graph.circuit, graph.phases
    if len(phases) != 2 or phases[1].exit is not phases[1].layers[0]:
        return None
    if any([len(layer.links) for layer in phase.layers] != [0, 1] for phase in phases):
        return None
    size = len(graph.nodes_of(phases[1].exit))
    drawing = [graph.arcs_of(phase.layers[0]) for phase in phases]
    if not 0 < size * size <= CELLS_PER_ARC * len(drawing[1][1]):
        return None
    width = -(-size // NARROW) * NARROW
    cells, described = np.full((size + 1, width), -1), []
    for phase, (fan_outs, arcs), first_row in zip(phases, drawing, (size, 0), strict=True):
        counts, weighing = graph.arcs_of(phase.layers[1])
        if (counts != 1).any():
            return None
        weighing = weighing[graph.places_of(circuit.left[arcs])]
        states = graph.places_of(circuit.left[weighing])
        cells[first_row + np.repeat(np.arange(len(fan_outs)), fan_outs), states] = circuit.cell[
            arcs
        ]
        labels = [
            circuit.labels[each, : len(layer.labels)].T
            for each, layer in zip((arcs, weighing), phase.layers, strict=True)
        ]
        described.append(np.vstack([states, forest.row_of[circuit.right[weighing]], *labels]))
    if len(described[0]) != len(described[1]):
        return None
    # The evidence and the labels must follow from the new state, and no two arcs share a cell.
    facts = np.hstack(described)
    by_state = np.zeros((len(facts), width), dtype=np.int64)
    by_state[1], by_state[:, facts[0]] = ZERO, facts
    if (by_state[:, facts[0]] != facts).any() or np.count_nonzero(cells >= 0) < facts.shape[1]:
        return None
    final = np.pad(circuit.final[graph.nodes_of(phases[1].exit)], (0, width - size))
    return Dense(cells, by_state[2:].astype(np.uint32), by_state[1], final)
