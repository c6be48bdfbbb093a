"""The network: a distribution for each variable."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

import dbnkit
from dbnkit.data.arrays import as_floats
from dbnkit.data.layout import Layout
from dbnkit.data.variable import SENTENCE_END, WORD, Variable
from dbnkit.distributions.base import Distribution, bind
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.errors import DbnkitError, listing, unknown_name
from dbnkit.structure.history import History
from dbnkit.structure.node import Arc, longest_lag
from dbnkit.structure.structure import Structure


def _as_distributions(distributions: Mapping[str, Distribution]) -> Mapping[str, Distribution]:
    if not isinstance(distributions, Mapping) or not distributions:
        raise DbnkitError("A network needs at least one variable: map its name to a distribution.")
    for name, distribution in distributions.items():
        if not isinstance(distribution, Distribution):
            raise DbnkitError(f"'{name}' needs a distribution, such as a Table or a Gaussian.")
    return bind(distributions)


def _as_weights(final: Mapping[str, ArrayLike]) -> Mapping[str, Floats]:
    return {name: as_floats(each, f"The final weights of '{name}'") for name, each in final.items()}


@attrs.frozen(eq=False, repr=False)
class Network:
    """A dynamic Bayesian network. It never changes: fitting returns a new one.

    `final` is the end-of-sequence constraint: for a discrete variable, the weight of ending in
    each of its states. `layout` is how the training table was read, and `per_group` names the
    static variables that never changed within one of its groups.
    """

    distributions: Mapping[str, Distribution] = attrs.field(converter=_as_distributions)
    final: Mapping[str, Floats] = attrs.field(factory=dict, converter=_as_weights, kw_only=True)
    layout: Layout | None = attrs.field(default=None, kw_only=True)
    per_group: tuple[str, ...] = attrs.field(default=(), kw_only=True)
    history: History = attrs.field(factory=History, kw_only=True)

    def __attrs_post_init__(self) -> None:
        _ = self.structure
        for name, distribution in self.distributions.items():
            self._check_stages(name, distribution)
        for name, weights in self.final.items():
            size = self.variable(name).size
            if weights.shape != (size,) or not (np.isfinite(weights) & (weights >= 0)).all():
                raise DbnkitError(f"'{name}' needs {size} final weights, none of them negative.")

    def __repr__(self) -> str:
        return f"<Network of {len(self.distributions)} variables and {len(self.arcs)} arcs>"

    def _repr_svg_(self) -> str:
        """Jupyter's hook. Drawing lies above this layer, so it goes through the public name."""
        return dbnkit.picture(self)

    def __getitem__(self, name: str) -> Distribution:
        return self.distributions[self.variable(name).name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.distributions)

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        return {name: each.variable(name) for name, each in self.distributions.items()}

    @cached_property
    def structure(self) -> Structure:
        distributions = self.distributions.items()
        return Structure(
            {name: each.parents for name, each in distributions},
            static=[name for name, each in distributions if each.static],
            initial={name: each.at(0).parents for name, each in distributions if each.initial},
            history=self.history,
        )

    @property
    def arcs(self) -> list[Arc]:
        return self.structure.arcs

    @property
    def table_layout(self) -> Layout:
        """How to read a table for this network: as in training, or else as its arcs suggest."""
        if self.layout is not None:
            return self.layout
        word = self.variables.get(WORD)
        if word and word.discrete and not word.static:
            unfitted_ngram = not word.labels and self[WORD].backs_off
            if unfitted_ngram or SENTENCE_END in word.labels:
                return Layout(text="text")
        dynamic = self.structure.lags or self.structure.static or self.structure.initial
        return Layout(sequence="sequence") if dynamic else Layout()

    @property
    def models_text(self) -> bool:
        return self.table_layout.shape == "sentences"

    def with_layout(self, **roles: Any) -> "Network":
        """A copy that reads tables with these `Layout` fields changed."""
        if not roles:
            return self
        # A newly named kind of row replaces the assumed one.
        reshaped = self.layout is None and roles.keys() & {"sequence", "time", "text"}
        layout = Layout() if reshaped else self.table_layout
        return attrs.evolve(self, layout=layout.changed(**roles))

    def variable(self, name: str) -> Variable:
        if name not in self.variables:
            raise unknown_name("variable", name, self.variables, "the network")
        return self.variables[name]

    def parent_variables(self, distribution: Distribution) -> list[Variable]:
        return [self.variable(node.name) for node in distribution.parents]

    def with_distributions(self, changed: Mapping[str, Distribution]) -> "Network":
        """A copy with these distributions added or replaced."""
        return attrs.evolve(self, distributions={**self.distributions, **changed})

    def require_parameters(self) -> None:
        """Refuse a network that states only a structure."""
        blank = [
            name
            for name, distribution in self.distributions.items()
            if any(stage.distribution.blank for stage in distribution.stages())
        ]
        if blank:
            raise DbnkitError(
                f"The network has no parameters for {listing(blank)}. Fit it to data first."
            )

    def _check_stages(self, name: str, distribution: Distribution) -> None:
        if distribution.static and distribution.initial:
            raise DbnkitError(f"'{name}' is static, so it has no first step. Remove its `initial`.")
        for each, first, stop in distribution.stages():
            each.check(self.variables[name], self.parent_variables(each))
            lag = longest_lag(each.parents)
            if stop is not None and first >= stop:
                raise DbnkitError(
                    f"An initial distribution of '{name}' is never used. "
                    "Each must look back less far than the one it stands in for."
                )
            if lag > first and not (each.backs_off or each.blank):
                raise DbnkitError(
                    f"'{name}' depends on an earlier step, which the first step lacks. "
                    "Give it an `initial` distribution."
                )
