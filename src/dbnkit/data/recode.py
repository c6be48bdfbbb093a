"""Expressing a Dataset in given variables' states, checking all that a kernel will index with."""

from collections.abc import Container, Mapping
from itertools import repeat
from typing import Literal, TypeVar, get_args

import attrs
import numpy as np
import polars as pl

from dbnkit.data.columns import are_measurements, continuous_column, discrete_column
from dbnkit.data.dataset import Dataset
from dbnkit.data.labels import match_labels, recoded
from dbnkit.data.static import per_sequence
from dbnkit.data.variable import MISSING, UNKNOWN_CODE, UNSEEN, Variable, code_type
from dbnkit.data.vocabulary import is_open
from dbnkit.runtime.arrays import Array, Floats, greatest, least
from dbnkit.runtime.errors import DbnkitError, listing, unknown_name, warn
from dbnkit.runtime.progress import tell
from dbnkit.runtime.workers import Workers, at_home, parallel_map

Data = TypeVar("Data", bound=Dataset)
Policy = Literal["error", "missing", "back-off"]
_POLICIES = get_args(Policy)
Unseen = Policy | Mapping[str, Policy]
"""What becomes of a label that its variable lacks: for all, or by variable (else an error)."""

_PIECE = 2**20  # Numbers that are worth a thread's while to look through.


def recode(
    data: Data,
    variables: Mapping[str, Variable],
    unseen: Unseen = "error",
    workers: Workers = 1,
    unscanned: Container[str] = (),
) -> Data:
    """`data` with those of `variables` that it has in their terms, and the others as they are.

    For the `unscanned` variables, it is left to the caller to `check_finite`.
    """
    _check_sequences(data)
    found, columns, soft = dict(data.variables), dict(data.columns), dict(data.soft)
    for name, wanted in variables.items():
        policy = unseen if isinstance(unseen, str) else unseen.get(name, "error")
        if policy not in _POLICIES:
            raise unknown_name("policy for unseen values", policy, _POLICIES)
        if name in data.variables:
            variable, column = (
                _as_discrete(data, wanted, policy)
                if wanted.discrete
                else _as_continuous(data, wanted)
            )
            if not wanted.discrete and name not in unscanned:
                check_finite(name, column, workers)
            if variable.static != wanted.static:
                variable = attrs.evolve(variable, static=wanted.static)
            found[name] = variable
            columns[name] = _with_staticness(data, wanted, column)
        if name in soft:
            soft[name] = _checked_evidence(data, found.get(name, wanted))
    offsets = np.ascontiguousarray(data.offsets, dtype=np.int64)
    return attrs.evolve(data, variables=found, columns=columns, offsets=offsets, soft=soft)


def _check_sequences(data: Dataset) -> None:
    offsets = np.asarray(data.offsets)
    if offsets.dtype.kind not in "iu" or offsets.ndim != 1 or len(offsets) < 2:
        raise DbnkitError(f"There are no sequences in {data.source}. Give at least one.")
    if offsets[0] != 0 or greatest(offsets[1:] <= offsets[:-1]):
        raise DbnkitError(f"The offsets of {data.source} must start at 0 and keep rising.")
    if data.groups is not None:
        moves = np.diff(data.groups, prepend=-1)
        if len(moves) != data.sequence_count or moves[0] != 1 or not np.isin(moves, (0, 1)).all():
            raise DbnkitError(
                f"The groups of {data.source} must number its sequences from 0, in order."
            )


def place_of(data: Dataset, entry: int, *, static: bool) -> str:
    """Where an entry of a column came from."""
    sequence = entry if static else int(np.searchsorted(data.offsets, entry, "right")) - 1
    step = int(data.offsets[entry]) if static else entry
    position = sequence if data.layout.shape == "sentences" else step
    return f"row {(position if data.rows is None else data.rows[position]) + 1:,} of {data.source}"


def _checked_codes(data: Dataset, variable: Variable) -> Array:
    codes = np.asarray(data.columns[variable.name])
    if (
        codes.ndim != 1
        or codes.dtype.kind not in "iu"
        or not UNSEEN <= least(codes) <= greatest(codes) < variable.size
    ):
        raise DbnkitError(
            f"The column of '{variable.name}' must hold codes from 0 to {variable.size - 1}, "
            f"or {MISSING} for a missing value. Dataset.from_arrays makes them from labels."
        )
    return np.ascontiguousarray(codes, dtype=code_type(variable.size))


def _checked_numbers(data: Dataset, variable: Variable) -> Array:
    values = np.asarray(data.columns[variable.name])
    if values.dtype.kind != "f" or values.shape[1:] != (variable.dimensions,):
        raise DbnkitError(
            f"The column of '{variable.name}' must hold floats, {variable.dimensions} per entry. "
            "Dataset.from_arrays makes such columns."
        )
    return np.ascontiguousarray(values, np.float32 if values.dtype == np.float32 else np.float64)


def check_finite(name: str, values: Array, workers: Workers = 1) -> None:
    pieces = np.array_split(values, values.size // _PIECE + 1)
    if any(parallel_map(_has_infinity, pieces, at_home(workers) if len(pieces) > 1 else 1)):
        raise DbnkitError(f"'{name}' has an infinite value. Use NaN for a missing one.")


def _has_infinity(values: Array) -> bool:
    return bool(np.isinf(values).any())


def _as_continuous(data: Dataset, wanted: Variable) -> tuple[Variable, Array]:
    given = data.variables[wanted.name]
    if given.discrete:
        labels = pl.Series(wanted.name, [*map(str, given.labels), None, None], pl.String)
        cells = labels.gather(_checked_codes(data, given))
        given, values = continuous_column(wanted.name, [cells], data.source)
    else:
        values = _checked_numbers(data, given)
    if wanted.dimensions not in (0, given.dimensions):
        raise DbnkitError(
            f"'{wanted.name}' has {wanted.dimensions} dimensions in the network, but "
            f"{given.dimensions} in {data.source}. Name its columns {wanted.name}.0 and so on."
        )
    return given, values


def _as_discrete(data: Dataset, wanted: Variable, policy: Policy) -> tuple[Variable, Array]:
    given = data.variables[wanted.name]
    if given.discrete:
        codes = _checked_codes(data, given)
    else:
        values = _checked_numbers(data, given)
        check_finite(wanted.name, values)
        if given.dimensions > 1:
            raise DbnkitError(
                f"'{wanted.name}' is discrete in the network, but a vector in {data.source}."
            )
        labelled, codes = discrete_column(pl.Series(wanted.name, values[:, 0]), data.source)
        given = attrs.evolve(labelled, static=given.static)
    if not wanted.states:
        if wanted.name not in data.layout.discrete and are_measurements(given.labels):
            raise DbnkitError(
                f"'{wanted.name}' is discrete in the network, but has {given.size:,} different "
                f"decimals in {data.source}. Bin its values, or give it a Gaussian."
            )
        wanted = given
    if given.states != wanted.states:
        return wanted, _matched(data, given, wanted, codes, policy)
    return wanted, _without_unseen(data, given, codes, policy)


def _matched(
    data: Dataset, given: Variable, wanted: Variable, codes: Array, policy: Policy
) -> Array:
    if is_open(wanted):
        found = map(wanted.codes.get, map(str, given.labels), repeat(UNKNOWN_CODE))
        return recoded(codes, np.fromiter(found, np.int32, given.size), wanted.size)
    matches = match_labels(given.labels, wanted.labels)
    column = recoded(codes, [UNSEEN if code is None else code for code in matches], wanted.size)
    if (None in matches) and (strange := (column == UNSEEN) & (codes >= 0)).any():
        entry = int(strange.argmax())
        fact = (
            f"'{given.name}' is '{given.labels[codes[entry]]}' in "
            f"{place_of(data, entry, static=given.static)}, which is none of its states "
            f"({listing(wanted.labels)})."
        )
        if policy == "error":
            raise DbnkitError(f"{fact} Correct or empty the cell, or declare that state too.")
        if policy == "back-off":
            tell(f"{fact} The model backs off from such values ({strange.sum():,}).")
        else:
            warn(f"{fact} Such values ({strange.sum():,}) count as missing.")
    return _without_unseen(data, given, column, policy)


def _without_unseen(data: Dataset, given: Variable, codes: Array, policy: Policy) -> Array:
    if policy == "back-off" or codes.min() > UNSEEN:
        return codes
    if policy == "error":
        place = place_of(data, int(codes.argmin()), static=given.static)
        raise DbnkitError(
            f"'{given.name}' has a value in {place} that is none of its states. "
            "Correct or empty the cell."
        )
    return np.maximum(codes, MISSING)


def _with_staticness(data: Dataset, wanted: Variable, column: Array) -> Array:
    if data.variables[wanted.name].static == wanted.static:
        return column
    if not wanted.static:
        return np.repeat(column, data.lengths, axis=0)
    values, change = per_sequence(column, data.offsets)
    if change is not None:
        raise DbnkitError(
            f"'{wanted.name}' is static in the network, but changes within a sequence: see "
            f"{place_of(data, change, static=False)}. Give each sequence one value."
        )
    return values


def _checked_evidence(data: Dataset, variable: Variable) -> Floats:
    evidence = np.ascontiguousarray(data.soft[variable.name], dtype=np.float64)
    unit, count = (
        ("sequence", data.sequence_count) if variable.static else ("step", data.step_count)
    )
    size = variable.size or (evidence.shape[-1] if evidence.ndim else 0)
    if evidence.shape != (count, size):
        raise DbnkitError(
            f"The soft evidence for '{variable.name}' has shape {evidence.shape}, but needs "
            f"{(count, size)}: a row for each {unit} and a column for each state."
        )
    if not (np.isfinite(evidence) & (evidence >= 0)).all():
        raise DbnkitError(
            f"The soft evidence for '{variable.name}' must be likelihoods: finite, and not "
            "negative. Give a row of ones where there is no evidence."
        )
    return evidence
