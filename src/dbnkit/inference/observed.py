"""What the data holds of each variable, and the likelihood of the families that it holds whole."""

from collections.abc import Iterable
from functools import cached_property, partial

import attrs
import numpy as np

from dbnkit.data.cases import Cases
from dbnkit.data.dataset import Dataset
from dbnkit.data.recode import place_of
from dbnkit.data.variable import MISSING, empty_column
from dbnkit.distributions.input import Input
from dbnkit.inference.evidence import continuous
from dbnkit.inference.factors import members
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.errors import DbnkitError, counted
from dbnkit.runtime.workers import Workers, parallel_map
from dbnkit.structure.node import Node

MOST_SOFT_CELLS = 2**24


@attrs.define(slots=False)
class Coverage:
    """Which of a network's variables a dataset has, lacks or has in part."""

    network: Network
    given: Dataset
    _gaps: dict[str, bool] = attrs.field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        for name, distribution in self.network.distributions.items():
            if isinstance(distribution, Input) and self.has_gaps(name):
                raise DbnkitError(
                    f"'{name}' is an input, which the network does not model, but "
                    f"{self.given.source} lacks some of its values. Give them all."
                )

    @cached_property
    def data(self) -> Dataset:
        """The data, with a column of NaN for each continuous variable that it lacks.

        A few labels of a chain become soft evidence, so that all steps have the same arcs.
        """
        data = self.given
        for name, variable in self.network.variables.items():
            if self._is_sparsely_labelled(name):
                codes = data.columns[name][:, None]
                allowed = (codes == np.arange(variable.size)) | (codes == MISSING)
                soft = {**data.soft, name: allowed * data.soft.get(name, 1.0)}
                data = attrs.evolve(data.select(n for n in data.columns if n != name), soft=soft)
            if not variable.discrete and name not in data.columns:
                count = data.sequence_count if variable.static else data.step_count
                data = data.with_column(variable, empty_column(variable, count))
        return data

    def has_gaps(self, name: str) -> bool:
        """Whether any of the variable's values is unknown."""
        if name not in self._gaps:
            column = self.given.columns.get(name)
            self._gaps[name] = column is None or bool(
                (column == MISSING).any() if column.ndim == 1 else np.isnan(column.min())
            )
        return self._gaps[name]

    def check_continuous_parents(self) -> None:
        """Refuse a value whose continuous parent is missing, as no exact answer follows."""
        variables = self.network.variables
        families = [
            Cases(self.data, name, (node,), first, stop)
            for name in self.incomplete
            for distribution, first, stop in self.network[name].stages()
            for node in continuous(distribution.parents, variables)
            if self.has_gaps(node.name)
        ]

        def within_step(cases: Cases) -> bool:
            [node] = cases.nodes
            return not node.lag and variables[node.name].static == variables[cases.child].static

        # A gap that other steps read comes first: it is why those within a step were not joined.
        for cases in sorted(families, key=within_step):
            lost = np.isnan(cases.parents[0]).any(axis=1) & ~np.isnan(cases.values).all(axis=1)
            if lost.any():
                name, [node] = cases.child, cases.nodes
                entries = np.arange(len(self.data.columns[name]))[cases.where][lost]
                raise DbnkitError(
                    f"In {place_of(self.data, entries[0], static=variables[name].static)}, "
                    f"'{name}' has a value but its continuous parent '{node}' has none "
                    f"({counted(len(entries), 'such row')} in all), and exact inference cannot "
                    f"sum this parent out. Fill in '{node.name}', split the sequence at its gaps, "
                    "or use a network without that arc."
                )

    def _is_sparsely_labelled(self, name: str) -> bool:
        column, variable = self.given.columns.get(name), self.network.variables[name]
        return (
            column is not None
            and variable.discrete
            and Node(name, 1) in self.network[name].parents
            and len(column) * variable.size <= MOST_SOFT_CELLS
            and bool(np.mean(column == MISSING) > 0.5 and column.min() == MISSING)
        )

    @cached_property
    def unknown(self) -> frozenset[str]:
        """The discrete variables that must be summed over."""
        discrete = (name for name, each in self.network.variables.items() if each.discrete)
        return frozenset(filter(self.has_gaps, discrete))

    @cached_property
    def incomplete(self) -> list[str]:
        """The variables whose family has a gap."""
        families = {name: members(each, name) for name, each in self.network.distributions.items()}
        return [
            name
            for name, family in families.items()
            if family & self.unknown or any(map(self.has_gaps, family))
        ]


def observed_log_probs(
    network: Network, data: Dataset, names: Iterable[str], workers: Workers
) -> Floats:
    """The log probability at each step of complete families; a static one counts at the first."""
    total = np.zeros(data.step_count)
    modelled = [name for name in names if not isinstance(network[name], Input)]
    task = partial(_family_log_probs, network, data)
    for logs in parallel_map(task, modelled, workers if len(modelled) > 1 else 1):
        total += logs
    return total


def observed_weights(
    network: Network, data: Dataset, unknown: frozenset[str], final: bool
) -> Floats:
    """The soft evidence and final weights of the variables that are known throughout."""
    total = np.zeros(data.step_count)
    with np.errstate(divide="ignore"):
        for name in sorted(data.soft.keys() - unknown):
            codes = data.columns[name]
            where = data.offsets[:-1] if network.variables[name].static else slice(None)
            total[where] += np.log(data.soft[name][np.arange(len(codes)), codes])
        for name in sorted(network.final.keys() - unknown) if final else ():
            codes, ends = data.columns[name], data.offsets[1:] - 1
            codes = codes if network.variables[name].static else codes[ends]
            total[ends] += np.log(network.final[name][codes])
    return total


def _family_log_probs(network: Network, data: Dataset, name: str) -> Floats:
    logs = np.zeros(data.step_count)
    for distribution, first, stop in network[name].stages():
        cases = Cases(data, name, distribution.parents, first, stop)
        where = data.offsets[:-1] if network.variables[name].static else cases.where
        if len(cases.values):
            logs[where] = distribution.log_prob(cases.values, cases.parents)
    return logs
