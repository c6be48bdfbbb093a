"""Random networks and their data, simulated without dbnkit's own sampler."""

from typing import NamedTuple

import numpy as np

import dbnkit

LAGS = 2
STATES = 3
BURN_IN = 5


class Generated(NamedTuple):
    data: dbnkit.Dataset
    arcs: set


def generate(kind, seed, *, variables=20, static=3, sequences=300, missing=0.0):
    """`kind` is "discrete", "gaussian" or "mixed". The sequences have from 10 to 50 steps.

    A temporal variable depends on its own past and on up to two other nodes.
    """
    rng = np.random.default_rng(seed)
    names = [f"s{i}" for i in range(static)] + [f"x{i}" for i in range(variables - static)]
    discrete = _discrete(kind, variables)
    families = [_parents(child, static, discrete, rng) for child in range(variables)]
    draws = [
        _mechanism(discrete[child], [discrete[parent] for parent, _ in family], rng)
        for child, family in enumerate(families)
    ]
    lengths = rng.integers(10, 51, sequences)
    values = np.zeros((variables, BURN_IN + lengths.max(), sequences))
    for step in range(LAGS, values.shape[1]):
        for child in range(0 if step == LAGS else static, variables):
            parents = [values[parent, step - lag] for parent, lag in families[child]]
            values[child, step if child >= static else slice(None)] = draws[child](
                parents, sequences
            )
    inside = np.arange(lengths.max()) < lengths[:, None]
    columns = {}
    # In a shuffled order, so that a tie between directions is not settled by the true one.
    for child in rng.permutation(variables):
        column = values[child, BURN_IN:].T[inside] if child >= static else values[child, 0]
        column = column.astype(np.int64 if discrete[child] else np.float64)
        columns[names[child]] = np.ma.array(column, mask=rng.random(len(column)) < missing)
    constant = {name: columns.pop(name) for name in names[:static]}
    arcs = {
        (f"{names[parent]}[-{lag}]" if lag else names[parent], names[child])
        for child, family in enumerate(families)
        for parent, lag in family
    }
    return Generated(dbnkit.Dataset.from_arrays(columns, lengths, static=constant), arcs)


def generate_rows(kind, seed, *, variables, rows, most_parents=2):
    """Independent rows, in which each variable but the first has a parent, if one suits it."""
    rng, discrete = np.random.default_rng(seed), _discrete(kind, variables)
    columns, arcs = [], set()
    for child in range(variables):
        earlier = [parent for parent in range(child) if discrete[parent] or not discrete[child]]
        parents = rng.permutation(earlier)[: rng.integers(most_parents) + 1].tolist()
        draw = _mechanism(discrete[child], [discrete[parent] for parent in parents], rng)
        columns.append(draw([columns[parent] for parent in parents], rows))
        arcs |= {(f"v{parent}", f"v{child}") for parent in parents}
    arrays = {f"v{index}": columns[index] for index in rng.permutation(variables)}
    return Generated(dbnkit.Dataset.from_arrays(arrays, np.ones(rows, int)), arcs)


def recovery(found, true):
    """The share of the true arcs that were found, and of those found that are false."""
    return len(set(found) & true) / len(true), len(set(found) - true) / max(1, len(found))


def _discrete(kind, variables):
    return [kind == "discrete" or (kind == "mixed" and i % 2 == 0) for i in range(variables)]


def _parents(child, static, discrete, rng):
    if child < static:
        return []
    nodes = [(parent, 0) for parent in range(child)]
    nodes += [(parent, lag) for parent in range(static, len(discrete)) for lag in (1, 2)]
    nodes = [n for n in nodes if n[0] != child and (discrete[n[0]] or not discrete[child])]
    count = min(len(nodes), rng.integers(1, 3))
    others = [nodes[index] for index in rng.choice(len(nodes), count, replace=False)]
    return [(child, int(rng.choice([1, 1, 2]))), *others]


def _mechanism(is_discrete, parents_discrete, rng):
    """A function that draws the child, given its parents' values."""
    if is_discrete:
        table = rng.dirichlet(np.ones(STATES), (STATES,) * len(parents_discrete)).cumsum(axis=-1)

        def label(parents, count):
            rows = table[tuple(parent.astype(int) for parent in parents)]
            return (rng.random((count, 1)) > rows[..., :-1]).sum(axis=-1)

        return label
    # Weights that sum to less than one keep the process stable.
    effects = [
        rng.permutation(np.linspace(-0.6, 0.6, STATES))
        if discrete
        else rng.choice([-1, 1]) * rng.uniform(0.2, 0.33)
        for discrete in parents_discrete
    ]

    def number(parents, count):
        terms = zip(effects, parents, parents_discrete, strict=True)
        mean = sum(e[p.astype(int)] if discrete else e * p for e, p, discrete in terms)
        return mean + rng.normal(size=count)

    return number
