"""What crosses the network in a cluster, and how far that lets it scale."""

import socket
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Thread

import numpy as np
import polars as pl
import psutil

import dbnkit
from benchmarks.generated_corpus import generate
from benchmarks.harness import Figures, data_folder, timed
from dbnkit.runtime.cluster import connected
from dbnkit.runtime.spread import spread
from tests.cluster.loopback import running
from tests.cluster.tables import write_shards

WORKERS = 2
LINK = 125e6  # Bytes a second on a gigabit link.
LENGTH = 100
ITERATIONS = 6
# States, dimensions, and the numbers of steps and shards.
HMMS = [(8, 3, [(100_000, 4), (1_000_000, 4), (1_000_000, 40)]), (200, 39, [(40_000, 4)])]
SEARCHES = [(100_000, "hc"), (1_000_000, "hc"), (1_000_000, "auto")]


class Meter:
    """Stands between a client and the scheduler, on loopback, and counts what passes."""

    def __init__(self, scheduler):
        self.counts = []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp://127.0.0.1:{self.listener.getsockname()[1]}"
        Thread(target=self.serve, args=[int(scheduler.rpartition(":")[2])], daemon=True).start()

    def serve(self, port):
        with suppress(OSError):
            while True:
                ends = self.listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                self.counts.append(count := [0, 0])
                for way in (0, 1):
                    ends[way].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    Thread(target=self.relay, args=[ends, way, count], daemon=True).start()

    def relay(self, ends, way, count):
        with suppress(OSError), ends[1 - way]:
            while chunk := ends[way].recv(2**16):
                count[way] += len(chunk)
                ends[1 - way].sendall(chunk)

    def read(self):
        """The bytes sent and received so far, for each worker."""
        return np.sum(self.counts, axis=0) / WORKERS


@contextmanager
def metered(folder):
    with running(folder) as cluster:
        cluster.staff(WORKERS)
        meter = Meter(cluster.address)
        with meter.listener, connected(meter.address) as client:
            yield cluster, client, meter


def from_workers(client, quantity):
    return sum(client.run(lambda dask_worker: quantity(dask_worker)).values())


def cost_of_asking(cluster):
    """The scheduler's CPU seconds for each worker in a request, and a request's wall seconds."""
    values, scheduler = (
        spread(range(WORKERS), cluster.client),
        psutil.Process(cluster.processes[0].pid),
    )
    values.total(abs)
    before, count = sum(scheduler.cpu_times()[:2]), 200
    wall = timed(lambda: [values.total(abs) for _ in range(count)]).wall
    return (sum(scheduler.cpu_times()[:2]) - before) / count / WORKERS, wall / count


def hmm(states, dimensions):
    rng = np.random.default_rng(0)
    first = dbnkit.Table(np.full(states, 1 / states))
    moves = dbnkit.Table(rng.dirichlet(np.ones(states), states), parents=["s[-1]"], initial=first)
    emissions = dbnkit.Gaussian(rng.normal(size=(states, dimensions)), 1.0, parents=["s"])
    return dbnkit.Network({"s": moves, "x": emissions})


def per_iteration(network, data, reading, workers):
    """How much a reading grows in one iteration of EM, after the first."""
    readings = []
    fitted = dbnkit.fit(
        network,
        data,
        iterations=ITERATIONS,
        tolerance=0,
        on_iteration=lambda _: readings.append(reading()),
        workers=workers,
    )
    return np.median(np.diff(readings, axis=0), axis=0), fitted.history.fit.log_likelihood[-1]


def em(folder, client, meter, states, dimensions, steps, count):
    network = hmm(states, dimensions)
    frame = dbnkit.to_frame(dbnkit.sample(network, steps // LENGTH, length=LENGTH).select(["x"]))
    shards = write_shards(frame, folder / f"{states}-{steps}-{count}", count, "sequence")
    seconds, local = per_iteration(network, shards, time.process_time, 1)
    (sent, received), found = per_iteration(network, shards, meter.read, client)
    row = {
        "Job": f"EM, {states} states of {dimensions} dimensions",
        "Steps": steps,
        "Shards": count,
        "Data (MB)": steps * dimensions * 8 / 1e6,
        "Bytes sent": round(sent),
        "Bytes received": round(received),
        "Likelihood, relative difference": f"{abs(found / local - 1):.0e}",
    }
    return row, sent + received, seconds / steps


def search(folder, client, meter, rows, method):
    network = dbnkit.load(data_folder() / "networks" / "alarm.bif")
    shards = write_shards(
        dbnkit.to_frame(dbnkit.sample(network, rows)), folder / f"{method}{rows}", 4
    )
    whole, learn = dbnkit.read(shards), partial(dbnkit.learn_structure, search=method)
    local = timed(partial(learn, whole, workers=1), repeats=2)
    data = dbnkit.read_shards(shards, workers=client)
    tasks = partial(from_workers, client, lambda worker: worker.state.executed_count)
    earlier, before = tasks(), meter.read()
    found = learn(data)
    traffic, requests = meter.read() - before, (tasks() - earlier) // WORKERS
    row = {
        "Search": method,
        "Rows": rows,
        "Requests": requests,
        "Bytes sent": round(traffic[0] / requests),
        "Bytes received": round(traffic[1] / requests),
        "Whole search (MB)": traffic.sum() / 1e6,
        "Same arcs": found.arcs == local.result.arcs,
    }
    return row, traffic.sum() / requests, local.cpu / requests / rows


def text(folder, client, meter, corpus, frame, group, jobs):
    """A row for each job, which reads the shards anew."""
    shards = write_shards(frame, folder / f"{corpus}{len(frame)}", 8, group)
    layout = {"text": "text", "group": group}
    whole = dbnkit.read(shards, **layout)
    for job in jobs:
        local, before = TEXT_JOBS[job](whole), meter.read()
        found = TEXT_JOBS[job](dbnkit.read_shards(shards, workers=client, **layout))
        sent, received = (meter.read() - before) / 1e6
        tested = [dbnkit.evaluate(each, frame[:5_000]).log_likelihood for each in (found, local)]
        yield {
            "Corpus": corpus,
            "Words": whole.step_count - whole.sequence_count,
            "Job": job,
            "MB sent": sent,
            "MB received": received,
            "Model's parameters": found["word"].parameter_count,
            "Same arcs": found.arcs == local.arcs,
            "Likelihood, relative difference": f"{abs(tested[0] / tested[1] - 1):.0e}",
        }


def texts():
    train = pl.read_parquet(data_folder() / "switchboard" / "train.parquet")
    yield "Switchboard", train.drop("act", "prev_act"), "conversation", list(TEXT_JOBS)[1:]
    for words in (2_000_000, 8_000_000):
        yield "Generated", generate(words, vocabulary=500), None, list(TEXT_JOBS)[::2]


def ngram(order, data):
    word = dbnkit.Backoff(parents=[f"word[-{lag}]" for lag in range(1, order)])
    return dbnkit.fit(dbnkit.Network({"word": word}), data)


TEXT_JOBS = {
    "`fit`, bigram": partial(ngram, 2),
    "`fit`, 4-gram": partial(ngram, 4),
    "`learn`": dbnkit.learn,
    "`learn`, classes and cache": partial(dbnkit.learn, derive=["classes", "cache"]),
}


def reach(job, traffic, seconds_a_step, scheduling):
    """With W workers, W times the overhead of one must stay under a tenth of a worker's work."""
    overhead = traffic / LINK + scheduling
    return {
        "Job": job,
        "Overhead a worker (ms)": 1e3 * overhead,
        "CPU (ns a step)": 1e9 * seconds_a_step,
        **{
            f"Workers for 10^{power} steps": int(
                (10**power * seconds_a_step / overhead / 10) ** 0.5
            )
            for power in (8, 9, 10, 11)
        },
    }


def run():
    with tempfile.TemporaryDirectory() as name, metered(Path(name)) as (cluster, client, meter):
        folder = Path(name)
        scheduling, latency = cost_of_asking(cluster)
        fits = [em(folder, client, meter, *hmm, *size) for *hmm, sizes in HMMS for size in sizes]
        searches = [search(folder, client, meter, *job) for job in SEARCHES]
        models = [row for each in texts() for row in text(folder, client, meter, *each)]
        moved = from_workers(client, lambda worker: worker.state.transfer_incoming_count_total)
    yield Figures(
        "An iteration of EM",
        f"A scheduler and {WORKERS} worker processes on loopback fit a Gaussian hidden Markov "
        "model to Parquet shards. A relay counts every byte between the client and the scheduler, "
        "which passes the same messages on to the workers. Bytes are for one worker, in the "
        "median iteration, and include Dask's own status messages, which grow with the time "
        "taken. The likelihood is compared with a local run's. In all the jobs on this page, "
        f"workers passed data to each other {moved} times.",
        [row for row, _, _ in fits],
    )
    yield Figures(
        "A request of a structure search",
        "Searches with the default score on four shards of rows drawn from ALARM. A request "
        "counts one family together with every candidate parent. Bytes are for one worker, in the "
        "mean request. The arcs are compared with a local run's.",
        [row for row, _, _ in searches],
    )
    yield Figures(
        "A language model",
        "Each job reads eight shards and makes a model. Switchboard is its training split, without "
        "the act labels. The generated text is that of [the language benchmark](language.md) with "
        "500 words, few enough that its bigrams repeat as those of a far larger corpus would. "
        "Bytes are for one worker, over the whole job. The arcs, and the likelihood of "
        "the first 5,000 sentences, are compared with a local run's.",
        models,
    )
    jobs = {row["Job"]: costs for row, *costs in fits} | {"Search, ALARM": searches[-1][1:]}
    yield Figures(
        "How far it scales",
        "Computed from the measurements above, not measured on a large cluster. All messages pass "
        "the scheduler, so each worker adds its bytes over a gigabit link, and the "
        f"{1e3 * scheduling:.1f} ms of CPU that the scheduler was measured to spend on it in a "
        "request. The work of a step is that of a local run on one thread. The table gives the "
        "most workers, of one thread each, for which the overhead of all stays under a tenth of "
        "the work of one: the square root of steps times CPU over ten times the overhead. Besides, "
        f"a request that does no work took {1e3 * latency:.0f} ms to be answered.",
        [reach(job, *costs, scheduling) for job, costs in jobs.items()],
    )
