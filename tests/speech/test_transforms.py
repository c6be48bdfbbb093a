import numpy as np
import pytest

from dbnkit.data.variable import Variable
from dbnkit.speech.transforms import Scatter, discriminant_projection, speaker_transforms
from dbnkit.speech.tying import FOLDS, grow_tying, moments, similar_sets


@pytest.fixture
def classes():
    rng = np.random.default_rng(0)
    means, variances = rng.normal(0, 2, (12, 4)), rng.uniform(0.2, 3, (12, 4))
    labels = rng.integers(12, size=30_000)
    return labels, means, variances, rng.normal(means[labels], np.sqrt(variances[labels]))


def test_a_speakers_distortion_is_undone(classes):
    labels, means, variances, frames = classes
    distorted = frames @ (np.eye(4) + np.random.default_rng(1).normal(0, 0.15, (4, 4))) + 1
    [transform] = speaker_transforms(
        [Scatter.of(distorted, labels)], np.full(12, 1 / 12), means, variances, 1
    )
    assert np.abs(distorted @ transform[:, :-1].T + transform[:, -1] - frames).mean() < 0.03


def test_a_speaker_who_says_little_is_changed_little(classes):
    labels, means, variances, frames = classes
    scatter = Scatter.of(frames[:2] + 1, labels[:2])
    [transform] = speaker_transforms([scatter], np.full(12, 1 / 12), means, variances, 1000)
    np.testing.assert_allclose(transform, np.eye(4, 5), atol=0.03)


def test_projection_drops_noise_and_decorrelates_each_class(classes):
    labels, _, _, frames = classes
    rng = np.random.default_rng(1)
    mixed = np.hstack([frames, rng.normal(0, 5, (len(frames), 3))]) @ rng.normal(size=(7, 7))
    found = mixed @ discriminant_projection(Scatter.of(mixed, labels), 4)
    correlations = np.abs(np.corrcoef(found.T, frames.T)[:4, 4:])
    assert (correlations.max(axis=0) > 0.99).all()


def test_tying_takes_the_parent_that_holds_for_other_speakers():
    rng = np.random.default_rng(0)
    count = 8000
    real, chance, fold = (
        rng.integers(3, size=count),
        rng.integers(2, size=count),
        rng.integers(FOLDS, size=count),
    )
    # The second parent matters a great deal, but differently for every speaker.
    frames = rng.normal(size=(count, 2))
    frames[:, 0] += 3 * (real == 2)
    frames[:, 1] += 3 * (chance - 0.5) * np.array([1, -1, 1, -1])[fold]
    sums = moments(frames, (real * 2 + chance) * FOLDS + fold, 6 * FOLDS).reshape(6, FOLDS, -1)
    zeros = np.zeros(6, dtype=int)
    columns = {
        "phone": zeros,
        "state": zeros,
        "real": np.arange(6) // 2,
        "chance": np.arange(6) % 2,
    }
    variables = {name: Variable(name, tuple(range(c.max() + 1))) for name, c in columns.items()}
    questions = {"real": np.eye(3, dtype=bool), "chance": np.eye(2, dtype=bool)}

    tying = grow_tying(columns, questions, variables, sums)

    assert [(split.parent, split.values) for split in tying.splits] == [("real", (2,))]
    assert tying.sounds(columns, variables).tolist() == [0, 0, 0, 0, 3, 3]


def test_values_that_sound_alike_are_asked_about_together():
    sets = similar_sets(np.array([[0.0], [10], [0.5], [11]]))
    assert [np.flatnonzero(each).tolist() for each in sets[:2]] == [[1, 3], [0, 2]]
