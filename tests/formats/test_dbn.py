import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dbnkit
from dbnkit.formats.dbn import model_digest
from tests.enumeration import random_data, random_network


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "door.dbn"
    door = dbnkit.Table(
        [[0.9, 0.1], [0.3, 0.7]], parents=["door[-1]"], initial=[1, 0], states=["shut", "öpen"]
    )
    noise = dbnkit.Gaussian([[0.0], [3.0]], [[1.0], [2.0]], parents=["door"])
    dbnkit.save(dbnkit.Network({"door": door, "noise": noise}), path)
    return path


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, change(content.decode()) if name == "model.json" else content)
    return target


@pytest.mark.filterwarnings("ignore:The network cannot produce")
@given(seed=st.integers(0, 10_000))
def test_a_saved_network_reloads_to_identical_results(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    network, path = random_network(rng), tmp_path_factory.mktemp("model") / "random.dbn"
    data = random_data(rng, network)
    dbnkit.save(network, path)
    loaded = dbnkit.load(path)
    assert model_digest(loaded) == model_digest(network)
    assert loaded.variables == network.variables
    assert dbnkit.log_likelihood(loaded, data) == dbnkit.log_likelihood(network, data)


@given(st.data())
def test_a_damaged_file_is_refused_or_unharmed(saved, data):
    content = bytearray(saved.read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    if data.draw(st.booleans()):
        del content[place:]
    else:
        content[place] ^= data.draw(st.integers(1, 255))
    damaged = saved.with_name("damaged.dbn")
    damaged.write_bytes(content)
    try:
        outcome = model_digest(dbnkit.load(damaged))
    except dbnkit.DbnkitError as error:
        outcome = str(error)
    assert outcome == model_digest(dbnkit.load(saved)) or "damaged.dbn is damaged" in outcome


@pytest.mark.parametrize("name", ["arcs.dbn", "arcs.toml"])
def test_a_structure_is_saved_and_shown_as_a_network_without_parameters(tmp_path, name):
    structure = dbnkit.Structure({"a": ["a[-1]", "b"], "b": []}, static=["b"])
    dbnkit.save(structure, tmp_path / name)
    loaded = dbnkit.load(tmp_path / name)
    assert (loaded.arcs, loaded.structure.static) == (structure.arcs, structure.static)
    assert dbnkit.show(structure) == dbnkit.show(loaded)


def test_only_listed_classes_are_built(saved, tmp_path):
    path = rewritten(saved, tmp_path / "x.dbn", lambda text: text.replace('"table"', '"os.getcwd"'))
    with pytest.raises(dbnkit.DbnkitError, match="damaged"):
        dbnkit.load(path)


def test_a_later_format_asks_for_an_upgrade(saved, tmp_path):
    def later(text):
        return json.dumps(json.loads(text) | {"format": 99})

    with pytest.raises(dbnkit.DbnkitError, match=r"format 99.*Upgrade"):
        dbnkit.load(rewritten(saved, tmp_path / "x.dbn", later))
