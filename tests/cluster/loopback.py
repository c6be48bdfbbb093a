"""A real Dask scheduler and its workers, as processes that listen on loopback only."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

from dbnkit.runtime.cluster import connected

# Without its dashboard a process still serves HTTP, by default on every interface.
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
PATIENCE_SECONDS = 90


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes, self.client = folder, [], None

    def start(self, *words):
        with (self.folder / "dask.log").open("a") as log:
            command = [sys.executable, "-m", "dask", *map(str, words), *LOOPBACK]
            self.processes.append(subprocess.Popen(command, stderr=log, cwd=self.folder))

    def start_scheduler(self):
        card = self.folder / "scheduler.json"
        self.start("scheduler", "--port", 0, "--scheduler-file", card)
        self.wait(lambda: card.exists() and card.read_text().endswith("}"))
        self.address = json.loads(card.read_text())["address"]

    def staff(self, count=2, threads=1):
        """Start workers until there are so many."""
        for _ in range(count - len(self.workers)):
            options = ["--nthreads", threads, "--memory-limit", 0, "--local-directory", self.folder]
            self.start("worker", self.address, "--no-nanny", *options)
        self.wait(lambda: len(self.client.nthreads()) == count)

    @property
    def workers(self):
        return [process for process in self.processes[1:] if process.poll() is None]

    def kill_worker(self):
        victim = self.workers[0]
        victim.kill()
        victim.wait()

    def wait(self, is_ready):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_ready():
            if time.monotonic() > deadline:
                raise TimeoutError((self.folder / "dask.log").read_text())
            time.sleep(0.1)


@contextmanager
def running(folder):
    """A cluster that has a client, and as yet no workers."""
    cluster = Cluster(folder)
    try:
        cluster.start_scheduler()
        with connected(cluster.address) as cluster.client:
            yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()
