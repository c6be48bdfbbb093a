import json
from itertools import combinations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbnkit import DbnkitError, Network, Structure, Table
from dbnkit.structure.equivalence import compare, cpdag, undecided_arcs
from dbnkit.structure.pattern import Pattern


def colliders(arcs):
    joined = set(map(frozenset, arcs))
    return {
        (frozenset((a, b)), child)
        for (a, child), (b, other) in combinations(arcs, 2)
        if child == other and frozenset((a, b)) not in joined
    }


def class_by_enumeration(structure, known=()):
    """Every arc of every valid structure with the same skeleton and colliders."""
    found = set()
    choices = [[arc] if arc in known else [arc, arc[::-1]] for arc in structure.arcs]
    for arcs in product(*choices):
        try:
            Structure.from_arcs(arcs, structure.parents, structure.static)
        except DbnkitError:
            continue
        if colliders(arcs) == colliders(structure.arcs):
            found.update(arcs)
    return found


@st.composite
def dynamic_structures(draw):
    names = "stabcd"
    possible = [*combinations(names, 2), *product(["a[-1]", "c[-2]"], "abcd")]
    arcs = draw(st.lists(st.sampled_from(possible), unique=True, max_size=9))
    return Structure.from_arcs(arcs, names, static=draw(st.sampled_from(["", "s", "st"])))


@settings(max_examples=60)
@given(dynamic_structures(), st.integers(0, 2))
def test_undecided_arcs_are_those_that_an_equivalent_structure_reverses(structure, settled):
    known = structure.arcs[:settled]
    everything = class_by_enumeration(structure, known)
    assert undecided_arcs(structure, known) == [
        arc for arc in structure.arcs if arc[::-1] in everything
    ]


def test_classes_match_bnlearn(real_data):
    reference = json.loads((real_data / "reference" / "scores.json").read_text())
    for dataset in reference["datasets"].values():
        for dag in dataset["dags"].values():
            assert cpdag(Structure.from_arcs(dag["arcs"])) == set(map(tuple, dag["cpdag"]))


def test_a_reversal_counts_only_if_it_changes_the_class():
    chain = Structure.from_arcs([("a", "b"), ("b", "c")])
    fork = compare(chain, Structure.from_arcs([("b", "a"), ("b", "c")]))
    assert (fork.kept, fork.reversed, fork.shd) == ([("b", "c")], [("a", "b")], 0)
    assert compare(chain, Structure.from_arcs([("a", "b"), ("c", "b")])).shd == 2


def test_networks_compare_with_structures_lag_by_lag():
    network = Network({"a": Table(parents=["a[-1]"]), "b": Table(parents=["a"])})
    result = compare(network, Structure.from_arcs([("a[-2]", "a"), ("a", "b")]))
    assert (result.missing, result.extra, result.shd) == ([("a[-1]", "a")], [("a[-2]", "a")], 2)


def test_unrelated_things_are_refused():
    with pytest.raises(DbnkitError, match="share no variable"):
        compare(Structure({"a": []}), Structure({"b": []}))
    with pytest.raises(DbnkitError, match="load"):
        compare("model.dbn", Structure({"b": []}))


def test_conflicting_directions_spread_along_the_edges_in_their_sorted_order():
    pattern = Pattern(["ab", "bc", "cd", "de", "ef"])
    pattern.direct("a", "b")
    pattern.direct("f", "e")
    pattern.propagate()
    assert pattern.parents["e"] == {"d", "f"}
