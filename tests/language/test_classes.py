import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbnkit.data.dataset import Dataset
from dbnkit.language import classes as induction
from dbnkit.language.classes import class_counts, induce_classes


def text_of(words, size):
    return Dataset.from_arrays({"word": words}, states={"word": size})


def log_likelihood(words, classes):
    """Of the class bigram, straight from its definition."""
    now, before = classes[words], classes[np.roll(words, 1)]
    return sum(
        np.log(np.mean(now[before == b] == n) * np.mean(words[now == n] == word))
        for word, b, n in zip(words, before, now, strict=True)
    )


@given(st.lists(st.integers(0, 7), min_size=10, max_size=40), st.integers(0, 9))
def test_no_single_move_improves_the_classes(words, seed):
    words = np.array([*words, *words, 1])  # Twice, so that no word is too rare for a class.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(induction, "LEAST_GAIN", 0)
        [classes] = induce_classes(text_of(words, 8), [4], seed, workers=1)
    assert np.flatnonzero(classes == 0).tolist() == [1]
    reached = log_likelihood(words, classes)
    for word in set(words.tolist()) - {1}:
        for other in range(1, 4):
            moved = np.where(np.arange(8) == word, other, classes)
            assert log_likelihood(words, moved) <= reached + 1e-6


def test_planted_classes_are_found_whatever_the_workers():
    rng = np.random.default_rng(0)
    slots = [rng.integers(2 + 10 * k, 12 + 10 * k, 2000) for k in range(3)]
    data = text_of(np.column_stack([*slots, np.ones(2000, int)]).ravel(), 33)
    found = induce_classes(data, [4, 9], workers=1)
    planted = found[0][2:32].reshape(3, 10)
    assert (planted == planted[:, :1]).all()
    assert len(set(planted[:, 0])) == 3
    assert found[0][32] == found[0][0]
    assert np.array_equal(found, induce_classes(data, [4, 9], workers=2))


def test_the_granularities_follow_the_vocabulary():
    assert list(class_counts(11_663).values()) == [42, 150, 506]
    assert max(class_counts(2_000_000).values()) == 1000
    assert class_counts(3) == {}
