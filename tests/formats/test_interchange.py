"""BIF, XMLBIF and DOT."""

import contextlib
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbnkit.distributions.gaussian import Gaussian
from dbnkit.distributions.sparse import Deterministic
from dbnkit.distributions.table import Table
from dbnkit.formats.bif import read_bif, write_bif
from dbnkit.formats.dot import write_dot
from dbnkit.formats.xmlbif import read_xmlbif, write_xmlbif
from dbnkit.network.network import Network
from dbnkit.runtime.errors import DbnkitError

FORMATS = {"bif": (read_bif, write_bif), "xmlbif": (read_xmlbif, write_xmlbif)}
CELLS = np.array([[[n / 16, 1 - n / 16] for n in row] for row in ([1, 2, 3], [4, 5, 6])])
ROWS = [f"(a{a}, b{b}) {CELLS[a, b, 0]}, {CELLS[a, b, 1]};" for a in range(2) for b in range(3)]
XML = """<?xml version="1.0"?>
<!DOCTYPE BIF [<!ELEMENT BIF (NETWORK)*>]>
<BIF VERSION="0.3"><NETWORK><NAME>n</NAME>
<VARIABLE TYPE="nature"><NAME>a</NAME><OUTCOME>&lt;5</OUTCOME><OUTCOME>y</OUTCOME></VARIABLE>
<VARIABLE><NAME>b</NAME><OUTCOME>x</OUTCOME><OUTCOME>y</OUTCOME></VARIABLE>
<DEFINITION><FOR>a</FOR><TABLE>0.5 0.5</TABLE></DEFINITION>
<DEFINITION><FOR>b</FOR><GIVEN>a</GIVEN><TABLE>0.9 0.1 <!-- next --> 0.3 0.7</TABLE></DEFINITION>
</NETWORK></BIF>"""


def bif(*rows):
    return f"""network "a name" {{ property version 1.0; }} // a comment
variable a {{ type discrete [ 2 ] {{ a0, a1 }}; property position = (1, 2); }}
variable "b" {{ type discrete[3] {{ "b0" "b1" "b2" }}; }} /* another */
probability ( c | a, b ) {{
{" ".join(rows)}
}}
variable c {{ type discrete [ 2 ] {{ low risk, high risk }}; }}
probability ( a ) {{ table 0.5, 0.5; }}
probability ( b ) {{ table 0.33 0.33 0.33; }}
"""


@pytest.fixture(scope="module")
def parse(tmp_path_factory):
    path = tmp_path_factory.mktemp("networks") / "network"

    def parse(text, reader=read_bif, encoding="utf-8"):
        path.write_text(text, encoding)
        return reader(path)

    return parse


@given(st.permutations(ROWS))
def test_bif_rows_are_matched_by_label(parse, rows):
    network = parse(bif(*rows))
    np.testing.assert_array_equal(network["c"].cells, CELLS)
    np.testing.assert_allclose(network["b"].cells, 1 / 3)
    assert network.variables["c"].states == ("low risk", "high risk")


def test_in_a_flat_bif_table_the_child_varies_slowest(parse):
    flat = [*CELLS[..., 0].ravel(), *CELLS[..., 1].ravel()]
    network = parse(bif("table", *map(str, flat), ";"), encoding="utf-16")
    np.testing.assert_array_equal(network["c"].cells, CELLS)


def test_a_default_fills_the_rows_not_given(parse):
    network = parse(bif("default 0.0625 0.9375;", *ROWS[1:]))
    np.testing.assert_array_equal(network["c"].cells, CELLS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (bif(*ROWS[:-1]), r"line 6: .* lacks the row \(a1, b2\)"),
        (bif(*ROWS, ROWS[0]), "line 5: .* given twice"),
        (bif("(a0, b9) 0.5, 0.5;"), "line 5: There is no state 'b9'"),
        (bif("(a0, b0) 1;"), "needs 2 probabilities here, not 1"),
        (bif("default 0.5 half;"), "must be numbers"),
        (bif("default -1 2;"), "outside 0 to 1"),
        (bif("(a0, b0) 0.2 0.2;", *ROWS[1:]), r"given \(a0, b0\) sum to 0.4"),
        (bif(*ROWS)[:-5], "ends inside a block"),
        (bif(*ROWS).replace("[ 2 ]", "[ 5 ]"), "line 2: There must be 5 states"),
        (bif(*ROWS).replace("| a,", "| z,"), "no variable 'z'"),
        (bif(*ROWS).rsplit("probability", 1)[0], "no table for 'b'"),
        (bif(*ROWS).replace("( a ) { table", "( a | c ) { default"), "cycle"),
        ("", "at least one variable"),
    ],
    ids=lambda value: value[:12],
)
def test_malformed_bif_is_refused(parse, text, message):
    with pytest.raises(DbnkitError, match=message):
        parse(text)


def test_a_huge_table_is_refused_before_it_is_allocated(parse):
    names = [f"v{n}" for n in range(50)]
    text = "".join(f"variable {name} {{ type discrete [2] {{ a, b }}; }}" for name in names)
    with pytest.raises(DbnkitError, match="the limit is"):
        parse(f"{text} probability ( {' '.join(names)} ) {{ default 0.5 0.5; }}")


def test_in_xmlbif_the_child_varies_fastest(parse):
    network = parse(XML, read_xmlbif)
    assert network["b"].cells[1].tolist() == [0.3, 0.7]
    assert network.variables["a"].states == ("<5", "y")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (XML[:-3], "line 8"),
        (XML.replace("0.3 0.7", ""), "needs 4 probabilities"),
        (XML.replace("nature", "decision"), "decision node"),
        (XML.replace("<!ELEMENT BIF (NETWORK)*>", '<!ENTITY e "text">'), "entities"),
    ],
    ids=lambda value: value[:12],
)
def test_malformed_xmlbif_is_refused(parse, text, message):
    with pytest.raises(DbnkitError, match=message):
        parse(text, read_xmlbif)


@settings(max_examples=300)
@given(st.sampled_from([(bif(*ROWS), read_bif), (XML, read_xmlbif)]), st.data())
def test_a_mangled_file_is_read_or_refused(parse, sample, data):
    text, reader = sample
    parts = re.findall(r"<[^>]*>|[\w.]+|\W", text)
    places = st.integers(0, len(parts) - 1)
    extras = st.sampled_from([*parts, "", "nan", "1e999", "/*", "a[-1]", "9" * 30, "\0"])
    for place, part in data.draw(st.lists(st.tuples(places, extras), min_size=1, max_size=3)):
        parts[place] = part
    with contextlib.suppress(DbnkitError):
        for table in parse("".join(parts), reader).distributions.values():
            np.testing.assert_allclose(table.cells.sum(axis=-1), 1)


def assert_same(first, second):
    assert list(first.variables.items()) == list(second.variables.items())
    for name in first:
        assert first[name].parents == second[name].parents
        np.testing.assert_array_equal(first[name].cells, second[name].cells)


@pytest.mark.parametrize("suffix", FORMATS)
@settings(max_examples=60)
@given(
    st.lists(
        st.text("a1 <&>,;|(){}[]/*\"'\\\né\x01", max_size=4), min_size=3, max_size=3, unique=True
    )
)
def test_any_label_survives_or_is_refused(tmp_path_factory, suffix, labels):
    reader, writer = FORMATS[suffix]
    name, path = f"x{labels[0]}", tmp_path_factory.getbasetemp() / f"labels.{suffix}"
    network = Network(
        {
            name: Table([0.1, 0.2, 0.7], states=labels),
            "y": Table(np.eye(3), parents=[name], states=labels),
        }
    )
    with contextlib.suppress(DbnkitError):
        path.unlink(missing_ok=True)
        writer(network, path)
    if path.exists():
        assert_same(reader(path), network)
    else:
        assert re.search('["\n\x01 ]', "".join(labels))


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("distribution", "message"),
    [
        (Table(np.eye(2), parents=["x[-1]"], initial=[1, 0]), "depends on an earlier step"),
        (Gaussian([0.0], [1.0]), "is continuous"),
        (Table(), "no parameters"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(tmp_path, suffix, distribution, message):
    with pytest.raises(DbnkitError, match=message):
        FORMATS[suffix][1](Network({"x": distribution}), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_deterministic_variable_is_written_as_a_table(tmp_path):
    negation = Deterministic(np.array([1, 0]), parents=["x"], states=2)
    write_bif(Network({"x": Table([0.5, 0.5]), "y": negation}), tmp_path / "n.bif")
    assert read_bif(tmp_path / "n.bif")["y"].cells.tolist() == [[0, 1], [1, 0]]


def assert_as_in_pyagrum(network, foreign):
    assert set(foreign.names()) == set(network)
    for name in network:
        axes = [*(node.name for node in network[name].parents), name]
        cells = foreign.cpt(name).reorganize(axes[::-1]).toarray()
        np.testing.assert_allclose(network[name].cells, cells, atol=1e-5)


@pytest.mark.parametrize("suffix", FORMATS)
def test_pyagrum_reads_what_is_written_and_the_reverse(tmp_path, suffix):
    gum = pytest.importorskip("pyagrum")
    reader, writer = FORMATS[suffix]
    path = tmp_path / {"bif": "n.bif", "xmlbif": "n.bifxml"}[suffix]
    gum.initRandom(1)
    foreign = gum.fastBN("a[2]->d[4]<-b[3];c[5]->d->e{x|y}")
    gum.saveBN(foreign, str(path))
    network = reader(path)
    assert_as_in_pyagrum(network, foreign)
    writer(network, path)
    assert_as_in_pyagrum(network, gum.loadBN(str(path)))


def test_the_standard_networks(real_data, tmp_path):
    gum = pytest.importorskip("pyagrum")
    paths = sorted((real_data / "networks").glob("*.bif"))
    assert paths
    for path in paths:
        network = read_bif(path)
        for suffix, (reader, writer) in FORMATS.items():
            writer(network, tmp_path / f"n.{suffix}")
            assert_same(reader(tmp_path / f"n.{suffix}"), network)
        if path.stem == "child":  # pyAgrum's BIF reader stops at its labels, such as <5.
            path = (tmp_path / "n.xmlbif").rename(tmp_path / "n.bifxml")
        assert_as_in_pyagrum(network, gum.loadBN(str(path)))


def test_dot_keeps_names_as_text(tmp_path):
    name = 'a" [URL="x"]; \\N&lt;'
    chain = Table(parents=["x[-1]", name])
    write_dot(Network({name: Table(static=True), "x": chain}), tmp_path / "n.dot")
    quoted = r'"a\" [URL=\"x\"]; \\N&amp;lt;"'
    assert (tmp_path / "n.dot").read_text().splitlines() == [
        "digraph network {",
        '  "x[-1]" [style=dashed];',
        f"  {quoted} [shape=box];",
        '  "x";',
        '  "x[-1]" -> "x";',
        f'  {quoted} -> "x";',
        "}",
    ]
