"""Each kind of distribution as a section of a .toml network."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from dbnkit.data.variable import Label, Variable
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import Distribution, chained
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.input import Input
from dbnkit.distributions.sparse import Deterministic, Listed, SparseTable
from dbnkit.distributions.switching import Switching
from dbnkit.distributions.table import Table, tabulated
from dbnkit.distributions.undecided import Undecided
from dbnkit.formats.toml_rows import nested
from dbnkit.network.initial import shortened
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.errors import DbnkitError, warn

Items = dict[str, Any]


def variable_section(network: Network, name: str) -> Items:
    variable, distribution = network.variables[name], network[name]
    items: Items = {}
    if variable.states and _needs_states(network, name):
        items["states"] = variable.size if variable.numbered else _written(variable.labels)
    if variable.static:
        items["static"] = True
    items |= _section(network, variable, distribution, frozen=False)
    if name in network.final:
        items["final"] = _row(network.final[name], variable.labels)
    return items


def _needs_states(network: Network, name: str) -> bool:
    """Counting finds a back-off variable's states again, but its children's rows rest on these."""
    return (
        not isinstance(network[name], Backoff)
        or network[name].blank
        or any(
            node.name == name
            for child in network.distributions.values()
            for stage in child.stages()
            if not isinstance(stage.distribution, Backoff)
            for node in stage.distribution.parents
        )
    )


def _section(network: Network, variable: Variable, each: Distribution, frozen: bool) -> Items:
    """`frozen` is what the section would be if it did not say."""
    if each.backs_off and not (each.blank or isinstance(each, Backoff)):
        each = _as_tables(network, variable, each)
    items: Items = {}
    if each.parents and not isinstance(each, Switching):
        items["parents"] = list(map(str, each.parents))
    if each.frozen != frozen:
        items["frozen"] = each.frozen
    if each.tie is not None:
        items["tie"] = each.tie
    items |= _parameters(network, variable, each)
    if each.initial is not None:
        items["initial"] = _section(network, variable, each.initial, each.frozen)
    return items


def _parameters(network: Network, variable: Variable, each: Distribution) -> Items:
    parents = network.parent_variables(each)
    match each:
        case Undecided():
            return {}
        case Input():
            sized = {} if each.dimensions is None else {"dimensions": each.dimensions}
            return {"type": "input", **sized}
        case Switching():
            return _switching(network, variable, each)
        case Backoff():
            return _backoff(variable, each)
        case Gaussian():
            return _gaussian(each, [parent for parent in parents if parent.discrete])
        case Deterministic():
            entries = _labelled(each, [*parents, variable])
            return {"values": nested((labels[:-1], labels[-1]) for labels in entries)}
        case SparseTable():
            entries = _labelled(each, [*parents, variable])
            rows = nested(zip(entries, each.cells.tolist(), strict=True))
            weighted = {} if each.normalised else {"normalised": False}
            return {"type": "sparse", **weighted, "probabilities": rows}
    if each.blank:
        return {"type": "table"}
    table = tabulated(each, variable, parents)
    by_row = (_row(row, variable.labels) for row in table.reshape(-1, variable.size))
    return {"probabilities": nested(zip(_combinations(parents), by_row, strict=True))}


def _as_tables(network: Network, variable: Variable, tree: Distribution) -> Distribution:
    """A tree needs no `initial`, but a table needs one until every parent is in the sequence."""
    tables: list[Distribution] = []
    for stage in [tree] if tree.initial else shortened(tree):
        known = [network.variable(n.name) if n in stage.parents else None for n in tree.parents]
        cells = tabulated(tree, variable, known)
        tables.append(
            Table(cells, parents=stage.parents, states=variable.labels, frozen=tree.frozen)
        )
    tables[0] = attrs.evolve(tables[0], tie=tree.tie)
    return chained([*tables, *(stage.distribution for stage in list(tree.stages())[1:])])


def _written(labels: Iterable[Label]) -> list[Label]:
    """A file's labels are whole numbers or text. Data matches them by their text."""
    return [label if type(label) is int else str(label) for label in labels]


def _combinations(parents: Sequence[Variable]) -> list[tuple[Label, ...]]:
    return list(itertools.product(*(parent.labels for parent in parents)))


def _row(weights: Floats, labels: Sequence[Label]) -> dict[str, float]:
    return {str(labels[code]): float(weights[code]) for code in np.flatnonzero(weights).tolist()}


def _labelled(each: Listed, variables: Sequence[Variable]) -> list[tuple[Label, ...]]:
    if each.unbound:
        raise DbnkitError(
            f"The rule of '{variables[-1].name}' cannot be written until its parents' states are "
            "known. List them, or fit the network first."
        )
    columns = (
        _written(v.decode(codes).tolist())
        for v, codes in zip(variables, each.listed.T, strict=True)
    )
    return list(zip(*columns, strict=True))


def _gaussian(each: Gaussian, parents: Sequence[Variable]) -> Items:
    items: Items = {"type": "gaussian", **({"full": True} if each.full else {})}
    arrays = {"mean": each.mean, "variance": each.variance, "weights": each.weights}
    for key, array in arrays.items():
        if array is not None:
            by_row = array.reshape(-1, *array.shape[len(parents) :])
            values = (row.item() if row.size == 1 else row.tolist() for row in by_row)
            items[key] = nested(zip(_combinations(parents), values, strict=True))
    return items


def _backoff(variable: Variable, each: Backoff) -> Items:
    if not each.blank:
        warn(
            f"A .toml file holds the back-off paths of '{variable.name}' but not its counts, so "
            "it must be fitted again. A .dbn file holds both."
        )
    paths = [
        {
            "parents": list(map(str, path.parents)),
            **({"through": path.through} if path.through else {}),
        }
        for path in each.paths
    ]
    return {"type": "backoff", "smoothing": each.smoothing, **({"paths": paths} if paths else {})}


def _switching(network: Network, variable: Variable, each: Switching) -> Items:
    choice = Variable(variable.name, each.by.states)
    occasions: list[list[Any]] = [[] for _ in each.branches]
    for *labels, number in _labelled(each.by, [*network.parent_variables(each.by), choice]):
        occasions[int(number)].append(labels if len(labels) != 1 else labels[0])
    branches = []
    for when, branch in zip(occasions, each.branches, strict=True):
        own = branch.variable(variable.name).states
        fewer = {"states": _written(own)} if own and branch.blank and own != variable.states else {}
        branches.append(
            {"when": when, **fewer, **_section(network, variable, branch, frozen=False)}
        )
    return {"by": list(map(str, each.by.parents)), "branches": branches}
