import pytest

from dbnkit import save, train_speech
from tests.speech.synthetic import LEXICON, write_corpus


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """A lexicon, and a training manifest in four voices."""
    folder = tmp_path_factory.mktemp("speech")
    (folder / "lexicon.txt").write_text(LEXICON)
    write_corpus(folder, "train", [0.9, 0.97, 1.03, 1.1], utterances=12, seed=0)
    return folder


@pytest.fixture(scope="session")
def unheard(folder):
    """A manifest in two new voices, and its words' true times."""
    return write_corpus(folder, "test", [0.94, 1.06], utterances=6, seed=1)


@pytest.fixture(scope="session")
def recogniser(folder):
    return train_speech(folder / "train.csv", lexicon=folder / "lexicon.txt", workers=1)


@pytest.fixture(scope="session")
def saved(folder, recogniser):
    save(recogniser, folder / "model.dbn")
    return folder / "model.dbn"
