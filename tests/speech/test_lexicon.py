from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbnkit import DbnkitError
from dbnkit.speech.lexicon import Lexicon, parse_lexicon


def parsed(text):
    return parse_lexicon(text.split("\n"), "words.txt")


def spoken(word):
    return [" ".join(each.phones) for each in word.pronunciations]


@pytest.mark.parametrize(
    "text",
    [
        "read R IY D\nread(2) R EH D\n'em AH M",
        ";;; notes\nREAD  R IY1 D\nREAD(1)  R EH1 D # the past\n'EM  AH0 M\n",
        "<s> SIL\nread\tR IY D\nread\tR EH D\nread\tR IY D\n\n'em\tAH M",
        "read 1 R IY D\nread 0.5 R EH D\n'em 1.0 AH M",
        "read 0.99 0.1 1.2 0.9 R IY D\nread R EH D\n'em AH M",
    ],
)
def test_every_form_gives_the_same_words(text):
    lexicon = parsed(text)
    assert len(lexicon.entries) == 2
    assert spoken(lexicon.find("read")) == ["R IY D", "R EH D"]
    assert spoken(lexicon.find("'em")) == ["AH M"]


def test_marks_of_sentences_and_pauses_are_not_spoken():
    words = parsed("a AH").words("<s> a <SIL> ... <noise> </s>")
    assert [word.spelling for word in words] == ["a", "<noise>"]


def test_probabilities_are_kept():
    assert [p.weight for p in parsed("a 1 AH\na 0.25 EY").entries["a"]] == [1, 0.25]


def test_digits_stay_in_other_alphabets():
    lexicon = parsed("ma1 m a1\nma2 m a2\nun 1 n")
    assert [spoken(word) for word in lexicon.words("ma1 ma2 un")] == [["m a1"], ["m a2"], ["1 n"]]


@pytest.mark.parametrize("line", ["lonely", "a,AH", "a 0.0 AH", "a 1.5 AH", "a 0.5"])
def test_a_bad_line_is_named(line):
    with pytest.raises(DbnkitError, match=r"words\.txt, line 2"):
        parsed(f"b B IY\n{line}")


def test_the_exact_spelling_is_tried_before_any_other():
    lexicon = parsed("ka: k a:\nka k a\n'em e m\nem E M\nhello h o\nUS y u s\nus a s")
    words = lexicon.words("Hello, 'em ka: zorp")
    assert [word.spelling for word in words] == ["Hello,", "'em", "ka:", "zorp"]
    assert [word.entry for word in words] == ["hello", "'em", "ka:", None]
    entries = [word.entry for word in lexicon.words('US us Us - "\u2019Em," (ka:)')]
    assert entries == ["US", "us", "us", "'em", "ka:"]


def test_a_hyphen_joins_known_words():
    assert spoken(parsed("see S IY\nsaw S AO").find("See-saw!")) == ["S IY S AO"]


def test_english_needs_no_lexicon():
    english = Lexicon(english=True)
    assert spoken(english.find("Zero.")) == ["Z IH R OW", "Z IY R OW"]
    assert english.find("zzorpp").entry is None


PIECES = st.sampled_from(
    ["a", "a(2)", "(1)", "AH0", "1", "0.5", "1e-999", "#", ";;;", " ", "\n", "-"]
)


@given(st.lists(PIECES | st.text(max_size=3)).map("".join))
def test_any_text_is_a_lexicon_or_a_clear_error(text):
    with suppress(DbnkitError):
        assert all(word.pronunciations for word in parsed(text).words(text))
