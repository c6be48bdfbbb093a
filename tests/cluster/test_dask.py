"""A real scheduler with two workers gives what this machine gives, also when one is killed."""

import gc
import json
import logging
import os
import socket
from contextlib import contextmanager
from functools import partial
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
    assert_same_model,
    assert_same_network,
    blank_hmm,
    chain,
    panel,
    talks,
    write_shards,
)
from tests.speech.synthetic import LEXICON, write_corpus

pytestmark = pytest.mark.filterwarnings("error:.*cannot run on shards")

EVERY_KIND_OF_SPEECH_STEP = """
adaptation = true
added_voices = true
added_noise = 20
transition_parents = ["phone", "state", "context", "kind", "rate"]
hidden.context.parents = ["context[-1]"]
hidden.kind.static = true
hidden.rate = { start = "rate", static = true }
observed.observation.parents = ["phone", "state", "left", "word", "context", "pitch"]
"""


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


def test_a_worker_of_another_version_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(dask_side, "__version__", "99")
    with pytest.raises(DbnkitError, match=f"has dbnkit {dbnkit.__version__}. Install 99"):
        spread(range(2), cluster.client)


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


def test_values_outlive_what_they_were_made_from_and_a_worker(cluster, killing):
    made = spread(range(4), cluster.client).keep(abs).keep(lambda n: n + 1).keep(lambda n: 2 * n)
    assert made.total(abs) == 20
    cluster.wait(lambda: sum(map(len, cluster.client.has_what().values())) == 2)
    with killing(1):
        assert list(made.map(abs)) == [2, 4, 6, 8]


def test_the_commands_learn_fit_score_and_evaluate_a_text(cluster, tmp_path, run):
    folder = write_shards(talks().drop("talk"), tmp_path / "shards", 3)
    Path("3.toml").write_text('[variables.word]\nparents = ["word[-1]", "word[-2]"]\n')

    def results(*where):
        commands = (
            ["learn", folder, "--text", "text", "--derive", "cache", "-o", "learned.dbn"],
            ["fit", "3.toml", folder, "--text", "text", "-o", "plain.dbn"],
            ["score", "learned.dbn", folder],
            ["evaluate", "learned.dbn", folder],
        )
        done = [run(*command, *where, "--json") for command in commands]
        assert [each.exit_code for each in done] == [0] * 4, [each.stderr for each in done]
        assert not any("cannot" in each.stderr or "alone" in each.stderr for each in done)
        facts = [json.loads(each.stdout) for each in done]
        figures = facts[2]["total"], facts[3]["log_likelihood"]
        return dbnkit.load("learned.dbn"), dbnkit.load("plain.dbn"), figures

    local, found = results("--workers", 1), results("--scheduler", cluster.address)
    assert "cache" in found[0].variables
    assert_same_model(found[0], local[0], talks(3, seed=1).drop("talk"))
    assert_same_fit(found[1], local[1])
    assert found[2] == pytest.approx(local[2], rel=1e-9)


def test_a_language_model_outlives_a_worker_and_leaves_the_text_there(cluster, killing, tmp_path):
    folder, layout = write_shards(talks(), tmp_path / "shards", 5, "talk"), {"group": "talk"}
    options = {"derive": ["classes", "cache"], "lags": 2}
    expected = dbnkit.learn(dbnkit.read(folder, text="text", **layout), workers=1, **options)
    text = dbnkit.read_shards(folder, text="text", workers=cluster.client, **layout)
    with killing(25):
        found = dbnkit.learn(text, **options)
    assert text.origin is None
    assert_same_model(found, expected, talks(3, seed=1))


def test_a_blank_ngram_takes_its_vocabulary_from_all_the_files(cluster, tmp_path):
    folder = write_shards(talks().select("text"), tmp_path / "shards", 4)
    blank = dbnkit.Network({"word": dbnkit.Backoff(parents=["word[-1]"])}).with_layout(text="text")
    found = dbnkit.fit(blank, folder, workers=cluster.client)
    assert_same_fit(found, dbnkit.fit(blank, folder, workers=1))


def test_a_search_with_empty_cells_outlives_a_worker(cluster, killing, monkeypatch):
    monkeypatch.setattr("dbnkit.learning.structural_em.MOST_ROUNDS", 2)
    frame = chain(1200).with_columns(pl.when(pl.int_range(1200) % 5 > 0).then("b")).drop("d")
    expected = dbnkit.learn_structure(frame, search="hc", workers=1)
    with killing(40):
        found = dbnkit.learn_structure(frame, search="hc", workers=cluster.client)
    assert found.arcs == expected.arcs != []
    assert found.history.search.score == pytest.approx(expected.history.search.score, rel=1e-9)


@pytest.mark.parametrize("options", [{"hidden": {"h": 2}}, {"score": "mdl-local"}], ids=str)
def test_hidden_variables_and_trees(cluster, tmp_path, monkeypatch, options):
    monkeypatch.setattr("dbnkit.learning.structural_em.MOST_ROUNDS", 1)
    monkeypatch.setattr("dbnkit.learning.structural_em.EM_ITERATIONS", 2)
    folder = write_shards(chain(600).drop("d"), tmp_path / "shards", 3)
    found = dbnkit.learn(folder, search="hc", workers=cluster.client, **options)
    assert_same_network(found, dbnkit.learn(folder, search="hc", workers=1, **options))


@pytest.fixture
def talk(tmp_path, monkeypatch):
    """Speakers who take turns, in several portions. The last one's only file is missing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dbnkit.speech.portions.PORTION", 5)
    Path("lexicon.txt").write_text(LEXICON)
    write_corpus(Path(), "talk", [0.94, 1.0, 1.06], utterances=8, seed=0)
    said = sorted(dbnkit.read_corpus("talk.csv").utterances, key=lambda each: each.id[-1])
    corpus = dbnkit.Corpus([*said, dbnkit.Utterance("lost", tmp_path / "lost.wav", "ma")])
    assert len(portions(corpus.utterances, whole_speakers=True)) == 4
    return corpus


def test_speech_decoding_and_alignment_outlive_a_worker(cluster, killing, talk):
    recogniser = dbnkit.train_speech(talk, lexicon="lexicon.txt", workers=1)
    jobs = (partial(dbnkit.decode_speech, n_best=2), dbnkit.align_speech)
    with killing(1):
        decoding, aligning = (job(recogniser, talk, workers=cluster.client) for job in jobs)
    assert len(decoding.transcriptions) == len(aligning.alignments) == 24
    assert [decoding, aligning] == [job(recogniser, talk, workers=1) for job in jobs]


def test_speech_training_outlives_a_worker(cluster, killing, talk, monkeypatch):
    for name, frames in {"SPLITTING_FRAMES": 20, "FITTING_FRAMES": 40}.items():
        monkeypatch.setattr(f"dbnkit.speech.estimation.{name}", frames)  # Not all are sampled.
    Path("own.toml").write_text(EVERY_KIND_OF_SPEECH_STEP)
    train = partial(dbnkit.train_speech, talk, lexicon="lexicon.txt", network="own.toml")
    with killing(60):
        found = train(workers=cluster.client)
    expected = train(workers=1)
    assert found.failures == expected.failures != ()
    assert found.parents == expected.parents
    for ours, theirs in ((found.model, expected.model), (found.adapted, expected.adapted)):
        means = (each.streams["observation"].mixtures.means for each in (ours, theirs))
        np.testing.assert_allclose(*means, atol=1e-5)
        assert {"context", "kind", "rate"} <= set(theirs.chains)
        for name, table in theirs.chains.items():
            np.testing.assert_allclose(ours.chains[name].cells, table.cells)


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
