"""A distribution for variables that have more states than it knows, or another order."""

from collections.abc import Mapping
from typing import TypeVar

import attrs
import numpy as np

from dbnkit.data.variable import Variable
from dbnkit.distributions.base import Discrete, Distribution
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.sparse import Listed
from dbnkit.distributions.switching import Switching
from dbnkit.distributions.table import Table
from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.runtime.errors import DbnkitError

Variables = Mapping[str, Variable]
Kind = TypeVar("Kind", bound=Listed)


def widened(each: Distribution, name: str, old: Variables, new: Variables) -> Distribution:
    """The new states of `name` get no probability. Those of the parents must never be met."""
    states = new[name].states or ()
    if isinstance(each, Switching):
        by = _listed(each.by, [_codes(old, new, node.name) for node in each.by.parents])
        branches = [widened(branch, name, old, new) for branch in each.branches]
        return attrs.evolve(each, branches=branches, by=by, states=states)
    if each.blank and isinstance(each, Discrete) and not isinstance(each, Listed):
        return attrs.evolve(each, states=old[name].states or states)
    members = [node.name for node in each.parents if old[node.name].discrete]
    if (each.blank and not each.unbound) or all(
        old[m].states == new[m].states for m in [*members, name]
    ):
        return attrs.evolve(each, states=states) if isinstance(each, Discrete) else each
    codes = [_codes(old, new, member) for member in members]
    sizes = [new[member].size for member in members]
    if isinstance(each, Listed):
        return attrs.evolve(_listed(each, [*codes, _codes(old, new, name)]), states=states)
    if isinstance(each, Table):
        cells = np.zeros((*each.cells.shape[:-1], len(states)))
        cells[..., _codes(old, new, name)] = each.cells
        return attrs.evolve(each, probabilities=_spread(cells, codes, sizes), states=states)
    if isinstance(each, Gaussian):
        arrays = {"mean": each.mean, "variance": each.variance, "weights": each.weights}
        spread = {key: _spread(a, codes, sizes) for key, a in arrays.items() if a is not None}
        return attrs.evolve(each, **spread)  # type: ignore[arg-type]
    raise DbnkitError(f"Give '{name}' and its parents the same states in every submodel.")


def _codes(old: Variables, new: Variables, name: str) -> Integers:
    """The new code of each old one."""
    position = new[name].codes
    return np.array([position[str(label)] for label in old[name].labels], dtype=np.int32)


def _listed(each: Kind, codes: list[Integers]) -> Kind:
    """With the first columns of its entries recoded. A rule in labels needs no change."""
    if each.entries is None:
        return each
    entries = each.entries.copy()
    for column, recoding in zip(entries.T, codes, strict=False):
        column[:] = recoding[column]
    return attrs.evolve(each, entries=entries, states=())


def _spread(array: Floats, codes: list[Integers], sizes: list[int]) -> Floats:
    """Each parent's axis in its new order; a new state copies the first old one."""
    for axis, (recoding, size) in enumerate(zip(codes, sizes, strict=True)):
        source = np.zeros(size, dtype=np.int64)
        source[recoding] = np.arange(len(recoding))
        array = array.take(source, axis=axis)
    return array
