"""Spreading work over threads, or over any `concurrent.futures` executor."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from dbnkit.runtime.errors import DbnkitError

Item = TypeVar("Item")
Result = TypeVar("Result")

Workers = int | Executor | None
"""A number of threads, an executor to use instead, or None for a thread on every core."""


def worker_count(workers: Workers) -> int:
    """How many tasks are worth running at once."""
    if isinstance(workers, int):
        if workers < 1:
            raise DbnkitError(f"The number of workers must be at least 1, not {workers}.")
        return workers
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def pooled(workers: Workers) -> Iterator[Workers]:
    """Keep one set of threads alive for many calls of `parallel_map`."""
    if isinstance(workers, Executor) or worker_count(workers) == 1:
        yield workers
        return
    pool = ThreadPoolExecutor(worker_count(workers))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def parallel_map(
    task: Callable[[Item], Result], items: Iterable[Item], workers: Workers
) -> Iterator[Result]:
    """The results in the order of `items`, so that sums do not depend on the workers.

    A task that itself calls `parallel_map` must pass `workers=1`: a full pool would wait on itself.
    """
    with pooled(workers) as pool:
        yield from pool.map(task, items) if isinstance(pool, Executor) else map(task, items)
