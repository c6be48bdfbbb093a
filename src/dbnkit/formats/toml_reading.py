"""Reading each kind of distribution from its section of a .toml network."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from dbnkit.data.variable import Label, Variable, as_states
from dbnkit.distributions.base import Distribution
from dbnkit.distributions.input import Input
from dbnkit.distributions.sparse import Deterministic, SparseTable
from dbnkit.distributions.switching import Switching
from dbnkit.distributions.table import ROUNDING, Table, table_shape
from dbnkit.distributions.undecided import Undecided
from dbnkit.formats.toml_rows import OTHERS, Axis, dense, innermost, numbers, rows, vector, weights
from dbnkit.formats.toml_section import Section
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.errors import DbnkitError, located, unknown_name
from dbnkit.structure.node import Node, as_nodes

Axes = Mapping[str, Axis | None]
"""Every variable's states; None for a continuous one."""

# The keys of each type. Without a `type`, the first one that has a key of the section is meant.
KEYS = {
    "switching": ("by", "branches"),
    "gaussian": ("mean", "variance", "weights", "full"),
    "deterministic": ("values",),
    "backoff": ("paths", "smoothing"),
    "table": ("probabilities",),
    "sparse": ("probabilities", "normalised"),
    "input": ("dimensions",),
}
COMMON_KEYS = ("type", "parents", "frozen", "tie")
VARIABLE_KEYS = ("states", "static", "initial", "final")


class Family(NamedTuple):
    """A section, with what is known from the rest of the file."""

    name: str
    section: Section
    axes: Axes
    common: dict[str, Any]

    @property
    def child(self) -> Axis:
        if (axis := self.axes[self.name]) is None:
            raise DbnkitError(f"'{self.name}' is continuous, so {self.section.where} must be too.")
        return axis

    def parents(self, nodes: tuple[Node, ...], continuous: bool = False) -> list[Axis]:
        found = []
        for node in nodes:
            if node.name not in self.axes:
                raise unknown_name("variable", node.name, self.axes, self.section.path("parents"))
            if (axis := self.axes[node.name]) is not None:
                found.append(axis)
            elif not continuous:
                raise DbnkitError(f"'{node.name}' is continuous, so '{self.name}' must be too.")
        return found


def kind_of(section: Section) -> str | None:
    kind = section.get("type", str)
    if kind is None:
        return next((kind for kind, keys in KEYS.items() if any(k in section for k in keys)), None)
    if kind.lower() not in KEYS:
        raise unknown_name("type", kind, KEYS, f"[{section.where}]")
    return str(kind.lower())


def declared_states(section: Section) -> tuple[Label, ...] | None:
    """The variable's states, listed or evident from its rows; None if it is continuous."""
    parts = [section, *_branches(section)]
    if "dimensions" in section or any(kind_of(part) == "gaussian" for part in parts):
        if "states" in section:
            raise DbnkitError(f"[{section.where}] is continuous, so it has no states. Remove them.")
        return None
    states = section.get("states", list, int)
    if states is None:
        states = list(dict.fromkeys(label for part in parts for label in _mentioned(part)))
    if isinstance(states, list) and not all(type(label) in (str, int) for label in states):
        raise DbnkitError(f"The states of [{section.where}] must be text or whole numbers.")
    with located(section.path("states")):
        return as_states(states)


def _mentioned(section: Section) -> Iterator[Any]:
    depth = len(section.names("parents"))
    if "values" in section:
        yield from (v for v in innermost(section.items["values"], depth) if type(v) in (str, int))
    for row in innermost(section.items.get("probabilities"), depth):
        if isinstance(row, dict | list):
            yield from range(len(row)) if isinstance(row, list) else (k for k in row if k != OTHERS)


def read_distribution(name: str, section: Section, axes: Axes) -> Distribution:
    static = section.get("static", bool, default=False)
    return _read(name, section, axes, VARIABLE_KEYS, None, static=static, frozen=False)


def _read(
    name: str, section: Section, axes: Axes, extra: tuple[str, ...], kind: str | None, **common: Any
) -> Distribution:
    """`kind` is the type to take if the section shows none."""
    kind = kind_of(section) or kind
    own = KEYS[kind] if kind else [key for keys in KEYS.values() for key in keys]
    section.allow(*COMMON_KEYS, *own, *extra)
    common["frozen"] = section.get("frozen", bool, default=common["frozen"])
    with located(section.path("parents")):
        common |= {"parents": as_nodes(section.names("parents")), "tie": section.get("tie", str)}
    if "initial" in section:
        usual = kind and ("gaussian" if axes[name] is None else "table")
        first = _initial_section(section, axes[name])
        common["initial"] = _read(name, first, axes, ("initial",), usual, frozen=common["frozen"])
    family = Family(name, section, axes, common)
    return _READERS[kind](family) if kind else Undecided(states=family.child.labels, **common)


def _initial_section(section: Section, axis: Axis | None) -> Section:
    """A state, or a row of probabilities, is short for a section that holds only that."""
    spec, where = section.get("initial", dict, list, str, int), section.path("initial")
    if isinstance(spec, str | int):
        return Section({"values": spec}, where)
    keys = {*COMMON_KEYS, *itertools.chain(*KEYS.values())}
    labelled = axis is not None and spec and isinstance(spec, dict) and not keys & spec.keys()
    if isinstance(spec, list) or (labelled and all(type(p) in (int, float) for p in spec.values())):
        return Section({"probabilities": spec}, where)
    return Section(spec, where)


def _probability_rows(family: Family, parents: list[Axis], normalised: bool) -> dict[Any, Any]:
    where, child = family.section.path("probabilities"), family.child
    known, found = child.codes(), {}
    for key, spec in rows(family.section.require("probabilities"), parents, where).items():
        place = ".".join((where, *key))
        found[key] = weights(spec, child, place, known)
        if normalised and abs((total := sum(found[key].values())) - 1) > ROUNDING:
            raise DbnkitError(f"{place} sums to {total:.6g}, not 1.")
    return found


def _table(family: Family) -> Distribution:
    child = family.child
    if "probabilities" not in family.section:
        own = family.section.get("states", list) if "when" in family.section else None
        return Table(states=child.labels if own is None else own, **family.common)
    parents = family.parents(family.common["parents"])
    _require_states(family, [*parents, child])
    table_shape(Variable(child.name, child.labels), [Variable(a.name, a.labels) for a in parents])
    known, where = child.codes(), family.section.path("probabilities")
    found = {
        key: vector(row, known) for key, row in _probability_rows(family, parents, True).items()
    }
    probabilities = dense(found, parents, where, np.full(len(known), 1 / len(known)))
    return Table(probabilities, states=child.labels, **family.common)


def _require_states(family: Family, axes: list[Axis]) -> None:
    if unknown := [axis.name for axis in axes if not axis.labels]:
        raise DbnkitError(
            f"[{family.section.where}] needs the states of '{unknown[0]}'. List them."
        )


def _sparse(family: Family) -> Distribution:
    normalised = family.section.get("normalised", bool, default=True)
    rule = _probability_rows(family, family.parents(family.common["parents"]), normalised)
    return SparseTable(rule, states=family.child.labels, normalised=normalised, **family.common)


def _deterministic(family: Family) -> Distribution:
    where = family.section.path("values")
    rule = rows(family.section.require("values"), family.parents(family.common["parents"]), where)
    with located(where):
        return Deterministic(rule, states=family.child.labels, **family.common)


def _gaussian(family: Family) -> Distribution:
    from dbnkit.distributions.gaussian import Gaussian

    section, full = family.section, family.section.get("full", bool, default=False)
    if not any(key in section for key in ("mean", "variance", "weights")):
        return Gaussian(full=full, **family.common)
    parents = family.parents(family.common["parents"], continuous=True)
    _require_states(family, parents)
    mean = _parameter(section, "mean", parents, np.atleast_1d)
    size = mean.shape[-1]

    def spread(row: Floats) -> Floats:
        row = row if row.ndim else np.full(size, row)
        return np.diag(row) if full and row.ndim == 1 else row

    variance = _parameter(section, "variance", parents, spread)
    slopes = (
        _parameter(section, "weights", parents, np.atleast_2d) if "weights" in section else None
    )
    with located(section.where):
        return Gaussian(mean, variance, weights=slopes, full=full, **family.common)


def _parameter(
    section: Section, key: str, parents: list[Axis], shape: Callable[[Floats], Floats]
) -> Floats:
    """An array with an axis for each parent. A lone number holds for all of their states."""
    spec, where = section.require(key), section.path(key)
    if not isinstance(spec, dict | list):
        spec = _for_all(spec, len(parents))
    found = {k: shape(numbers(row, where)) for k, row in rows(spec, parents, where).items()}
    if not found:
        raise DbnkitError(f"{where} is empty. Give it a row for each state of the parents.")
    return dense(found, parents, where, next(iter(found.values())))


def _for_all(spec: Any, depth: int) -> Any:
    return {OTHERS: _for_all(spec, depth - 1)} if depth else spec


def _input(family: Family) -> Distribution:
    if family.axes[family.name] is None:
        return Input(dimensions=family.section.get("dimensions", int), **family.common)
    return Input(states=family.child.labels, **family.common)


def _backoff(family: Family) -> Distribution:
    from dbnkit.distributions.backoff import Backoff

    section, paths = family.section, []
    for number, path in enumerate(section.get("paths", list, default=[])):
        items = path if isinstance(path, dict) else {"parents": path}
        part = Section(items, f"{section.path('paths')}[{number}]")
        part.allow("parents", "through")
        paths.append({"parents": part.names("parents"), "through": part.get("through", str)})
    named = as_nodes(node for path in paths for node in path["parents"])
    common: dict[str, Any] = family.common | {
        "parents": family.common["parents"] or tuple(dict.fromkeys(named))
    }
    smoothing = section.get("smoothing", str, default="kneser-ney")
    with located(section.where):
        return Backoff(paths=paths, smoothing=smoothing, states=family.child.labels, **common)


def _branches(section: Section) -> list[Section]:
    where, branches = section.path("branches"), section.get("branches", list, default=[])
    if not all(isinstance(branch, dict) for branch in branches):
        raise DbnkitError(f"Write each of {where} as a table, under [[{where}]].")
    return [Section(branch, f"{where}[{number}]") for number, branch in enumerate(branches)]


def _switching(family: Family) -> Distribution:
    section, axis = family.section, family.axes[family.name]
    section.require("by")
    common = dict(family.common)
    if common.pop("parents"):
        raise DbnkitError(f"[{section.where}] switches, so its parents belong in its branches.")
    by = as_nodes(section.names("by"))
    kind = "gaussian" if axis is None else "table"
    branches, rule = [], dict[tuple[str, ...], int]()
    for number, part in enumerate(_branches(section)):
        branches.append(
            _read(family.name, part, family.axes, ("when", "states"), kind, frozen=False)
        )
        for labels in _occasions(part, family.parents(by)):
            rule.setdefault(labels, number)
    with located(section.where):
        choice = Deterministic(rule, parents=by, states=max(len(branches), 1))
        return Switching(branches, choice, states=() if axis is None else axis.labels, **common)


def _occasions(branch: Section, by: list[Axis]) -> Iterator[tuple[str, ...]]:
    """The combinations of the switches' states that a branch's `when` names."""
    when = branch.require("when")
    cases = when if isinstance(when, list) else [when]
    if len(by) > 1 and not any(isinstance(case, list) for case in cases):
        cases = [cases]
    for case in cases:
        labels = case if isinstance(case, list) else [case]
        if len(labels) != len(by):
            raise DbnkitError(f"{branch.path('when')} needs a state for each variable of `by`.")
        spec: Any = None
        for label in reversed(labels):
            spec = {str(label): spec}
        yield from rows(spec, by, branch.path("when"))


_READERS: dict[str, Callable[[Family], Distribution]] = {
    "switching": _switching,
    "gaussian": _gaussian,
    "deterministic": _deterministic,
    "backoff": _backoff,
    "table": _table,
    "sparse": _sparse,
    "input": _input,
}
