"""When a search by a population starts afresh, and when it ends."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from dbnkit.runtime.errors import DbnkitError
from dbnkit.search.base import Run
from dbnkit.search.problem import Problem
from dbnkit.structure.candidates import Graph


def check_range(least: float, most: float = math.inf, **settings: float) -> None:
    for name, value in settings.items():
        if not least <= value <= most:
            bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
            raise DbnkitError(f"The setting '{name}' must be {bounds}, not {value}.")


def as_graph(lists: Any) -> Graph:
    """A graph that came back from a snapshot."""
    return tuple(map(tuple, lists))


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
