"""A group of factors that share unknown variables, compiled for one dataset."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from typing import cast

import numpy as np
from threadpoolctl import threadpool_limits

from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import MISSING
from dbnkit.distributions.smoothing.cache import CACHE_NODE
from dbnkit.inference.batches import Batch, Context, spans_of, whole_batch
from dbnkit.inference.evidence import continuous
from dbnkit.inference.factors import Factor
from dbnkit.inference.full.passes import Unfolded
from dbnkit.inference.graph import Graph, least_arcs, too_large
from dbnkit.inference.lattice import Segments, marks_of, segment_sweep
from dbnkit.inference.layout import DRAW, Settings
from dbnkit.inference.passes import Goal, Job, Result
from dbnkit.inference.plan import Request, plan
from dbnkit.inference.tape import tape_sweep
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Mask
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.runtime.limits import MAX_COMPILED_ARCS
from dbnkit.runtime.workers import Workers, parallel_map
from dbnkit.structure.node import Node

# A graph with more arcs than this is expanded only where the data leads.
EAGER_ARCS = 2**23
BATCHES = 16
LEAST_BATCH_ARCS = 2**20
MOST_BATCH_STEPS = 2**16


class Part:
    """Factors with their graph, and the labels of the variables that are wanted of them."""

    def __init__(
        self,
        network: Network,
        factors: list[Factor],
        request: Request,
        context_of: Callable[[tuple[Node, ...]], Context],
        *,
        pruned: bool,
    ) -> None:
        self.factors, self._variables = factors, network.variables
        self._unfolded: Unfolded | None = None
        names = {factor.name for factor in factors}
        unknown = {node.name for factor in factors for node in factor.unknown}
        sizes = {name: self._variables[name].size for name in request.wanted if name in unknown}
        starts = np.cumsum([0, *sizes.values()]).tolist()
        self.labels = {name: slice(*starts[at : at + 2]) for at, name in enumerate(sizes)}
        self._owners = np.repeat(np.arange(len(sizes), dtype=np.int32), list(sizes.values()))
        wanted = (self._variables[name] for name in request.wanted if name in names)
        self._vectors = {each.name: each.dimensions for each in wanted if not each.discrete}

        for factor in factors:
            if (
                factor.distribution
                and factor.distribution.backs_off
                and CACHE_NODE in factor.distribution.parents
            ):
                raise DbnkitError(
                    f"'{factor.name}' has a cache, so it and its parents must all be known. "
                    "Use `evaluate`, which sums a text's missing context out."
                )
        phases = plan(factors, request)
        sparse = {each.name for each in factors if each.distribution and not each.dense}
        dense = {name: self._variables[name].size for name in unknown - sparse}
        hidden = {name: size for name, size in dense.items() if name not in request.partial}
        arcs, largest = least_arcs(phases, hidden)
        if arcs > MAX_COMPILED_ARCS and not (pruned and largest.target):
            raise too_large(f"{arcs:,}" if arcs < 10**15 else f"1e{math.log10(arcs):.0f}", largest)
        self.graph = Graph(
            network, factors, phases, dict(zip(sizes, starts, strict=False)), context_of
        )
        if request.longest < math.inf and least_arcs(phases, dense)[0] <= EAGER_ARCS:
            self.graph.explore(request.longest, EAGER_ARCS)

    @cached_property
    def vectors(self) -> list[Node]:
        """The continuous nodes that the factors read."""
        families = ((*f.distribution.parents, f.child) for f in self.factors if f.distribution)
        nodes = dict.fromkeys(node for family in families for node in family)
        return continuous(list(nodes), self._variables)

    def batches(self, data: Dataset, kept: Mask | None) -> list[Batch]:
        """All sequences, or those that are `kept`, cut by the work that they are."""
        soft = (factor.name for factor in self.factors if factor.distribution is None)
        statics = {name: self._variables[name].static for name in soft}
        whole = whole_batch(data, self.graph.contexts.values(), self.vectors, statics)
        steps = max(data.step_count // BATCHES, LEAST_BATCH_ARCS // self.graph.size, 1)
        return [whole.cut(*span) for span in spans_of(data, min(steps, MOST_BATCH_STEPS), kept)]

    def with_room(self, batches: list[Batch], steps: int) -> tuple[list[Batch], dict[str, Array]]:
        """Batches that write their posteriors side by side, and where each variable's will be."""
        room = np.empty((steps, len(self._owners)))
        batches = [each._replace(posteriors=room[each.steps]) for each in batches]
        return batches, {name: room[:, labels] for name, labels in self.labels.items()}

    def job(self, settings: Settings, goal: Goal) -> Job:
        graph = self.graph
        sizes = (len(graph.stops), graph.weights.logs.size)
        evidence = graph.evidence
        if settings.single:
            evidence = evidence._replace(packed=evidence.packed.astype(np.float32))
        return Job(graph.circuit, evidence, settings, goal, *sizes, self._owners, self._vectors)

    def values(self, result: Result) -> dict[str, Array]:
        """The posteriors, codes or means that a result holds."""
        findings, values = result.findings, dict(result.means)
        for index, (name, labels) in enumerate(self.labels.items()):
            if len(findings.marginals):
                values[name] = findings.marginals[:, labels]
            elif len(findings.path):
                path = findings.path[:, index]
                values[name] = np.maximum(path - labels.start, MISSING) if index else path
        return values

    def run(
        self, data: Dataset, batches: list[Batch], settings: Settings, goal: Goal, workers: Workers
    ) -> Iterator[tuple[Batch, Result]]:
        """Each batch with its result, in an order that does not depend on the workers."""
        graph, job = self.graph, self.job(settings, goal)
        # A graph that is still growing cannot be shared.
        workers = workers if graph.complete and len(batches) > 1 else 1
        # A method that cannot be exact for a batch hands it to the next.
        with self._one_thread_each(workers):
            for method in self._methods(job, data):
                tried, batches = batches, []
                for batch, result in zip(tried, parallel_map(method, tried, workers), strict=True):
                    if result is None:
                        batches.append(batch)
                    else:
                        yield batch, result
                if not batches:
                    return

    def segments(
        self,
        data: Dataset,
        settings: Settings,
        names: tuple[str, str],
        width: float,
        workers: Workers,
    ) -> list[Segments]:
        graph = self.graph
        chained = {node.name for layer in graph.phases[-1].layers for node in layer.labels}
        if not chained.issuperset(names):
            raise DbnkitError(
                f"Segments need {listing(names)} to be hidden, temporal variables that are asked "
                "for, and that later steps depend on."
            )
        marks = marks_of(graph, names, self.labels)
        job, growing = self.job(settings, Goal()), None if graph.complete else graph
        task = partial(segment_sweep, job, growing, marks, width)
        found = parallel_map(task, self.batches(data, None), workers if graph.complete else 1)
        return [segments for batch in found for segments in batch]

    def _methods(self, job: Job, data: Dataset) -> Iterator[Callable[[Batch], Result | None]]:
        """The ways to run a job, from the fastest to the one that always works."""
        if job.settings.beam == math.inf and job.settings.mode != DRAW:
            self._unfolded = self._unfolded or Unfolded(self.graph, float(data.lengths.mean()))
            yield from self._unfolded.sweeps(job)
        yield partial(tape_sweep, job, None if self.graph.complete else self.graph, [])

    def _one_thread_each(self, workers: Workers) -> AbstractContextManager[object]:
        """Keeps the linear algebra library from starting threads of its own under the workers."""
        scorers = self.graph.evidence.distinct
        if workers == 1 or all(each.direct or not each.gaussians for each in scorers):
            return nullcontext()
        return cast(AbstractContextManager[object], threadpool_limits(1, "blas"))
