"""The PC algorithm of Spirtes and Glymour, in its order-independent form."""

from collections.abc import Iterator

from dbnkit.search.base import Run
from dbnkit.search.orientation import concluded
from dbnkit.search.problem import Problem
from dbnkit.search.restarts import check_range
from dbnkit.search.skeleton import Skeleton
from dbnkit.structure.candidates import Graph


def search(
    problem: Problem, run: Run, *, alpha: float = 0.01, max_given: int | None = None
) -> Iterator[Graph]:
    """Join the pairs that stay dependent, at the level `alpha`, given every set of neighbours."""
    check_range(0, max_given=max_given or 0)
    skeleton = Skeleton(problem, alpha, run.memory)
    most = problem.rules.max_parents if max_given is None else max_given
    yield from concluded(skeleton, skeleton.thin(most), run)
