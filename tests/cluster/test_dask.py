"""A real scheduler with two workers gives what this machine gives, also when one is killed."""

import gc
import json
import logging
import os
import socket
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest

import dbnkit
from dbnkit import DbnkitError, DbnkitWarning
from dbnkit.runtime import cluster as dask_side
from dbnkit.runtime.spread import spread
from dbnkit.speech.portions import portions
from tests.cluster.loopback import running
from tests.cluster.tables import (
    PANEL,
    assert_same_fit,
    assert_same_network,
    blank_hmm,
    chain,
    panel,
    write_shards,
)
from tests.speech.synthetic import LEXICON, write_corpus

pytestmark = pytest.mark.filterwarnings("error:.*cannot run on shards")


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with running(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster


@pytest.fixture
def cluster(started, caplog):
    caplog.set_level(logging.INFO, "dbnkit")
    started.staff(2, threads=2)
    return started


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return write_shards(panel(), tmp_path_factory.mktemp("panel") / "shards", 5, "site")


@pytest.fixture
def killing(cluster, monkeypatch, caplog):
    """Kills a worker just after the workers have been sent the request of this number."""

    @contextmanager
    def at_request(number):
        answers, requests = dask_side._answers, iter(range(1, 10**9))

        def interrupted(*arguments):
            if next(requests) == number:
                cluster.kill_worker()
            return answers(*arguments)

        monkeypatch.setattr(dask_side, "_answers", interrupted)
        yield
        assert len(cluster.workers) == 1
        assert "The cluster lost 1 worker" in caplog.text
        gc.collect()
        assert "Traceback" not in caplog.text

    return at_request


def test_everything_listens_on_loopback_only(cluster):
    for pid in [*(each.pid for each in (cluster.processes[0], *cluster.workers)), os.getpid()]:
        sockets = psutil.Process(pid).net_connections()
        hosts = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
        assert hosts == (set() if pid == os.getpid() else {"127.0.0.1"})


def test_values_stay_with_both_workers_until_they_are_dropped(cluster):
    made = spread(range(5), cluster.client).keep(lambda number: (number, os.getpid()))
    numbers, homes = zip(*made.map(lambda value: value), strict=True)
    assert numbers == (0, 1, 2, 3, 4)
    assert set(homes) == {worker.pid for worker in cluster.workers}
    assert all(made.map(lambda value: value[1] == os.getpid()))
    assert made.only([1, 4]).total(lambda value: value[0]) == 5
    del made
    gc.collect()
    cluster.wait(lambda: not any(cluster.client.has_what().values()))


def test_the_commands_learn_score_and_evaluate_shards(cluster, shards, run):
    roles = [word for role, column in PANEL.items() for word in (f"--{role}", column)]

    def results(*where):
        commands = (
            ["learn", shards, *roles, "--lags", 1, "--search", "hc", "-o", "model.dbn"],
            ["score", "model.dbn", shards],
            ["evaluate", "model.dbn", shards, "-o", "steps.csv"],
        )
        done = [run(*command, *where, "--json") for command in commands]
        assert [each.exit_code for each in done] == [0, 0, 0], [each.stderr for each in done]
        assert not any(
            "this machine" in each.stderr.replace("Compiling for this", "") for each in done
        )
        facts = [json.loads(each.stdout) for each in done]
        return dbnkit.load("model.dbn"), facts[1]["total"], facts[2], pl.read_csv("steps.csv")

    local, found = results("--workers", 1), results("--scheduler", cluster.address)
    assert_same_network(found[0], local[0])
    assert found[1] == pytest.approx(local[1], rel=1e-9)
    assert found[2]["log_likelihood"] == pytest.approx(local[2]["log_likelihood"], rel=1e-9)
    assert found[3].drop("log_prob").equals(local[3].drop("log_prob"))
    np.testing.assert_allclose(found[3]["log_prob"], local[3]["log_prob"], atol=1e-6)


def test_a_search_outlives_a_worker(cluster, killing):
    options = {"bootstrap": 6, "search": "hc"}
    expected = dbnkit.learn(chain(1200), workers=1, **options)
    with killing(4):
        found = dbnkit.learn(chain(1200), workers=cluster.client, **options)
    assert_same_network(found, expected)
    assert found.history.search.confidence == expected.history.search.confidence


@pytest.mark.parametrize("small_bytes", [0, 10**6])
def test_the_bootstrap_spreads_counts_or_whole_samples(cluster, tmp_path, monkeypatch, small_bytes):
    monkeypatch.setattr("dbnkit.learning.placing.SMALL_BYTES", small_bytes)
    folder = write_shards(chain(1200), tmp_path / "shards", 3)
    found = dbnkit.arc_confidence(folder, 2, search="hc", workers=cluster.client)
    assert found == dbnkit.arc_confidence(folder, 2, search="hc", workers=1) != {}


def test_a_worker_names_bad_input_and_passes_on_its_warnings(cluster, tmp_path):
    network = dbnkit.learn(chain(), workers=1)
    strange = chain(20).with_columns(a=pl.when(pl.int_range(20) == 13).then(7).otherwise("a"))
    folder = write_shards(strange, tmp_path / "shards", 2)
    with pytest.raises(DbnkitError, match=r"'a' is '7' in row 4 of .*part-1"):
        dbnkit.evaluate(network, folder, workers=cluster.client)
    with pytest.warns(DbnkitWarning, match="count as missing"):
        expected = dbnkit.evaluate(network, folder, unseen="missing", workers=1)
    with pytest.warns(DbnkitWarning, match=r"part-1.*count as missing"):
        found = dbnkit.evaluate(network, folder, unseen="missing", workers=cluster.client)
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-12)
    with pytest.raises(DbnkitError, match=r"A worker finds no file .*absent"):
        dbnkit.read_shards([tmp_path / "absent.parquet"], workers=cluster.client)
    with pytest.raises(DbnkitError, match="did not read these shards"):
        dbnkit.learn(dbnkit.read_shards(folder), workers=cluster.client)


@pytest.mark.parametrize("group", ["talk", None])
def test_a_language_model_is_learned_here_and_evaluated_there(cluster, tmp_path, caplog, group):
    rng = np.random.default_rng(0)
    talks = np.arange(600) // 20
    words = [rng.choice(rng.integers(60, size=8), size=(20, 5)) for _ in range(30)]
    texts = [" ".join(f"w{word}" for word in sentence) for sentence in np.concatenate(words)]
    frame = pl.DataFrame({"text": texts, "talk": talks}).select("text", *filter(None, [group]))
    folder = write_shards(frame, tmp_path / "shards", 3, group)
    text = dbnkit.read(folder, text="text", group=group)
    network = dbnkit.learn(text, derive=["cache"], lags=1, workers=cluster.client)
    assert "Learning a language model cannot be spread" in caplog.text
    assert "cache" in network.variables
    expected = dbnkit.evaluate(network, folder, workers=1)
    if group:
        found = dbnkit.evaluate(network, folder, workers=cluster.client)
    else:
        with pytest.warns(DbnkitWarning, match="a cache without --group cannot run on shards"):
            found = dbnkit.evaluate(network, folder, workers=cluster.client)
    assert (found.tokens, found.unknown) == (expected.tokens, expected.unknown)
    assert found.perplexity_known == pytest.approx(expected.perplexity_known, rel=1e-9)
    np.testing.assert_allclose(found.log_probs, expected.log_probs)


def test_speech_decoding_outlives_a_worker(cluster, killing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dbnkit.speech.portions.PORTION", 10)
    Path("lexicon.txt").write_text(LEXICON)
    write_corpus(Path(), "talk", [0.94, 1.0, 1.06], utterances=8, seed=0)
    recogniser = dbnkit.train_speech("talk.csv", lexicon="lexicon.txt", workers=1)
    assert len(portions(dbnkit.read_corpus("talk.csv").utterances)) > 1
    expected = dbnkit.decode_speech(recogniser, "talk.csv", n_best=2, workers=1)
    with killing(1):
        found = dbnkit.decode_speech(recogniser, "talk.csv", n_best=2, workers=cluster.client)
    assert len(found.transcriptions) == 24
    assert found == expected


def test_an_address_without_a_scheduler_is_a_plain_error(run, monkeypatch):
    monkeypatch.setattr(dask_side, "CONNECTING_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        words = [
            "learn",
            "x.csv",
            "-o",
            "x.dbn",
            "--scheduler",
            f"127.0.0.1:{deaf.getsockname()[1]}",
        ]
        result = run(*words)
    assert result.exit_code == 2
    assert "Cannot reach a Dask scheduler" in result.stderr
    assert "not both" in run(*words, "--workers", 1).stderr


def test_em_outlives_a_worker_and_leaves_the_shards_where_they_are(cluster, shards, killing):
    expected = dbnkit.fit(
        blank_hmm(), dbnkit.read(shards, **PANEL), iterations=25, tolerance=0, workers=1
    )
    data, seen = dbnkit.read_shards(shards, workers=cluster.client, **PANEL), []
    with killing(20):
        found = dbnkit.fit(
            blank_hmm(),
            data,
            iterations=25,
            tolerance=0,
            on_iteration=lambda network: seen.append(len(cluster.workers)),
        )
    assert (seen[0], seen[-1]) == (2, 1)
    assert data.origin is None
    assert_same_fit(found, expected)
