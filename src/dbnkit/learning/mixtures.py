"""Growing a mixture of Gaussians by splitting its heaviest components."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from dbnkit.data.variable import Label
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.table import Table
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Floats, Integers
from dbnkit.runtime.errors import DbnkitError
from dbnkit.structure.node import Node

# How far each half moves from the mean, in standard deviations.
SPREAD = 0.2


def split_mixture(
    network: Network, component: str = "component", count: ArrayLike | None = None, *, seed: int = 0
) -> Network:
    """The network with more states of `component`, ready to be fitted again.

    `count` is how many components to have: one number, or one for each row of the component's
    table. By default they double. The heaviest split first, and a weight of zero marks a
    component that a row does not use.
    """
    network.require_parameters()
    table, children = _mixture(network, component)
    old = table.cells.reshape(-1, table.cells.shape[-1])
    live = np.count_nonzero(old, axis=1)
    try:
        rows = table.cells.shape[:-1]
        wanted = 2 * live if count is None else np.broadcast_to(count, rows).ravel().astype(int)
    except ValueError:
        raise DbnkitError(f"Give one count of components, or an array of shape {rows}.") from None
    size = max(int(wanted.max()), old.shape[1])
    weights = np.pad(old, ((0, 0), (0, size - old.shape[1])))
    splits = []
    for done in range(int((wanted - live).max())):
        growing = np.flatnonzero(live + done < wanted)
        heaviest, spare = weights[growing].argmax(axis=1), weights[growing].argmin(axis=1)
        weights[growing, heaviest] /= 2
        weights[growing, spare] = weights[growing, heaviest]
        splits.append((growing, heaviest, spare))
    rng = np.random.default_rng(seed)
    grown = attrs.evolve(
        table, probabilities=weights.reshape(*rows, size), states=_more_states(table.states, size)
    )
    changed = {
        name: _split(network, child, [*table.parents, Node(component)], size, splits, rng)
        for name, child in children.items()
    }
    return network.with_distributions({component: grown, **changed})


def _mixture(network: Network, component: str) -> tuple[Table, dict[str, Gaussian]]:
    table = network[component]
    children = {
        name: each
        for name, each in network.distributions.items()
        if any(n.name == component for stage in each.stages() for n in stage.distribution.parents)
    }
    gaussians = {
        name: each
        for name, each in children.items()
        if isinstance(each, Gaussian)
        and each.initial is None
        and {*table.parents, Node(component)} <= set(each.parents)
    }
    if not isinstance(table, Table) or table.initial or not children or gaussians != children:
        raise DbnkitError(
            f"'{component}' is not the component of a mixture: it needs a table, and children that "
            "are Gaussians with all of its parents among theirs, none with an `initial`."
        )
    return table, gaussians


def _more_states(states: tuple[Label, ...], size: int) -> tuple[Label, ...]:
    taken = set(map(str, states))
    return (*states, *(n for n in range(2 * size) if str(n) not in taken))[:size]


def _split(
    network: Network,
    child: Gaussian,
    family: list[Node],
    size: int,
    splits: list[tuple[Integers, Integers, Integers]],
    rng: np.random.Generator,
) -> Gaussian:
    discrete = [node for node in child.parents if network.variables[node.name].discrete]
    axes, front = [discrete.index(node) for node in family], list(range(len(family)))
    rows = [child.shape[axis] for axis in axes[:-1]]

    def by_row(array: Floats) -> Floats:
        """With the table's row and the component as its first two axes, and room for more."""
        moved = np.moveaxis(array, axes, front)
        return moved.reshape(-1, *moved.shape[len(rows) :]).take(range(size), axis=1, mode="wrap")

    fields = {"mean": child.mean, "variance": child.variance, "weights": child.weights}
    arrays = {name: by_row(array) for name, array in fields.items() if array is not None}
    for growing, heaviest, spare in splits:
        for array in arrays.values():
            array[growing, spare] = array[growing, heaviest]
        variance = arrays["variance"][growing, heaviest]
        deviation = np.sqrt(np.diagonal(variance, axis1=-2, axis2=-1) if child.full else variance)
        step = SPREAD * deviation * rng.choice([-1, 1], deviation.shape)
        arrays["mean"][growing, heaviest] -= step
        arrays["mean"][growing, spare] += step
    restored: dict[str, Any] = {
        name: np.moveaxis(array.reshape(*rows, *array.shape[1:]), front, axes)
        for name, array in arrays.items()
    }
    return attrs.evolve(child, **restored)
