"""Each variable of several submodels as one distribution, which switches on the submodel."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from dbnkit.data.variable import Label, Variable
from dbnkit.distributions.base import Distribution, chained
from dbnkit.distributions.input import Input
from dbnkit.distributions.sparse import Deterministic
from dbnkit.distributions.switching import Switching
from dbnkit.distributions.table import Table
from dbnkit.network.initial import with_initial_chain
from dbnkit.network.network import Network
from dbnkit.network.widening import widened
from dbnkit.runtime.errors import DbnkitError, listing, unknown_name
from dbnkit.structure.node import Node, longest_lag

SUBMODEL, DONE = "submodel", "done"
ABSENT = "-"
"""The state of a variable while a submodel that lacks it is running."""

Variables = Mapping[str, Variable]


def lasting() -> Table:
    """Whether a submodel is done, for one that does not say: a guess for fitting to improve."""
    return Table([0.9, 0.1], states=("no", "yes"))


def finished_code(done: Variable) -> int:
    answers = [str(label).lower() in ("yes", "true", "1") for label in done.states or ()]
    if sorted(answers) != [False, True]:
        raise DbnkitError(f"'{DONE}' needs two states: no and yes, false and true, or 0 and 1.")
    return answers.index(True)


def merge(submodels: Mapping[str, Network], restart: Sequence[str]) -> dict[str, Distribution]:
    submodels = _prepared(submodels)
    names = dict.fromkeys(name for network in submodels.values() for name in network)
    variables = {name: _joint_variable(name, submodels) for name in names}
    for name in restart:
        if name not in variables:
            raise unknown_name("variable", name, variables, "the submodels")
    merged = {}
    for name, variable in variables.items():
        holders = [network for network in submodels.values() if name in network.variables]
        if variable.static or isinstance(holders[0][name], Input):
            merged[name] = _common(name, holders, variables)
        else:
            merged[name] = _Merger(name, submodels, variables, name in restart).distribution()
    return merged


def _prepared(submodels: Mapping[str, Network]) -> dict[str, Network]:
    """The submodels with their initial chains; if one says when it is done, all do."""
    if not submodels or not all(isinstance(each, Network) for each in submodels.values()):
        raise DbnkitError("Give at least one submodel, each a Network under its name.")
    if ending := [label for label, network in submodels.items() if network.final]:
        raise DbnkitError(
            f"The submodel {listing(ending)} has `final` weights. Say when it may end with a "
            f"variable '{DONE}' instead."
        )
    added: dict[str, Distribution] = {}
    for network in submodels.values():
        if not added and (done := network.variables.get(DONE)):
            chances = lasting().cells if finished_code(done) else lasting().cells[::-1]
            added[DONE] = Table(chances, states=done.labels)
    return {
        label: network.with_distributions(
            added | {name: with_initial_chain(network[name]) for name in network}
        )
        for label, network in submodels.items()
    }


def _joint_variable(name: str, submodels: Mapping[str, Network]) -> Variable:
    own = [network.variables[name] for network in submodels.values() if name in network.variables]
    sizes = {each.dimensions for each in own} - {0}
    if len({(each.discrete, each.static) for each in own}) > 1 or len(sizes) > 1:
        raise DbnkitError(f"The submodels disagree on what kind of variable '{name}' is.")
    lacking = [label for label, network in submodels.items() if name not in network.variables]
    given = any(isinstance(each.distributions.get(name), Input) for each in submodels.values())
    states = {str(label): label for each in own for label in each.states or ()}
    if lacking and not (own[0].static or given):
        if not states:
            raise DbnkitError(
                f"The submodel {listing(lacking)} lacks '{name}'. Only a discrete variable whose "
                "states are listed may be left out: all must explain the same measurements."
            )
        states[ABSENT] = ABSENT
    if own[0].discrete:
        return attrs.evolve(own[0], states=tuple(states.values()))
    return attrs.evolve(own[0], dimensions=max(sizes, default=0))


def _common(name: str, holders: Sequence[Network], variables: Variables) -> Distribution:
    """The distribution of a variable that no submodel can change."""
    first, *others = (widened(each[name], name, each.variables, variables) for each in holders)
    for other in others:
        if not _equal(first, other):
            raise DbnkitError(
                f"'{name}' is static or an input, so it must be the same in every submodel."
            )
    return first


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, Distribution) and type(one) is type(other):
        fields = attrs.fields_dict(type(one))
        return all(_equal(getattr(one, name), getattr(other, name)) for name in fields)
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(_equal, one, other))
    return bool(np.array_equal(one, other))


@attrs.frozen
class _Merger:
    """Builds one variable's distribution. A branch is a stage of one submodel's distribution."""

    name: str
    submodels: Mapping[str, Network]
    variables: Variables
    restarts: bool

    def distribution(self) -> Distribution:
        firsts = {stage.first for each in self._own().values() for stage in each.stages()}
        plans = [self._plan(first) for first in sorted(firsts, reverse=True)]
        uses = Counter(key for _, rule in plans for key in dict.fromkeys(rule.values()))
        branches = {key: self._branch(*key, shared=count > 1) for key, count in uses.items()}
        states = self.variables[self.name].states or ()
        return chained(
            [
                Switching(
                    {labels: branches[key] for labels, key in rule.items()}, by, states=states
                )
                for by, rule in plans
            ]
        )

    def _own(self) -> dict[str, Distribution]:
        pairs = self.submodels.items()
        return {label: each[self.name] for label, each in pairs if self.name in each.variables}

    def _plan(self, position: int) -> tuple[list[Node], dict[tuple[Label, ...], tuple[str, int]]]:
        """From this position on: the switches, and the submodel and stage for their values."""
        stages = {
            label: [(k, s.distribution) for k, s in enumerate(each.stages()) if s.first <= position]
            for label, each in self._own().items()
        }
        nodes = [node for own in stages.values() for _, each in own for node in each.parents]
        doubtful = [node for node in dict.fromkeys(nodes) if node.lag and self._varies(node.name)]
        marker = DONE if DONE in self.variables else SUBMODEL
        entries = [Node(marker, lag + 1) for lag in range(longest_lag(nodes) * self.restarts)]
        by = list(dict.fromkeys([Node(SUBMODEL), *doubtful, *entries]))
        choices = [
            self.submodels if n.name == SUBMODEL else self.variables[n.name].labels for n in by
        ]
        rule: dict[tuple[Label, ...], tuple[str, int]] = {}
        for labels in itertools.product(*choices):
            label, values = str(labels[0]), dict(zip(by, labels, strict=True))
            usable = (
                k for k, each in stages.get(label, []) if self._applies(each, values, entries)
            )
            rule[labels] = (label, next(usable)) if label in stages else ("", -1)
        return by, rule

    def _varies(self, name: str) -> bool:
        """Whether the variable can be in a state that some submodel that has it does not know."""
        joint = self.variables[name].states or ()
        own = [each.variables[name] for each in self.submodels.values() if name in each.variables]
        return ABSENT in joint or any(0 < len(each.states or ()) < len(joint) for each in own)

    def _applies(
        self, each: Distribution, values: Mapping[Node, Label], entries: list[Node]
    ) -> bool:
        """Whether all that the stage looks back on is there to be carried over."""
        label = values[Node(SUBMODEL)]
        for node in entries[: longest_lag(each.parents)]:
            if node.name == SUBMODEL and values[node] != label:
                return False
            done = self.variables.get(DONE)
            if done and values[node] == done.labels[finished_code(done)]:
                return False
        for node in values.keys() & set(each.parents):
            known = self.submodels[str(label)].variables[node.name].labels
            if str(values[node]) not in map(str, known or self._present(node.name)):
                return False
        return True

    def _present(self, name: str) -> tuple[Label, ...]:
        return tuple(label for label in self.variables[name].labels if label != ABSENT)

    def _branch(self, label: str, stage: int, shared: bool) -> Distribution:
        if stage < 0:
            return Deterministic({(): ABSENT}, states=self.variables[self.name].labels)
        network = self.submodels[label]
        whole = list(network[self.name].stages())[stage].distribution
        alone = attrs.evolve(whole, initial=None)
        own = dict(network.variables)
        if own[self.name].states == ():
            own[self.name] = attrs.evolve(own[self.name], states=self._present(self.name))
        branch = widened(alone, self.name, own, self.variables)
        return branch.with_leaves(
            [
                attrs.evolve(
                    leaf,
                    frozen=leaf.frozen or whole.frozen,
                    tie=leaf.tie or (f"{label}/{self.name}/{stage}/{index}" if shared else None),
                )
                for index, leaf in enumerate(branch.leaves())
            ]
        )
