"""Values on the workers of a Dask cluster.

Each value is pinned to one worker, or Dask would move data about to even out the load. When that
worker is lost, another makes the value again from its source.
"""

import asyncio
import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from importlib import metadata
from typing import Any

import attrs

from dbnkit import __version__
from dbnkit.runtime import remote
from dbnkit.runtime.errors import DbnkitError, counted
from dbnkit.runtime.progress import tell
from dbnkit.runtime.spread import Result, Spread, Value

try:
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
SHARED_BYTES = 2_000
"""A larger task is sent to each worker once, instead of with each value."""
FETCHED_AT_ONCE = 64
MOST_NOTICES = 10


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
    with client:
        yield client


class Homes:
    """Which worker holds each value. What is made from a value lies beside it."""

    def __init__(self, client: Any, count: int) -> None:
        self.client = client
        self.addresses = [""] * count
        self._moves = [0] * count
        self._checked: set[str] = set()
        self.settle()

    def settle(self) -> None:
        """Give each value that has no living worker to the one with the fewest for its threads."""
        workers = self._workers()
        homeless = [index for index, home in enumerate(self.addresses) if home not in workers]
        if not homeless:
            return
        if lost := {self.addresses[index] for index in homeless} - {""}:
            tell(f"The cluster lost {counted(len(lost), 'worker')}; the others take over.")
        self._check_versions(workers.keys() - self._checked)
        loads = Counter(self.addresses)
        for index in homeless:
            self._moves[index] += bool(self.addresses[index])
            if self._moves[index] >= MOST_MOVES:
                raise DbnkitError(
                    f"{MOST_MOVES} workers in turn died while they held the same share of the "
                    "work. They may lack memory: see their logs, or use more or larger workers."
                )
            home = min(workers, key=lambda each: (loads[each] + 1) / workers[each]["nthreads"])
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

    def _check_versions(self, addresses: set[str]) -> None:
        found = self.client.run(
            metadata.version, "dbnkit", workers=sorted(addresses), on_error="return"
        )
        for address, version in found.items():
            if version != __version__ and not isinstance(version, OSError):
                has = f"dbnkit {version}" if isinstance(version, str) else "no dbnkit"
                raise DbnkitError(f"The worker {address} has {has}. Install {__version__} there.")
        self._checked |= addresses


def dealt(values: Sequence[Value], client: Any) -> Spread[Value]:
    with _talking():
        homes = Homes(client, len(values))
    return _OnCluster(homes, [_Entry(number, value) for number, value in enumerate(values)])


@attrs.define
class _Entry:
    """A value: what the pickled `steps` make of `source`, and where it was last made."""

    number: int
    source: Any
    steps: tuple[bytes, ...] = ()
    home: str | None = None
    future: Any = None


class _OnCluster(Spread[Value]):
    def __init__(self, homes: Homes, entries: list[_Entry]) -> None:
        self._homes, self._entries = homes, entries

    def __len__(self) -> int:
        return len(self._entries)

    def only(self, positions: Iterable[int]) -> Spread[Value]:
        return _OnCluster(self._homes, [self._entries[position] for position in positions])

    def keep_each(self, tasks: Sequence[Callable[[Value], Result]]) -> Spread[Result]:
        return _OnCluster(self._homes, self._followed(tasks))

    def map(self, task: Callable[[Value], Result]) -> Iterator[Result]:
        running = self._followed([task] * len(self))
        notices: set[remote.Notice] = set()
        for start in range(0, len(self), FETCHED_AT_ONCE):
            for result in self._fetch(running, start):
                for notice in result.notices:
                    if notice not in notices and len(notices) <= MOST_NOTICES:
                        notices.add(notice)
                        (notice if len(notices) <= MOST_NOTICES else _MORE).repeat()
                if isinstance(result.value, DbnkitError):
                    raise result.value
                yield result.value

    def _followed(self, tasks: Sequence[Callable[[Value], Any]]) -> list[_Entry]:
        """Set each task going on its value."""
        pickled = {id(task): task for task in tasks}
        steps = {key: pickle.dumps(task) for key, task in pickled.items()}
        later = [
            _Entry(entry.number, entry.source, (*entry.steps, steps[id(task)]))
            for entry, task in zip(self._entries, tasks, strict=True)
        ]
        with _talking():
            self._start(list(zip(self._entries, later, strict=True)))
        return later

    def _fetch(self, running: list[_Entry], start: int) -> list[remote.Kept]:
        """Wait for some results, and start again whatever was running on a lost worker."""
        client, wanted = self._homes.client, running[start : start + FETCHED_AT_ONCE]
        with _talking():
            while True:
                # Dask would wait for ever for a task that is pinned to a lost worker.
                gathering = client.gather([each.future for each in wanted], asynchronous=True)
                fetching = asyncio.run_coroutine_threadsafe(gathering, client.loop.asyncio_loop)
                try:
                    lost: list[tuple[_Entry, _Entry]] = []
                    while not lost and wait([fetching], POLL_SECONDS).not_done:
                        self._homes.settle()
                        pairs = zip(self._entries[start:], running[start:], strict=True)
                        lost = [pair for pair in pairs if self._is_lost(pair[1])]
                    if not lost:
                        return list(fetching.result())
                finally:
                    fetching.cancel()
                self._start(lost)

    def _is_lost(self, entry: _Entry) -> bool:
        return entry.home != self._homes.addresses[entry.number]

    def _start(self, pairs: list[tuple[_Entry, _Entry]]) -> None:
        """Make the second of each pair from the first, and that from its source if need be."""
        for entry, _ in pairs:
            if self._is_lost(entry):
                self._submit([entry], [pickle.dumps(entry.source)], entry.steps)
        alike: dict[tuple[str | None, bytes], list[tuple[_Entry, _Entry]]] = {}
        for entry, later in pairs:
            alike.setdefault((entry.home, later.steps[-1]), []).append((entry, later))
        for (_, step), own in alike.items():
            self._submit([later for _, later in own], [entry.future for entry, _ in own], [step])

    def _submit(self, entries: list[_Entry], values: list[Any], steps: Sequence[bytes]) -> None:
        """Send the steps to the one worker of these entries."""
        client, home = self._homes.client, self._homes.addresses[entries[0].number]
        there = {"workers": [home], "pure": False}
        tasks = [
            client.submit(pickle.loads, step, **there)
            if len(step) > SHARED_BYTES and len(values) > 1
            else step
            for step in steps
        ]
        futures = client.map(remote.keep, values, *([t] * len(values) for t in tasks), **there)
        for entry, future in zip(entries, futures, strict=True):
            entry.home, entry.future = home, future


_MORE = remote.Notice("The workers gave further notices, which are not shown.", is_warning=True)


@contextmanager
def _talking() -> Iterator[None]:
    # The large messages that Dask warns of are sent once, on purpose.
    try:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            yield
    except (OSError, CancelledError, distributed.client.ClosedClientError) as error:
        raise DbnkitError(
            f"The connection to the Dask scheduler was lost ({error}). Start it, and run again."
        ) from None
