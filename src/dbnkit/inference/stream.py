"""Filtering one step at a time."""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dbnkit.data.variable import MISSING, Variable
from dbnkit.distributions.input import Input
from dbnkit.inference.batches import Batch, Context
from dbnkit.inference.engine import checked_names, settings_of
from dbnkit.inference.factors import factors_of, independent_parts, soft_factor
from dbnkit.inference.part import Part
from dbnkit.inference.passes import NO_STATE, Goal, State
from dbnkit.inference.plan import Request, Stop
from dbnkit.inference.tape import TapePasses
from dbnkit.network.network import Network
from dbnkit.runtime.arrays import Array, Floats
from dbnkit.runtime.errors import DbnkitError, unknown_name
from dbnkit.structure.node import Node

# A graph with this many arcs beyond those of a few steps starts afresh from the present state.
MOST_NEW_ARCS = 2**22


class StreamingFilter:
    """Follows one sequence as it arrives, in memory that does not grow with its length.

    `update` takes a step and gives what `filter` would for the `variables`: by default, the
    discrete ones. `log_likelihood` is that of the `steps` so far, without final weights.
    """

    def __init__(
        self, network: Network, variables: Iterable[str] | None = None, *, beam: float | None = None
    ) -> None:
        network.require_parameters()
        self._network = network
        self._discrete = [name for name, each in network.variables.items() if each.discrete]
        self._wanted = self._discrete if variables is None else checked_names(network, variables)
        settings = settings_of(beam, None, 1.0)
        self._settings = settings._replace(closes_each_step=True, uses_final=False)
        self._codes = {name: network.variables[name].codes for name in self._discrete}
        self._seen: set[str] = set()
        self._soft: set[str] = set()
        self._parts: list[tuple[Part, TapePasses]] = []
        self._size = 0
        self.reset()

    def reset(self) -> None:
        """Start a new sequence."""
        self.steps, self.log_likelihood = 0, 0.0
        self._states = [NO_STATE] * len(self._parts)
        self._past: deque[dict[str, Any]] = deque(maxlen=self._network.structure.lags + 1)
        self._statics: dict[str, Any] = {}
        self._static_means: dict[str, Floats] = {}

    def update(
        self, values: Mapping[str, Any], *, soft: Mapping[str, ArrayLike] | None = None
    ) -> dict[str, Floats]:
        """Take a step's labels and numbers, and soft evidence; what is left out or None is missing.

        Static variables are given with the first step. A step that is refused changes nothing.
        """
        step = self._read(values)
        evidence = {name: self._likelihoods(name, each) for name, each in (soft or {}).items()}
        seen = self._seen | {name for name in self._discrete if name in step}
        grown = any(part.graph.size > 8 * self._size + MOST_NEW_ARCS for part, _ in self._parts)
        if not self._parts or grown or seen != self._seen or not self._soft >= evidence.keys():
            self._compile(seen, self._soft | evidence.keys())
        states, found, log_prob = [], dict[str, Floats](), 0.0
        for (part, passes), state in zip(self._parts, self._states, strict=True):
            passes.read(self._batch(part, step, evidence))
            nodes, weights = passes.run(0, 1, state)
            [shift], [mass] = passes.result.findings[:2]
            if not shift + mass > -math.inf:
                raise DbnkitError(
                    f"The network cannot produce step {self.steps + 1} after those before it. "
                    "Leave out the value that is wrong, or call `reset`."
                )
            states.append(State(nodes, weights - mass))
            log_prob += shift + mass
            found |= {name: rows[0] for name, rows in part.values(passes.result).items()}
        self._size = self._size or max((part.graph.size for part, _ in self._parts), default=0)
        if not self.steps:
            self._statics = {name: step[name] for name in step if self._network[name].static}
            self._static_means = self._lasting(found)
        else:
            found |= self._static_means
        self._states, self.steps = states, self.steps + 1
        self.log_likelihood += float(log_prob)
        self._past.appendleft(step)
        for name in step.keys() - self._codes.keys():
            found[name] = np.where(np.isnan(step[name]), found.get(name, np.nan), step[name])
        return {name: found[name] for name in self._wanted}

    def _lasting(self, found: Mapping[str, Floats]) -> dict[str, Floats]:
        """The first step's means of static variables; NaN where later steps may change them."""
        means = {}
        for name in found.keys() - self._codes.keys():
            if (distribution := self._network[name]).static:
                labels = {node.name for node in distribution.parents} & self._codes.keys()
                means[name] = found[name] * (1 if labels <= self._statics.keys() else np.nan)
        return means

    def _read(self, values: Mapping[str, Any]) -> dict[str, Any]:
        step = dict(self._statics)
        for name, value in values.items():
            variable = self._network.variable(name)
            if _is_blank(value):
                continue
            step[name] = self._code(name, value) if variable.discrete else _vector(variable, value)
            if (
                variable.static
                and self.steps
                and not np.array_equal(step[name], self._statics.get(name, MISSING), equal_nan=True)
            ):
                raise DbnkitError(f"'{name}' is static. Give its one value with the first step.")
        for name, distribution in self._network.distributions.items():
            if isinstance(distribution, Input) and np.isnan(step.get(name, np.nan)).any():
                raise DbnkitError(f"'{name}' is an input. Give its value at every step.")
        return step

    def _code(self, name: str, label: Any) -> int:
        if isinstance(label, float) and label.is_integer() and str(label) not in self._codes[name]:
            label = int(label)  # pandas makes floats of a column of whole numbers with a gap.
        if str(label) not in self._codes[name]:
            raise unknown_name("state", str(label), self._codes[name], f"'{name}'")
        return self._codes[name][str(label)]

    def _likelihoods(self, name: str, values: ArrayLike) -> Floats:
        variable = self._network.variable(name)
        evidence = _vector(Variable(name, dimensions=variable.size), values)
        if not (evidence >= 0).all() or (variable.static and self.steps):
            raise DbnkitError(
                f"Soft evidence for '{name}' is a likelihood for each state, none of them "
                "negative. A static variable takes it with the first step."
            )
        return evidence

    def _compile(self, seen: set[str], soft: set[str]) -> None:
        """Make graphs that read these variables, and move the present state into them."""
        network, unknown = self._network, set(self._discrete)
        modelled = (
            name for name in network if name in unknown or not isinstance(network[name], Input)
        )
        factors = [factor for name in modelled for factor in factors_of(network, name, unknown)]
        factors += [soft_factor(network, name) for name in sorted(soft)]
        request = Request(
            variables=network.variables,
            partial=seen,
            final=set(),
            wanted=self._wanted,
            summed=set(),
            filtering=True,
            longest=math.inf,
        )
        pruned = self._settings.beam < math.inf
        groups = independent_parts(factors)
        parts = [Part(network, each, request, self._context, pruned=pruned) for each in groups]
        states = [NO_STATE] * len(parts)
        for index, (old, _) in enumerate(self._parts if self.steps else ()):
            state, new = self._states[index], parts[index]
            columns = old.graph.values_of(self._entry(old), state.nodes)
            ordered = [columns[node] for node in self._entry(new).scope]
            nodes = new.graph.find(self._entry(new), ordered, len(state.nodes))
            states[index] = State(nodes, state.values)
        self._seen, self._soft, self._states, self._size = seen, soft, states, 0
        goal = Goal(marginals=True)
        self._parts = [
            (
                part,
                TapePasses(part.job(self._settings, goal), self._batch(part, {}, {}), part.graph),
            )
            for part in parts
        ]

    def _entry(self, part: Part) -> Stop:
        return part.graph.phases[min(self.steps, len(part.graph.phases) - 1)].layers[0]

    def _context(self, nodes: tuple[Node, ...]) -> Context:
        """A context for each state of the variable, after one for a missing value."""
        columns = {node: np.arange(MISSING, len(self._codes[node.name])) for node in nodes}
        return Context(columns, max(map(len, columns.values()), default=1), np.empty(0))

    def _batch(self, part: Part, step: Mapping[str, Any], soft: Mapping[str, Floats]) -> Batch:
        def vector(node: Node) -> Array:
            steps = (step, *self._past)
            blank = np.full(self._network.variables[node.name].dimensions, np.nan)
            known = steps[node.lag] if node.lag < len(steps) else {}
            return np.asarray(known.get(node.name, blank))[None]

        codes = (
            step.get(nodes[0].name, MISSING) if nodes else MISSING for nodes in part.graph.contexts
        )
        return Batch(
            0,
            np.array([min(self.steps, len(part.graph.phases))], dtype=np.int32),
            np.zeros(1, dtype=bool),
            [np.array([code - MISSING]) for code in codes],
            {node: vector(node) for node in part.vectors},
            {name: soft.get(name, np.ones(len(self._codes[name])))[None] for name in self._soft},
        )


def _is_blank(value: Any) -> bool:
    """Whether it is None, NaN or pandas's NA, whose comparisons have no truth value."""
    return value is None or (not hasattr(value, "__len__") and str(value == value) != "True")


def _vector(variable: Variable, value: Any) -> Floats:
    try:
        vector = np.array(value, dtype=np.float64).reshape(variable.dimensions)
    except (TypeError, ValueError):
        vector = np.array([np.inf])
    if np.isinf(vector).any():
        raise DbnkitError(
            f"'{variable.name}' needs {variable.dimensions} finite numbers at a step."
        )
    return vector
