"""Values for each combination of some parents: nested lists by position, or tables by label."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from dbnkit.data.variable import Label
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.errors import DbnkitError, counted, listing, unknown_name
from dbnkit.runtime.limits import MAX_STATES

OTHERS = "*"

Key = tuple[str, ...]


@attrs.frozen
class Axis:
    """A discrete variable's labels as the file lists them; none if the data is to tell."""

    name: str
    written: tuple[Label, ...]
    reserved: tuple[Label, ...] = ()
    """Labels that come first whether listed or not, and that need no rows."""

    @property
    def labels(self) -> tuple[Label, ...]:
        others = tuple(label for label in self.written if label not in self.reserved)
        return self.reserved + others if self.written else ()

    def codes(self) -> dict[str, int]:
        return {str(label): code for code, label in enumerate(self.labels)}

    def entries(self, spec: Any, where: str, known: dict[str, int]) -> list[tuple[str, Any]]:
        """Each label with its part of `spec`. Of two parts for one label, the later counts."""
        wildcard = isinstance(spec, dict) and OTHERS in spec and OTHERS not in known
        if not known and (wildcard or not isinstance(spec, dict)):
            raise DbnkitError(f"{where} needs the states of '{self.name}'. List them.")
        if isinstance(spec, list):
            if len(spec) != len(self.written):
                raise DbnkitError(
                    f"{where} lists {len(spec)}, but '{self.name}' has "
                    f"{counted(len(self.written), 'state')}. Give one for each."
                )
            return list(zip(map(str, self.written), spec, strict=True))
        if not isinstance(spec, dict):
            raise DbnkitError(
                f"{where} must be a list or a table over the states of '{self.name}'."
            )
        named = [(key, part) for key, part in spec.items() if not (wildcard and key == OTHERS)]
        for key, _ in named:
            if known and key not in known:
                raise unknown_name("state", key, known, f"'{self.name}', at {where}")
        everyone = map(str, self.written) if wildcard else ()
        return [*((label, spec[OTHERS]) for label in everyone), *named]


def rows(spec: Any, axes: Sequence[Axis], where: str) -> dict[Key, Any]:
    """What `spec` says for each combination of the axes' labels that it covers."""
    found: dict[Key, Any] = {(): spec}
    for axis in axes:
        known, deeper = axis.codes(), dict[Key, Any]()
        for key, part in found.items():
            for label, inner in axis.entries(part, ".".join((where, *key)), known):
                longer = (*key, label)
                deeper[longer] = _merged(deeper.get(longer), inner, len(axes) - len(longer))
            if len(deeper) > MAX_STATES // 10:
                raise DbnkitError(f"{where} has over {MAX_STATES // 10:,} rows. Use a .dbn file.")
        found = deeper
    return found


def _merged(general: Any, special: Any, depth: int) -> Any:
    """`special`, with what it leaves out taken from `general`."""
    if not (depth and isinstance(general, dict) and isinstance(special, dict)):
        return special
    merged = {key: _merged(general.get(key), part, depth - 1) for key, part in special.items()}
    return merged if OTHERS in special else general | merged


def dense(found: dict[Key, Floats], axes: Sequence[Axis], where: str, spare: Floats) -> Floats:
    """The rows as one array. `spare` stands in for those of reserved labels."""
    array = np.full((*(len(axis.labels) for axis in axes), *spare.shape), np.nan)
    codes = [axis.codes() for axis in axes]
    for number, axis in enumerate(axes):
        np.moveaxis(array, number, 0)[: len(axis.reserved)] = spare
    for key, row in found.items():
        if row.shape != spare.shape:
            raise DbnkitError(f"{'.'.join((where, *key))} must have the shape {spare.shape}.")
        array[tuple(known[label] for known, label in zip(codes, key, strict=True))] = row
    if np.isnan(array).any():
        cell = np.unravel_index(np.isnan(array).argmax(), array.shape)
        lacking = (
            f"{axis.name}={axis.labels[code]}" for axis, code in zip(axes, cell, strict=False)
        )
        raise DbnkitError(
            f'{where} has no row for {listing(lacking)}. Add it, or a row "{OTHERS}".'
        )
    return array


def numbers(spec: Any, where: str) -> Floats:
    """A number, or a list of them, or of such lists."""
    try:
        array = np.array(spec, dtype=np.float64)
        if np.isfinite(array).all() and np.array(spec).dtype.kind in "if":
            return array
    except (TypeError, ValueError, OverflowError):
        pass
    raise DbnkitError(f"{where} must hold finite numbers without quotes, in rows of one length.")


def weights(spec: Any, axis: Axis, where: str, known: dict[str, int]) -> dict[str, float]:
    """A number for some of the axis's labels."""
    entries = dict(axis.entries(spec, where, known))
    values = numbers(list(entries.values()), where)
    if values.ndim != 1 or (values < 0).any():
        raise DbnkitError(
            f"{where} needs one number, zero or more, for each state of '{axis.name}'."
        )
    return dict(zip(entries, values.tolist(), strict=True))


def vector(row: dict[str, float], known: dict[str, int]) -> Floats:
    array = np.zeros(len(known))
    array[[known[label] for label in row]] = list(row.values())
    return array


def innermost(spec: Any, depth: int) -> Iterator[Any]:
    """The parts of `spec` that lie `depth` levels down."""
    if not depth:
        yield spec
    elif isinstance(spec, dict | list):
        for part in spec.values() if isinstance(spec, dict) else spec:
            yield from innermost(part, depth - 1)


def nested(items: Iterable[tuple[Sequence[Label], Any]]) -> Any:
    """Tables within tables, from values with their labels."""
    root: dict[str, Any] = {}
    for labels, value in items:
        if not labels:
            return value
        table = root
        for label in labels[:-1]:
            table = table.setdefault(str(label), {})
        table[str(labels[-1])] = value
    return root
