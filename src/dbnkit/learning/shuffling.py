"""Telling a static parent's effect from that of merely telling the sequences apart.

Where each sequence has a level of its own, any column that splits the sequences gains at every
step. So a static parent of a temporal variable must beat its own values, shuffled among them.
"""

from collections.abc import Sequence
from functools import partial

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data, changed, parts_of
from dbnkit.data.variable import Variable
from dbnkit.learning.options import Options
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.search.problem import Problem
from dbnkit.structure.candidates import Graph, Level, Parents, toggled
from dbnkit.structure.node import Arc

BATCH, BATCHES = 10, 10
"""The shuffles that are scored together, and how often at most."""
CLEAR_LEAD = 10
"""A parent that gains this many times as much as any shuffle so far needs no more of them."""


def chance_arcs(problem: Problem, graph: Graph, options: Options) -> list[Arc]:
    """For each child with a static parent that fails, the static arcs but those that passed."""
    levels, arcs = problem.candidates.node_levels, []
    static = [node for node in range(problem.size) if levels[node] < Level.STEP]
    for child, parents in enumerate(graph):
        if levels[child] == Level.STEP and not problem.is_costly(child, parents):
            kept = parents
            while (weakest := _weakest_failure(problem, child, kept, options)) is not None:
                kept = toggled(kept, weakest)
            if kept != parents:
                spared = {*kept, *problem.start[child]}
                arcs += [problem.candidates.arc(n, child) for n in static if n not in spared]
    return arcs


def _weakest_failure(
    problem: Problem, child: int, parents: Parents, options: Options
) -> int | None:
    levels = problem.candidates.node_levels
    doubtful = [p for p in parents if levels[p] < Level.STEP and p not in problem.start[child]]
    doubtful.sort(key=lambda parent: -problem.score(child, toggled(parents, parent)))
    return next((p for p in doubtful if not _passes(problem, child, parents, p, options)), None)


def _passes(problem: Problem, child: int, parents: Parents, parent: int, options: Options) -> bool:
    rng, best_by_chance = np.random.default_rng([options.seed, child, parent]), -np.inf
    for _ in range(BATCHES):
        own, *shuffled = _gains(problem, child, parents, parent, options, rng)
        best_by_chance = max(best_by_chance, *shuffled)
        # A tie passes: few sequences can be split in only a few ways.
        if best_by_chance > max(own, 0) + problem.tolerance:
            return False
        if CLEAR_LEAD * best_by_chance < own:
            break
    return True


def _gains(
    problem: Problem,
    child: int,
    parents: Parents,
    parent: int,
    options: Options,
    rng: np.random.Generator,
) -> Floats:
    """What the parent adds to the others, and then what each of a batch of its shuffles would."""
    candidates, columns = problem.candidates, problem.columns
    name, others = candidates.names[parent], candidates.family(child, toggled(parents, parent))
    data = columns.given.select([candidates.names[child], name, *(node.name for node in others)])
    prefix = max(data.variables, key=len)
    copies = [attrs.evolve(data.variables[name], name=f"{prefix} {n}") for n in range(BATCH)]
    data = _with_shuffles(data, name, candidates.levels[parent], copies, rng)
    score = options.scorer(data, candidates.lags, columns.first)
    number, base = score.candidates.number, score.candidates.parents(others)
    rivals = [number(name), *(number(copy.name) for copy in copies)]
    wanted = np.isin(np.arange(len(score.candidates.nodes)), rivals)
    child = number(candidates.names[child])
    return score.neighbours(child, base, wanted)[rivals] - score(child, base)


def _with_shuffles(
    data: Data, name: str, level: Level, copies: Sequence[Variable], rng: np.random.Generator
) -> Data:
    parts = list(parts_of(data).map(partial(_units, name, level)))
    values = np.concatenate([own for own, _ in parts])
    shuffles = np.array([rng.permutation(values) for _ in copies])
    pieces = np.split(shuffles, np.cumsum([len(own) for own, _ in parts])[:-1], axis=1)
    tasks = [
        partial(_with_columns, copies, piece.take(units, axis=1))
        for piece, (_, units) in zip(pieces, parts, strict=True)
    ]
    return changed(data, tasks)


def _units(name: str, level: Level, data: Dataset) -> tuple[Array, Integers]:
    """The value of each group or sequence, and which of those each sequence has."""
    if level == Level.GROUP and data.groups is not None:
        return data.columns[name][np.diff(data.groups, prepend=-1) != 0], data.groups
    return data.columns[name], np.arange(data.sequence_count)


def _with_columns(variables: Sequence[Variable], columns: Array, data: Dataset) -> Dataset:
    for variable, column in zip(variables, columns, strict=True):
        data = data.with_column(variable, column)
    return data
