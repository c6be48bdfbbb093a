"""Verma and Pearl's inductive causation (Box 1)."""

import math
from collections.abc import Iterator

from dbnkit.runtime.errors import DbnkitError
from dbnkit.search.base import Run, check_range
from dbnkit.search.orientation import concluded
from dbnkit.search.problem import Problem
from dbnkit.search.skeleton import Skeleton
from dbnkit.structure.candidates import Graph

MAX_SETS = 2_000_000


def search(
    problem: Problem, run: Run, *, alpha: float = 0.01, max_given: int = 3
) -> Iterator[Graph]:
    """Join the pairs that stay dependent, at the level `alpha`, given every set of other nodes.

    The sets have at most `max_given` members: with many, a test has too little power.
    """
    check_range(0, max_given=max_given)
    pool = problem.rules.allowed
    sets = sum(
        math.comb(count, size)
        for count in pool.sum(axis=1).tolist()
        for size in range(min(count, max_given) + 1)
    )
    if sets > MAX_SETS:
        raise DbnkitError(
            f"The search 'ic' would test {sets:,} sets of variables; the limit is {MAX_SETS:,}. "
            "Lower its setting max_given, or use the search 'pc'."
        )
    skeleton = Skeleton(problem, alpha, run.memory)
    yield from concluded(skeleton, skeleton.thin(max_given, MAX_SETS, pool), run)
