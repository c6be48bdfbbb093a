import json
import math
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dbnkit
from dbnkit import Dataset, DbnkitError, Knowledge, Structure
from dbnkit.learning.bootstrap import resampled
from dbnkit.learning.options import Options
from dbnkit.learning.slices import transition_problem


def chain(count=600, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.integers(2, size=count)
    b = a ^ (rng.random(count) < 0.2)
    c = b ^ (rng.random(count) < 0.2)
    return pl.DataFrame({"a": a, "b": b, "c": c, "noise": rng.integers(2, size=count)})


def sentences():
    rng = np.random.default_rng(0)
    text = [" ".join(rng.choice(list("uvwxyz"), 4)) for _ in range(200)]
    frame = pl.DataFrame({"text": text, "sex": rng.choice(list("fm"), 200)})
    return dbnkit.read(frame, text="text")


def arcs(data, **knowledge):
    return set(dbnkit.learn_structure(data, score="mdl", knowledge=Knowledge(**knowledge)).arcs)


def test_tiers_direct_the_arcs():
    assert arcs(chain(), tiers=["c", "b", "a"]) == {("c", "b"), ("b", "a")}
    assert arcs(chain(), tiers=["b", ["a", "c"]]) == {("b", "a"), ("b", "c")}


def test_the_word_can_be_given_its_ngram_and_a_context():
    assert arcs(sentences()) == set()
    assert arcs(sentences(), ngram=2, word_needs_context=True) == {
        ("word[-1]", "word"),
        ("sex", "word"),
    }


def test_the_word_needs_a_context_at_the_first_step_too():
    rng = np.random.default_rng(0)
    arrays = {"w": (rng.random(600) < 0.1).cumsum() % 2, "c": rng.integers(2, size=600)}
    knowledge = Knowledge(word="w", word_needs_context=True)
    found = dbnkit.learn_structure(Dataset.from_arrays(arrays, [12] * 50), knowledge=knowledge)
    assert found.arcs == [("w[-1]", "w"), ("c", "w")]
    assert found.initial_arcs == [("c", "w")]


def test_a_named_word_causes_nothing_unless_it_may():
    assert not any(parent == "b" for parent, _ in arcs(chain(), word="b"))
    assert ("b", "c") in arcs(chain(), word="b", word_causes_context=True, forbid="c -> *")


def test_priors_add_their_log_probability():
    def log_prior(graph, **knowledge):
        options = Options(score="bic", knowledge=Knowledge(**knowledge))
        problem = transition_problem(dbnkit.read(chain()), options)
        return problem.total(graph) - sum(map(problem.score, range(4), graph))

    same, turned = ((), (0,), (1,), ()), ((1,), (), (1,), (0,))
    heckerman = {"prior": Structure.from_arcs(map(tuple, ["ab", "bc"])), "kappa": 0.2}
    ratio = log_prior(turned, **heckerman) - log_prior(same, **heckerman)
    assert ratio == pytest.approx(math.log(0.2**3))
    buntine = {"beliefs": {"a -> b": 0.9, "b -> a": 0.3}, "default_belief": 0.2}
    ratio = log_prior(turned, **buntine) - log_prior(same, **buntine)
    assert ratio == pytest.approx(math.log((0.1 * 0.3 * 0.2) / (0.9 * 0.7 * 0.8)))


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        ({"require": "b -> a", "tiers": ["a", "b"]}, "required, but 'a' is in an earlier tier"),
        ({"require": "a -> b", "beliefs": {"a->b": 0}}, "required, but its belief is zero"),
        ({"forbid": "a -> b", "beliefs": {"a->b": 1}}, "for certain, but it is forbidden"),
        ({"start": ["a -> b"], "forbid": "a -> b"}, "starting structure, but it is forbidden"),
        ({"word": "a", "require": "a -> b"}, "the word is no parent"),
        ({"word": "a", "word_needs_context": True, "forbid": "* -> a"}, "must have a parent"),
        ({"beliefs": {"a -> b": 1, "b -> a": 1}}, "cycle"),
        ({"beliefs": {"a -> b": 0.2, "a->b": 0.3}}, "two beliefs"),
        ({"beliefs": {"a -> a": 0.9}}, "belief above zero, but it is a cycle"),
        ({"beliefs": {"a -> b": 90}}, "from 0 to 1"),
        ({"tiers": ["a", ["a", "b"]]}, "twice"),
        ({"tiers": ["a", "nose"]}, "Did you mean 'noise'"),
        ({"prior": ["a -> z"]}, "no variable 'z'"),
        ({"word_needs_context": True}, "not a text"),
    ],
)
def test_contradictions_are_named(knowledge, message):
    with pytest.raises(DbnkitError, match=message):
        arcs(chain(20), **knowledge)


def test_the_test_of_static_parents_does_not_forbid_a_starting_arc():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.normal(size=40), 50) + rng.normal(size=2000) / 10
    static = {"one": np.arange(40) * 0, "junk": rng.integers(2, size=40)}
    data = Dataset.from_arrays({"x": x}, [50] * 40, static=static)
    found = dbnkit.learn_structure(data, lags=0, knowledge=Knowledge(start=["one -> x"]))
    assert found.arcs == []


def test_an_option_that_goes_against_the_tiers_is_told_so():
    with pytest.raises(DbnkitError, match="required, but 'a' is in an earlier tier"):
        dbnkit.learn_structure(chain(20), require="b -> a", knowledge=Knowledge(tiers=["a", "b"]))


@pytest.mark.parametrize("search", ["ga", "pso", "exact"])
def test_a_constant_column_gets_only_the_arcs_asked_for(search):
    table = chain().with_columns(one=pl.lit("u"), two=pl.lit("v"))
    settings = {} if search == "exact" else {"restarts": 0}
    found = dbnkit.learn_structure(
        table, score="bde", search=search, search_settings=settings, require="one -> c"
    )
    assert [arc for arc in found.arcs if {"one", "two"} & set(arc)] == [("one", "c")]


@pytest.mark.parametrize("score", ["mdl", "mdl-local", "bic"])
def test_a_text_scores_as_it_was_learned_whatever_the_lags(score):
    found = dbnkit.learn_structure(
        sentences(), score=score, lags=3, require="sex -> word", max_parents=1
    )
    expected = dbnkit.score(found, sentences(), score).total
    assert found.history.search.score == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("learn chain.csv -o m.dbn --set seed=3", "Write --seed"),
        ("learn chain.csv -o m.dbn --search tabu --set tenur=3", "Did you mean 'tenure'"),
        ("learn chain.csv -o m.dbn --set patience=-1", "at least 0"),
        ("score m.dbn chain.csv --set data=1", "no setting 'data'"),
    ],
)
def test_wrong_settings_are_named(run, tmp_path, words, message):
    chain().write_csv(tmp_path / "chain.csv")
    ordered = "learn chain.csv -o m.dbn --search k2 --set order=c,b,a,noise --json"
    assert json.loads(run(*ordered.split()).stdout)["arcs"] == [["b", "a"], ["c", "b"]]
    result = run(*words.split())
    assert result.exit_code == 2
    assert message in result.stderr


def test_the_commands_take_knowledge_and_settings(run, tmp_path):
    chain().write_csv(tmp_path / "chain.csv")
    assert run("learn", "chain.csv", "-o", "first.bif", "--require", "c -> b").exit_code == 0
    (tmp_path / "k.toml").write_text(
        'tiers = [["c"], ["b", "a"]]\nprior = "first.bif"\n[beliefs]\n"a -> noise" = 1\n'
    )
    words = "--knowledge k.toml --search ga --set restarts=0 --score bde"
    more = "--set prior_network=first.bif --bootstrap 3 --json"
    result = run("learn", "chain.csv", "-o", "second.dbn", *words.split(), *more.split())
    assert ["a", "noise", 1.0] in json.loads(result.stdout)["confidence"]
    compared = json.loads(run("compare", "first.bif", "second.dbn", "--json").stdout)
    assert (compared["extra"], compared["shd"]) == ([["a", "noise"]], 1)
    refined = run("refine", "chain.csv", "chain.csv", "--knowledge", "k.toml", "--json")
    assert ["c", "b", pytest.approx([1, 1])] in json.loads(refined.stdout)["beliefs"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('requires = ["a -> b"]', "k.toml: There is no key 'requires'. Did you mean 'require'"),
        ("require = [a -> b]", "not valid TOML"),
        ('max_parents = "2"', "a whole number"),
        ('[beliefs]\n"a -> b" = 0.5\nkappa = 0.5', "above that heading"),
        ('prior = "absent.bif"', "no file"),
    ],
)
def test_faulty_files_are_explained(tmp_path, text, message):
    (tmp_path / "k.toml").write_text(text)
    with pytest.raises(DbnkitError, match=message):
        dbnkit.read_knowledge(tmp_path / "k.toml")


KEYS = st.sampled_from([field.name for field in Knowledge.__attrs_attrs__])
ATOMS = ['"a -> b"', '"a[-1] -> *"', '"a"', '""', '"\\u0000"', "0", "-1", "2", "0.5", "nan", "true"]
VALUES = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]"),
        inner.map(lambda item: f'{{"a -> b" = {item}}}'),
    ),
)


@settings(max_examples=200)
@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_file_is_used_or_refused(tmp_path_factory, fields):
    path = tmp_path_factory.getbasetemp() / "fuzzed.toml"
    path.write_text("\n".join(f"{key} = {value}" for key, value in fields.items()))
    data = Dataset.from_arrays({"a": [0, 1, 1, 0], "b": [0, 1, 1, 1]})
    with suppress(DbnkitError):
        assert transition_problem(data, Options(knowledge=dbnkit.read_knowledge(path))).start


def test_refined_beliefs_follow_bayes_rule_however_the_data_is_cut():
    frame = chain(40).select("a", "b").with_columns(pl.col("b").cast(str))
    frame[39, "b"] = "rare"
    knowledge = Knowledge(beliefs={"a -> b": 0.2})
    linked, apart = (
        dbnkit.score(Structure.from_arcs(arcs, "ab"), frame, "bde").total
        for arcs in ([("a", "b")], [])
    )
    odds = 0.25 * math.exp(linked - apart)
    early = dbnkit.refine(knowledge, frame[:15])
    for theory in (dbnkit.refine(early, frame[15:]), dbnkit.refine(knowledge, frame)):
        assert theory.beliefs == {("a", "b"): pytest.approx(odds / (1 + odds))}
    assert early.beliefs != theory.beliefs


def test_the_bootstrap_is_sure_of_true_arcs_only_whatever_the_workers():
    confidence = dbnkit.arc_confidence(chain(), 12, score="bic", workers=1)
    assert confidence == dbnkit.arc_confidence(chain(), 12, score="bic", workers=2)
    assert min(confidence[arc] for arc in [("a", "b"), ("b", "a"), ("b", "c")]) > 0.8
    assert all(share < 0.5 for arc, share in confidence.items() if "noise" in arc)


def test_the_bootstrap_draws_whole_groups():
    frame = pl.DataFrame({"step": range(120)}).with_columns(
        talk=pl.col("step") // 6, turn=pl.col("step") // 2
    )
    data = dbnkit.read(frame, sequence="turn", group="talk", continuous="step")
    steps = resampled(data, 0, 0).columns["step"].reshape(20, 6)
    assert (steps == steps[:, :1] + np.arange(6)).all()
    assert (steps[:, 0] % 6 == 0).all()
    assert len(set(steps[:, 0])) < 20
    with pytest.raises(DbnkitError, match="has 1 sequence"):
        dbnkit.arc_confidence(Dataset.from_arrays({"a": [0, 1, 0]}))
