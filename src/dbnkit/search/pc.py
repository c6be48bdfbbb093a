"""The PC algorithm of Spirtes and Glymour, in its order-independent form."""

from collections.abc import Iterator

from dbnkit.search.base import Run, check_range
from dbnkit.search.orientation import concluded
from dbnkit.search.problem import Problem
from dbnkit.search.skeleton import Skeleton
from dbnkit.structure.candidates import Graph


def search(
    problem: Problem, run: Run, *, alpha: float = 0.01, max_given: int = 5, max_sets: int = 20
) -> Iterator[Graph]:
    """Join the pairs that stay dependent, at the level `alpha`, given every set of neighbours.

    The sets have at most `max_given` members. A variable with more than `max_sets` sets of two or
    more draws them from its strongest neighbours, or its cost would be exponential.
    """
    check_range(0, max_given=max_given)
    check_range(1, max_sets=max_sets)
    skeleton = Skeleton(problem, alpha, run.memory)
    yield from concluded(skeleton, skeleton.thin(max_given, max_sets), run)
