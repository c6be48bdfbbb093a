"""What BIF and XMLBIF can hold: an ordinary network of full tables."""

import math
from collections.abc import Sequence

import attrs
import numpy as np

from dbnkit.data.variable import Variable, as_states
from dbnkit.distributions.table import Table, table_shape, tabulated
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.errors import DbnkitError, listing, unknown_name
from dbnkit.runtime.limits import MAX_TABLE_CELLS
from dbnkit.structure.node import as_node

_MAX_PARENTS = 60  # An array has 64 axes at most.


@attrs.define
class Draft:
    """A network, as far as a file has given it."""

    variables: dict[str, Variable] = attrs.field(factory=dict)
    tables: dict[str, Table] = attrs.field(factory=dict)
    cell_count: int = 0

    def declare(self, name: str, states: Sequence[str]) -> None:
        if name in self.variables:
            raise DbnkitError(f"'{name}' is declared twice. Remove one declaration.")
        if not name or as_node(name).name != name:
            raise DbnkitError(f"'{name}' cannot name a variable. Rename it.")
        if not states:
            raise DbnkitError(f"'{name}' has no states. List them.")
        self.variables[name] = Variable(name, as_states(states))

    def reserve(self, child: str, parents: Sequence[str]) -> tuple[int, ...]:
        """The shape of a family's table, once it is known to be new and of a bearable size."""
        for name in (child, *parents):
            if name not in self.variables:
                raise unknown_name("variable", name, self.variables)
        if child in self.tables:
            raise DbnkitError(f"'{child}' has two tables. Remove one.")
        if len(parents) > _MAX_PARENTS:
            raise DbnkitError(f"'{child}' has more than {_MAX_PARENTS} parents. Give it fewer.")
        shape = table_shape(self.variables[child], [self.variables[name] for name in parents])
        self.cell_count += math.prod(shape)
        if self.cell_count > MAX_TABLE_CELLS:
            raise DbnkitError(f"The tables have more than the limit of {MAX_TABLE_CELLS:,} cells.")
        return shape

    def define(self, child: str, parents: Sequence[str], cells: Floats) -> None:
        totals = cells.sum(axis=-1)
        try:
            self.tables[child] = Table(cells, parents=parents, states=self.variables[child].labels)
        except DbnkitError:
            worst = np.unravel_index(np.abs(totals - 1).argmax(), totals.shape)
            given = f" given {self.row_name(parents, worst)}" if parents else ""
            raise DbnkitError(
                f"The probabilities of '{child}'{given} sum to {totals[worst]:.6g}, not 1. "
                "Correct them."
            ) from None

    def row_name(self, parents: Sequence[str], row: Sequence[int | np.intp]) -> str:
        labels = (self.variables[p].labels[at] for p, at in zip(parents, row, strict=True))
        return f"({', '.join(map(str, labels))})"

    def network(self) -> Network:
        if not self.variables:
            raise DbnkitError(
                "A network needs at least one variable. Check that the file is whole."
            )
        if bare := [name for name in self.variables if name not in self.tables]:
            raise DbnkitError(f"There is no table for {listing(bare)}. Give each variable one.")
        return Network({name: self.tables[name] for name in self.variables})


def probabilities(words: Sequence[str], count: int, child: str) -> Floats:
    """Exactly `count` probabilities."""
    if len(words) != count:
        raise DbnkitError(f"'{child}' needs {count:,} probabilities here, not {len(words):,}.")
    try:
        values = np.array(words, dtype=np.float64)
    except ValueError as error:
        raise DbnkitError(f"The probabilities of '{child}' must be numbers ({error}).") from None
    if (odd := ~((values >= 0) & (values < 1.01))).any():
        raise DbnkitError(f"'{child}' has the probability {values[odd][0]:g}, outside 0 to 1.")
    return values


def full_tables(network: Network, format_name: str) -> dict[str, Floats]:
    """Each variable's table, if the format can hold the network without changing its meaning."""
    network.require_parameters()
    tables = {}
    for name, distribution in network.distributions.items():
        if not network.variables[name].discrete:
            raise _cannot_hold(format_name, f"'{name}' is continuous")
        if any(node.lag for node in distribution.parents):
            raise _cannot_hold(format_name, f"'{name}' depends on an earlier step")
        if distribution.static or distribution.initial or name in network.final:
            raise _cannot_hold(format_name, f"'{name}' differs over the steps of a sequence")
        parents = network.parent_variables(distribution)
        tables[name] = tabulated(distribution, network.variables[name], parents)
        if not np.allclose(tables[name].sum(axis=-1), 1):
            raise _cannot_hold(format_name, f"the rows of '{name}' do not all sum to one")
    return tables


def _cannot_hold(format_name: str, reason: str) -> DbnkitError:
    return DbnkitError(
        f"{format_name} holds only ordinary networks of discrete tables, but {reason}. "
        "Save the network as .dbn or .toml."
    )
