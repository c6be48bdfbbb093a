import numpy as np
import pytest

import dbnkit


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


def test_the_snapshot_of_another_job_is_neither_used_nor_overwritten(job, tmp_path):
    network, data = job
    snapshot = tmp_path / "snapshot.dbn"
    dbnkit.fit(network, data, iterations=2, snapshot=snapshot)
    kept = snapshot.read_bytes()
    with pytest.raises(dbnkit.DbnkitError, match="not a snapshot of this"):
        dbnkit.fit(network, data.take(np.arange(5)), iterations=2, snapshot=snapshot)
    assert snapshot.read_bytes() == kept
