"""What every score is: a sum over families, each cached."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from dbnkit.counting.columns import Columns
from dbnkit.distributions.base import Distribution
from dbnkit.runtime.arrays import Floats, Mask
from dbnkit.structure.candidates import Parents, toggled

if TYPE_CHECKING:
    from dbnkit.scores.counted import CountScore


class FamilyScore(ABC):
    """A score in nats, higher being better. A subclass writes `compute`.

    Its settings are the keyword-only arguments of its constructor.
    """

    discrete: ClassVar[bool] = True
    """Whether it can score discrete variables."""
    continuous: ClassVar[bool] = False
    """Whether it can score continuous variables."""
    names_parents: ClassVar[bool] = False
    """Whether a parent costs more when there are more nodes to choose from."""

    def __init_subclass__(cls) -> None:
        # An inherited formula says nothing of a subclass that scores in its own way.
        owner = next(each for each in cls.__mro__ if "of_tables" in vars(each))
        methods = "__call__", "compute", "neighbours"
        if any(getattr(cls, name) is not getattr(owner, name) for name in methods):
            cls.of_tables = FamilyScore.of_tables  # type: ignore[method-assign]

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.candidates = columns.candidates
        self._families: dict[tuple[int, Parents], float] = {}

    def __call__(self, child: int, parents: Parents) -> float:
        key = child, parents
        if key not in self._families:
            self._families[key] = self.compute(child, parents)
        return self._families[key]

    @abstractmethod
    def compute(self, child: int, parents: Parents) -> float:
        """The score of one family."""

    def neighbours(self, child: int, parents: Parents, wanted: Mask) -> Floats:
        """For each wanted node, the score with it added to the parents or, if there, taken away.

        The other entries mean nothing. A subclass may compute them all at once.
        """
        scores = np.zeros(len(wanted))
        for node in np.flatnonzero(wanted).tolist():
            scores[node] = self(child, toggled(parents, node))
        return scores

    def remember(self, child: int, parents: Parents, score_of: Callable[[int], float]) -> None:
        """Keep a family's score, `score_of(child)`, and without each parent, `score_of(parent)`."""
        self._families.setdefault((child, parents), score_of(child))
        for index, parent in enumerate(parents):
            fewer = parents[:index] + parents[index + 1 :]
            self._families.setdefault((child, fewer), score_of(parent))

    def of_tables(self) -> "CountScore | None":
        """What scores every discrete family, if counts and a formula are all that it takes."""
        return None

    def ceiling(self, child: int, parents: Parents, others: Parents) -> float:
        """A score that no family of `parents` and one or more of the `others` exceeds."""
        return math.inf

    def arc_log_odds(self, child: int) -> float:
        """What the score's own prior over structures adds for each arc into `child`."""
        return 0.0

    def costly(self, child: int) -> Mask:
        """The parents that make a family of `child` so slow to score that searches are frugal."""
        return np.zeros(len(self.candidates.nodes), dtype=np.bool_)

    def distribution(self, child: int, parents: Parents) -> Distribution | None:
        """The blank distribution that the score priced, if it is not the usual one."""
        return None
