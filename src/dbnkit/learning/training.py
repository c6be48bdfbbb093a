"""Fitting the families that have hidden or missing members."""

from collections.abc import Callable, Collection

import attrs
import numpy as np

from dbnkit.data.dataset import Dataset
from dbnkit.distributions.base import Prior
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.input import Input
from dbnkit.distributions.table import Table
from dbnkit.inference.engine import Engine
from dbnkit.learning.em import Iteration, Task, impossible_sequences, iterate, shares_of
from dbnkit.learning.parameters import Place, leaves_of
from dbnkit.learning.starts import best_start
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Integers
from dbnkit.runtime.errors import DbnkitError, listing, warn
from dbnkit.runtime.progress import stage
from dbnkit.structure.history import FitRecord

# A state that is expected on fewer steps than this has nothing to be estimated from.
STARVED = 0.5
# A variance this small a share of the whole data's has shrunk onto a single value.
COLLAPSED = 1.01 * Prior().variance_floor


def train(
    network: Network,
    task: Task,
    fitted: Collection[str],
    blank: frozenset[Place],
    record: FitRecord,
    report: Callable[[Network, FitRecord], None],
) -> Integers:
    """Run EM on all but the `fitted` variables, and `report` the network after each iteration.

    The result is the sequences that could not be used.
    """
    core = _core(network, fitted)
    names = [name for name in core if name not in fitted]
    data = task.data.select(name for name in core if name in task.data.variables)
    free = frozenset(place for place in task.free if place.name in names)
    if lacking := sorted({place.name for place in free if network[place.name].backs_off}):
        raise DbnkitError(
            f"The back-off distribution of {listing(lacking)} is made by counting, so the data "
            "must hold its parents, and that variable without an empty cell. Complete the data, "
            "freeze the distribution, or use a table."
        )
    task = attrs.evolve(task, data=data, free=free)
    if isinstance(data, Dataset):
        Engine(core, data)  # Refuses bad gaps by their rows, which the trials' samples renumber.
    if not record.log_likelihood:
        core = best_start(core, task, blank & free)
    shares = shares_of(task, core)
    last = None
    with stage("Fitting by EM", task.schedule.iterations - len(record.log_likelihood)) as advance:
        for last in iterate(task, shares, core, record):
            changed = {name: last.network[name] for name in names}
            whole = network.with_distributions(changed) if fitted else last.network
            report(whole, last.record)
            advance(1)
    if last is None:
        return impossible_sequences(task, shares, core)
    _warn_of_starved_states(last, [name for name in names if name not in data.variables])
    _warn_of_collapse(last)
    return last.impossible


def _core(network: Network, fitted: Collection[str]) -> Network:
    """The network without the `fitted` variables, save as inputs to the others."""
    kept = {name: network[name] for name in network if name not in fitted}
    stages = [stage.distribution for each in kept.values() for stage in each.stages()]
    for name in dict.fromkeys(node.name for each in stages for node in each.parents):
        if name not in kept:
            variable = network.variables[name]
            dimensions = None if variable.discrete else variable.dimensions
            kept[name] = Input(
                states=variable.states or (), dimensions=dimensions, static=variable.static
            )
    final = {name: weights for name, weights in network.final.items() if name not in fitted}
    return attrs.evolve(network, distributions=kept, final=final) if fitted else network


def _warn_of_starved_states(last: Iteration, hidden: list[str]) -> None:
    leaves = leaves_of(last.network)
    for name in hidden:
        own = {place: leaf for place, leaf in leaves.items() if place.name == name}
        tables = {place: leaf for place, leaf in own.items() if isinstance(leaf, Table)}
        if len(tables) < len(own):
            continue
        labels = last.network.variables[name].labels
        cases = sum(last.statistics[place].reshape(-1, len(labels)).sum(axis=0) for place in tables)
        if starved := [labels[code] for code in np.flatnonzero(cases < STARVED)]:
            warn(
                f"The data leaves these states of '{name}' unused: {listing(starved)}. What "
                "depends on them was not learned. Try fewer states, or more restarts."
            )


def _warn_of_collapse(last: Iteration) -> None:
    names = []
    for place, leaf in leaves_of(last.network).items():
        if isinstance(leaf, Gaussian) and not leaf.frozen and place in last.statistics:
            cases = leaf.occupancy(last.statistics[place]).ravel()
            shares, means = cases / max(cases.sum(), STARVED), leaf.row_means
            variances = leaf.row_variances.diagonal(0, 1, 2) if leaf.full else leaf.row_variances
            whole = shares @ (variances + np.square(means - shares @ means))
            names += [place.name] * bool((variances[cases > STARVED] <= COLLAPSED * whole).any())
    if names:
        warn(
            f"A Gaussian of {listing(dict.fromkeys(names))} has shrunk onto a single value, which "
            "inflates the likelihood. Try fewer states, a higher variance floor, or a table."
        )
