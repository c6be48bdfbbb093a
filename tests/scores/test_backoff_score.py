import attrs
import numpy as np
import pytest

from dbnkit.data.cases import Cases
from dbnkit.data.dataset import Dataset
from dbnkit.data.layout import Layout
from dbnkit.distributions.backoff import Backoff
from dbnkit.distributions.base import Prior
from dbnkit.distributions.smoothing.split import MAX_HELD, MAX_KEPT, split_cases, without_held
from dbnkit.distributions.smoothing.weights import fixed_weights
from dbnkit.learning.backoff import learn_backoff
from dbnkit.scores.backoff import PREVIOUS_WORD_CREDIT, BackoffScore
from dbnkit.structure.node import as_nodes

SIZE, LENGTH, GROUP = 300, 10, 50
TRUE_PARENTS = as_nodes(["word[-1]", "topic"])


def make_corpus(sentences=3_000, seed=0):
    """The word depends on the one before and on the topic; each group also has a pet word."""
    rng = np.random.default_rng(seed)
    groups = np.arange(sentences) // GROUP
    topics, pets = (rng.integers(size, size=groups[-1] + 1)[groups] for size in (3, SIZE))
    words = np.zeros((sentences, LENGTH), dtype=int)
    for position in range(LENGTH):
        shifts = [0, 7 * words[:, position - 1], 40 * topics]
        shift = np.choose(rng.integers(3, size=sentences), shifts)
        drawn = (rng.zipf(1.5, sentences) + shift) % SIZE
        words[:, position] = np.where(rng.random(sentences) < 0.05, pets, drawn)
    static = {
        "topic": topics,
        "conversation": groups,
        "random": rng.integers(20, size=sentences),
        "random_by_group": rng.integers(4, size=groups[-1] + 1)[groups],
    }
    data = Dataset.from_arrays(
        {"word": words.ravel(), "class": words.ravel() % 5},
        [LENGTH] * sentences,
        static=static,
        states={"word": SIZE, "topic": 3},
    )
    return attrs.evolve(data, groups=groups)


def mean_log_prob(model, data):
    cases = Cases(data, "word", model.parents)
    return model.log_prob(cases.values, cases.parents).mean()


@pytest.mark.parametrize("seed", range(3))
def test_the_true_parents_beat_every_neighbouring_set(seed):
    score = BackoffScore(make_corpus(seed=seed), "word", seed)
    for node in as_nodes(["word[-1]", "topic", "conversation", "random", "random_by_group"]):
        assert score(tuple({*TRUE_PARENTS} ^ {node})) < score(TRUE_PARENTS)


def test_a_score_does_not_depend_on_what_was_asked_before():
    data, parents = make_corpus(), as_nodes(["word[-1]", "random", "topic"])
    busy = BackoffScore(data, "word", workers=2)
    busy(parents[1:])
    assert busy(parents[::-1]) == BackoffScore(data, "word")(parents)


def test_parents_that_only_tell_together_are_found_in_sorted_rows():
    rng = np.random.default_rng(0)
    a, b = np.sort(rng.integers(8, size=5_000)), rng.integers(8, size=5_000)
    child = (a + b) % 8 * 10 + rng.integers(10, size=5_000)
    data = Dataset.from_arrays({"a": a, "b": b, "child": child}, [1] * 5_000)
    score = BackoffScore(attrs.evolve(data, layout=Layout()), "child")
    assert score(as_nodes(["a"])) < score(()) < score(as_nodes(["a", "b"])) - 5_000


def test_a_function_of_the_child_is_taken_for_its_class():
    roles = BackoffScore(make_corpus(), "word").roles(as_nodes(["class[-2]", *TRUE_PARENTS]))
    assert roles == (as_nodes("word[-1]"), (as_nodes("class[-2]"),), as_nodes("topic"), False)


def test_the_learned_model_beats_the_plain_ngram_on_new_data():
    data, test = make_corpus(), make_corpus(seed=1)
    model, record = learn_backoff(data, "word", TRUE_PARENTS)
    for parents in (TRUE_PARENTS[:1], TRUE_PARENTS):
        plain = Backoff(parents=parents).estimate(Cases(data, "word", parents), Prior())
        assert mean_log_prob(model, test) > mean_log_prob(plain, test)
    assert record.perplexity < min(record.plain_perplexity, *record.without.values())
    assert record.perplexity == pytest.approx(np.exp(-mean_log_prob(model, test)), rel=0.2)


def test_a_new_topic_costs_little_beside_a_model_without_topics():
    data, test = make_corpus(), make_corpus(seed=1)
    test = test.with_column(test.variable("topic"), np.full_like(test.columns["topic"], -2))
    with_topic, without = (learn_backoff(data, "word", TRUE_PARENTS[:k])[0] for k in (2, 1))
    assert mean_log_prob(with_topic, test) > mean_log_prob(without, test) - 0.02


@pytest.mark.parametrize("values", [[0], [0, 1], [0, 1, None, 1, 0], [None] * 30 + [1]])
def test_a_handful_of_cases_gives_a_sound_model(values):
    data, parents = Dataset.from_arrays({"word": values}, states={"word": 3}), as_nodes("word[-1]")
    score = BackoffScore(data, "word")
    assert score(parents) < score(()) + PREVIOUS_WORD_CREDIT
    model, _ = learn_backoff(data, "word", parents, score=score)
    assert model.distribution([1]).sum() == pytest.approx(1)


def test_a_split_never_cuts_a_group():
    data = make_corpus()
    splits, group_of_step = split_cases(data, "word", 0), np.repeat(data.groups, LENGTH)
    for kept, held, _ in splits:
        assert not set(group_of_step[kept]) & set(group_of_step[held])
        assert len(held) == 0.2 * data.step_count == data.step_count - len(kept)
    assert len({step for split in splits for step in split.held}) == data.step_count
    sequences = splits[0].kept[::LENGTH] // LENGTH
    np.testing.assert_array_equal(without_held(data, "word", 0).sequence_names, sequences)


def test_one_long_sequence_is_sampled_in_contiguous_stretches():
    data = Dataset.from_arrays({"word": np.zeros(2_500_000, dtype=np.int8)})
    [(kept, held, blocks)] = split_cases(data, "word", 0)
    assert (len(kept), len(held)) == pytest.approx((MAX_KEPT, MAX_HELD), rel=0.05)
    assert np.count_nonzero(np.diff(held) != 1) < len(blocks) < 20
    assert not np.isin(held, kept).any()


def test_fixed_weights_recover_a_planted_mixture():
    rng = np.random.default_rng(0)
    components, planted = rng.dirichlet(np.full(50, 0.3), 4), [0.6, 0.3, 0.1, 0]
    values = rng.choice(50, 40_000, p=planted @ components)
    assert fixed_weights(components[:, values]) == pytest.approx(planted, abs=0.015)
