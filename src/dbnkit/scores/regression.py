"""Scores of a continuous child: a regression for each configuration of its discrete parents."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dbnkit.counting.columns import Columns
from dbnkit.counting.moments import Moments, residuals
from dbnkit.counting.packed import MAX_PACKED_STATES
from dbnkit.counting.sharded import moments_of
from dbnkit.distributions.base import Distribution
from dbnkit.distributions.gaussian import Gaussian
from dbnkit.runtime.arrays import Floats, Integers, Mask
from dbnkit.scores.base import FamilyScore
from dbnkit.scores.counted import CountScore
from dbnkit.structure.candidates import Level, Parents

_MOST_PRODUCTS = 2**25  # A family that needs more has far more parameters than cases.


class Regressions(NamedTuple):
    """Families that share a child and its discrete parents, and have as many regressors.

    A vector child is its dimensions in turn, each regressed on the parents and the earlier ones.
    """

    moments: Moments
    discrete: Parents
    rows: Integers
    """For each family, the rows of the constant, the continuous parents and lastly the child."""
    dimensions: int
    """Of the child."""
    added: Parents = ()
    """If given, one more discrete parent for each family. They have as many states."""

    @property
    def splitting(self) -> Parents:
        """The first family's discrete parents. The others' have as many configurations."""
        return self.discrete + self.added[:1]

    def solve(self, prior: Floats | None = None) -> tuple[Floats, Floats]:
        """The cases by family and configuration, and then each row's residual sum of squares."""
        if self.added:
            products = self.moments.extended_products(self.discrete, self.rows[0], self.added)
        else:
            products = self.moments.products(self.discrete, self.rows)
        cases = products[..., 0, 0].copy()
        if prior is not None:
            products += prior
        size = self.rows.shape[1]
        return cases, residuals(products.reshape(-1, size, size)).reshape(*cases.shape, size)

    @property
    def coefficients(self) -> Integers:
        """How many each of the child's dimensions has, the constant among them."""
        return np.arange(self.rows.shape[1] - self.dimensions, self.rows.shape[1])

    @property
    def rescaling(self) -> float:
        """What turns the log density in standard units into that of the data."""
        scales = self.moments.scales[self.rows[0, -self.dimensions :]]
        return -self.moments.cases * float(np.log(scales).sum())


_Batch = tuple[list[int], Regressions]
"""Nodes, and the family with each of them as one more parent."""


class RegressionScore(FamilyScore):
    """A subclass writes `scores`."""

    discrete = False
    continuous = True

    def __init__(self, columns: Columns) -> None:
        super().__init__(columns)
        self._moments: dict[Level, Moments] = {}

    @abstractmethod
    def scores(self, families: Regressions) -> Floats:
        """The score of each family."""

    def compute(self, child: int, parents: Parents) -> float:
        family = self._regressions(child, parents)
        if family.moments.configurations(family.discrete) * family.rows.size**2 > _MOST_PRODUCTS:
            return -math.inf
        return float(self.scores(family)[0])

    def neighbours(self, child: int, parents: Parents, wanted: Mask) -> Floats:
        family, others = self._regressions(child, parents), wanted.copy()
        nodes = [node for node in np.flatnonzero(wanted).tolist() if node not in parents]
        batches = [*_with_a_regressor(family, nodes), *_with_a_label(family, nodes)]
        for added, _ in batches:
            others[added] = False
        scores = super().neighbours(child, parents, others)
        for added, families in batches:
            scores[added] = self.scores(families)
        return scores

    def distribution(self, child: int, parents: Parents) -> Distribution | None:
        if self.columns.given.variables[self.candidates.names[child]].dimensions == 1:
            return None
        return Gaussian(parents=self.candidates.family(child, parents), full=True)

    def _regressions(self, child: int, parents: Parents) -> Regressions:
        level, sizes = self.columns.level(child, parents), self.columns.sizes
        if level not in self._moments:
            self._moments[level] = moments_of(self.columns, level)
        moments = self._moments[level]
        rows = [row for node in (*parents, child) if not sizes[node] for row in moments.rows[node]]
        discrete = tuple(node for node in parents if sizes[node])
        return Regressions(moments, discrete, np.array([[0, *rows]]), len(moments.rows[child]))


def _with_a_regressor(family: Regressions, nodes: list[int]) -> Iterator[_Batch]:
    moments, own = family.moments, family.rows[0]
    added = [node for node in nodes if len(moments.rows.get(node, ())) == 1]
    size = len(added) * moments.configurations(family.discrete) * (len(own) + 1) ** 2
    if 0 < size <= _MOST_PRODUCTS:
        rows = np.empty((len(added), len(own) + 1), dtype=np.int64)
        rows[:, 0], rows[:, 1], rows[:, 2:] = 0, [moments.rows[node][0] for node in added], own[1:]
        yield added, family._replace(rows=rows)


def _with_a_label(family: Regressions, nodes: list[int]) -> Iterator[_Batch]:
    moments, columns, by_size = family.moments, family.moments.columns, defaultdict(list)
    for node in nodes:
        if 0 < columns.sizes[node] <= MAX_PACKED_STATES and columns.level(node) <= moments.level:
            by_size[columns.sizes[node]].append(node)
    for size, added in by_size.items():
        configurations = size * moments.configurations(family.discrete)
        fits = len(added) * configurations * family.rows.size**2 <= _MOST_PRODUCTS
        if fits and configurations <= moments.cases:
            rows = family.rows.repeat(len(added), axis=0)
            yield added, family._replace(rows=rows, added=tuple(added))


class MixedScore(FamilyScore):
    """One score for the discrete children, and another for the continuous ones."""

    continuous = True

    def __init__(self, of_discrete: FamilyScore, of_continuous: RegressionScore) -> None:
        super().__init__(of_discrete.columns)
        self._parts = of_discrete, of_continuous

    def compute(self, child: int, parents: Parents) -> float:
        return self._part(child)(child, parents)

    def neighbours(self, child: int, parents: Parents, wanted: Mask) -> Floats:
        return self._part(child).neighbours(child, parents, wanted)

    def ceiling(self, child: int, parents: Parents, others: Parents) -> float:
        return self._part(child).ceiling(child, parents, others)

    def distribution(self, child: int, parents: Parents) -> Distribution | None:
        return self._part(child).distribution(child, parents)

    def of_tables(self) -> CountScore | None:
        return self._parts[0].of_tables()

    def _part(self, child: int) -> FamilyScore:
        return self._parts[not self.columns.sizes[child]]
