"""Buntine's theory refinement: beliefs about arcs, brought up to date as data arrives."""

import heapq
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from dbnkit.data.conform import conform
from dbnkit.data.dataset import Dataset
from dbnkit.data.joining import joined
from dbnkit.data.read import DataSource, as_dataset
from dbnkit.data.shards import gap_names
from dbnkit.data.variable import Variable
from dbnkit.learning.options import Options
from dbnkit.learning.slices import transition_problem
from dbnkit.runtime.arrays import Mask
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.search.k2 import precedence
from dbnkit.search.problem import Problem
from dbnkit.structure.candidates import Parents, toggled
from dbnkit.structure.knowledge import Knowledge
from dbnkit.structure.node import Arc
from dbnkit.structure.structure import Structure

MOST_EXPANSIONS = 256
"""How many of a variable's likeliest sets of parents have their neighbours weighed too."""
HOPELESS = 50.0
"""Nats behind the likeliest set, from where no further set is tried."""


@attrs.frozen(eq=False)
class Theory:
    """What is believed after some data. Give it to `refine` with the next batch."""

    beliefs: Mapping[Arc, float]
    """Each possible arc's posterior probability, the likeliest first."""
    structure: Structure
    """The likeliest one."""
    data: Dataset = attrs.field(repr=False)
    """Every case so far, since a batch can revive parents that the earlier ones had buried."""
    options: Options = attrs.field(repr=False)
    order: Sequence[str] = attrs.field(repr=False)


def refine(
    theory: Theory | Knowledge, data: DataSource, *, order: Sequence[str] = (), **options: Any
) -> Theory:
    """The beliefs of `Knowledge`, or of an earlier result, in the light of a batch of data.

    Batches give the result that they would give at once. Arcs follow the variables' `order`, by
    default that of the tiers and then of the columns. The options are those of `learn_structure`
    that concern the score, which by default is "bcge" (for discrete data, "bde").
    """
    if isinstance(theory, Theory):
        dataset, chosen = _extended(theory.data, data), attrs.evolve(theory.options, **options)
        order = order or theory.order
    elif isinstance(theory, Knowledge):
        dataset = as_dataset(data)
        chosen = Options(**{"score": "bcge", "knowledge": theory, **options})
    else:
        raise DbnkitError(f"Refine Knowledge, as from dbnkit.read_knowledge, not {theory!r}.")
    if gaps := gap_names(dataset):
        raise DbnkitError(f"Refining needs complete data, and {listing(gaps)} has empty cells.")
    problem = transition_problem(dataset, chosen)
    candidates, earlier = problem.candidates, precedence(problem, order)
    beliefs, graph = {}, []
    for child, possible in enumerate(earlier & problem.rules.allowed):
        weights = _posterior(problem, child, possible)
        graph.append(max(weights, key=weights.__getitem__))
        shares = np.zeros(len(possible))
        for parents, weight in weights.items():
            shares[list(parents)] += weight
        for parent in np.flatnonzero(possible).tolist():
            beliefs[candidates.arc(parent, child)] = min(float(shares[parent]), 1.0)
    return Theory(
        dict(sorted(beliefs.items(), key=lambda item: -item[1])),
        Structure(candidates.families(tuple(graph)), static=candidates.static),
        dataset,
        chosen,
        order,
    )


def _posterior(problem: Problem, child: int, possible: Mask) -> dict[Parents, float]:
    """The probability of each set of parents that is met by going on from the likeliest."""
    start = problem.start[child]
    scores = {start: problem.family(child, start)}
    waiting = [(-scores[start], start)]
    best = scores[start]
    for _ in range(MOST_EXPANSIONS):
        if not waiting or -waiting[0][0] < best - HOPELESS:
            break
        parents = heapq.heappop(waiting)[1]
        best = max(best, scores[parents])
        gains = problem.gains(child, parents)
        for node in np.flatnonzero(possible & (gains > -np.inf)).tolist():
            if (neighbour := toggled(parents, node)) not in scores:
                scores[neighbour] = scores[parents] + float(gains[node])
                heapq.heappush(waiting, (-scores[neighbour], neighbour))
    weights = np.exp(np.array(list(scores.values())) - max(scores.values()))
    return dict(zip(scores, (weights / weights.sum()).tolist(), strict=True))


def _extended(old: Dataset, source: DataSource) -> Dataset:
    """The cases of both, with every state that either has."""
    new = as_dataset(source, old.layout)
    variables = {name: _widened(each, new.variable(name)) for name, each in old.variables.items()}
    new = conform(source, variables, old.layout)
    if old.groups is None or new.groups is None:
        new = attrs.evolve(
            new, groups=None if old.groups is None else np.arange(new.sequence_count)
        )
    batches = [
        Dataset(variables, each.columns, each.offsets, layout=old.layout, groups=each.groups)
        for each in (old, new)
    ]
    return joined(batches, old.source, renumber_rows=False)


def _widened(old: Variable, new: Variable) -> Variable:
    if not (old.discrete and new.discrete):
        return old
    known = set(map(str, old.labels))
    added = (label for label in new.labels if str(label) not in known)
    return attrs.evolve(old, states=(*old.labels, *added))
