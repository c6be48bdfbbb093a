"""Values on the workers of a Dask cluster.

Each value is pinned to one worker, or Dask would move data about to even out the load. When that
worker is lost, another makes the value again from its source. A request is one Dask task for each
worker, however many values it holds.
"""

import asyncio
import logging
import pkgutil
import time
import weakref
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager
from operator import add
from typing import Any, NamedTuple

from dbnkit import __version__
from dbnkit.runtime import remote
from dbnkit.runtime.errors import DbnkitError, counted
from dbnkit.runtime.progress import tell
from dbnkit.runtime.spread import Result, Spread, Value, added_up, itself

try:
    import cloudpickle
    import dask
    import distributed
except ImportError:
    raise DbnkitError(
        "A cluster needs Dask, which is not installed. Install dbnkit with its extra 'cluster'."
    ) from None

CONNECTING_SECONDS = 5
PATIENCE_SECONDS = 60.0
"""How long to wait for a first worker, or for one that has paused for lack of memory."""
POLL_SECONDS = 0.5
MOST_MOVES = 3
"""A value that has outlived this many workers is taken to be what kills them."""
_DEADLY = (
    "Several workers in turn died while they held the same share of the work. They may lack "
    "memory: see their logs, or use more or larger workers."
)


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the scheduler at this address. A client listens on no port."""
    try:
        if not address.strip():
            raise ValueError("the address is empty")
        client = distributed.Client(address, timeout=CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise DbnkitError(
            f"Cannot reach a Dask scheduler at '{address}' ({str(error).rstrip('.')}). Check that "
            "`dask scheduler` is running, and give its address, such as tcp://127.0.0.1:8786."
        ) from None
    # If the scheduler is lost, `_talking` says so, and Dask would add tracebacks of its own.
    log = logging.getLogger("distributed.client")
    with ExitStack() as stack:
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        yield stack.enter_context(client)


class _Bundle(NamedTuple):
    """A Dask future of the values with these numbers."""

    home: str
    numbers: list[int]
    future: Any


class Homes:
    """Which worker holds each value. What is made from a value lies beside it."""

    def __init__(self, client: Any, count: int) -> None:
        self.client = client
        self.addresses = [""] * count
        self._moves = [0] * count
        self.threads: dict[str, int] = {}
        """Of each living worker."""
        self.settle()

    def by_home(self, numbers: Iterable[int]) -> dict[str, list[int]]:
        homes: dict[str, list[int]] = {}
        for number in numbers:
            homes.setdefault(self.addresses[number], []).append(number)
        return homes

    def submit(
        self, home: str, numbers: list[int], function: Any, message: object, *futures: Any
    ) -> _Bundle:
        """The message goes as bytes, which Dask does not search for futures."""
        arguments = cloudpickle.dumps(message), *futures
        future = self.client.submit(function, *arguments, workers=[home], pure=False)
        return _Bundle(home, numbers, future)

    def settle(self) -> None:
        """Give each value that has no living worker to the one with the fewest for its threads."""
        workers = {address: each["nthreads"] for address, each in self._workers().items()}
        if new := sorted(workers.keys() - self.threads.keys()):
            self._check_versions(new)
        self.threads = workers
        homeless = [index for index, home in enumerate(self.addresses) if home not in workers]
        if lost := {self.addresses[index] for index in homeless} - {""}:
            tell(f"The cluster lost {counted(len(lost), 'worker')}; the others take over.")
        loads = Counter(self.addresses)
        for index in homeless:
            self._moves[index] += bool(self.addresses[index])
            if self._moves[index] >= MOST_MOVES:
                raise DbnkitError(_DEADLY)
            home = min(workers, key=lambda each: (loads[each] + 1) / workers[each])
            self.addresses[index] = home
            loads[home] += 1

    def _workers(self) -> dict[str, Any]:
        """The living workers, once there is one and none of ours has paused."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            if self.client.status != "running":
                raise ConnectionError(f"the client is {self.client.status}")
            workers = self.client.sync(self.client.scheduler.identity, n_workers=-1)["workers"]
            paused = {address for address, each in workers.items() if each["status"] == "paused"}
            if workers and paused.isdisjoint(self.addresses):
                return dict(sorted(workers.items()))
            if time.monotonic() > deadline:
                raise DbnkitError(
                    f"The worker {min(paused)} is out of memory. Use more or larger workers."
                    if workers
                    else "The cluster has no workers. Start some with `dask worker ADDRESS`."
                )
            time.sleep(POLL_SECONDS)

    def _check_versions(self, addresses: list[str]) -> None:
        # An editable install's metadata keeps the version that it had when it was installed.
        asked = pkgutil.resolve_name, "dbnkit:__version__"
        found = self.client.run(*asked, workers=addresses, on_error="return")
        for address, version in found.items():
            if version != __version__ and not isinstance(version, OSError):
                has = f"dbnkit {version}" if isinstance(version, str) else "no dbnkit"
                raise DbnkitError(f"The worker {address} has {has}. Install {__version__} there.")


class OnCluster(Spread[Value]):
    """The workers keep these values for as long as this object lives."""

    def __init__(self, lineage: "_Lineage") -> None:
        self._lineage, self.workers = lineage, lineage.homes.client
        weakref.finalize(self, lineage.release)

    @classmethod
    def of(cls, values: Sequence[Value], client: Any) -> "OnCluster[Value]":
        with _talking():
            return cls(_Lineage(Homes(client, len(values)), dict(enumerate(values)), None))

    def __len__(self) -> int:
        return len(self._lineage.recipes)

    def only(self, positions: Iterable[int]) -> Spread[Value]:
        numbers = list(self._lineage.recipes)
        return self._made({numbers[each]: itself for each in positions})

    def keep_each(self, tasks: Sequence[Callable[[Value], Result]]) -> Spread[Result]:
        return self._made(dict(zip(self._lineage.recipes, tasks, strict=True)))

    def map(self, task: Callable[[Value], Result]) -> Iterator[Result]:
        results = ChainMap(*self._ask(task, None))
        return (results[number] for number in self._lineage.recipes)

    def total(
        self, task: Callable[[Value], Result], plus: Callable[[Result, Result], Result] = add
    ) -> Result:
        sums: list[Result] = self._ask(task, plus)
        return added_up(sums, plus)

    def _made(self, recipes: Mapping[int, Any]) -> "OnCluster[Any]":
        return OnCluster(_Lineage(self._lineage.homes, recipes, self))

    def _ask(self, task: Callable[[Value], Any], plus: remote.Plus | None) -> list[Any]:
        """An answer from each worker. What a lost one owed is asked of those that take over."""
        lineage, homes, asked = self._lineage, self._lineage.homes, list[_Bundle]()
        with _talking():
            while True:
                asked = [bundle for bundle in asked if bundle.home in homes.threads]
                for home, numbers in homes.by_home(_lacking(lineage.recipes, asked)).items():
                    asked.append(lineage.submit(home, dict.fromkeys(numbers, task), plus))
                if (answers := _answers(homes, asked)) is not None:
                    return remote.opened(answers)


class _Lineage:
    """Each value is what its recipe makes of the earlier one of its number, when first needed.

    Without earlier values, the recipes are the values themselves. Recipes outlive the values, so
    that what is made from those can be made again.
    """

    def __init__(
        self, homes: Homes, recipes: Mapping[int, Any], earlier: OnCluster[Any] | None
    ) -> None:
        self.homes, self.recipes = homes, recipes
        self._earlier = None if earlier is None else earlier._lineage
        self._needed = earlier  # Keeps the earlier values until these have been made.
        self._bundles: list[_Bundle] | None = []

    def release(self) -> None:
        self._bundles = self._needed = None

    def submit(self, home: str, tasks: Mapping[int, Any], plus: remote.Plus | None) -> _Bundle:
        """Set a worker going on some of these values, with a task for each."""
        job = remote.Job(tasks, plus, self.homes.threads[home])
        return self.homes.submit(home, list(tasks), remote.work, job, *self._held(home, tasks))

    def _held(self, home: str, numbers: Iterable[int]) -> list[Any]:
        """Futures that have these values on this worker."""
        bundles = [each for each in self._bundles or () if each.home in self.homes.threads]
        if recipes := {number: self.recipes[number] for number in _lacking(numbers, bundles)}:
            bundles.append(
                self.homes.submit(home, list(recipes), remote.receive, recipes)
                if self._earlier is None
                else self._earlier.submit(home, recipes, None)
            )
            if not _lacking(self.recipes, bundles):
                self._needed = None
        if self._bundles is not None:
            self._bundles = bundles
        return [bundle.future for bundle in bundles if bundle.home == home]


def _lacking(numbers: Iterable[int], bundles: Iterable[_Bundle]) -> list[int]:
    present = {number for bundle in bundles for number in bundle.numbers}
    return [number for number in numbers if number not in present]


def _answers(homes: Homes, asked: Sequence[_Bundle]) -> list[remote.Kept] | None:
    """None if a worker is lost first. Dask would wait for ever for a task that is pinned to it."""
    client = homes.client
    gathering = client.gather([bundle.future for bundle in asked], asynchronous=True)
    fetching = asyncio.run_coroutine_threadsafe(gathering, client.loop.asyncio_loop)
    abandoned = asked
    try:
        while wait([fetching], POLL_SECONDS).not_done:
            homes.settle()
            if lost := [bundle for bundle in asked if bundle.home not in homes.threads]:
                abandoned = lost
                return None
        return list(fetching.result())
    finally:
        # This ends the gathering quietly. Cancelling it would have Dask log a traceback.
        for bundle in abandoned:
            bundle.future.release()


@contextmanager
def _talking() -> Iterator[None]:
    # The large messages that Dask warns of are sent once, on purpose.
    try:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            yield
    except distributed.KilledWorker:
        raise DbnkitError(_DEADLY) from None
    except (OSError, CancelledError, distributed.client.ClosedClientError):
        raise DbnkitError(
            "The connection to the Dask scheduler was lost, or its client was closed. Connect, and "
            "run again."
        ) from None
