import contextlib
import itertools
import math
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbnkit.formats.composition import read_automaton, read_composition
from dbnkit.formats.models import load
from dbnkit.runtime.errors import DbnkitError

EXAMPLES = Path(__file__).parents[2] / "examples" / "cycle"


@pytest.fixture(scope="module")
def parse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("automata")

    def parse(text, name="automaton.txt", **options):
        (folder / name).write_text(text, encoding="utf-8")
        return read_automaton(folder / name, **options)

    return parse


def weight_of(automaton, labels):
    weights = dict(automaton.start)
    for step, label in enumerate(labels):
        here = {s: w for s, w in weights.items() if automaton.submodels.get(s, s) == label}
        if step == len(labels) - 1:
            return sum(w * automaton.final.get(s, 0) for s, w in here.items())
        weights = {
            to: sum(w * automaton.transitions.get(s, {}).get(to, 0) for s, w in here.items())
            for to in automaton.states
        }
    return 0


@given(st.integers(0, 999))
def test_every_string_keeps_its_weight_through_cycles_of_epsilons(parse, seed):
    rng = np.random.default_rng(seed)
    labels = ("a", "b", "<eps>")
    arcs = {label: rng.uniform(0, 0.2, (4, 4)) * (rng.random((4, 4)) < 0.5) for label in labels}
    arcs["a"][2, 3], final = 0.5, [0, 0.3, 0, 1]
    lines = [
        f"{a} {b} {label} {-math.log(arcs[label][a, b])!r}"
        for a, b, label in itertools.product([2, 0, 1, 3], range(4), labels)
        if arcs[label][a, b]
    ]
    automaton = parse("\n".join([*lines, f"1 {-math.log(0.3)!r}", "3", "0 Infinity"]))
    skips = sum(np.linalg.matrix_power(arcs["<eps>"], n) for n in range(150))
    for string in ["a", "b", "ab", "bba"]:
        expected = np.linalg.multi_dot([skips[2], *(arcs[s] @ skips for s in string), final])
        assert weight_of(automaton, string) == pytest.approx(expected, abs=1e-12)


def test_four_numbers_are_ambiguous_until_the_user_says(parse, tmp_path):
    (tmp_path / "symbols.txt").write_text("<eps> 0\nheat 1\ncool 2\n")
    text, symbols = "0 1 1 2\n1 2 0 0\n2\n", tmp_path / "symbols.txt"
    with pytest.raises(DbnkitError, match="line 1: the fourth field could be"):
        parse(text, symbols=symbols)
    assert weight_of(parse(text, symbols=symbols, acceptor=False), ["heat"]) == 1
    assert weight_of(parse(text, symbols=symbols, acceptor=True), ["heat"]) == math.exp(-2)


def test_a_free_cycle_of_epsilons_is_refused(parse):
    with pytest.raises(DbnkitError, match="cycle of epsilons"):
        parse("0 1 <eps>\n1 0 <eps>\n1 2 a\n2")


def test_an_automaton_in_toml(parse):
    text = 'start = "p"\nfinal = "q"\nsubmodels.p = "a"\ntransitions.p = ["p", "q"]'
    assert weight_of(parse(text, "automaton.toml"), "aaq") == 0.25
    with pytest.raises(DbnkitError, match="Did you mean 'transitions'"):
        parse(text.replace("transitions", "transition"), "automaton.toml")


fields = st.sampled_from(["0", "1", "2", "a", "<eps>", "-1", "0.5", "Infinity", "nan", "-599", "²"])


@settings(max_examples=200)
@given(st.lists(st.lists(fields | st.sampled_from("01"), max_size=6).map(" ".join), max_size=6))
def test_any_text_gives_a_clear_error_or_an_automaton(parse, lines):
    with contextlib.suppress(DbnkitError):
        assert parse("\n".join(lines)).states


@settings(max_examples=100)
@given(
    st.randoms(use_true_random=True), st.sampled_from(["1", "[]", "{}", '"cool"', "[[1]]", "nan"])
)
def test_a_damaged_specification_gives_a_clear_error_or_a_network(tmp_path_factory, random, value):
    path = tmp_path_factory.getbasetemp() / "damaged.toml"
    text = (EXAMPLES / "machine.toml").read_text()
    cut = random.choice([index for index, character in enumerate(text) if character == "="])
    ends = [text.index("\n", cut), *(text.find(mark, cut) for mark in ",}")]
    path.write_text(f"{text[:cut]}= {value}{text[random.choice(ends) :]}")
    with contextlib.suppress(DbnkitError):
        assert read_composition(path).variables


def test_transcripts_from_a_table_train_submodels_on_the_command_line(run, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    run("compose", "press.toml", "--transcripts", "cycles.csv", "-o", "blank.dbn")
    run("fit", "blank.dbn", "cycles.csv", "--restarts", 1, "-o", "trained.dbn")
    run("compose", "press.toml", "--trained", "trained.dbn", "-o", "press.dbn")
    run("infer", "press.dbn", "cycles.csv", "--mode", "viterbi", "-o", "stages.csv")
    found = pl.read_csv("stages.csv").filter(done="yes").group_by("cycle").agg("submodel")
    told = dict(pl.read_csv("cycles.csv").select("cycle", "transcript").iter_rows())
    runs = {cycle: [name for name, _ in itertools.groupby(names)] for cycle, names in found.rows()}
    assert sum(runs[cycle] == told[cycle].split() for cycle in told) >= 28


def test_a_specification_opens_as_its_network_but_cannot_contain_itself(tmp_path):
    assert "stage" in load(EXAMPLES / "machine.toml").variables
    path = tmp_path / "self.toml"
    path.write_text('submodels.a = "self.toml"\nautomaton = {start = "a", transitions.a = "a"}')
    with pytest.raises(DbnkitError, match="itself a composition"):
        load(path)
