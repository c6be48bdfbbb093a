"""Automata in OpenFst's text form, whose arcs are labelled with submodels."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from dbnkit.data.textfile import read_text
from dbnkit.distributions.table import ROUNDING
from dbnkit.network.automaton import Automaton
from dbnkit.runtime.errors import DbnkitError, located
from dbnkit.runtime.files import PathLike
from dbnkit.runtime.limits import MAX_COMPILED_ARCS
from dbnkit.runtime.progress import tell

EPSILON = ("0", "<eps>")
# The most states that one state may reach by epsilons alone: their weights need a linear solve.
MAX_CLOSURE = 2_000

Line = tuple[str, list[str]]
"""Where a line is, and its fields."""
Weights = dict[str, float]


class Fst(NamedTuple):
    start: str
    arcs: dict[str, dict[tuple[str, str], float]]
    """By source: the weight of each label and target."""
    epsilons: dict[str, Weights]
    final: Weights


def read_fst(
    path: PathLike, *, symbols: PathLike | None = None, acceptor: bool | None = None
) -> Automaton:
    """The automaton of an OpenFst text file. Each path keeps its weight, normalised or not.

    `symbols` is the table that names numbered labels. A transducer's input labels count.
    `acceptor` says whether the fourth of four fields is a cost, where the file leaves that open.
    """
    lines = _lines(path)
    if not lines:
        raise DbnkitError(f"{path} is empty. Write an arc on each line: source, target, label.")
    names = None if symbols is None else _symbols(symbols)
    fst = _parsed(lines, _is_acceptor(lines) if acceptor is None else acceptor, names)
    _tell_if_unnormalised(fst, path)
    with located(path):
        return _automaton(fst)


def _lines(path: PathLike) -> list[Line]:
    numbered = enumerate(read_text(path).split("\n"), start=1)
    return [(f"{path}, line {n}", fields) for n, line in numbered if (fields := line.split())]


def _symbols(path: PathLike) -> dict[str, str]:
    names = {}
    for where, fields in _lines(path):
        if len(fields) != 2 or not fields[1].isdecimal():
            raise DbnkitError(f"{where}: write a symbol and then its number.")
        names[fields[1]] = names[fields[0]] = EPSILON[0] if fields[1] == "0" else fields[0]
    return names


def _is_acceptor(lines: list[Line]) -> bool:
    widths = {len(fields) for _, fields in lines}
    fourfold = [(where, fields) for where, fields in lines if len(fields) == 4]
    if 3 in widths or 5 in widths or not fourfold:
        return 3 in widths
    if any(math.isnan(_number(fields[3])) for _, fields in fourfold):
        return False
    if all(fields[2].isdecimal() and fields[3].isdecimal() for _, fields in fourfold):
        raise DbnkitError(
            f"{fourfold[0][0]}: the fourth field could be a cost or an output label. "
            "Set `acceptor` to true for a cost, or to false."
        )
    return True


def _number(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        return math.nan


def _parsed(lines: list[Line], acceptor: bool, names: dict[str, str] | None) -> Fst:
    fst = Fst(_state(*lines[0], 0), defaultdict(dict), defaultdict(dict), {})
    width = 3 if acceptor else 4
    for where, fields in lines:
        source = _state(where, fields, 0)
        if len(fields) <= 2:
            fst.final[source] = _weight(where, fields[1:])
            continue
        if len(fields) not in (width, width + 1):
            kind = "an acceptor" if acceptor else "a transducer"
            raise DbnkitError(f"{where}: an arc of {kind} has {width} fields, and perhaps a cost.")
        target, label, weight = _state(where, fields, 1), fields[2], _weight(where, fields[width:])
        if names is not None and label not in EPSILON:
            if label not in names:
                raise DbnkitError(f"{where}: the symbol table lacks the label '{label}'.")
            label = names[label]
        if weight and label in EPSILON:
            fst.epsilons[source][target] = fst.epsilons[source].get(target, 0) + weight
        elif weight:
            fst.arcs[source][label, target] = fst.arcs[source].get((label, target), 0) + weight
    return fst


def _state(where: str, fields: list[str], index: int) -> str:
    if not fields[index].isdecimal():
        raise DbnkitError(f"{where}: a state is a whole number, not '{fields[index]}'.")
    return fields[index].lstrip("0") or "0"


def _weight(where: str, fields: list[str]) -> float:
    cost = _number(fields[0]) if fields else 0.0
    if not cost > -600:
        raise DbnkitError(f"{where}: '{fields[0]}' is not a cost, the negative log of a weight.")
    return math.exp(-cost)


def _tell_if_unnormalised(fst: Fst, path: PathLike) -> None:
    for state in [*fst.arcs, *fst.epsilons]:
        total = sum(fst.arcs[state].values()) + sum(fst.epsilons[state].values())
        if abs(total + fst.final.get(state, 0) - 1) > ROUNDING:
            tell(f"The weights in {path} do not sum to one. They are used as they stand.")
            return


def _closure(fst: Fst, state: str) -> Weights:
    """The summed weight of all epsilon paths from `state` to each state, itself included."""
    reached, code = [state], {state: 0}
    for source in reached:
        for target in fst.epsilons[source]:
            if code.setdefault(target, len(reached)) == len(reached):
                reached.append(target)
        if len(reached) > MAX_CLOSURE:
            raise DbnkitError(
                f"State {state} reaches over {MAX_CLOSURE:,} others by epsilons. "
                "Remove them first, with fstrmepsilon."
            )
    system = np.eye(len(reached))
    for source in reached:
        for target, weight in fst.epsilons[source].items():
            system[code[target], code[source]] -= weight
    try:
        sums = np.linalg.solve(system, np.eye(1, len(reached))[0])
    except np.linalg.LinAlgError:
        sums = np.array([-1.0])
    if not (sums >= 0).all():
        raise DbnkitError(f"A cycle of epsilons from state {state} has no cost. Give it one.")
    return dict(zip(reached, sums.tolist(), strict=True))


def _automaton(fst: Fst) -> Automaton:
    """A state for each label and target of an arc, since here the states run the submodels."""
    rows: dict[str, Weights] = {}
    endings: Weights = {}
    places: dict[str, tuple[str, str]] = {}
    waiting = [fst.start]
    while waiting:
        if (state := waiting.pop()) in rows:
            continue
        rows[state], endings[state] = defaultdict(float), 0.0
        for via, share in _closure(fst, state).items():
            endings[state] += share * fst.final.get(via, 0)
            for (label, target), weight in fst.arcs[via].items():
                places[f"{label}:{target}"] = label, target
                rows[state][f"{label}:{target}"] += share * weight
                waiting.append(target)
    if sum(len(rows[target]) for _, target in places.values()) > MAX_COMPILED_ARCS:
        raise DbnkitError(f"Without epsilons it has over {MAX_COMPILED_ARCS:,} arcs. Simplify it.")
    return Automaton(
        {name: rows[target] for name, (_, target) in places.items()},
        start=rows[fst.start],
        final={name: endings[target] for name, (_, target) in places.items()},
        submodels={name: label for name, (label, _) in places.items()},
        normalised=False,
    )
