"""The slow, obvious twin of the inference engine: it lists every completion of a sequence."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from dbnkit.data.dataset import Dataset
from dbnkit.data.variable import MISSING, START
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.sparse import Deterministic, SparseTable
from dbnkit.distributions.switching import Switching
from dbnkit.distributions.table import Table
from dbnkit.network.network import Network
from dbnkit.structure.node import Node


class Unrolled(NamedTuple):
    """Every completion of one sequence. `cells[name][step]` has a value for each of them."""

    network: Network
    cells: dict
    log_joint: np.ndarray

    @property
    def log_likelihood(self):
        return logsumexp(self.log_joint)

    @property
    def posterior(self):
        if self.log_likelihood == -np.inf:
            return np.zeros(len(self.log_joint))
        return np.exp(self.log_joint - self.log_likelihood)

    def marginals(self, name):
        """An array `(steps, states)`; a static variable has one row."""
        size = self.network.variable(name).size
        return np.array([np.bincount(each, self.posterior, size) for each in self.cells[name]])

    def log_prob_of(self, codes):
        """The log probability of the data together with these codes of some variables."""
        agrees = [each == np.array(self.cells[name]).T for name, each in codes.items()]
        agrees.append(np.ones((len(self.log_joint), 1), dtype=bool))
        return logsumexp(np.where(np.hstack(agrees).all(axis=1), self.log_joint, -np.inf))

    def statistics(self, name):
        """The expected statistics of each stage of a variable's distribution."""
        totals = []
        for distribution, first, stop in self.network[name].stages():
            totals.append(np.zeros(distribution.statistics_size))
            for step in range(len(self.cells[name]))[first:stop]:
                family = _family(self.network, self.cells, name, step)
                totals[-1] += distribution.statistics(*family, self.posterior).ravel()
        return totals


def unroll(network, data, sequence=0, *, steps=None, final=True):
    """The completions of a sequence of conformed data, or of its first `steps` steps."""
    start, length = data.offsets[sequence], steps or data.lengths[sequence]

    def entries(name):
        return [sequence] if network.variable(name).static else range(start, start + length)

    def choices(name, entry):
        variable, column = network.variable(name), data.columns.get(name)
        if not variable.discrete:
            return [np.full(variable.dimensions, np.nan) if column is None else column[entry]]
        hidden = column is None or column[entry] == MISSING
        return range(variable.size) if hidden else [column[entry]]

    options = {(name, at): np.array(choices(name, at)) for name in network for at in entries(name)}
    sizes = [len(each) for each in options.values()]
    picks, stride, count = {}, 1, int(np.prod(sizes))
    for (key, values), size in zip(options.items(), sizes, strict=True):
        picks[key], stride = values[np.arange(count) // stride % size], stride * size
    cells = {name: [picks[name, at] for at in entries(name)] for name in network}

    log_joint = np.zeros(count)
    with np.errstate(divide="ignore"):
        for name in network:
            for step, entry in enumerate(entries(name)):
                log_joint += network[name].at(step).log_prob(*_family(network, cells, name, step))
                if name in data.soft:
                    log_joint += np.log(data.soft[name][entry, cells[name][step]])
            if final and name in network.final:
                log_joint += np.log(network.final[name][cells[name][-1]])
    return Unrolled(network, cells, log_joint)


def _family(network, cells, name, step):
    def value(node):
        if network.variable(node.name).static:
            return cells[node.name][0]
        column = cells[node.name]
        return column[step - node.lag] if step >= node.lag else np.full(len(column[0]), START)

    return cells[name][step], [value(node) for node in network[name].at(step).parents]


def random_network(rng):
    """A small network with every kind of distribution, lags up to two, and final weights."""
    statics = [f"s{index}" for index in range(rng.integers(3))]
    temporal = [f"v{index}" for index in range(rng.integers(1, 5))]
    sizes = {name: int(rng.integers(2, 4)) for name in statics + temporal}
    distributions = {}

    def staged(make, present, past):
        distribution = None
        for lag in range(rng.integers(3) + 1 if past else 1):
            nodes = [Node(name, back) for name in past for back in range(1, lag + 1)]
            parents = _some(rng, [*map(Node, present), *nodes])
            if lag and all(node.lag < lag for node in parents):
                parents.append(Node(str(rng.choice(past)), lag))
            # A stage starts at its longest lag, so the first one needs no lagged parent.
            distribution = make(parents, initial=distribution)
        return distribution

    for index, name in enumerate(sizes):

        def make(parents, name=name, **common):
            return _discrete(rng, sizes, sizes[name], parents, static=name in statics, **common)

        distributions[name] = staged(make, list(sizes)[:index], temporal * (name in temporal))
    for name in ("x", "y")[: rng.integers(3)]:
        full, linear = rng.random(2) < 0.4

        def make(parents, name=name, full=full, linear=linear, **common):
            inputs = [Node("x")] * bool(linear and name == "y")
            return _gaussian(rng, sizes, parents, inputs, full, **common)

        distributions[name] = staged(make, list(sizes), temporal)
    ending = _some(rng, list(sizes), most=2) if rng.random() < 0.4 else []
    final = {name: rng.random(sizes[name]) * (rng.random(sizes[name]) < 0.8) for name in ending}
    return Network(distributions, final=final)


def random_hmm(rng):
    """A hidden `state` that emits a symbol, a mixture of Gaussians, or both."""
    sizes = {"state": int(rng.integers(2, 5)), "component": 2}
    state, kind = [Node("state")], rng.integers(3)
    start = _discrete(rng, sizes, sizes["state"], [])
    families = {"state": _discrete(rng, sizes, sizes["state"], [Node("state", 1)], initial=start)}
    if kind != 0:
        families["symbol"] = _discrete(rng, sizes, 3, state)
    if kind != 1:
        families["component"] = _discrete(rng, sizes, 2, state)
        families["x"] = _gaussian(rng, sizes, [*state, Node("component")], [], rng.random() < 0.3)
    final = rng.choice([0, 0.5, 2], sizes["state"]) + np.eye(sizes["state"])[0]
    return Network(families, final={"state": final} if rng.random() < 0.4 else {})


def random_data(rng, network, hidden=(), most=30_000):
    """Three short sequences with hidden variables, missing cells and soft evidence."""
    while True:
        lengths = rng.integers(1, 5, size=3)
        variables, columns, soft = {}, {}, {}
        for name, variable in network.variables.items():
            count = len(lengths) if variable.static else lengths.sum()
            gaps = 1 if name in hidden else rng.choice([0, 0.3, 1], p=[0.4, 0.3, 0.3])
            if variable.discrete:
                column = rng.integers(variable.size, size=count, dtype=np.int8)
                column[rng.random(count) < gaps] = MISSING
                if rng.random() < 0.2:
                    soft[name] = rng.random((count, variable.size))
            else:
                gaps *= not any(Node(name) in each.parents for each in _all_stages(network))
                column = rng.normal(size=(count, variable.dimensions))
                column[rng.random(column.shape) < gaps] = np.nan
            if gaps < 1:
                variables[name], columns[name] = variable, column
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        data = Dataset(variables, columns, offsets, soft=soft)
        if all(_completions(network, data, sequence) <= most for sequence in range(3)):
            return data


def _all_stages(network):
    return [stage.distribution for name in network for stage in network[name].stages()]


def _completions(network, data, sequence):
    one, count = data.take(np.array([sequence])), 1
    for name, variable in network.variables.items():
        if variable.discrete:
            absent = 1 if variable.static else one.step_count
            gaps = (one.columns[name] == MISSING).sum() if name in one.columns else absent
            count *= variable.size ** int(gaps)
    return count


def _some(rng, items, most=3):
    return [items[index] for index in rng.permutation(len(items))[: rng.integers(most + 1)]]


def _discrete(rng, sizes, size, parents, **common):
    shape = [sizes[node.name] for node in parents]
    table = rng.dirichlet(np.ones(size), shape)
    kind = rng.choice(["dense", "dense", "zeros", "sparse", "deterministic", "switching"])
    if kind in ("zeros", "sparse"):
        table[table < np.minimum(0.15, table.max(axis=-1, keepdims=True))] = 0
        table /= table.sum(axis=-1, keepdims=True)
    common |= {"states": size}
    if kind == "sparse":
        entries, probabilities = np.argwhere(table), table[table > 0]
        return SparseTable(entries=entries, probabilities=probabilities, parents=parents, **common)
    if kind == "deterministic" and parents:
        return Deterministic(table.argmax(axis=-1), parents=parents, **common)
    if kind == "switching" and parents:
        del common["states"]
        branches = [_discrete(rng, sizes, size, each) for each in (parents[1:], parents[2:])]
        return _switching(branches, parents[0], sizes, **common)
    return Table(table, parents=parents, **common)


def _gaussian(rng, sizes, parents, inputs, full, **common):
    if parents and rng.random() < 0.25:
        branches = [_gaussian(rng, sizes, each, inputs, full) for each in (parents[1:], [])]
        return _switching(branches, parents[0], sizes, **common)
    shape = (*(sizes[node.name] for node in parents), 2)
    roots = rng.normal(size=(*shape, 2))
    return Gaussian(
        rng.normal(size=shape),
        roots @ roots.swapaxes(-1, -2) + np.eye(2) if full else rng.uniform(0.5, 2, shape),
        weights=rng.normal(size=(*shape, 2)) if inputs else None,
        parents=[*inputs, *parents],
        **common,
    )


def _switching(branches, by, sizes, **common):
    mapping = dict(zip(range(sizes[by.name]), itertools.cycle(branches)))
    return Switching(mapping, by=[by], **common)
