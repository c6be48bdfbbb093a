"""Drawing rows, sequences and sentences from a network."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from dbnkit.data.arrays import as_floats, column_from_array, offsets_from_lengths
from dbnkit.data.cases import Cases
from dbnkit.data.dataset import Dataset
from dbnkit.data.labels import match_labels
from dbnkit.data.layout import Layout
from dbnkit.data.variable import (
    MISSING,
    SENTENCE_END,
    START,
    WORD,
    Variable,
    code_type,
    empty_column,
)
from dbnkit.distributions.input import Input
from dbnkit.distributions.sparse import SparseTable
from dbnkit.network.conditioning import FEW_SEQUENCES, draw_conditioned, with_ancestors
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats, Integers, Mask
from dbnkit.runtime.errors import DbnkitError, counted, listing, unknown_name
from dbnkit.runtime.progress import tell
from dbnkit.structure.node import Node
from dbnkit.structure.structure import topological_order

DEFAULT_LENGTH = 100
# A sequence that runs this long without reaching its natural end is taken never to reach it.
MAX_NATURAL_LENGTH = 100_000
MAX_SAMPLED_STEPS = 1_000_000_000
LONG_SEQUENCE = 1_000
FEW_MOVES = 1_000_000

Columns = dict[str, Array]


def sample_dataset(
    network: Network,
    n: int,
    *,
    length: ArrayLike | None = None,
    given: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Dataset:
    """`n` rows, sequences or sentences, with every variable of the network.

    `length` is one length, or one for each sequence. Without it a sentence runs until `</s>`, and
    a network with `final` weights stops after each step with that weight as its probability.
    The draws are conditioned, exactly, on the `given` values and on `final`. A variable without
    parents may be given an array, with a value for each of its entries.
    """
    network.require_parameters()
    if not isinstance(n, int | np.integer) or not 0 < n <= MAX_SAMPLED_STEPS:
        raise DbnkitError(f"Sample from 1 to {MAX_SAMPLED_STEPS:,} sequences, not {n!r}.")
    rng = np.random.default_rng(seed)
    layout = _layout(network, length)
    endings = _endings(network, layout)
    lengths = _lengths(n, length, layout, natural=bool(endings))
    evidence = _evidence(network, given or {})
    columns = _fixed_columns(network, evidence, n, lengths, rng)
    order = topological_order(network.structure.parents)
    for name in order:
        if network[name].static and name not in columns:
            parents = [columns[node.name] for node in network[name].parents]
            columns[name] = _draw(network, name, 0, parents, n, rng)
    stepwise = _stepwise_variables(network, endings if lengths is None else {}, columns)
    lengths = _walk(network, stepwise, columns, endings, n, lengths, rng)
    variables = {name: network.variables[name] for name in columns}
    data = Dataset(variables, columns, offsets_from_lengths(lengths), layout=layout)
    for name in order:
        if name not in columns:
            data = _with_all_steps(network, name, data, rng)
    return data.select(network)


def _layout(network: Network, length: ArrayLike | None) -> Layout:
    layout = network.table_layout
    if length is not None and layout.shape == "rows":
        return attrs.evolve(layout, sequence="sequence")
    return layout


def _endings(network: Network, layout: Layout) -> Mapping[str, Floats]:
    """For each variable that can end a sequence, the chance of that in each state."""
    if layout.shape != "sentences":
        return network.final if layout.shape == "steps" else {}
    labels = network.variable(WORD).labels
    if SENTENCE_END not in labels:
        raise DbnkitError(f"No sentence can end: add '{SENTENCE_END}' to the states of '{WORD}'.")
    return {WORD: np.eye(1, len(labels), labels.index(SENTENCE_END))[0]}


def _lengths(n: int, length: ArrayLike | None, layout: Layout, natural: bool) -> Integers | None:
    if length is None:
        if natural:
            return None
        length = 1 if layout.shape == "rows" else DEFAULT_LENGTH
        if layout.shape == "steps":
            tell(f"No length was given, so each sequence has {DEFAULT_LENGTH} steps.")
    elif layout.shape == "sentences":
        raise DbnkitError(f"A sentence runs until '{SENTENCE_END}'. Leave out the length.")
    if np.ndim(length) and np.shape(length) != (n,):
        raise DbnkitError(f"Give one length, or one for each of the {n:,} sequences.")
    if as_floats(length, "The lengths").sum() * (1 if np.ndim(length) else n) > MAX_SAMPLED_STEPS:
        raise DbnkitError(f"That is more than the limit of {MAX_SAMPLED_STEPS:,} steps.")
    return np.diff(offsets_from_lengths(np.broadcast_to(length, n)))


def _evidence(network: Network, given: Mapping[str, Any]) -> Columns:
    """The given values as columns; one of a single entry stands for every entry."""
    if lacking := [
        name for name in network if isinstance(network[name], Input) and name not in given
    ]:
        raise DbnkitError(f"The network does not model {listing(lacking)}. Give its value.")
    return {name: _encoded(network.variable(name), values) for name, values in given.items()}


def _encoded(variable: Variable, values: Any) -> Array:
    if not variable.discrete:
        try:
            numbers = np.array(values, dtype=np.float64).reshape(-1, variable.dimensions)
        except (TypeError, ValueError):
            size = counted(variable.dimensions, "number")
            raise DbnkitError(f"Each value given for '{variable.name}' must be {size}.") from None
        return column_from_array(variable.name, numbers, None, static=variable.static)[1]
    labels = np.array(values, dtype=object).ravel()
    found = match_labels(labels, variable.labels)
    if None in found:
        stranger = str(labels[found.index(None)])
        raise unknown_name("state", stranger, variable.codes, f"'{variable.name}'")
    return np.array(found, dtype=code_type(variable.size))


def _fixed_columns(
    network: Network, evidence: Columns, n: int, lengths: Integers | None, rng: np.random.Generator
) -> Columns:
    """The given variables, and those that are drawn so as to agree with them."""
    columns, constrained = {}, []
    for name, values in evidence.items():
        distribution = network[name]
        if lengths is None and not distribution.static:
            raise DbnkitError(f"'{name}' changes from step to step, so giving it needs a length.")
        entries = n if lengths is None or distribution.static else int(lengths.sum())
        if len(values) not in (1, entries):
            raise DbnkitError(f"Give '{name}' one value, or {entries:,}, not {len(values):,}.")
        if distribution.parents or distribution.initial:
            constrained.append(name)
        elif np.isneginf(distribution.log_prob(values, [])).any():
            raise _impossible(network, {name: values}, None)
        columns[name] = np.repeat(values, entries // len(values), axis=0)
    if lengths is not None:
        constrained += [
            name for name in network if name in network.final or _weighted(network, name)
        ]
        constrained += _small_chains(network, evidence, lengths)
    if constrained:
        names = with_ancestors(network, constrained)
        sizes = np.ones(n, dtype=np.int64) if lengths is None else lengths
        columns |= _conditioned(network, names, evidence, sizes, rng)
    return columns


def _small_chains(network: Network, evidence: Columns, lengths: Integers) -> list[str]:
    """The stepwise variables, if the sequences are few and long and their joint states are few.

    NumPy then gains nothing by drawing for all sequences at once.
    """
    names = _stepwise_variables(network, {}, {})
    variables = [network.variables[name] for name in names]
    suits = (
        len(lengths) <= FEW_SEQUENCES
        and lengths.mean() >= LONG_SEQUENCE
        and all(each.discrete and not network[each.name].backs_off for each in variables)
        and all(len(evidence[name]) == 1 for name in names if name in evidence)
        and math.prod(each.size for each in variables) ** (network.structure.lags + 1) <= FEW_MOVES
    )
    return names if suits else []


def _weighted(network: Network, name: str) -> bool:
    leaves = (leaf for stage in network[name].stages() for leaf in stage.distribution.leaves())
    return any(isinstance(leaf, SparseTable) and not leaf.normalised for leaf in leaves)


def _conditioned(
    network: Network,
    names: list[str],
    evidence: Columns,
    lengths: Integers,
    rng: np.random.Generator,
) -> Columns:
    """Sequences of one length and the same given values are drawn together."""
    given = [name for name in names if name in evidence]
    for name in given:
        if not network.variables[name].discrete or (
            len(evidence[name]) > 1 and not network[name].static and lengths.max() > 1
        ):
            raise DbnkitError(
                f"Sampling cannot be conditioned on these values of '{name}'. "
                "Give a single state, or only variables that have no parents."
            )
    keys = np.column_stack([lengths, *(np.broadcast_to(evidence[g], len(lengths)) for g in given)])
    order = np.lexsort(keys.T)
    changes = np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1
    offsets = offsets_from_lengths(lengths)
    entries = {name: len(lengths) if network[name].static else offsets[-1] for name in names}
    columns = {name: empty_column(network.variables[name], entries[name]) for name in names}
    for sequences in np.split(order, changes):
        length, *codes = keys[sequences[0]].tolist()
        values = dict(zip(given, codes, strict=True))
        drawn = draw_conditioned(network, names, values, (len(sequences), length), rng)
        if drawn is None:
            raise _impossible(network, values, length if network.final else None)
        steps = offsets[sequences, None] + np.arange(length)
        for name in names:
            columns[name][sequences[:, None] if network[name].static else steps] = drawn[name]
    return columns


def _impossible(network: Network, codes: Mapping[str, Any], length: int | None) -> DbnkitError:
    facts = [
        f"{name}={'/'.join(map(str, network.variables[name].decode(np.unique(code))))}"
        for name, code in codes.items()
    ]
    facts += [f"a length of {length:,}"] if length else []
    return DbnkitError(
        f"The network cannot produce {' with '.join(facts) or 'these sequences'}: "
        "the probability is zero. Ask for something else."
    )


def _stepwise_variables(
    network: Network, endings: Mapping[str, Floats], fixed: Columns
) -> list[str]:
    """The variables on which later steps depend. The others are drawn for all steps at once."""
    needed = list(endings)
    for name, distribution in network.distributions.items():
        nodes = {node for stage in distribution.stages() for node in stage.distribution.parents}
        needed += sorted(node.name for node in nodes if node.lag)
        if nodes - set(distribution.parents):
            needed.append(name)
    return [name for name in with_ancestors(network, needed) if name not in fixed]


def _walk(
    network: Network,
    names: list[str],
    columns: Columns,
    endings: Mapping[str, Floats],
    n: int,
    lengths: Integers | None,
    rng: np.random.Generator,
) -> Integers:
    """Add the columns of `names`, drawn position by position. The result is the lengths."""
    if lengths is not None and not names:
        return lengths
    offsets = None if lengths is None else offsets_from_lengths(lengths)
    lags = network.structure.lags
    running, reached = np.arange(n), np.zeros(n, dtype=np.int64)
    drawn: dict[str, list[Array]] = {name: [] for name in names}
    recent: list[Columns] = []
    position = steps = 0

    def value(node: Node) -> Array:
        if network[node.name].static:
            return columns[node.name][running]
        if node.lag > position:
            return np.full(len(running), START, code_type(network.variables[node.name].size))
        if node.name in drawn:
            return recent[node.lag][node.name]
        assert offsets is not None
        return columns[node.name][offsets[running] + position - node.lag]

    while running.size:
        if position <= max(lags, 1):
            families = {name: network[name].at(position).parents for name in names}
            order = [name for name in topological_order(families) if name in drawn]
        recent = [{}, *recent[:lags]]
        for name in order:
            parents = [value(node) for node in families[name]]
            recent[0][name] = _draw(network, name, position, parents, len(running), rng)
            drawn[name].append(recent[0][name])
        steps += len(running)
        if lengths is not None:
            ends = lengths[running] == position + 1
        elif position >= MAX_NATURAL_LENGTH or steps > MAX_SAMPLED_STEPS:
            raise DbnkitError(
                f"After {position:,} steps, {counted(len(running), 'sequence')} had not ended. "
                f"Check that {listing(endings)} can reach an end."
            )
        else:
            ends = _natural_ends(endings, value, rng)
        position += 1
        if ends.any():
            reached[running[ends]] = position
            running = running[~ends]
            recent = [{name: each[~ends] for name, each in step.items()} for step in recent[:lags]]
    place = _places_by_position(reached)
    for name, parts in drawn.items():
        columns[name] = empty_column(network.variables[name], steps)
        columns[name][place] = np.concatenate(parts)
    return reached


def _natural_ends(
    endings: Mapping[str, Floats], value: Callable[[Node], Array], rng: np.random.Generator
) -> Mask:
    chance = np.prod([weights[value(Node(name))] for name, weights in endings.items()], axis=0)
    return np.asarray(rng.random(len(chance)) < chance)


def _places_by_position(lengths: Integers) -> Integers:
    """Where all first steps lie in a column, then all second steps, and so on."""
    positions = Dataset({}, {}, offsets_from_lengths(lengths)).positions
    # NumPy sorts 16-bit integers in linear time.
    return np.argsort(positions.astype(np.min_scalar_type(lengths.max())), kind="stable")


def _with_all_steps(
    network: Network, name: str, data: Dataset, rng: np.random.Generator
) -> Dataset:
    column = empty_column(network.variables[name], data.step_count)
    data = data.with_column(network.variables[name], column)
    for distribution, first, stop in network[name].stages():
        cases = Cases(data, name, distribution.parents, first, stop)
        if count := len(column[cases.where]):
            column[cases.where] = _draw(network, name, first, cases.parents, count, rng)
    return data


def _draw(
    network: Network,
    name: str,
    position: int,
    parents: Sequence[Array],
    count: int,
    rng: np.random.Generator,
) -> Array:
    distribution, variable = network.distributions[name].at(position), network.variables[name]
    values = distribution.sample(parents, count, rng)
    if (values.min() == MISSING) if variable.discrete else np.isnan(values).any():
        raise DbnkitError(
            f"Sampling met values of {listing(distribution.parents)} for which '{name}' has no "
            "distribution. Add the missing rows."
        )
    return values.astype(code_type(variable.size)) if variable.discrete else values
