"""Models that earlier releases saved must go on opening, and giving the same results."""

import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dbnkit
from dbnkit.formats.dbn import DESCRIPTION, FORMAT_VERSION, KINDS
from tests.speech.synthetic import write_corpus

HERE = Path(__file__).parent
MODELS = sorted(HERE.glob("format-*/*.dbn"))
WITH_DATA = [path for path in MODELS if path.with_suffix(".csv").exists()]


def name(path):
    return f"{path.parent.name}/{path.stem}"


def test_every_kind_of_value_is_among_the_saved_models():
    kinds = set()
    for path in HERE.glob(f"format-{FORMAT_VERSION}/*.dbn"):
        with zipfile.ZipFile(path) as archive:
            kinds.update(re.findall(r'"kind": "([^"]+)"', archive.read(DESCRIPTION).decode()))
    assert KINDS.keys() - kinds == set()


@pytest.mark.parametrize("path", MODELS, ids=name)
def test_a_saved_model_opens(run, path):
    assert json.loads(run("show", path, "--json").stdout)["variables"]


@pytest.mark.parametrize("path", WITH_DATA, ids=name)
def test_a_saved_network_gives_the_likelihood_that_it_gave(path):
    expected = json.loads(path.with_name("log_likelihoods.json").read_text())[path.stem]
    found = dbnkit.evaluate(dbnkit.load(path), path.with_suffix(".csv")).log_likelihood
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("path", [each for each in MODELS if each.stem == "recogniser"], ids=name)
def test_a_saved_recogniser_still_hears_its_words(path, tmp_path):
    manifest, _ = write_corpus(tmp_path, "test", [1.0], utterances=6, seed=1)
    assert dbnkit.decode_speech(dbnkit.load(path), manifest).word_error.rate < 0.2


def spoiled(content, rng):
    """A well-formed part, with one thing in it that no dbnkit would write."""
    if content.startswith(b"{"):
        numbers = list(re.finditer(rb"(?<=[ \[])-?\d+(?=[,\]}])", content))
        start, end = numbers[rng.integers(len(numbers))].span()
        return content[:start] + b"%d" % rng.choice([-5, 0, 1, 7, 10**9]) + content[end:]
    array, file = np.load(io.BytesIO(content)), io.BytesIO()
    if array.size and rng.random() < 0.7:
        array.flat[rng.integers(array.size)] = np.array(rng.choice([-7, 0, 99, 2**30])).astype(
            array.dtype
        )
    else:
        array = np.atleast_1d(array)[..., 1:] if rng.random() < 0.5 else array.astype(np.int8)
    np.save(file, array)
    return file.getvalue()


def spoil(path, target, rng):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(target, "w") as new:
        chosen = rng.choice(old.namelist()) if rng.random() < 0.7 else DESCRIPTION
        for part in old.namelist():
            new.writestr(part, spoiled(old.read(part), rng) if part == chosen else old.read(part))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", WITH_DATA, ids=name)
@given(seed=st.integers(0, 10**6))
def test_a_model_with_a_wrong_number_is_refused_or_still_runs(path, tmp_path_factory, seed):
    target = tmp_path_factory.mktemp("spoiled") / "model.dbn"
    spoil(path, target, np.random.default_rng(seed))
    try:
        found = dbnkit.evaluate(dbnkit.load(target), path.with_suffix(".csv")).log_likelihood
    except dbnkit.DbnkitError:
        return
    assert not np.isnan(found)


@pytest.mark.filterwarnings("ignore")
@given(seed=st.integers(0, 10**6))
def test_a_recogniser_with_a_wrong_number_is_refused_or_still_runs(tmp_path_factory, seed):
    folder = tmp_path_factory.mktemp("spoiled")
    spoil(HERE / "format-1" / "recogniser.dbn", folder / "model.dbn", np.random.default_rng(seed))
    manifest, _ = write_corpus(folder, "test", [1.0], utterances=1, seed=1)
    try:
        found = dbnkit.decode_speech(dbnkit.load(folder / "model.dbn"), manifest, workers=1)
    except dbnkit.DbnkitError:
        return
    assert len(found.transcriptions) + len(found.failures) == 1
