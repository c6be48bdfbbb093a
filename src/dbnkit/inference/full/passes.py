"""Running a graph in full, a stretch of steps at a time."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from dbnkit.inference.batches import Batch
from dbnkit.inference.full.dense import Dense, DensePasses, InexactError, dense_of
from dbnkit.inference.full.forest import Evaluator, Forest, forest_of
from dbnkit.inference.full.sparse import Sparse, SparsePasses, sparse_of
from dbnkit.inference.graph import Graph
from dbnkit.inference.layout import BEST, Stretch
from dbnkit.inference.passes import NO_STATE, Job, Passes, Result, State
from dbnkit.runtime.arrays import Floats

# How many numbers a stretch holds: one of whole sequences, which stays in the cache, and any other.
SHORT_STRETCH = 2**20
LONG_STRETCH = 2**22
# A chain that is this much longer than the sequences is mostly out of their reach.
MOST_STATES_PER_STEP = 8

Layers = DensePasses | SparsePasses


class Unfolded:
    """The forms of a complete graph that full passes run on, each made when first needed."""

    def __init__(self, graph: Graph, mean_length: float) -> None:
        self._graph = graph
        layers = [layer for phase in graph.phases for layer in phase.layers]
        states = len(graph.nodes_of(graph.phases[-1].exit))
        steered = any(layer.moves[0].context for layer in layers)
        distant = graph.deep and states > MOST_STATES_PER_STEP * mean_length
        self.forest = None if steered or distant or not graph.complete else forest_of(graph)

    def sweeps(self, job: Job) -> Iterator[Callable[[Batch], Result | None]]:
        """The full passes that may serve this job, the fastest first."""
        weights, settings = job.circuit.weights, job.settings
        if self.forest and self.dense and (layers := self.dense.start(weights, settings)):
            yield partial(full_sweep, job, self.forest, layers)
        if self.forest and self.sparse:
            yield partial(full_sweep, job, self.forest, self.sparse.start(weights, settings))

    @cached_property
    def dense(self) -> Dense | None:
        return self.forest and dense_of(self._graph, self.forest)

    @cached_property
    def sparse(self) -> Sparse | None:
        return self.forest and sparse_of(self._graph, self.forest)


def full_sweep(job: Job, forest: Forest, layers: Layers, batch: Batch) -> Result | None:
    """None if this form of the graph cannot give the exact answer."""
    try:
        passes = FullPasses(job, batch, forest, layers)
        passes.run(0, batch.size)
    except InexactError:
        return None
    return passes.result


class FullPasses(Passes):
    def __init__(self, job: Job, batch: Batch, forest: Forest, layers: Layers) -> None:
        super().__init__(job, batch)
        weights, shape = job.circuit.weights, layers.shape
        self._shape, self._layers = shape, layers
        self._evaluator = Evaluator(forest, job.evidence, weights, job.settings.mode == BEST)
        remembered = shape.step_size * job.goal.retraces
        evidence = 0 if forest.by_context else 2 * len(shape.rows)
        self._step_size = max(remembered + evidence + self._evaluator.step_size, 4)
        self._room = LONG_STRETCH if job.goal.retraces else SHORT_STRETCH
        self._ends = np.flatnonzero(batch.ends) + 1

    def advance(self, start: int, stop: int, state: State) -> tuple[int, State]:
        most, enough = (
            start + max(each // self._step_size, 1) for each in (self._room, SHORT_STRETCH)
        )
        end = self._ends[min(int(np.searchsorted(self._ends, enough)), len(self._ends) - 1)]
        end = int(min(end, most, stop))
        after = self.repeat(start, end, state)
        return end, NO_STATE if self.batch.ends[end - 1] else after

    def repeat(self, start: int, stop: int, state: State) -> State:
        part = self._part = self.batch.cut(start, stop)
        evidence, lines = self._evaluator.evaluate(part, self._shape.rows, self.job.settings.scale)
        self._stretch = Stretch(start, part.positions, part.ends, lines, evidence)
        steps = 1 + part.size * self.job.goal.retraces
        self._memory = self._evaluator.buffer("memory", steps, self._shape.step_size)
        values = self._layers.forward(
            self._stretch, self._memory, state.values, self.result.findings
        )
        return State(NO_STATE.nodes, values)

    def retrace(self, seed: Floats) -> Floats:
        evaluator, stretch, findings = self._evaluator, self._stretch, self.result.findings
        scores = self.job.goal.statistics or bool(self.result.means)
        shared = scores or evaluator.forest.labelled
        posterior = evaluator.buffer(
            "posterior", len(stretch.evidence) * bool(shared), len(self._shape.rows)
        )
        posterior[:] = 0
        seed = self._layers.backward(stretch, self._memory, seed, findings, posterior)
        if shared:
            found = evaluator.share_out(
                self._part, self._shape.rows, posterior, findings, stretch.origin
            )
            for scorer, uses in evaluator.uses(found) if scores else ():
                self.use(scorer, self._part, uses)
        return seed

    @property
    def room(self) -> int:
        return 8 * self._room

    def lengthen(self) -> None:
        self._room *= 2
