"""When a search by a population starts afresh, and when it ends."""

from collections.abc import Callable, Iterator
from typing import Any

from dbnkit.search.base import Run, check_range
from dbnkit.search.problem import Problem
from dbnkit.structure.candidates import Graph


def with_restarts(
    problem: Problem,
    run: Run,
    attempt: Callable[[dict[str, Any]], Iterator[tuple[float, Graph]]],
    *,
    iterations: int,
    patience: int,
    restarts: int,
) -> Iterator[Graph]:
    """Run attempts, each until its best has not risen for `patience` iterations.

    An attempt keeps its state in the dictionary that it is given, and yields its best so far.
    """
    check_range(1, iterations=iterations, patience=patience)
    check_range(0, restarts=restarts)
    memory = run.memory
    memory.setdefault("attempts", 0)
    while memory["attempts"] <= restarts:
        state = memory.setdefault("state", {"best": None, "idle": 0})
        for score, graph in attempt(state):
            risen = state["best"] is None or score > state["best"] + problem.tolerance
            state |= {"best": score, "idle": 0} if risen else {"idle": state["idle"] + 1}
            if state["idle"] >= patience:
                break
            yield graph
            if len(run.trace) >= iterations:
                return
        del memory["state"]
        memory["attempts"] += 1
