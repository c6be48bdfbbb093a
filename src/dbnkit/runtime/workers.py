"""Sharing work among threads, or the workers of any `concurrent.futures` executor."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol, TypeGuard, TypeVar
from weakref import WeakSet

from dbnkit.runtime.errors import DbnkitError
from dbnkit.runtime.progress import tell

Item = TypeVar("Item")
Result = TypeVar("Result")


class Cluster(Protocol):
    """A Dask client, described so that Dask need not be installed."""

    def scheduler_info(self) -> Any: ...


Workers = int | Executor | Cluster | None
"""A number of threads, an executor, a Dask client, or None for a thread on every core."""

_told: WeakSet[Cluster] = WeakSet()


def is_cluster(workers: Workers) -> TypeGuard[Cluster]:
    return hasattr(workers, "scheduler_info")


def at_home(workers: Workers) -> Workers:
    """The workers for what is left to this machine, once a cluster has been given its share."""
    return None if is_cluster(workers) else workers


def kept_home(workers: Workers, job: str) -> Workers:
    """The workers for a job that a cluster cannot do. The user is told."""
    if is_cluster(workers):
        tell(f"{job} cannot be spread over the cluster, so it runs on this machine.")
    return at_home(workers)


def worker_count(workers: Workers) -> int:
    """How many tasks are worth running at once on this machine."""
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
    if is_cluster(workers):  # A cluster takes only what `runtime.spread` hands it.
        known = workers in _told
        _told.add(workers)
        workers = None if known else kept_home(workers, "This work")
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
    return map(task, items) if workers == 1 else _pooled_map(task, items, workers)


def _pooled_map(
    task: Callable[[Item], Result], items: Iterable[Item], workers: Workers
) -> Iterator[Result]:
    with pooled(workers) as pool:
        yield from pool.map(task, items) if isinstance(pool, Executor) else map(task, items)
