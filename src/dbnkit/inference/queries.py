"""Questions that a network answers about data."""

import warnings
from collections.abc import Iterable

import attrs
import numpy as np

from dbnkit.data.conform import conform
from dbnkit.data.dataset import Dataset
from dbnkit.data.read import DataSource
from dbnkit.data.recode import check_finite
from dbnkit.data.variable import code_type
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.input import Input
from dbnkit.inference.engine import Answer, Engine, checked_names
from dbnkit.inference.forecast import carry_means, extended
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.errors import DbnkitError, DbnkitWarning, check_whole, listing
from dbnkit.runtime.limits import MAX_TABLE_CELLS
from dbnkit.runtime.workers import Workers


class Paths(dict[str, Array]):
    """The labels of each variable on the best paths.

    `codes` has their positions among the states, and `log_probs` each sequence's log probability
    together with its path. An impossible sequence has the label None and minus infinity.
    """

    def __init__(self, network: Network, answer: Answer) -> None:
        variables = network.variables
        self.codes = {name: each for name, each in answer.values.items() if each.ndim == 1}
        self.log_probs = answer.log_probs
        labels = {name: variables[name].decode(codes) for name, codes in self.codes.items()}
        super().__init__(answer.values | labels)


def log_likelihood(
    network: Network,
    data: DataSource,
    *,
    beam: float | None = None,
    scale: float = 1.0,
    workers: Workers = None,
) -> float:
    """The log probability of the data, with all that is hidden or missing summed out.

    With a `beam`, states more than so many nats below the best are dropped at each step. `scale`
    multiplies the log-likelihood of the observations given the hidden state.
    """
    logs = sequence_log_likelihoods(network, data, beam=beam, scale=scale, workers=workers)
    return float(logs.sum())


def sequence_log_likelihoods(
    network: Network,
    data: DataSource,
    *,
    beam: float | None = None,
    scale: float = 1.0,
    workers: Workers = None,
) -> Floats:
    """The log probability of each sequence."""
    engine = Engine(network, conformed(network, data), beam=beam, scale=scale)
    logs = engine.log_likelihoods(network, workers)
    _name_impossible(engine.data, logs, beam)
    return logs


def step_log_probs(
    network: Network,
    data: DataSource,
    *,
    beam: float | None = None,
    scale: float = 1.0,
    workers: Workers = None,
) -> Floats:
    """The log probability of each step given the earlier ones; they add up to the likelihood.

    Static variables count at a sequence's first step, and the final weights at its last.
    """
    engine = Engine(network, conformed(network, data), beam=beam, scale=scale)
    logs = engine.step_log_probs(network, workers)
    _name_impossible(engine.data, logs, beam)
    return logs


def filter(
    network: Network,
    data: DataSource,
    variables: Iterable[str] | None = None,
    *,
    beam: float | None = None,
    scale: float = 1.0,
    workers: Workers = None,
) -> dict[str, Array]:
    """Each variable's distribution at each step, given that step and the earlier ones only.

    An array is `(steps, states)`, or the mean `(steps, dimensions)` of a continuous variable. The
    default `variables` are those with hidden or missing values.
    """
    engine = Engine(network, conformed(network, data), variables=variables, beam=beam, scale=scale)
    return _checked(network, engine, engine.filter(network, workers), beam).values


def smooth(
    network: Network,
    data: DataSource,
    variables: Iterable[str] | None = None,
    *,
    beam: float | None = None,
    scale: float = 1.0,
    workers: Workers = None,
) -> dict[str, Array]:
    """Each variable's distribution at each step, given its whole sequence.

    The arrays are those of `filter`, except that a static variable has a row for each sequence.
    """
    engine = Engine(network, conformed(network, data), variables=variables, beam=beam, scale=scale)
    return _checked(network, engine, engine.smooth(network, workers), beam).values


def viterbi(
    network: Network,
    data: DataSource,
    variables: Iterable[str] | None = None,
    *,
    summed: Iterable[str] | None = None,
    beam: float | None = None,
    max_active: int | None = None,
    scale: float = 1.0,
    workers: Workers = None,
) -> Paths:
    """The likeliest joint values of the `variables`, by default all that are unknown, as labels.

    The others, such as a mixture's component, are summed out, except that those on which other
    steps depend are maximised too. `summed` instead lists just what to sum out. `max_active` caps
    the states that a beam keeps.
    """
    engine = Engine(
        network,
        conformed(network, data),
        variables=variables,
        summed=summed,
        beam=beam,
        max_active=max_active,
        scale=scale,
    )
    return Paths(network, _checked(network, engine, engine.viterbi(network, workers), beam))


def forecast(
    network: Network,
    data: DataSource,
    variables: Iterable[str] | None = None,
    *,
    steps: int = 1,
    beam: float | None = None,
    workers: Workers = None,
) -> dict[str, Array]:
    """Each variable's distribution at each of the next `steps` steps after each sequence.

    The arrays are as `filter` gives them, with `steps` rows for each sequence in turn. The default
    `variables` are all the temporal ones.
    """
    dataset = conformed(network, data)
    if (
        not isinstance(steps, int | np.integer)
        or not 0 < steps <= MAX_TABLE_CELLS // dataset.sequence_count
    ):
        raise DbnkitError(f"Cannot forecast {steps!r} steps. Give a modest whole number, from 1.")
    temporal = [name for name, each in network.variables.items() if not each.static]
    wanted = temporal if variables is None else checked_names(network, variables)
    if inputs := [name for name in temporal if isinstance(network[name], Input)]:
        raise DbnkitError(
            f"A forecast needs the future of the input {listing(inputs)}. Add steps that hold it, "
            "with their other cells empty, and use `filter`."
        )
    longer = extended(network, dataset, steps)
    future = (longer.offsets[1:, None] - np.arange(steps, 0, -1)).ravel()
    vectors = [name for name, each in network.variables.items() if not each.discrete]
    vectors = vectors if set(vectors) & set(wanted) else []
    engine = Engine(network, longer, variables=[*wanted, *vectors], beam=beam)
    found, log_probs = engine.filter(network, workers)
    modelled = [name for name in vectors if not isinstance(network[name], Input)]
    carry_means(network, longer, {name: found[name] for name in modelled}, future)
    answer = Answer({name: found[name][future] for name in wanted}, log_probs)
    return _checked(network, engine, answer, beam).values


def complete(
    network: Network,
    data: DataSource,
    *,
    seed: int = 0,
    beam: float | None = None,
    workers: Workers = None,
) -> Dataset:
    """The data with its hidden and missing discrete cells drawn jointly from their posterior."""
    check_whole(seed=seed)
    return complete_part(network, data, 0, seed, beam, workers)


def complete_part(
    network: Network,
    data: DataSource,
    first_step: int,
    seed: int,
    beam: float | None,
    workers: Workers,
) -> Dataset:
    """A shard that begins at `first_step` of the whole gets the values that it would get there."""
    dataset = conformed(network, data)
    discrete = [name for name, each in network.variables.items() if each.discrete]
    engine = Engine(network, dataset, variables=discrete, beam=beam, first_step=first_step)
    answer = engine.draw(network, seed, workers)
    _name_impossible(dataset, answer.log_probs, beam)
    for name, codes in answer.values.items():
        variable, given = network.variables[name], dataset.columns.get(name)
        codes = codes if given is None else np.where(codes < 0, given, codes)
        dataset = dataset.with_column(variable, codes.astype(code_type(variable.size)))
    return attrs.evolve(dataset, soft={})


def conformed(network: Network, data: DataSource) -> Dataset:
    """The data in the network's terms. A table is read as the network's training data was."""
    if not isinstance(network, Network):
        raise DbnkitError(f"A network is needed, not {network!r}. Open a file with dbnkit.load.")
    network.require_parameters()
    if isinstance(data, Dataset) and not data.variables and not data.soft:
        return data
    return conform(data, network.variables, network.table_layout, unscanned=_only_scored(network))


def _only_scored(network: Network) -> set[str]:
    """The variables whose values only diagonal Gaussians read, and nothing is computed from.

    Looking for an infinite one would take a tenth of a query. It has no density, so that can wait
    until a sequence proves impossible.
    """
    names = set(network.distributions)
    for name in network:
        for distribution, _, _ in network[name].stages():
            names -= {node.name for node in distribution.parents}
            if not all(isinstance(leaf, Gaussian) and leaf.plain for leaf in distribution.leaves()):
                names.discard(name)
    return names


def _checked(network: Network, engine: Engine, answer: Answer, beam: float | None) -> Answer:
    _name_impossible(engine.data, answer.log_probs, beam)
    vectors = (name for name in answer.values if not network.variables[name].discrete)
    if vague := [name for name in vectors if np.isnan(answer.values[name]).any()]:
        warnings.warn(
            f"Some means of {listing(vague)} are NaN. There is no exact answer where a "
            "continuous parent is itself unknown or the sequence impossible, nor in filtering a "
            "static variable with an unknown parent: smooth that one instead.",
            DbnkitWarning,
            stacklevel=3,
        )
    return answer


def _name_impossible(data: Dataset, logs: Floats, beam: float | None) -> None:
    """Warn of the sequences whose log probability, or that of a step, is minus infinity."""
    if logs.min() > -np.inf:
        return
    for name, column in data.columns.items():
        check_finite(name, column)
    by_sequence = logs if len(logs) == data.sequence_count else logs[data.offsets[1:] - 1]
    dead = np.flatnonzero(np.isneginf(by_sequence)).tolist()
    unit = "row" if data.layout.shape == "rows" else "sequence"
    counting = ", counting from 0" if data.sequence_names is None else ""
    advice = "" if beam is None else " They may only have fallen out of the beam: widen it."
    warnings.warn(
        f"The network cannot produce {len(dead):,} of the {unit}s of {data.source} "
        f"({listing(map(data.sequence_name, dead))}{counting}), which score minus "
        f"infinity.{advice}",
        DbnkitWarning,
        stacklevel=3,
    )
