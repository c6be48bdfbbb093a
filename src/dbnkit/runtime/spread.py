"""Values that stay with the workers that made them, so that only tasks and results travel."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from operator import add, call
from typing import Generic, TypeVar

from dbnkit.runtime.workers import Workers, is_cluster, parallel_map

Value = TypeVar("Value")
Result = TypeVar("Result")


class Spread(ABC, Generic[Value]):
    """A list whose values may lie on other machines.

    A task must be picklable, must pass `workers=1` to what it calls, and may be run again.
    """

    workers: Workers

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, task: Callable[[Value], Result]) -> Iterator[Result]:
        """The task's result for each value, in order."""

    def total(
        self, task: Callable[[Value], Result], plus: Callable[[Result, Result], Result] = add
    ) -> Result:
        """The sum of the task's results, in any order. A worker sends only the sum of its own."""
        return added_up(self.map(task), plus)

    @abstractmethod
    def keep_each(self, tasks: Sequence[Callable[[Value], Result]]) -> "Spread[Result]":
        """As `keep`, with a task for each value."""

    @abstractmethod
    def only(self, positions: Iterable[int]) -> "Spread[Value]":
        """The values at these positions, each where it is."""

    def keep(self, task: Callable[[Value], Result]) -> "Spread[Result]":
        """As `map`, but each result stays beside its value. Errors may wait for the next `map`."""
        return self.keep_each([task] * len(self))


def itself(value: Value) -> Value:
    """The task that fetches a value."""
    return value


def added_up(results: Iterable[Result], plus: Callable[[Result, Result], Result]) -> Result:
    """The sum, taken in pairs of like size, as sparse counts grow with every addition."""
    sums: list[tuple[Result, int]] = []
    for result in results:
        terms = 1
        while sums and sums[-1][1] == terms:
            result, terms = plus(sums.pop()[0], result), 2 * terms
        sums.append((result, terms))
    return reduce(plus, (result for result, _ in sums))


def spread(values: Iterable[Value], workers: Workers) -> Spread[Value]:
    """Deal the values out to the workers."""
    if is_cluster(workers):
        from dbnkit.runtime.cluster import OnCluster

        return OnCluster.of(list(values), workers)
    return _InMemory(list(values), workers)


class _InMemory(Spread[Value]):
    def __init__(self, values: list[Value], workers: Workers) -> None:
        self._values, self.workers = values, workers

    def __len__(self) -> int:
        return len(self._values)

    def map(self, task: Callable[[Value], Result]) -> Iterator[Result]:
        return parallel_map(task, self._values, self.workers)

    def keep_each(self, tasks: Sequence[Callable[[Value], Result]]) -> Spread[Result]:
        jobs = map(partial, tasks, self._values)
        return _InMemory(list(parallel_map(call, jobs, self.workers)), self.workers)

    def only(self, positions: Iterable[int]) -> Spread[Value]:
        return _InMemory([self._values[position] for position in positions], self.workers)
