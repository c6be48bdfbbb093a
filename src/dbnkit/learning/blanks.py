"""From a structure, or a network with blanks, to one whose every distribution suits the data."""

from collections.abc import Iterable, Mapping

import attrs
import numpy as np

from dbnkit.data.conform import conform
from dbnkit.data.dataset import Dataset
from dbnkit.data.layout import Layout
from dbnkit.data.read import DataSource, as_dataset
from dbnkit.data.variable import WORD, Label, Variable
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import Discrete, Distribution, chained
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.table import Table
from dbnkit.distributions.undecided import Undecided
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError, listing
from dbnkit.structure.node import Node, longest_lag
from dbnkit.structure.structure import Structure, topological_order

States = Mapping[str, int | Iterable[Label]]


def blank_network(structure: Structure) -> Network:
    """The network that states this structure and nothing more."""
    distributions = {}
    for name, parents in structure.parents.items():
        stages = _shortened(Undecided(parents=parents, static=name in structure.static))
        if name in structure.initial:
            stages = [*(stages[:-1] or stages), Undecided(parents=structure.initial[name])]
        distributions[name] = chained(stages)
    return Network(distributions, history=structure.history)


def with_states(network: Network, states: States) -> Network:
    """The network with these states declared for variables that have no parameters."""
    changed = {}
    for name, labels in states.items():
        if not (isinstance(distribution := network[name], Discrete) and distribution.blank):
            raise DbnkitError(f"The network already says what '{name}' is. Leave out its states.")
        changed[name] = attrs.evolve(distribution, states=labels)
    return network.with_distributions(changed) if changed else network


def settle(network: Network, source: DataSource, layout: Layout | None) -> tuple[Network, Dataset]:
    """Decide each blank's kind and its initial chain, and read the data in the network's terms."""
    if undecided := [name for name in network if isinstance(network[name], Undecided)]:
        source = as_dataset(source, layout)
        network = network.with_distributions(
            {name: _decided(network, name, source) for name in undecided}
        )
    data = conform(source, network.variables, layout)
    if not data.variables and not data.soft:
        raise DbnkitError(
            f"{data.source} has none of the network's variables ({listing(network)}). "
            "Check the columns' names."
        )
    chains = {name: _with_initial_chain(network[name]) for name in network}
    return attrs.evolve(network, distributions=chains, layout=data.layout), data


def _decided(network: Network, name: str, data: Dataset) -> Distribution:
    blank, column = network[name], data.variables.get(name)
    assert isinstance(blank, Undecided)
    text = data.layout.shape == "sentences"
    static = blank.static or (text and column is not None and column.static)
    if text and name == WORD:
        return Backoff(parents=blank.parents, states=blank.states)

    def decided(stage: Distribution) -> Distribution:
        if not isinstance(stage, Undecided):
            return stage
        if column is not None and not column.discrete and not blank.states:
            return Gaussian(parents=stage.parents, static=static, tie=stage.tie)
        return Table(parents=stage.parents, states=blank.states, static=static, tie=stage.tie)

    return blank.with_stages(decided)


def _with_initial_chain(distribution: Distribution) -> Distribution:
    *later, earliest = (stage.distribution for stage in distribution.stages())
    if earliest.backs_off or not longest_lag(earliest.parents):
        return distribution
    return chained([*later, *_shortened(earliest)])


def _shortened(blank: Distribution) -> list[Distribution]:
    """The blank, then ones that look ever less far back, until one needs no earlier step."""
    stages = [blank]
    while lag := longest_lag(stages[-1].parents):
        parents = tuple(node for node in blank.parents if node.lag < lag)
        stages.append(_like(blank, parents))
    return stages


def _like(blank: Distribution, parents: tuple[Node, ...]) -> Distribution:
    example = blank.leaves()[0]
    if isinstance(example, Gaussian):
        return Gaussian(parents=parents, full=example.full)
    kind = Undecided if isinstance(example, Undecided) else Table
    return kind(parents=parents, states=blank.variable("").labels)


def with_neutral_parameters(network: Network, data: Dataset) -> Network:
    """Blank tables become uniform, and blank Gaussians that of the whole column."""
    variables = {name: data.variables.get(name, each) for name, each in network.variables.items()}
    for name in topological_order(network.structure.parents):
        if name not in data.variables:
            variables[name] = _hidden_variable(network[name], name, variables, data.source)

    def neutral(name: str, stage: Distribution) -> Distribution:
        if not stage.blank:
            return stage
        if stage.backs_off:
            assert isinstance(stage, Discrete)
            return attrs.evolve(stage, states=variables[name].labels)
        shaped = stage.shaped(variables[name], [variables[node.name] for node in stage.parents])
        pairs = zip(stage.leaves(), shaped.leaves(), strict=True)
        return shaped.with_leaves(
            [_pooled(new, data, name) if old.blank else new for old, new in pairs]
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


def _pooled(leaf: Distribution, data: Dataset, name: str) -> Distribution:
    """A Gaussian with its column's own mean and variance in every row; any other leaf as it is."""
    if not isinstance(leaf, Gaussian):
        return leaf
    column = data.columns[name]
    present = ~np.isnan(column)
    count = np.maximum(present.sum(axis=0), 1)
    mean = column.sum(axis=0, dtype=np.float64, where=present) / count
    spread = np.square(column - mean).sum(axis=0, where=present) / count
    spread = np.where(spread > 0, spread, 1)
    return attrs.evolve(
        leaf,
        mean=np.broadcast_to(mean, np.shape(leaf.mean)),
        variance=np.broadcast_to(np.diag(spread) if leaf.full else spread, np.shape(leaf.variance)),
        weights=None if leaf.weights is None else np.zeros_like(leaf.weights),
    )
