from collections import Counter, defaultdict

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbnkit.counting.ngrams import Parent, count_contexts
from dbnkit.data.cases import Cases
from dbnkit.data.conform import conform
from dbnkit.data.dataset import Dataset
from dbnkit.data.read import read
from dbnkit.data.variable import MISSING, START, UNSEEN, Variable
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import Prior
from dbnkit.distributions.smoothing.cache import WINDOW, Cache, cache_column
from dbnkit.distributions.smoothing.component import Contexts, Recall
from dbnkit.distributions.smoothing.discounts import smooth
from dbnkit.distributions.smoothing.listing import Ngrams
from dbnkit.distributions.smoothing.single import mixture_scorer
from dbnkit.formats.dbn import read_dbn, write_dbn
from dbnkit.runtime.errors import DbnkitError
from dbnkit.structure.node import Node

SIZE = 30
PAST = ["word[-1]", "word[-2]"]
MODELS = {
    "unigram": {},
    "trigram": {"parents": PAST},
    "witten-bell": {"parents": PAST, "smoothing": "witten-bell"},
    "tuned": {"parents": PAST, "smoothing": "tuned"},
    "tuned mixture": {
        "parents": [*PAST, "cache"],
        "paths": [PAST, ["cache"], {"parents": ["word[-1]", "cache"], "through": "class"}],
        "smoothing": "tuned",
    },
    "classes": {"parents": PAST, "paths": [{"parents": PAST, "through": "class"}]},
    "mixed": {"parents": [*PAST, "topic"], "paths": [PAST, ["topic", "word[-1]"], ["word[-2]"]]},
    "cache": {"parents": [*PAST, "cache"]},
    "adapted": {
        "parents": ["word[-1]", "cache"],
        "paths": [{"parents": ["word[-1]", "cache"], "through": "class"}],
    },
}


def make_corpus(sentences=400, seed=0):
    """Each group has favourite words, and a word often follows from the one before."""
    rng = np.random.default_rng(seed)
    lengths, groups = rng.integers(1, 12, sentences), np.arange(sentences) // 20
    words = (rng.zipf(1.5, lengths.sum()) + np.repeat(groups, lengths)) % (SIZE - 1)
    follows = np.flatnonzero(rng.random(len(words)) < 0.3)
    words[follows] = (words[follows - 1] + 7) % (SIZE - 1)
    data = Dataset.from_arrays(
        {"word": words, "class": words % 4},
        lengths,
        static={"topic": groups % 3},
        states={"word": SIZE},
    )
    data = attrs.evolve(data, groups=groups)
    return data.with_column(Variable("cache", tuple(range(SIZE))), cache_column(data))


def fitted(data, workers=1, **description):
    blank = Backoff(**description)
    return blank.estimate(Cases(data, "word", blank.parents), Prior(), workers)


def log_probs(model, data, **options):
    cases = Cases(data, "word", model.parents)
    return model.log_prob(cases.values, cases.parents, **options)


def context_at(model, data, step):
    """The parents' codes at a step, and what the cache has heard by then."""
    columns = Cases(data, "word", model.parents).parents
    return [column[step] for column in columns], data.columns["cache"][: step + 1]


@pytest.fixture(scope="module")
def corpus():
    return make_corpus()


@pytest.fixture(scope="module", params=MODELS)
def model(request, corpus):
    return fitted(corpus, **MODELS[request.param])


def textbook_distribution(rows, depth, size, smoothing, context):
    """Chen and Goodman's recursion over dictionaries. A row is a context and a value."""
    counts = [Counter((c[:k], v) for c, v in rows if len(c) >= k) for k in range(depth + 1)]
    if smoothing == "kneser-ney":
        counts = [
            Counter((c, v) for c, v in rows if len(c) == k)
            + Counter((c[:k], v) for c, v in (counts[k + 1] if k < depth else ()))
            for k in range(depth + 1)
        ]
    probabilities = np.full(size, 1 / size)
    for k, level in enumerate(counts):
        seen = np.array([level[context[:k], value] for value in range(size)])
        if not seen.any():
            continue
        if smoothing == "witten-bell":
            kinds = np.count_nonzero(seen)
            probabilities = (seen + kinds * probabilities) / (seen.sum() + kinds)
            continue
        n, discounts = Counter(level.values()), [0.5, 1, 1.5]
        if all(n[r] for r in (1, 2, 3, 4)):
            y = n[1] / (n[1] + 2 * n[2])
            estimated = [r - (r + 1) * y * n[r + 1] / n[r] for r in (1, 2, 3)]
            discounts = estimated if min(estimated) > 0 else discounts
        taken = np.array([0, *discounts])[np.minimum(seen, 3)]
        probabilities = (seen - taken + taken.sum() * probabilities) / seen.sum()
    return probabilities


@given(
    seed=st.integers(0, 10**6),
    count=st.integers(1, 400),
    depth=st.integers(0, 5),
    spread=st.sampled_from([1, 2_000_000]),
    smoothing=st.sampled_from(["kneser-ney", "witten-bell"]),
)
def test_smoothing_follows_the_textbook(seed, count, depth, spread, smoothing):
    """A wide spread of codes overflows the 64-bit keys, which must then be renumbered."""
    rng = np.random.default_rng(seed)
    codes = [START, MISSING, 0, spread, 2 * spread, 3 * spread]
    columns = rng.choice(codes, (depth, count), p=[0.1, 0.05, 0.5, 0.2, 0.1, 0.05]).astype(np.int32)
    values = (rng.zipf(1.3, count) % 25).astype(np.int32)
    rows = [
        (tuple(row[: [*row, MISSING].index(MISSING)]), value)
        for row, value in zip(columns.T.tolist(), values.tolist(), strict=True)
    ]
    parents, continuations = list(map(Parent, columns)), smoothing == "kneser-ney"
    counts = count_contexts(values, parents, 26, continuations=continuations)
    trie = smooth(counts, smoothing, count).trie
    for context in [*columns.T[:3], rng.choice([*codes, UNSEEN], depth)]:
        nodes = trie.locate(np.repeat(context[:, None], 26, axis=1).astype(np.int32))
        found = trie.chances(nodes, np.arange(26, dtype=np.int32))[-1]
        expected = textbook_distribution(rows, depth, 26, smoothing, tuple(context))
        assert found == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("smoothing", ["kneser-ney", "witten-bell"])
def test_counting_in_slabs_changes_nothing(corpus, smoothing, monkeypatch):
    whole = fitted(corpus, parents=[*PAST, "topic"], smoothing=smoothing)
    monkeypatch.setattr("dbnkit.counting.ngrams._SLAB", 300)
    in_slabs = fitted(corpus, workers=2, parents=[*PAST, "topic"], smoothing=smoothing)
    np.testing.assert_equal(*(attrs.astuple(m.components[0].trie) for m in (whole, in_slabs)))


def test_the_likelihood_that_counting_gives_is_that_of_the_cases(model, corpus):
    expected = pytest.approx(log_probs(model, corpus).sum()) if model.plain else None
    assert model.estimated_log_likelihood == expected


@pytest.mark.parametrize(("order", "kenlm"), [(2, 75.492), (3, 63.443), (4, 62.576), (5, 62.510)])
def test_plain_ngrams_match_kenlm_on_switchboard(switchboard, order, kenlm):
    train, test = switchboard
    model = fitted(train, parents=[f"word[-{lag}]" for lag in range(order - 1, 0, -1)])
    assert np.exp(-log_probs(model, test).mean()) == pytest.approx(kenlm, abs=0.01)


@pytest.fixture(scope="module")
def switchboard(real_data):
    train = read(real_data / "switchboard/train.parquet", text="text").select(["word"])
    return train, conform(real_data / "switchboard/test.parquet", train.variables, train.layout)


def test_every_context_sums_to_one(model, corpus):
    rng = np.random.default_rng(0)
    for step in range(0, 600, 7):
        context, heard = context_at(model, corpus, step)
        strange = [rng.choice([code, UNSEEN, START, MISSING]) for code in context]
        for codes in (context, strange):
            probabilities = model.distribution(codes, heard)
            assert probabilities.sum() == pytest.approx(1, abs=1e-12)
            assert probabilities.min() > 0


def test_all_ways_of_asking_agree(model, corpus):
    cases, in_order = Cases(corpus, "word", model.parents), log_probs(model, corpus)
    steps = np.random.default_rng(0).integers(corpus.step_count, size=40)
    recall = Recall(corpus.columns["cache"], steps + 1)
    shuffled = [column[steps] for column in cases.parents]
    assert model.log_prob(cases.values[steps], shuffled, recall=recall) == pytest.approx(
        in_order[steps]
    )
    by_row = model.log_prob(cases.values[steps], cases.parents, rows=steps)
    assert by_row == pytest.approx(in_order[steps])
    for step in steps:
        context, heard = context_at(model, corpus, step)
        value = cases.values[step]
        assert model.log_prob_of(value, context, heard) == pytest.approx(in_order[step])
        assert np.log(model.distribution(context, heard)[value]) == pytest.approx(in_order[step])


@pytest.mark.parametrize("kind", ["classes", "mixed"])
def test_a_single_case_scores_as_it_does_among_many(corpus, kind):
    model, text = fitted(corpus, **MODELS[kind]), make_corpus(100, seed=1)
    nodes = [Node("word"), *map(Node, ["word", "word", "topic"], [2, 1, 0])]
    cases = zip(*(text.aligned(node).tolist() for node in nodes), strict=True)
    scorer = mixture_scorer(model.components, model.gate, nodes)
    assert list(map(scorer, cases)) == pytest.approx(log_probs(model, text), abs=1e-12)


def test_no_probability_depends_on_later_words(model, corpus):
    cut, words = 333, corpus.columns["word"].copy()
    words[cut:] = (words[cut:] + 5) % SIZE
    changed = corpus.with_column(corpus.variable("word"), words)
    changed = changed.with_column(corpus.variable("cache"), cache_column(changed))
    before, after = log_probs(model, corpus), log_probs(model, changed)
    assert after[:cut] == pytest.approx(before[:cut], abs=1e-12)
    assert after[cut] != before[cut]
    np.testing.assert_array_equal(*(context_at(model, data, cut)[1] for data in (corpus, changed)))


def test_samples_follow_the_distribution(model, corpus):
    count, (context, heard) = 6_000, context_at(model, corpus, 61)
    parents = [np.full(count, code) for code in context]
    recall = Recall(heard, np.full(count, len(heard)))
    drawn = model.sample(parents, count, np.random.default_rng(0), recall=recall)
    expected = count * model.distribution(context, heard)
    assert (np.abs(np.bincount(drawn, minlength=SIZE) - expected) < 4.5 * expected**0.5 + 2).all()


def test_a_saved_model_gives_identical_results(model, corpus, tmp_path):
    write_dbn(model, tmp_path / "model.dbn")
    reloaded = read_dbn(tmp_path / "model.dbn")
    np.testing.assert_array_equal(log_probs(reloaded, corpus), log_probs(model, corpus))


def test_workers_change_nothing():
    data = make_corpus(3_000)
    one, two = (fitted(data, workers, **MODELS["mixed"]) for workers in (1, 2))
    np.testing.assert_array_equal(log_probs(one, data), log_probs(two, data, workers=2))


def test_the_cache_counts_faded_ngrams_within_its_window():
    rng = np.random.default_rng(0)
    words = rng.integers(4, size=WINDOW + 300)
    words[[0, 40]] = START
    stops = np.array([len(words), 3, 41, 1, 42, 39, 200])
    values = rng.integers(4, size=len(stops), dtype=np.int32)
    found = Cache(4).look(Contexts({}, Recall(words, stops), slice(None), 7)).chances(values)
    for case, stop in enumerate(stops):
        heard = words[max(41 if stop > 40 else 1, stop - WINDOW) : stop].tolist()
        expected = 1 / 4
        for level, before in enumerate([0, 0, 1, 2]):
            counts = defaultdict(float)
            for at in range(before, len(heard)):
                age = len(heard) - 1 - at
                if heard[at - before : at] == heard[len(heard) - before :]:
                    counts[heard[at]] += 1 / (1 + age / 60) if level else 0.5 ** (age / 8)
            expected = counts[values[case]] / sum(counts.values()) if counts else expected
            assert found[level, case] == pytest.approx(expected)


def test_the_cache_helps_where_groups_have_favourite_words(corpus):
    test = make_corpus(seed=1)
    plain, cached = (fitted(corpus, **MODELS[name]) for name in ("trigram", "cache"))
    assert log_probs(cached, test).mean() > log_probs(plain, test).mean() + 0.1


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("sentences", [1, 3])
def test_tiny_corpora_get_fallback_discounts(name, sentences):
    data = make_corpus(sentences)
    model = fitted(data, **MODELS[name])
    assert model.distribution(*context_at(model, data, 1)).sum() == pytest.approx(1)
    assert bool(model.notes("word")) == (model.gate is None and model.smoothing == "kneser-ney")


def test_many_wide_parents_store_only_the_contexts_seen():
    words = np.random.default_rng(0).integers(5_000, size=2_000)
    data = Dataset.from_arrays({"word": words}, states={"word": 5_000})
    assert fitted(data, parents=[*PAST, "word[-3]"]).parameter_count <= 5_000 + 3 * 2_000


def test_ngrams_convert_back_exactly_from_any_order(corpus):
    model, rng = fitted(corpus, parents=PAST), np.random.default_rng(0)
    levels = []
    for level in model.ngrams():
        a, b = rng.permutation(len(level.weights)), rng.permutation(len(level.grams))
        levels.append(
            Ngrams(level.contexts[a], level.weights[a], level.grams[b], level.probabilities[b])
        )
    rebuilt = Backoff.from_ngrams(levels, parents=PAST, states=model.states)
    np.testing.assert_array_equal(log_probs(rebuilt, corpus), log_probs(model, corpus))


@given(seed=st.integers(0, 10**6), order=st.integers(1, 4), kept=st.sampled_from([0.1, 0.7, 1]))
def test_running_text_scores_as_its_cases_do_however_the_model_is_pruned(corpus, seed, order, kept):
    rng, parents = np.random.default_rng(seed), [f"word[-{lag}]" for lag in range(1, order)]
    unigrams, *longer = fitted(corpus, parents=parents).ngrams()
    levels = [unigrams]
    for level in longer:
        a, b = rng.random(len(level.weights)) < kept, rng.random(len(level.grams)) < kept
        weights = level.weights[a] * rng.choice([0, 1, 3], a.sum(), p=[0.1, 0.8, 0.1])
        levels.append(Ngrams(level.contexts[a], weights, level.grams[b], level.probabilities[b]))
    model = Backoff.from_ngrams(levels, parents=parents, states=range(SIZE))
    text = make_corpus(100, seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dbnkit.distributions.smoothing.running._BLOCK", 300)
        found = model.running.log_probs(text.columns["word"], text.offsets)
    np.testing.assert_allclose(found, log_probs(model, text), atol=1e-12)
    nodes = [Node("word"), *model.parents]
    cases = list(zip(*(text.aligned(node).tolist() for node in nodes), strict=True))
    if order in (1, 4):  # Each order is compiled apart.
        for scorer in model.running.scorer(), mixture_scorer(model.components, None, nodes):
            np.testing.assert_allclose(list(map(scorer, cases)), found, atol=1e-12)


def test_a_pruned_model_backs_off_as_arpa_does():
    """The trigram's shorter context is not listed, and the weight is above one."""
    none = np.empty((0, 2), dtype=int)
    levels = [
        Ngrams(
            np.empty((1, 0), int), np.ones(1), np.array([[0], [1], [2]]), np.array([0.5, 0.3, 0.2])
        ),
        Ngrams(none[:, :1], np.empty(0), none, np.empty(0)),
        Ngrams(np.array([[1, 2]]), np.array([1.8]), np.array([[1, 2, 0]]), np.array([0.1])),
    ]
    model = Backoff.from_ngrams(levels, parents=PAST, states=range(4))
    assert model.distribution([1, 2]) == pytest.approx([0.1, 0.54, 0.36, 0])
    assert model.distribution([1, 1]) == pytest.approx([0.5, 0.3, 0.2, 0])
    drawn = model.sample([np.full(9_000, 1), np.full(9_000, 2)], 9_000, np.random.default_rng(0))
    assert np.bincount(drawn) / 9_000 == pytest.approx([0.1, 0.54, 0.36], abs=0.02)


def test_drawing_ends_where_contexts_leave_nothing_to_back_off_to():
    """Every level lists both values, with probabilities far short of one."""
    levels = [
        Ngrams(
            np.zeros((1, depth), int),
            np.ones(1),
            np.array([[*[0] * depth, value] for value in (0, 1)]),
            np.array([0.003, 0.001]),
        )
        for depth in range(8)
    ]
    parents = [f"word[-{lag}]" for lag in range(1, 8)]
    model = Backoff.from_ngrams(levels, parents=parents, states=range(2))
    drawn = model.sample([np.zeros(4_000, int)] * 7, 4_000, np.random.default_rng(0))
    assert drawn.mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"parents": PAST, "paths": [["topic"]]}, "Add that to the parents"),
        ({"parents": PAST, "paths": [["word[-1]"]]}, r"No back-off path uses 'word\[-2\]'"),
        ({"parents": PAST, "paths": PAST}, "A back-off path is a list of parents"),
        ({"parents": PAST, "paths": [PAST + PAST]}, "twice"),
        ({"parents": PAST, "paths": [{"parents": PAST, "through": "tag"}]}, "no column 'tag'"),
        ({"parents": ["cache", "topic"], "paths": [["cache", "topic"]]}, "path by itself"),
        ({"parents": ["cache"], "paths": [["cache"]]}, "new words no chance"),
        ({"smoothing": "kneser"}, "Did you mean 'kneser-ney'"),
    ],
)
def test_bad_descriptions_are_refused(corpus, description, message):
    with pytest.raises(DbnkitError, match=message):
        fitted(corpus, **description)


def test_codes_out_of_range_are_refused(corpus):
    model = fitted(corpus, **MODELS["cache"])
    with pytest.raises(DbnkitError, match="a state that its variable lacks"):
        model.log_prob_of(SIZE, [0, 0, 0])
    with pytest.raises(DbnkitError, match="not in the vocabulary"):
        model.distribution([0, 0, 0], [3, SIZE])
    with pytest.raises(DbnkitError, match="Give 1 codes"):
        model.distribution([0])


@given(field=st.sampled_from(["children", "labels", "entries", "values"]), draw=st.data())
def test_damaged_arrays_are_refused_or_harmless(corpus, field, draw):
    model = fitted(corpus, parents=PAST)
    [path] = model.components
    array = getattr(path.trie, field).copy()
    array[draw.draw(st.integers(0, len(array) - 1))] = draw.draw(st.integers(-(2**31), 2**31 - 1))
    try:
        path = attrs.evolve(path, trie=attrs.evolve(path.trie, **{field: array}))
        model = attrs.evolve(model, components=(path,))
    except DbnkitError:
        return
    assert (log_probs(model, corpus) <= 0).all()
    assert (model.running.log_probs(corpus.columns["word"], corpus.offsets) <= 0).all()
