from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dbnkit
from dbnkit.report.layers import layer_scene
from dbnkit.report.scene import NODE_HEIGHT
from dbnkit.report.slices import slice_scene
from dbnkit.speech.corpus import Utterance
from dbnkit.speech.results import Alignment, Interval
from dbnkit.structure.node import as_node
from tests.speech.synthetic import record

AWKWARD = ["<script>", "<5", 'a"b', "$x^2$", "a&b", "]]>", "猫"]
RECOGNISER = Path(__file__).parents[1] / "saved" / "format-1" / "recogniser.dbn"


def random_structure(seed, lags):
    rng = np.random.default_rng(seed)
    names = [f"v{'x' * rng.integers(12)}{index}" for index in range(rng.integers(1, 41))]
    static = names[: rng.integers(4)] if lags else []
    arcs = [(a, b) for a, b in combinations(names, 2) if rng.random() < 2 / len(names)]
    temporal = names[len(static) :] if lags else []
    arcs += [(f"{rng.choice(temporal)}[-{rng.integers(1, lags + 1)}]", b) for b in temporal]
    return dbnkit.Structure.from_arcs(arcs, names, static)


def touches(point, box):
    return (
        abs(point[0] - box.x) <= box.width / 2 + 1 and abs(point[1] - box.y) <= NODE_HEIGHT / 2 + 1
    )


@given(st.integers(0, 10_000), st.integers(0, 3))
def test_nodes_stay_apart_and_every_arc_joins_its_own(seed, lags):
    structure = random_structure(seed, lags)
    scene = slice_scene(structure) if lags else layer_scene(structure)
    for a, b in combinations(scene.boxes, 2):
        assert abs(a.x - b.x) >= (a.width + b.width) / 2 or abs(a.y - b.y) >= NODE_HEIGHT
    assert sorted(c.arc for c in scene.curves if not c.echo) == sorted(structure.arcs)
    for (parent, child), points, _ in scene.curves:
        assert [b.name for b in scene.boxes if touches(points[0], b)] == [as_node(parent).name]
        assert [b.name for b in scene.boxes if touches(points[-1], b)] == [child]


@pytest.mark.filterwarnings("error:Glyph")
def test_labels_stay_text_in_svg():
    network = dbnkit.Network({name: dbnkit.Table([1.0]) for name in AWKWARD})
    root = ElementTree.fromstring(network._repr_svg_())
    assert set(AWKWARD) <= {text.text for text in root.findall(".//{*}text")}
    assert not root.findall(".//{*}script")


def test_observed_variables_are_shaded_and_deterministic_ones_ringed():
    network = dbnkit.Network(
        {
            "state": dbnkit.Table(parents=["state[-1]"], states=2),
            "copy": dbnkit.Deterministic(np.array([0, 1]), parents=["state"], states=2),
        }
    )
    shapes = {p.get_gid(): p for p in dbnkit.draw(network).axes[0].patches if p.get_gid()}
    for identifier, shape in shapes.items():
        if identifier.startswith("variable-"):
            is_copy = identifier.startswith("variable-1")
            assert (shape.get_facecolor() != (1, 1, 1, 1)) == is_copy
            assert is_copy or not identifier.endswith("inner")
    assert sum(identifier.endswith("inner") for identifier in shapes) == 2


def test_a_recogniser_observes_only_its_sound_and_its_input(run):
    recogniser = dbnkit.load(RECOGNISER)
    assert run("show", RECOGNISER, "-o", "model.svg").exit_code == 0
    assert Path("model.svg").read_text(encoding="utf-8") == dbnkit.picture(recogniser)
    names = list(recogniser.network)
    shaded = {
        names[int(shape.get_gid().split("-")[1])]
        for shape in dbnkit.draw(recogniser).axes[0].patches
        if str(shape.get_gid()).startswith("variable-") and shape.get_facecolor() != (1, 1, 1, 1)
    }
    assert shaded == {"observation", "automaton", *recogniser.columns}


def test_a_structure_is_drawn_as_its_blank_network():
    assert ">rain<" in dbnkit.picture(dbnkit.Structure({"rain": ["rain[-1]"]}))


def test_show_writes_a_png_and_refuses_other_endings(tmp_path):
    network = dbnkit.Network({"a": dbnkit.Table([0.5, 0.5])})
    dbnkit.show(network, tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(dbnkit.DbnkitError, match=r"\.svg, \.png or \.html"):
        dbnkit.show(network, tmp_path / "a.jpg")


def test_posteriors_are_plotted_state_by_step():
    network = dbnkit.Network({"door": dbnkit.Table([0.5, 0.5], states=["shut", "open"])})
    posteriors = np.array([[1, 0], [0.4, 0.6], [0, 1]])
    [axes] = dbnkit.plot_posteriors(network, {"door": posteriors}).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["shut", "open"]
    np.testing.assert_array_equal(axes.images[0].get_array(), posteriors.T)
    with pytest.raises(dbnkit.DbnkitError, match="none of the 3 steps"):
        dbnkit.plot_posteriors(network, {"door": posteriors}, slice(5, 9))
    with pytest.raises(dbnkit.DbnkitError, match="a path, not probabilities"):
        dbnkit.plot_posteriors(network, {"door": np.array(["shut", "open"])})


def test_an_alignment_is_plotted_over_the_sound_of_its_own_stretch(tmp_path):
    times = record(tmp_path / "a.wav", ["ma", "see"])
    words = [Interval(word, *span, 1.0) for word, span in zip(["ma", "$ee$"], times, strict=True)]
    alignment = Alignment(Utterance(id="a", audio=tmp_path / "a.wav"), tuple(words), (), 1.0)
    tier, _, sound = dbnkit.plot_alignment(alignment, *times[1]).axes
    assert [text.get_text() for text in tier.texts] == ["$ee$"]
    assert sound.get_xlim() == pytest.approx(times[1], abs=1e-3)
    hiss = np.asarray(sound.images[0].get_array())[::-1, :20].mean(axis=1)
    assert 2800 < np.linspace(0, 4000, len(hiss))[hiss.argmax()] < 3800
