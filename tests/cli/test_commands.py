import gzip
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import dbnkit

LANGUAGE = Path(__file__).parents[2] / "examples" / "language.toml"


@pytest.fixture
def door(run):
    """A saved hidden Markov model, and two of its sequences with their rows shuffled."""
    state = dbnkit.Table(
        [[0.9, 0.1], [0.2, 0.8]], parents=["door[-1]"], initial=[0.5, 0.5], states=["shut", "open"]
    )
    noise = dbnkit.Table([[0.8, 0.2], [0.3, 0.7]], parents=["door"], states=["quiet", "loud"])
    dbnkit.save(dbnkit.Network({"door": state, "noise": noise}), "door.dbn")
    Path("heard.csv").write_text("day,t,noise\nb,1,loud\na,2,loud\na,1,quiet\n")
    return ("door.dbn", "heard.csv", "--sequence", "day", "--time", "t")


def facts(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_help_loads_nothing_heavy():
    code = "import sys, dbnkit.cli.app; print({'numpy', 'polars', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_public_name_loads():
    assert [name for name in dbnkit.__all__ if not getattr(dbnkit, name).__doc__] == []


def test_evaluate_writes_steps_in_the_order_of_the_input(run, door):
    found = facts(run("evaluate", *door, "-o", "steps.csv", "--json"))
    steps = pl.read_csv("steps.csv")
    is_open = (0.4 * 0.1 + 0.15 * 0.8) / 0.55
    expected = np.log([0.45, 0.2 * (1 - is_open) + 0.7 * is_open, 0.55])
    assert steps.select("day", "t").rows() == [("b", 1), ("a", 2), ("a", 1)]
    np.testing.assert_allclose(steps["log_prob"], expected)
    assert found["log_likelihood"] == pytest.approx(expected.sum())


def test_infer_gives_labels_and_probabilities(run, door):
    facts(run("infer", *door, "--mode", "filter", "-o", "filter.csv", "--json"))
    filtered = pl.read_csv("filter.csv")
    assert filtered["door"].to_list() == ["open", "open", "shut"]
    assert filtered["door=open"][0] == pytest.approx(0.35 / 0.45)

    facts(run("infer", *door, "--mode", "viterbi", "-o", "path.csv", "--json"))
    assert pl.read_csv("path.csv")["door"].to_list() == ["open", "open", "open"]

    facts(run("infer", *door, "--mode", "forecast", "--steps", 2, "-o", "ahead.csv", "--json"))
    ahead = pl.read_csv("ahead.csv")
    assert ahead.select("day", "ahead").rows() == [("b", 1), ("b", 2), ("a", 1), ("a", 2)]
    assert ahead["door=open"][0] == pytest.approx((0.1 * 0.1 + 0.35 * 0.8) / 0.45)


def test_the_verbs_open_a_model_that_is_named_by_its_path(door):
    heard, opened = dbnkit.read("heard.csv", sequence="day", time="t"), dbnkit.load("door.dbn")
    assert dbnkit.evaluate("door.dbn", heard).log_likelihood == dbnkit.log_likelihood(opened, heard)
    assert dbnkit.infer("door.dbn", heard).equals(dbnkit.infer(opened, heard))
    assert dbnkit.fit(Path("door.dbn"), heard, iterations=1).arcs == opened.arcs
    assert dbnkit.sample("door.dbn", 2, length=3).step_count == 6
    assert dbnkit.show("door.dbn") == dbnkit.show(opened)
    assert dbnkit.picture("door.dbn", hidden="door") == dbnkit.picture(opened, hidden=["door"])
    complete = dbnkit.sample(opened, 5, length=3)
    assert dbnkit.score("door.dbn", complete, "bic") == dbnkit.score(opened, complete, "bic")
    with pytest.raises(dbnkit.DbnkitError, match="is a dataset, but this needs a network"):
        dbnkit.evaluate(complete, opened)


@pytest.mark.parametrize(
    ("option", "warning"),
    [("--steps=3", "only in a forecast"), ("--ignore=nois", "Did you mean 'noise'")],
)
def test_an_option_that_does_nothing_is_pointed_out(run, door, option, warning):
    assert warning in run("infer", *door, option, "-o", "out.csv").stderr


def test_a_gzipped_text_holds_the_sentences_alone(run):
    for name in ("plain.txt", "packed.txt.gz"):
        run("sample", LANGUAGE, "-n", 5, "-o", name)
    assert gzip.decompress(Path("packed.txt.gz").read_bytes()) == Path("plain.txt").read_bytes()


def test_an_unseen_label_is_an_error_unless_declared_missing(run, door):
    Path("heard.csv").write_text("day,t,noise\na,1,loud\na,2,eerie\n")
    refused = run("evaluate", *door)
    assert refused.exit_code == 2
    assert all(word in refused.stderr for word in ("noise", "eerie"))
    found = facts(run("evaluate", *door, "--unseen", "missing", "--json"))
    assert found["log_likelihood"] == pytest.approx(math.log(0.45))


def test_an_impossible_sequence_is_named_in_valid_json(run):
    dbnkit.save(dbnkit.Network({"a": dbnkit.Table([1, 0], states=["x", "y"])}), "a.dbn")
    Path("a.csv").write_text("id,a\nfine,x\nodd,y\n")
    found = facts(run("evaluate", "a.dbn", "a.csv", "--sequence", "id", "--json"))
    assert (found["log_likelihood"], found["impossible"]) == (-math.inf, ["odd"])


def test_a_language_is_sampled_learned_and_asked_for_its_topic(run):
    facts(run("sample", LANGUAGE, "-n", 3000, "-o", "corpus.csv", "--json"))
    learned = facts(run("learn", "corpus.csv", "--text", "text", "-o", "lm.dbn", "--json"))
    assert ["topic", "word"] in learned["arcs"]
    assert facts(run("show", "lm.dbn", "--json"))["arcs"] == learned["arcs"]
    Path("new.csv").write_text("text\ni love the cat\nwe see a train\n")
    facts(run("infer", "lm.dbn", "new.csv", "--variable", "topic", "-o", "topics.csv", "--json"))
    assert pl.read_csv("topics.csv")["topic"].to_list() == ["pets", "travel"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["learn", "absent.csv"], "no file absent.csv"),
        (["learn", "good.csv", "--text", "txet"], "no column 'txet'"),
        (["learn", "empty.csv"], "empty.csv"),
        (["learn", "ragged.csv"], "3"),
        (["learn", "good.csv", "--require", "a -> b", "--require", "b -> a"], "cycle"),
        (["fit", "broken.dbn", "good.csv"], "damaged"),
    ],
)
def test_bad_input_gets_one_message_and_spares_the_output(run, words, cause):
    files = {"good.csv": "a,b\nx,y\ny,x\n", "empty.csv": "a,b\n", "ragged.csv": "a,b\nx,y\nx,y,z\n"}
    for name, content in {**files, "broken.dbn": "PK", "out.dbn": "earlier"}.items():
        Path(name).write_text(content)
    result = run(*words, "-o", "out.dbn", "--json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr.splitlines()[-1]
    assert Path("out.dbn").read_text() == "earlier"


@pytest.mark.parametrize("command", ["evaluate", "infer"])
def test_an_output_never_replaces_the_data(run, door, command):
    heard = Path("heard.csv").read_text()
    result = run(command, *door, "-o", Path("heard.csv").absolute())
    assert (result.exit_code, Path("heard.csv").read_text()) == (2, heard)
    assert "is an input" in result.stderr


def test_an_output_never_replaces_a_shard(run, door):
    Path("shards").mkdir()
    pl.read_csv("heard.csv").write_parquet(shard := Path("shards/part.parquet"))
    kept = shard.read_bytes()
    assert "would be lost" in run("evaluate", "door.dbn", "shards", "-o", shard).stderr
    assert shard.read_bytes() == kept


def test_labels_survive_fitting_saving_and_asking_and_never_become_formulas(run):
    Path("doors.csv").write_text("id,@door,wind\n" + "-a,=1+1,+x\n-a,shut,calm\n" * 3)
    dbnkit.save(dbnkit.Structure({"wind": [], "@door": ["wind"]}), "doors.dbn")
    facts(run("fit", "doors.dbn", "doors.csv", "--sequence", "id", "-o", "doors.dbn", "--json"))
    for words, expected in [
        (["sample", "doors.dbn", "-n", 9, "--length", 2], {"@door", "=1+1", "+x"}),
        (["evaluate", "doors.dbn", "doors.csv"], {"-a"}),
        (["infer", "doors.dbn", "doors.csv", "--ignore", "@door"], {"@door==1+1", "=1+1", "-a"}),
    ]:
        facts(run(*words, "-o", "out.csv", "--json"))
        cells = set(Path("out.csv").read_text().replace("\n", ",").split(","))
        assert {f"'{cell}" for cell in expected} <= cells
        assert not expected & cells
    assert dbnkit.read("out.csv").variables["@door"].states == ("=1+1", "shut")


def test_the_examples_are_installed_and_never_overwrite(run):
    facts(run("examples", "--json"))
    assert facts(run("show", "examples/cycle/machine.toml", "--json"))["arcs"]
    Path("examples/demo.py").write_text("mine")
    assert run("examples").exit_code == 2
    assert Path("examples/demo.py").read_text() == "mine"


def test_a_console_that_lacks_a_letter_gets_its_code(run):
    dbnkit.save(dbnkit.Network({"a": dbnkit.Table([1], states=["猫"])}), "a.dbn")
    command = [sys.executable, "-m", "dbnkit", "show", "a.dbn"]
    narrow = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert rb"'\u732b'" in subprocess.check_output(command, env=narrow)


def test_labels_cannot_drive_the_terminal(run):
    dbnkit.save(dbnkit.Network({"a": dbnkit.Table([1], states=["\x1b[2J"])}), "a.dbn")
    assert "'\\x1b[2J'" in run("show", "a.dbn").stdout
