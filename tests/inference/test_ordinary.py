"""Standard networks of independent rows, against pyAgrum's junction tree."""

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose

from dbnkit.data.variable import MISSING
from dbnkit.formats.models import load_network
from dbnkit.inference import queries
from dbnkit.network.sampling import sample_dataset


def junction_tree(gum, network):
    theirs = gum.BayesNet()
    for name, variable in network.variables.items():
        theirs.add(name, variable.size)
    for name, table in network.distributions.items():
        for parent in reversed(table.parents):
            theirs.addArc(parent.name, name)
        theirs.cpt(name).fillWith(table.cells.ravel().tolist())
    return gum.LazyPropagation(theirs)


@pytest.mark.parametrize("name", ["alarm", "hepar2", "win95pts"])
def test_rows_with_missing_cells(real_data, name):
    gum = pytest.importorskip("pyagrum")
    network = load_network(next((real_data / "networks").glob(f"{name}.bif*")))
    data, rng = sample_dataset(network, 6), np.random.default_rng(0)
    gaps = np.linspace(0.1, 0.9, 6)
    columns = {n: np.where(rng.random(6) < gaps, MISSING, each) for n, each in data.columns.items()}
    data, tree = attrs.evolve(data, columns=columns), junction_tree(gum, network)
    found, logs = queries.smooth(network, data), queries.sequence_log_likelihoods(network, data)
    for row in range(6):
        tree.setEvidence({n: int(each[row]) for n, each in columns.items() if each[row] >= 0})
        assert logs[row] == pytest.approx(np.log(tree.evidenceProbability()), abs=1e-9)
        for variable, marginals in found.items():
            assert_allclose(marginals[row], tree.posterior(variable).toarray(), atol=1e-9)
