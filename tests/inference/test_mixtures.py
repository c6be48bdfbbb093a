"""Sums that a beam search scores as whole mixtures, and those that it must not."""

import numpy as np
from numpy.testing import assert_allclose

from dbnkit import Dataset, Gaussian, Network, Switching, Table, log_likelihood


def test_a_switch_whose_states_share_one_gaussian_changes_nothing():
    rng, switches = np.random.default_rng(0), 300
    state = Table([[0.9, 0.1], [0.2, 0.8]], parents="state[-1]", initial=[0.5, 0.5])
    shared = Gaussian([0, 3], 1.0, parents="state")
    switched = {
        "switch": Table(rng.dirichlet(np.ones(switches), 2), parents="state"),
        "x": Switching(dict.fromkeys(range(switches), shared), by=["switch"]),
    }
    data = Dataset.from_arrays({"x": rng.normal(size=50)}, [50])
    found = log_likelihood(Network({"state": state, **switched}), data, beam=1e9)
    assert_allclose(found, log_likelihood(Network({"state": state, "x": shared}), data))
