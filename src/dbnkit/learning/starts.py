"""Starting points for EM: several guesses at the hidden values compete for a few iterations."""

from collections import deque
from functools import partial

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.data.shards import Data, Shards, changed, gathered, parts_of
from dbnkit.data.variable import MISSING, code_type
from dbnkit.distributions.base import Tabular
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.input import Input
from dbnkit.distributions.table import Table
from dbnkit.inference.engine import Engine
from dbnkit.inference.evidence import continuous
from dbnkit.inference.queries import complete
from dbnkit.learning.em import Share, Task, impossible_sequences, iterate, shares_of
from dbnkit.learning.factorial import JOINT, flattened, regrouped, sibling_chains
from dbnkit.learning.guessing import guess
from dbnkit.learning.parameters import Place, Statistics, complete_statistics, leaves_of, maximise
from dbnkit.learning.schedule import without
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array
from dbnkit.runtime.progress import Advance, stage
from dbnkit.runtime.spread import Spread
from dbnkit.structure.history import FitRecord

DEFAULT_STARTS = 8
# Each round drops the worse half of the starts, and is twice as long as the one before.
FIRST_ROUND = 10
REGROUPINGS = 2
TRIAL_STEPS, PIECE_STEPS = 30_000, 100
# The share of a guess's counts that is spread evenly, so that EM can still undo the guess.
DOUBT = 0.1


def best_start(network: Network, task: Task, blank: frozenset[Place]) -> Network:
    """The most promising parameters for the `blank` places; with restarts, for all free ones."""
    schedule = task.schedule
    guessed = bool(blank) and any(_mostly_unknown(network, task.data, name) for name in network)
    count = schedule.restarts or (DEFAULT_STARTS if guessed else 1)
    if count == 1 and not guessed:
        return network
    if schedule.restarts is None:
        task = attrs.evolve(task, data=_trial_data(task.data, can_cut=not network.final))
    with stage("Trying starting points", 2 * count) as advance:
        task = _possible(network, task)
        given, data = [] if guessed else [network], task.data
        if isinstance(data, Shards):  # They compete on the shards, but are guessed on this machine.
            data = data.origin or _trial_data(data, can_cut=not network.final)
        starts = given + _guesses(
            network,
            attrs.evolve(task, data=data),
            blank if guessed else task.free,
            count - len(given),
        )
        return _winner(task, starts, advance)


def _guesses(network: Network, task: Task, places: frozenset[Place], count: int) -> list[Network]:
    rng, known = np.random.default_rng(task.schedule.seed), gathered(task.data)
    # Drawing from the posterior would compile kernels that plain models never need again.
    plain = _allows_anything(network, places) and not known.soft
    drawn = _scattered(network, known, rng) if plain else _drawn(network, task)
    hidden = [name for name in network if _mostly_unknown(network, known, name)]
    guesses = [guess(network, drawn, known, hidden, turn, rng) for turn in range(count)]
    if count > REGROUPINGS and (chains := sibling_chains(network, known)):
        flat, own = flattened(network, chains), {Place(JOINT, 0, 0), Place(JOINT, 1, 0)}
        flat_task = attrs.evolve(task, free=task.free | own)
        drawn = _drawn(_winner(flat_task, _guesses(flat, flat_task, places | own, count)), task)
        guesses[-REGROUPINGS:] = [regrouped(drawn, chains, rng) for _ in range(REGROUPINGS)]
    return [_estimated(network, data, places, task) for data in guesses]


def _winner(task: Task, starts: list[Network], advance: Advance = lambda amount: None) -> Network:
    shares, iterations = shares_of(task, starts[0]), FIRST_ROUND
    while len(starts) > 1:
        advance(len(starts))
        starts = _ranked(task, shares, starts, iterations)[: (len(starts) + 1) // 2]
        iterations *= 2
    return starts[0]


def _allows_anything(network: Network, places: frozenset[Place]) -> bool:
    """Whether no zero, and no parameter outside `places`, says what the hidden values may be."""
    return not network.final and all(
        isinstance(each, Input)
        or (
            Place(name, index, 0) in places
            and (isinstance(each, Gaussian) or (isinstance(each, Table) and each.cells.all()))
        )
        for name in network
        for index, (each, _, _) in enumerate(network[name].stages())
    )


def _scattered(network: Network, data: Dataset, rng: np.random.Generator) -> Dataset:
    """The data with its unknown labels drawn evenly."""
    for name, variable in network.variables.items():
        if variable.discrete:
            count = data.sequence_count if variable.static else data.step_count
            codes = rng.integers(variable.size, size=count, dtype=code_type(variable.size))
            given = data.columns.get(name, codes)
            data = data.with_column(variable, np.where(given == MISSING, codes, given))
    return _with_parents_filled(network, data)


def _drawn(network: Network, task: Task) -> Dataset:
    """The data with its unknown labels drawn from their posterior."""
    seed, beam = task.schedule.seed, task.schedule.beam
    drawn = complete(network, task.data, seed=seed, beam=beam, workers=1)
    return _with_parents_filled(network, drawn)


def _with_parents_filled(network: Network, drawn: Dataset) -> Dataset:
    """The data with means in the gaps of its continuous parents."""
    nodes = [node for parents in network.structure.parents.values() for node in parents]
    if names := [node.name for node in continuous(nodes, network.variables)]:
        means = Engine(network, drawn, variables=names).smooth(network, workers=1).values
        for name, column in means.items():
            drawn = drawn.with_column(network.variables[name], column)
    return drawn


def _mostly_unknown(network: Network, data: Data, name: str) -> bool:
    if not network.variables[name].discrete:
        return False
    return name not in data.variables or parts_of(data).total(partial(_excess_of_gaps, name)) > 0


def _excess_of_gaps(name: str, data: Dataset) -> int:
    """How many more of a column's cells are empty than full."""
    return 2 * int(np.count_nonzero(data.columns[name] == MISSING)) - len(data.columns[name])


def _trial_data(data: Data, can_cut: bool) -> Dataset:
    """Evenly spaced sequences; where those are long, only pieces, cut where the data lies."""
    if data.step_count > TRIAL_STEPS:
        total = data.sequence_count
        count = max(min(total, 10), total * TRIAL_STEPS // data.step_count)
        chosen = np.linspace(0, total - 1, count).astype(np.int64)
        data = data.only(chosen) if isinstance(data, Shards) else data.take(chosen)
    if can_cut and data.step_count > 2 * TRIAL_STEPS:
        data = changed(data, partial(_pieces, data.step_count // TRIAL_STEPS))
    return data.take(np.arange(data.sequence_count)) if isinstance(data, Shards) else data


def _pieces(every: int, data: Dataset) -> Dataset:
    """From all along each sequence, as its beginning may show only some of the states."""
    kept = data.positions // PIECE_STEPS % every == 0
    lengths = np.add.reduceat(kept, data.offsets[:-1], dtype=np.int64)

    def cut(array: Array) -> Array:
        return array[kept] if len(array) == data.step_count else array

    return Dataset(
        data.variables,
        {name: cut(column) for name, column in data.columns.items()},
        np.concatenate([[0], np.cumsum(lengths)]),
        layout=data.layout,
        soft={name: cut(evidence) for name, evidence in data.soft.items()},
        source=data.source,
    )


def _possible(network: Network, task: Task) -> Task:
    """The task without the sequences for which no hidden values can be drawn."""
    impossible = impossible_sequences(task, shares_of(task, network), network)
    return attrs.evolve(task, data=without(task.data, impossible))


def _estimated(network: Network, data: Dataset, places: frozenset[Place], task: Task) -> Network:
    statistics: Statistics = {}
    for name in dict.fromkeys(place.name for place in sorted(places)):
        if name in data.columns:
            statistics |= complete_statistics(network, data, name)
    for place, leaf in leaves_of(network).items():
        if isinstance(leaf, Tabular) and place in statistics:
            counts = statistics[place].reshape(leaf.cells.shape)
            usual = (
                counts.mean(axis=-1, keepdims=True) if isinstance(leaf, Table) else counts.mean()
            )
            statistics[place] = ((counts + DOUBT * (usual + 1)) * (leaf.cells > 0)).ravel()
    return maximise(network, statistics, places, task.prior)


def _ranked(
    task: Task, shares: Spread[Share], starts: list[Network], iterations: int
) -> list[Network]:
    """The starts after some iterations of EM, best first."""
    schedule = attrs.evolve(task.schedule, iterations=min(iterations, task.schedule.iterations))
    short, nothing = (
        attrs.evolve(task, schedule=schedule),
        FitRecord(log_likelihood=(), converged=False),
    )
    ends = [deque(iterate(short, shares, start, nothing), maxlen=1)[0] for start in starts]
    return [end.network for end in sorted(ends, key=lambda end: -end.record.objective[-1])]
