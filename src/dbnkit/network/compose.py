"""Submodels and an automaton as one ordinary network (Zweig and Russell, section 3)."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from dbnkit.data.variable import Label
from dbnkit.distributions.base import Distribution
from dbnkit.distributions.input import Input
from dbnkit.distributions.sparse import Deterministic, SparseTable
from dbnkit.distributions.table import Table
from dbnkit.network.automaton import Arcs, Automaton, chains, side_by_side
from dbnkit.network.merging import DONE, SUBMODEL, finished_code, lasting, merge
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError, listing

STAGE = "stage"
"""The variable whose states are the automaton's."""

Transcript = str | Sequence[str]
"""Submodels in order: a list of their names, or the names with spaces between."""
Automata = Automaton | Iterable[str] | Mapping[Label, Automaton | Transcript]


class Control(NamedTuple):
    arcs: Arcs
    states: tuple[Label, ...]
    labels: tuple[Label, ...]
    """The automata's labels, if each sequence has its own."""
    frozen: bool
    must_finish: bool
    linear: bool


def compose(
    submodels: Mapping[str, Network] | Network,
    automaton: Automata,
    *,
    by: str = "transcript",
    restart: Iterable[str] = (),
) -> Network:
    """One network in which `stage` walks the automaton and `submodel` names what is running.

    The automaton moves at every step; or, if submodels have a yes-or-no variable `done`, after
    each step at which that is yes. Variables carry over from one submodel into the next, except
    those to `restart`, which begin from their `initial` distribution.

    For an automaton per sequence, pass transcripts such as "heat hold cool", or a mapping from
    labels to transcripts or automata. The data's static column `by` then says which applies.
    In place of the submodels, pass a composed network to keep them as fitted.
    """
    if isinstance(submodels, Network):
        if restart:
            raise DbnkitError("A composed network already says what restarts. Leave that out.")
        body, layout = _body(submodels), submodels.layout
        names = submodels.variable(SUBMODEL).labels
    else:
        body = merge(submodels, [restart] if isinstance(restart, str) else list(restart))
        names = tuple(submodels)
        layout = next((each.layout for each in submodels.values() if each.layout), None)
    control = _control(automaton, {str(name): code for code, name in enumerate(names)})
    if taken := sorted(body.keys() & {STAGE, SUBMODEL, *[by] * bool(control.labels)}):
        raise DbnkitError(f"Composing adds a variable {listing(taken)}. Rename the submodels' own.")
    if control.linear and DONE not in body:
        stays = lasting()
        rows = np.tile(stays.cells, (len(names), 1))
        body[DONE] = Table(rows, parents=SUBMODEL, states=stays.states)
    finished = finished_code(body[DONE].variable(DONE)) if DONE in body else None
    final = {}
    if control.must_finish:
        final = {STAGE: control.arcs.final} | (
            {} if finished is None else {DONE: np.eye(2)[finished]}
        )
    distributions = {
        **({by: Input(states=control.labels, static=True)} if control.labels else {}),
        STAGE: _stage(control, by, finished),
        SUBMODEL: Deterministic(control.arcs.submodel, parents=STAGE, states=names),
    }
    return Network(distributions | body, final=final, layout=layout)


def _body(composite: Network) -> dict[str, Distribution]:
    """A composed network without its automaton."""
    if STAGE not in composite.variables or SUBMODEL not in composite.variables:
        raise DbnkitError("Pass submodels by name, or a network that `compose` made.")
    control = {STAGE, SUBMODEL, *(node.name for node in composite[STAGE].at(0).parents)}
    return {name: composite[name] for name in composite if name not in control}


def _control(automata: Automata, submodels: Mapping[str, int]) -> Control:
    if isinstance(automata, Automaton):
        arcs, ends = automata.arcs(submodels), automata.final is not None
        return Control(arcs, automata.states, (), automata.frozen, ends, linear=False)
    if not isinstance(automata, Mapping):
        texts = [automata] if isinstance(automata, str) else list(automata)
        if not all(isinstance(text, str) for text in texts):
            raise DbnkitError("Give each transcript as text, or a mapping from labels to lists.")
        automata = {text: text for text in texts}
    plans = [each.split() if isinstance(each, str) else each for each in automata.values()]
    if not plans or not all(plans):
        raise DbnkitError("Every transcript must name at least one submodel.")
    transcripts = [plan for plan in plans if not isinstance(plan, Automaton)]
    if len(transcripts) == len(plans):
        arcs = chains(transcripts, submodels)
    else:
        arcs = side_by_side(
            [
                p.arcs(submodels) if isinstance(p, Automaton) else chains([p], submodels)
                for p in plans
            ]
        )
    frozen = all(plan.frozen for plan in plans if isinstance(plan, Automaton))
    ends = any(not isinstance(plan, Automaton) or plan.final is not None for plan in plans)
    states = tuple(range(len(arcs.submodel)))
    return Control(arcs, states, tuple(automata), frozen, ends, linear=bool(transcripts))


def _stage(control: Control, by: str, finished: int | None) -> Distribution:
    arcs, own = control.arcs, [by] if control.labels else []
    starts = np.flatnonzero(arcs.start)
    initial = SparseTable(
        entries=np.column_stack([*[arcs.owner[starts]] * len(own), starts]),
        probabilities=arcs.start[starts],
        parents=own,
        states=control.states,
        normalised=False,
        frozen=control.frozen,
    )
    parents, entries, weights = (
        [f"{STAGE}[-1]"],
        np.column_stack([arcs.source, arcs.target]),
        arcs.weight,
    )
    if finished is not None:
        every = np.arange(len(control.states))
        stays = np.column_stack([every, np.full_like(every, 1 - finished), every])
        entries = np.vstack([np.insert(entries, 1, finished, axis=1), stays])
        parents, weights = [*parents, f"{DONE}[-1]"], np.append(weights, np.ones(len(every)))
    if not len(entries):
        raise DbnkitError("The automaton has no transition. Let its states follow themselves.")
    return attrs.evolve(
        initial, entries=entries, probabilities=weights, parents=parents, initial=initial
    )
