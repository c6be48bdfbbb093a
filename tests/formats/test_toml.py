import contextlib
import re
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

import dbnkit
from dbnkit.distributions.undecided import Undecided
from dbnkit.formats.models import load, save
from dbnkit.network.sampling import sample_dataset
from dbnkit.runtime.errors import DbnkitError

EVERY_KIND = """
[data]
sequence = "run"
ignore = ["note"]

[variables.driver]
static = true
probabilities = { calm = 0.75, "a.b \\"c\\"" = 0.25 }

[variables.road]
states = ["dry", "wet", "icy"]
parents = ["road[-1]", "driver"]
initial = [0.5, 0.5, 0]
frozen = true
final = ["dry", "wet"]
probabilities."*"."*" = { dry = 0.4, "*" = 0.3 }
probabilities.icy.calm = [0.1, 0.2, 0.7]

[variables.gear]
type = "sparse"
states = 3
parents = "gear[-1]"
initial = 0
probabilities = { 0 = { 0 = 0.5, 1 = 0.5 }, 1 = { 2 = 1 }, 2 = [0.9, 0, 0.1] }

[variables.risk]
parents = ["road"]
values = { dry = "low", "*" = "high" }

[variables.speed]
parents = ["risk", "speed[-1]"]
mean = { low = 3, high = 1 }
variance = 0.5
weights = [0.9, 0.8]
initial = { mean = 20, variance = 4 }

[variables.component]
probabilities = [0.3, 0.7]
tie = "coin"

[variables.sway]
parents = ["component"]
mean = [[0, 1], [2, 3]]
variance = [[[1, 0.5], [0.5, 1]], [[2, 0], [0, 2]]]

[variables.skid]
by = "road"
states = ["no", "yes"]
[[variables.skid.branches]]
when = "dry"
values = "no"
[[variables.skid.branches]]
when = "*"
parents = ["gear"]
probabilities = [[0.9, 0.1], [0.8, 0.2], [0.5, 0.5]]

[variables.slope]
type = "input"
dimensions = 1
"""

BLANKS = """
[data]
text = "text"
[variables.topic]
static = true
[variables.word]
smoothing = "witten-bell"
paths = [["word[-1]", "word[-2]"], { parents = ["topic"] }]
"""


@pytest.fixture(scope="module")
def parse(tmp_path_factory):
    path = tmp_path_factory.mktemp("toml") / "network.toml"

    def parse(text):
        path.write_text(text, encoding="utf-8")
        return load(path)

    return parse


def test_rows_are_read_by_label_by_position_and_by_default(parse):
    network = parse(EVERY_KIND)
    road = network["road"]
    assert road.cells[2].tolist() == [[0.1, 0.2, 0.7], [0.4, 0.3, 0.3]]
    assert road.initial.frozen
    assert network.final["road"].tolist() == [1, 1, 0]
    assert network["risk"].listed.tolist() == [[0, 0], [1, 1], [2, 1]]
    assert network["speed"].weights.tolist() == [[[0.9]], [[0.8]]]
    assert network["sway"].full
    assert network.layout.ignore == ("note",)
    skids = network["skid"].log_prob(np.array([1, 1]), [np.array([0, 2]), np.array([2, 1])])
    assert np.exp(skids) == pytest.approx([0, 0.2])


@pytest.mark.parametrize("suffix", ["toml", "dbn"])
def test_a_saved_network_is_the_same_network(parse, tmp_path, suffix):
    network = parse(EVERY_KIND)
    save(network, tmp_path / f"again.{suffix}")
    again = load(tmp_path / f"again.{suffix}")
    assert (again.variables, again.arcs) == (network.variables, network.arcs)
    assert (again.layout, again["component"].tie) == (network.layout, "coin")
    one, other = (sample_dataset(n, 50, length=9, given={"slope": 1}) for n in (network, again))
    assert all(np.array_equal(one.columns[name], other.columns[name]) for name in network)


def test_a_structure_and_back_off_paths_need_no_numbers(parse, tmp_path):
    save(parse(BLANKS), tmp_path / "again.toml")
    network = load(tmp_path / "again.toml")
    assert isinstance(network["topic"], Undecided)
    assert network.arcs == [("word[-1]", "word"), ("word[-2]", "word"), ("topic", "word")]
    assert (len(network["word"].paths), network["word"].smoothing) == (2, "witten-bell")


def test_a_text_gets_the_reserved_words_first(parse):
    word = parse("""
        data.text = "text"
        [variables.word]
        states = ["hi", "</s>"]
        parents = "word[-1]"
        initial = { hi = 1 }
        probabilities.hi = [0.25, 0.75]
    """)["word"]
    assert word.states == ("<unk>", "</s>", "hi")
    assert word.cells[2].tolist() == [0, 0.75, 0.25]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("frozen", "frozn", "no key 'frozn' in [variables.road]. Did you mean 'frozen'?"),
        ("icy.calm", "icey.calm", "no state 'icey' in 'road'"),
        ("0.2, 0.7]", "0.2, 0.6]", "variables.road.probabilities.icy.calm sums to 0.9"),
        ('probabilities."*"."*"', 'probabilities.dry."*"', "no row for 'road=wet', 'driver=calm'"),
        ("[0.3, 0.7]", '["0.3", 0.7]', "without quotes"),
        ('parents = ["gear"]', 'parents = ["gears"]', "Did you mean 'gear'?"),
        ("variance = 0.5", "variance = -1", "variables.speed: A Gaussian's variances"),
        ("static = true", "static = yes", "not valid TOML: Invalid value (at line 7"),
    ],
)
def test_a_mistake_is_named_with_its_place(parse, old, new, message):
    with pytest.raises(DbnkitError, match=re.escape(message)):
        parse(EVERY_KIND.replace(old, new))


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


words = st.sampled_from(re.findall(r"[\w*]+(?:\[-1\])?", EVERY_KIND + BLANKS))
junk = st.recursive(
    words | st.integers(-2, 4) | st.floats() | st.booleans() | st.dates() | st.just(10**30),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=300)
@given(
    st.sampled_from([EVERY_KIND, EVERY_KIND, BLANKS]), st.randoms(use_true_random=True), junk, words
)
def test_a_damaged_file_gives_a_clear_error_or_a_network(parse, text, random, value, word):
    document = tomllib.loads(text)
    holder, key = random.choice(list(places(document)))
    match random.randrange(3):
        case 0:
            del holder[key]
        case 1 if isinstance(holder, dict):
            holder[word] = value
        case _:
            holder[key] = value
    with contextlib.suppress(DbnkitError):
        assert parse(tomli_w.dumps(document)).variables


@pytest.mark.parametrize("labels", [[False, True], [0.5, 1.5], list(np.array([5, 1]))], ids=str)
def test_labels_that_are_neither_text_nor_plain_numbers_are_read_back(tmp_path, labels):
    copy = dbnkit.SparseTable({a: {a: 1.0} for a in labels}, parents="a", states=labels)
    network = dbnkit.Network({"a": dbnkit.Table([0.25, 0.75], states=labels), "b": copy})
    save(network, tmp_path / "m.toml")
    rows = pl.DataFrame({"a": labels[1:], "b": labels[1:]})
    assert dbnkit.evaluate(tmp_path / "m.toml", rows).log_likelihood == pytest.approx(np.log(0.75))


def test_a_tree_of_earlier_steps_is_written_as_tables_that_score_alike(tmp_path):
    saved = Path(__file__).parents[1] / "saved" / "format-1" / "tree.dbn"
    save(load(saved), tmp_path / "m.toml")
    tree, tables = (
        dbnkit.evaluate(model, saved.with_suffix(".csv")) for model in (saved, tmp_path / "m.toml")
    )
    assert tables.log_likelihood == pytest.approx(tree.log_likelihood)
