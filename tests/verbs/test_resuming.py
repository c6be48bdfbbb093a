import subprocess
import sys

import numpy as np
import pytest

import dbnkit

KILLED_WHILE_FITTING = """
import os, signal, dbnkit

def kill_at_the_third(network):
    if len(network.history.fit.log_likelihood) >= 3:
        os.kill(os.getpid(), signal.SIGKILL)

options = {"iterations": 40, "tolerance": 0, "snapshot": "snapshot.dbn"}
dbnkit.fit("blank.dbn", "steps.csv", on_iteration=kill_at_the_third, **options)
"""


@pytest.fixture(scope="module")
def job():
    state = dbnkit.Table([[0.8, 0.2], [0.3, 0.7]], parents=["state[-1]"], initial=[0.5, 0.5])
    emission = dbnkit.Gaussian([[0.0], [2.0]], [[1.0], [1.0]], parents=["state"])
    network = dbnkit.Network({"state": state, "x": emission})
    return network, dbnkit.sample(network, 10, length=30).select(["x"])


def test_an_interrupted_fit_resumes_to_the_same_result(job, tmp_path):
    options = {"iterations": 6, "tolerance": 0, "snapshot": tmp_path / "snapshot.dbn"}
    seen = []

    def interrupt_once(network):
        seen.append(network)
        if len(seen) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dbnkit.fit(*job, on_iteration=interrupt_once, **options)
    resumed = dbnkit.fit(*job, on_iteration=interrupt_once, **options)
    straight = dbnkit.fit(*job, iterations=6, tolerance=0)
    assert len(seen) == 6
    np.testing.assert_allclose(resumed["x"].mean, straight["x"].mean, rtol=1e-12)
    assert resumed.history.fit.log_likelihood == pytest.approx(straight.history.fit.log_likelihood)
    assert resumed.history.notes == ()


def test_a_killed_fit_of_a_blank_network_resumes_in_another_process(job, run):
    state = dbnkit.Table(parents=["state[-1]"], states=2)
    dbnkit.save(
        dbnkit.Network({"state": state, "x": dbnkit.Gaussian(parents="state")}), "blank.dbn"
    )
    dbnkit.to_frame(job[1]).write_csv("steps.csv")
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_FITTING]).returncode == -9
    files, options = ("blank.dbn", "steps.csv"), {"iterations": 40, "tolerance": 0}
    seen = []
    resumed = dbnkit.fit(*files, snapshot="snapshot.dbn", on_iteration=seen.append, **options)
    straight = dbnkit.fit(*files, **options)
    assert len(seen[0].history.fit.log_likelihood) > 3
    assert resumed.history.fit.log_likelihood == pytest.approx(straight.history.fit.log_likelihood)


def test_the_snapshot_of_another_job_is_neither_used_nor_overwritten(job, tmp_path):
    network, data = job
    snapshot = tmp_path / "snapshot.dbn"
    dbnkit.fit(network, data, iterations=2, snapshot=snapshot)
    kept = snapshot.read_bytes()
    with pytest.raises(dbnkit.DbnkitError, match="not a snapshot of this"):
        dbnkit.fit(network, data.take(np.arange(5)), iterations=2, snapshot=snapshot)
    assert snapshot.read_bytes() == kept
