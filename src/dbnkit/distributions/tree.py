"""A distribution whose contexts share leaves: a decision tree, or a default table."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import ClassVar, Self, get_args

import attrs
import numpy as np
from numpy.typing import ArrayLike

from dbnkit.counting.rows import places_by_key
from dbnkit.counting.tally import tally
from dbnkit.data.cases import Cases
from dbnkit.data.variable import MISSING, START, Variable
from dbnkit.distributions.base import Discrete, Prior
from dbnkit.distributions.local.growth import Cells, Form, grow, leaf_code
from dbnkit.distributions.local.kernels import code_leaf, merge_cells
from dbnkit.distributions.local.routing import LEAF, Routing, find
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError, unknown_name
from dbnkit.runtime.workers import Workers


def _as_keys(values: ArrayLike) -> Integers:
    return np.array(values, dtype=np.int64)


def _as_floats(values: ArrayLike) -> Floats:
    return np.array(values, dtype=np.float64)


@attrs.frozen(eq=False, kw_only=True)
class Tree(Discrete):
    """Tests of the parents lead to a leaf, which lists the probabilities of some values.

    The other values share what is left in proportion to `base`. A blank tree is grown by fitting,
    as a `form` of "tree", "default-table" or the "best" of the two.
    """

    form: Form = "best"
    routing: Routing | None = attrs.field(default=None, repr=False)
    listed: Integers = attrs.field(default=(), converter=_as_keys, repr=False)
    """`node * len(states) + value` for each listed probability, in rising order."""
    probabilities: Floats = attrs.field(default=(), converter=_as_floats, repr=False)
    base: Floats = attrs.field(default=(), converter=_as_floats, repr=False)

    backs_off: ClassVar[bool] = True

    def __attrs_post_init__(self) -> None:
        if self.form not in get_args(Form):
            raise unknown_name("form of tree", self.form, get_args(Form))
        if self.routing is not None and not self._well_formed(self.routing):
            raise DbnkitError("A tree's probabilities do not suit its leaves, states or parents.")

    @property
    def blank(self) -> bool:
        return self.routing is None

    @property
    def leaf_count(self) -> int:
        return int(np.count_nonzero(self._routing.tests == LEAF))

    @property
    def parameter_count(self) -> int:
        if self.blank:
            return 0
        per_leaf, free = np.bincount(self._leaves), len(self.states) - 1
        uses_base = len(self.listed) == 0 or per_leaf.max() <= free
        return int(np.minimum(per_leaf, free).sum()) + free * bool(uses_base)

    def check(self, variable: Variable, parents: Sequence[Variable]) -> None:
        for member in (variable, *parents):
            _ = member.labels

    def shaped(self, variable: Variable, parents: Sequence[Variable]) -> Self:
        uniform = np.full(variable.size, 1 / variable.size)
        return attrs.evolve(self, states=variable.labels, routing=Routing.of(None), base=uniform)

    def log_prob(self, values: Array, parents: Sequence[Array]) -> Floats:
        if len(values) and not 0 <= values.min() <= values.max() < len(self.states):
            raise DbnkitError("A case has a missing value, or a state that its tree lacks.")
        leaves = self._routing.leaves(parents, len(values))
        entries = find(self.listed, leaves * len(self.states) + values)
        probabilities = self._scales[leaves] * self.base[values]
        probabilities[entries >= 0] = self.probabilities[entries[entries >= 0]]
        with np.errstate(divide="ignore"):
            return np.log(probabilities)

    def sample(self, parents: Sequence[Array], count: int, rng: np.random.Generator) -> Array:
        values, draws = np.empty(count, dtype=np.int32), rng.random(count)
        for leaf, cases in places_by_key(self._routing.leaves(parents, count)):
            entries = slice(*self._leaves.searchsorted([leaf, leaf + 1]))
            row = self._scales[leaf] * self.base
            row[self.listed[entries] % len(row)] = self.probabilities[entries]
            bounds = row.cumsum()
            values[cases] = bounds.searchsorted(draws[cases] * bounds[-1], side="right")
        return values

    def statistics(
        self, values: Array, parents: Sequence[Array], weights: Floats | None = None
    ) -> Floats:
        """The counts of each listed value, then of each node, then of each state."""
        leaves = self._routing.leaves(parents, len(values))
        entries = find(self.listed, leaves * len(self.states) + values)
        parts = [
            np.bincount(entries + 1, weights, len(self.listed) + 1)[1:],
            np.bincount(leaves, weights, len(self._routing.tests)),
            np.bincount(values, weights, len(self.states)),
        ]
        return np.concatenate(parts, dtype=np.float64)

    def update(self, statistics: Floats, prior: Prior) -> Self:
        size, leaves = len(self.states), self._leaves
        counts, totals, overall = np.split(statistics, [len(self.listed), -size])
        if not overall.any():
            return self
        # A leaf that lists only some values keeps one case in hand for the others.
        partial = np.bincount(leaves, minlength=len(totals)) < size
        spread = prior.ess / self.leaf_count / size
        base = overall + max(prior.ess, 1) / size
        totals = (totals + np.where(partial, 1, spread * size))[leaves]
        counts = counts + spread * ~partial[leaves]
        probabilities = np.divide(counts, totals, out=self.probabilities.copy(), where=totals > 0)
        return attrs.evolve(self, probabilities=probabilities, base=base / base.sum())

    def estimate(self, cases: Cases, prior: Prior, workers: Workers = None) -> Self:
        """Grow the tree anew, and fit its leaves."""
        variable = cases.data.variable(cases.child)
        starts = [cases.data.variable(node.name).size for node in self.parents]
        cells = Cells.of(tally(cases.parts, partial(_known_family, starts)))
        sizes = [s + bool((row == s).any()) for row, s in zip(cells.contexts, starts, strict=True)]
        grown = grow(cells, sizes, variable.size, self.form)
        routing = Routing.of(grown.root, one_default=grown.one_default, starts=starts)
        parents = [
            np.where(row == s, START, row) for row, s in zip(cells.contexts, starts, strict=True)
        ]
        listed = _listed(cells, routing.leaves(parents, len(cells.values)), variable.size)
        tree = attrs.evolve(
            self,
            states=variable.labels,
            routing=routing,
            listed=listed,
            probabilities=np.zeros(len(listed)),
            base=np.full(variable.size, 1 / variable.size),
        )
        return tree.update(tree.statistics(cells.values, parents, cells.counts), prior)

    @property
    def _routing(self) -> Routing:
        if self.routing is None:
            raise DbnkitError("A tree has no probabilities yet. Fit the network to data first.")
        return self.routing

    @cached_property
    def _leaves(self) -> Integers:
        """The leaf of each listed probability."""
        return self.listed // len(self.states)

    @cached_property
    def _scales(self) -> Floats:
        """The multiple of `base` that each node's other values take."""
        nodes = len(self._routing.tests)
        left = 1 - np.bincount(self._leaves, self.probabilities, nodes)
        share = 1 - np.bincount(self._leaves, self.base[self.listed % len(self.states)], nodes)
        return np.divide(np.maximum(left, 0), share, out=np.zeros(nodes), where=share > 0)

    def _well_formed(self, routing: Routing) -> bool:
        listed, nodes = self.listed, len(routing.tests)
        return bool(
            self.base.shape == (len(self.states),)
            and listed.shape == self.probabilities.shape == (listed.size,)
            and routing.tests.max() < len(self.parents)
            and (np.diff(listed, prepend=-1, append=nodes * len(self.states)) > 0).all()
            and (self.probabilities >= 0).all()
            and (self.base > 0).all()
            and np.isclose(self.base.sum(), 1)
            and np.bincount(self._leaves, self.probabilities).max(initial=0) < 1 + 1e-9
        )


def _known_family(starts: Sequence[int], cases: Cases) -> list[Array]:
    """The parents, with one more state for the unknown, and the child, wherever that is known."""
    known = cases.values != MISSING
    parents = [column[known].astype(np.int32) for column in cases.parents]
    coded = (np.where(each < 0, start, each) for each, start in zip(parents, starts, strict=True))
    return [*coded, cases.values[known]]


def _listed(cells: Cells, leaves: Integers, states: int) -> Integers:
    """The values that each leaf lists: all of a few, or those of many that the code lists."""
    code, keys = leaf_code(cells, states), [np.zeros(0, dtype=np.int64)]
    for leaf, members in places_by_key(leaves):
        values, counts = merge_cells(cells.values[members], cells.counts[members], code.slots)
        chosen = values[code_leaf(values, counts, code)[2]] if code.sparse else np.arange(states)
        keys.append(leaf * states + np.sort(chosen).astype(np.int64))
    return np.concatenate(keys)
