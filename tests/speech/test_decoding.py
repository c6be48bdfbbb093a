import math
from contextlib import suppress
from itertools import product
from pathlib import Path

import attrs
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dbnkit
from dbnkit import Corpus, DbnkitError, Utterance, decode_speech, read_corpus
from dbnkit.formats.grammar import read_grammar
from dbnkit.runtime.errors import DbnkitWarning
from dbnkit.speech import portions
from dbnkit.speech.lattice import Lattice, Segment
from tests.speech.synthetic import record, write_corpus

# "sea" sounds just like "see", and only the word two before tells which is meant.
TRIGRAM = """\\data\\
ngram 1=8
ngram 2=2
ngram 3=2

\\1-grams:
-99 <s> 0
-0.8 </s>
-0.8 ma 0
-0.8 sue 0
-0.8 mesh 0
-0.8 see 0
-0.8 sea 0
-0.8 quux 0

\\2-grams:
-0.8 ma mesh -0.5
-0.8 sue mesh -0.5

\\3-grams:
-0.1 ma mesh sea
-0.1 sue mesh see

\\end\\
"""


@pytest.fixture
def homophone(tmp_path):
    (tmp_path / "more.txt").write_text("sea S IY\n")
    return tmp_path / "more.txt"


def spoken(folder, *sentences, **fields):
    utterances = []
    for number, sentence in enumerate(sentences):
        record(folder / f"{number}.wav", sentence.split(), seed=number)
        utterances.append(Utterance(str(number), folder / f"{number}.wav", sentence, **fields))
    return Corpus(utterances)


def learned(table):
    return dbnkit.learn(dbnkit.read(pl.DataFrame(table), text="text"), workers=1)


def texts(*arguments, **options):
    return decode_speech(*arguments, workers=1, **options).texts()["text"].to_list()


def test_a_word_loop_finds_the_words_and_their_times(recogniser, unheard):
    manifest, times = unheard
    decoding = decode_speech(recogniser, manifest, workers=1)
    assert decoding.word_error.errors == 0
    found = [word for each in decoding.transcriptions for word in each.words]
    true = np.concatenate(list(times.values()))
    assert np.median(np.abs([word[1:3] for word in found] - true)) < 0.03
    assert np.mean([word.confidence for word in found]) > 0.9


def test_a_single_clip_needs_no_speaker(recogniser, tmp_path):
    record(tmp_path / "clip.wav", ["sham", "sue"], voice=1.05)
    assert texts(recogniser, tmp_path / "clip.wav") == ["sham sue"]


def test_errors_are_counted_by_kind(recogniser, tmp_path):
    corpus = spoken(tmp_path, "ma sue", "ma sue", "ma sue", "ma sue")
    told = ["Ma, Sue!", "ma shoe", "ma sue see", "ma"]
    retold = [attrs.evolve(u, text=text) for u, text in zip(corpus.utterances, told, strict=True)]
    error = decode_speech(recogniser, Corpus(retold), workers=1).word_error
    assert attrs.astuple(error) == (1, 1, 1, 8)


def test_isolated_words_and_grammars_allow_nothing_else(recogniser, tmp_path):
    corpus = spoken(tmp_path, "mesh", "sham sue")
    assert texts(recogniser, corpus, isolated=True) in (["mesh", "sham"], ["mesh", "sue"])
    grammar = tmp_path / "grammar.txt"
    grammar.write_text("mesh\nsham shoe\nsee see\n")
    assert texts(recogniser, corpus, grammar=grammar) == ["mesh", "sham shoe"]
    grammar.write_text("0 1 mesh\n0 2 sham\n2 1 sue\n1\n")
    assert texts(recogniser, corpus, grammar=grammar) == ["mesh", "sham sue"]
    grammar.write_text("mesh quux\n")
    with pytest.raises(DbnkitError, match="lacks 1 word of the grammar"):
        texts(recogniser, corpus, grammar=grammar)


def test_a_clip_too_short_for_the_grammar_fails_alone(recogniser, tmp_path):
    (tmp_path / "grammar.txt").write_text("mesh " * 12)
    corpus = spoken(tmp_path, "ma", "mesh " * 12)
    decoding = decode_speech(recogniser, corpus, grammar=tmp_path / "grammar.txt", workers=1)
    assert [each.id for each in decoding.failures] == ["0"]
    assert (decoding.word_error.deletions, decoding.word_error.errors) == (1, 1)


def test_a_trigram_tells_homophones_apart(recogniser, tmp_path, homophone):
    (tmp_path / "lm.arpa").write_text(TRIGRAM)
    corpus = spoken(tmp_path, "ma mesh see", "sue mesh see")
    with pytest.warns(DbnkitWarning, match="quux"):
        heard = texts(recogniser, corpus, lm=tmp_path / "lm.arpa", lexicon=homophone)
    assert heard == ["ma mesh sea", "sue mesh see"]


def test_a_rare_word_is_heard_even_with_a_narrow_beam(recogniser, tmp_path):
    rare = TRIGRAM.replace("-0.8 ma 0", "-9 ma 0").replace("sea", "seem").replace("quux", "shoe")
    (tmp_path / "lm.arpa").write_text(rare)
    corpus = spoken(tmp_path, "sue ma ma see")
    assert texts(recogniser, corpus, lm=tmp_path / "lm.arpa", beam=20) == ["sue ma ma see"]


def test_a_learned_model_takes_its_context_from_the_manifest(recogniser, tmp_path, homophone):
    rng = np.random.default_rng(0)
    topics = rng.choice(["coast", "eyes"], 600)
    sentences = [
        f"{rng.choice(['ma', 'sue'])} {'sea' if topic == 'coast' else 'see'}" for topic in topics
    ]
    lm = learned({"text": sentences, "topic": topics})
    for topic, expected in (("coast", "ma sea"), ("eyes", "ma see")):
        corpus = spoken(tmp_path, "ma see", context={"topic": topic})
        assert texts(recogniser, corpus, lm=lm, lexicon=homophone) == [expected]


def test_a_variable_of_both_models_is_one_variable(folder, tmp_path, homophone):
    """Only the voice tells the pitch, and only the pitch tells "sea" from "see"."""
    network = tmp_path / "own.toml"
    network.write_text('[observed.observation]\nparents = ["phone", "state", "pitch"]')
    voices, _ = write_corpus(tmp_path, "two", [0.8, 1.2] * 4, utterances=14, seed=2)
    recogniser = dbnkit.train_speech(
        voices, lexicon=folder / "lexicon.txt", network=network, workers=1
    )
    table = {"text": ["mesh sea ma", "mesh see ma"] * 300, "pitch": ["low", "high"] * 300}
    lm = learned(table)
    for voice, expected in ((0.8, "mesh sea ma"), (1.2, "mesh see ma")):
        record(tmp_path / "clip.wav", ["mesh", "see", "ma"], voice=voice)
        assert texts(recogniser, tmp_path / "clip.wav", lm=lm, lexicon=homophone) == [expected]


def test_homophones_share_their_confidence(recogniser, tmp_path, homophone):
    corpus = spoken(tmp_path, "ma see")
    [heard] = decode_speech(recogniser, corpus, lexicon=homophone, n_best=2).transcriptions
    assert {each.text for each in heard.hypotheses} == {"ma see", "ma sea"}
    assert [word.confidence for word in heard.words] == pytest.approx([1, 0.5], abs=0.05)


def test_portions_and_threads_change_nothing(recogniser, unheard, monkeypatch):
    whole = decode_speech(recogniser, unheard[0], workers=1)
    monkeypatch.setattr(portions, "PORTION", 5)
    assert len(portions.portions(read_corpus(unheard[0]).utterances)) == 2
    assert decode_speech(recogniser, unheard[0], workers=2).texts().equals(whole.texts())


@given(st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.integers(0, 400)), max_size=40))
def test_portions_are_bounded_and_cut_only_talkative_speakers(entries):
    utterances = [
        Utterance(str(key), Path(), speaker=speaker, end=seconds)
        for key, (speaker, seconds) in enumerate(entries)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(portions, "_duration", lambda each: each.end)
        found = portions.portions(utterances)
    assert sorted(int(each.id) for own in found for each in own) == list(range(len(entries)))
    assert all(sum(each.end for each in own) <= 3 * portions.PORTION + 400 for own in found)
    for speaker in "ab":
        if sum(seconds for who, seconds in entries if who == speaker) < 2 * portions.PORTION:
            assert sum(any(each.speaker == speaker for each in own) for own in found) <= 1


class Bigram:
    def __init__(self, scores):
        self.scores = scores

    def start(self):
        return 3

    def step(self, state, word, target):
        return self.scores[state, word], word

    def end(self, state):
        return self.scores[state, 3]


@given(st.integers(0, 1000))
def test_a_lattice_agrees_with_enumeration(seed):
    rng = np.random.default_rng(seed)
    judge, acoustic = Bigram(rng.normal(size=(4, 4))), rng.normal(size=(3, 3))
    segments = [Segment(t, t + 1, word, 0, acoustic[t, word]) for t, word in np.ndindex(3, 3)]
    scores = {
        words: acoustic[range(3), words].sum() + judge.scores[(3, *words), (*words, 3)].sum()
        for words in product(range(3), repeat=3)
    }
    lattice = Lattice(segments, judge, math.inf)
    found = {tuple(s.word for s in each.spoken): each.score for each in lattice.sentences()}
    assert list(found) == sorted(scores, key=scores.get, reverse=True)
    assert found == pytest.approx(scores)
    weights = {words: math.exp(score) for words, score in scores.items()}
    posterior = sum(w for words, w in weights.items() if words[1] == 2) / sum(weights.values())
    assert lattice.confidences([segments[5]], 1) == pytest.approx([posterior])


PIECES = ["0", "1", "2", "ma", "see", "<eps>", "-1", "1e999", "nan", "inf", "\n", "#", "\0", "٣"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map(" ".join) | st.text(max_size=30))
def test_any_text_is_a_grammar_or_a_clear_error(recogniser, tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("grammar")
    (folder / "grammar.txt").write_text(text, encoding="utf-8")
    with suppress(DbnkitError):
        grammar = read_grammar(folder / "grammar.txt")
        decoding = decode_speech(recogniser, spoken(folder, "ma"), grammar=grammar, workers=1)
        assert len(decoding.transcriptions) + len(decoding.failures) == 1
