"""From a structure, or a network with blanks, to one whose every distribution suits the data."""

from collections.abc import Iterable, Mapping
from functools import cache, partial

import attrs
import numpy as np

from dbnkit.data.conform import SEQUENCE
from dbnkit.data.layout import Layout
from dbnkit.data.read import DataSource
from dbnkit.data.sharding import as_data, conform_data
from dbnkit.data.shards import Data
from dbnkit.data.summaries import Summary, summary_of
from dbnkit.data.variable import WORD, Label, Variable, as_states
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import Discrete, Distribution, chained
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.smoothing.cache import CACHE
from dbnkit.distributions.switching import Switching
from dbnkit.distributions.table import Table
from dbnkit.distributions.undecided import Undecided
from dbnkit.network.initial import shortened, with_initial_chain
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.workers import Workers
from dbnkit.structure.structure import Structure, topological_order

States = Mapping[str, int | Iterable[Label]]

_COMMON_FIELDS = ("parents", "static", "frozen", "tie")


def blank_network(structure: Structure) -> Network:
    """The network that states this structure and nothing more."""
    distributions = {}
    for name, parents in structure.parents.items():
        stages = shortened(Undecided(parents=parents, static=name in structure.static))
        if name in structure.initial:
            stages = [*(stages[:-1] or stages), Undecided(parents=structure.initial[name])]
        distributions[name] = chained(stages)
    return Network(distributions, history=structure.history)


def with_states(network: Network, states: States) -> Network:
    """The network with these states declared for variables that have no parameters."""
    changed = {}
    for name, labels in states.items():
        if network.variable(name).states == (wanted := as_states(labels)):
            continue
        if not (
            isinstance(distribution := network[name], Discrete | Switching) and distribution.blank
        ):
            raise DbnkitError(f"The network already says what '{name}' is. Leave out its states.")
        changed[name] = attrs.evolve(distribution, states=wanted)
    return network.with_distributions(changed) if changed else network


def settle(
    network: Network, source: DataSource, layout: Layout | None, workers: Workers = None
) -> tuple[Network, Data]:
    """Decide each blank's kind and its initial chain, and read the data in the network's terms."""
    layout = layout or network.table_layout
    if undecided := [name for name in network if _is_undecided(network[name])]:
        # A table of one sequence need not have the column that is assumed to tell them apart.
        plain = attrs.evolve(layout, sequence=None) if layout.sequence == SEQUENCE else layout
        typed = as_data(source, plain if layout.text is None else layout, workers)
        if plain is layout and len(undecided) == len(network.distributions):
            source = typed
        decided = {name: _decided(network, name, typed) for name in undecided}
        network = network.with_distributions(decided)
    data = conform_data(source, network.variables, layout, workers, unseen={CACHE: "back-off"})
    chains = {name: with_initial_chain(network[name]) for name in network}
    return attrs.evolve(network, distributions=chains, layout=data.layout), data


def _is_undecided(distribution: Distribution) -> bool:
    stages = (stage.distribution for stage in distribution.stages())
    return any(isinstance(leaf, Undecided) for each in stages for leaf in each.leaves())


def _decided(network: Network, name: str, data: Data) -> Distribution:
    blank, column = network[name], data.variables.get(name)
    states = network.variables[name].states or ()
    if data.layout.shape == "sentences" and isinstance(blank, Undecided):
        if name == WORD:
            return Backoff(parents=blank.parents, states=states)
        blank = attrs.evolve(blank, static=blank.static or (column is not None and column.static))

    def decided(leaf: Distribution) -> Distribution:
        if not isinstance(leaf, Undecided):
            return leaf
        common = {field: getattr(leaf, field) for field in _COMMON_FIELDS}
        if column is not None and not column.discrete and not states:
            return Gaussian(**common)
        return Table(states=leaf.states, **common)

    return blank.with_stages(lambda each: each.with_leaves(list(map(decided, each.leaves()))))


def with_neutral_parameters(network: Network, data: Data) -> Network:
    """Blank tables become uniform, and blank Gaussians that of the whole column."""
    variables = {name: data.variables.get(name, each) for name, each in network.variables.items()}
    for name in topological_order(network.structure.parents):
        if name not in data.variables:
            variables[name] = _hidden_variable(network[name], name, variables, data.source)

    summary = cache(partial(summary_of, data))

    def neutral(name: str, stage: Distribution) -> Distribution:
        if not stage.blank:
            return stage
        if stage.backs_off:
            assert isinstance(stage, Discrete)
            return attrs.evolve(stage, states=variables[name].labels)
        parents = [variables[node.name] for node in stage.parents]
        if unseen := [p.name for p in parents if not p.discrete and p.name not in data.variables]:
            raise DbnkitError(
                f"'{name}' has the hidden continuous parent '{unseen[0]}', so EM cannot start "
                "from a blank. Give it a mean, a variance and weights that are not zero."
            )
        shaped = stage.shaped(variables[name], parents)
        pairs = zip(stage.leaves(), shaped.leaves(), strict=True)
        return shaped.with_leaves(
            [
                _pooled(new, summary(name)) if old.blank and isinstance(new, Gaussian) else new
                for old, new in pairs
            ]
        )

    return network.with_distributions(
        {
            name: chained([neutral(name, stage.distribution) for stage in distribution.stages()])
            for name, distribution in network.distributions.items()
        }
    )


def _hidden_variable(
    distribution: Distribution, name: str, variables: Mapping[str, Variable], source: str
) -> Variable:
    variable = distribution.bound(name, variables).variable(name)
    if not (variable.states if variable.discrete else not distribution.blank):
        raise DbnkitError(
            f"{source} has no column '{name}'. Check the name; or, if it is a hidden discrete "
            "variable, say how many states it has."
        )
    return variable


def _pooled(leaf: Gaussian, column: Summary) -> Gaussian:
    """The Gaussian with its column's own mean and variance in every row."""
    mean, spread = column.mean, np.where(column.variance > 0, column.variance, 1)
    return attrs.evolve(
        leaf,
        mean=np.broadcast_to(mean, leaf.shape),
        variance=np.broadcast_to(
            np.diag(spread) if leaf.full else spread, leaf.shape + leaf.row_variances.shape[2:]
        ),
        weights=None if leaf.weights is None else np.zeros_like(leaf.weights),
    )
