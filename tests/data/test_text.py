"""Sentences, vocabularies and corpus formats."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbnkit.data import tokens
from dbnkit.data.conform import conform
from dbnkit.data.read import read
from dbnkit.data.variable import Variable
from dbnkit.data.write import to_frame
from dbnkit.runtime.errors import DbnkitError


def labels(data, name="word"):
    return " ".join(map(str, data.variables[name].decode(data.columns[name])))


def sentences(*lines, **options):
    return read(pl.DataFrame({"text": lines}), text="text", **options)


pieces = st.sampled_from(
    [*"ab \t\n\v\0\u00a0\x1cé", "abcdefg", "abcdefgh", "\x89", "<unk>", "</s>"]
)


@given(st.lists(st.lists(pieces, max_size=12).map("".join), min_size=1, max_size=12))
def test_tokenising_equals_splitting_the_bytes(lines):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokens, "_MOST_BATCH_BYTES", 40)
        patch.setattr(tokens, "_FIRST_SLOTS", 2)
        words, codes, offsets = tokens.tokenise(pl.Series(lines))
    found = [[words[code] for code in part] for part in np.split(codes, offsets[1:-1])]
    assert found == [[*map(bytes.decode, line.encode().split()), "</s>"] for line in lines]
    assert len(set(words)) == len(words)
    assert words[:2] == ["<unk>", "</s>"]


@given(st.data())
def test_a_known_vocabulary_gives_its_own_codes(data):
    spellings = st.lists(pieces, max_size=4).map("".join)
    labels = [*dict.fromkeys(["<unk>", "</s>", *data.draw(st.lists(spellings))])]
    words = st.sampled_from([*labels, "<s>"]) | spellings
    lines = data.draw(st.lists(st.lists(words).map(" ".join), min_size=1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokens, "_MOST_BATCH_BYTES", 40)
        _, codes, offsets = tokens.tokenise(pl.Series(lines), Variable("word", tuple(labels)))
    known = {label.encode(): code for code, label in enumerate(labels)}
    known[b"<s>"] = tokens.START_MARK
    expected = [[*(known.get(word, 0) for word in line.encode().split()), 1] for line in lines]
    assert [part.tolist() for part in np.split(codes, offsets[1:-1])] == expected


def test_rare_words_become_unknown_and_the_commonest_come_first():
    data = sentences("b a c", "a b a")
    assert data.variables["word"].states == ("<unk>", "</s>", "a", "b")
    assert labels(data) == "b a <unk> </s> a b a </s>"
    assert labels(sentences("b a c", min_count=1)) == "b a c </s>"


def test_other_columns_are_static_and_groups_are_gathered():
    frame = pl.DataFrame({"call": list("xyx"), "text": ["a", "b b", "a a"], "topic": list("pqp")})
    data = read(frame, text="text", group="call")
    assert labels(data) == "a </s> a a </s> b b </s>"
    assert (data.groups.tolist(), data.rows.tolist()) == ([0, 0, 1], [0, 2, 1])
    assert data.variables["topic"].static
    assert to_frame(data).equals(frame[[0, 2, 1]])


def test_null_and_na_are_words_and_an_empty_cell_an_empty_sentence(saved):
    data = read(saved("text,n\nnull,1\nNA,1\n,1\nnan None,1\n"), text="text", min_count=1)
    assert labels(data) == "null </s> NA </s> </s> nan None </s>"


def test_markers_around_a_sentence_are_not_counted_twice():
    data = sentences("<s> a <unk> </s>", "a </s>", "<s> </s>", "<s> b", min_count=1)
    assert labels(data) == "a <unk> </s> a </s> </s> b </s>"
    assert data.variables["word"].states == ("<unk>", "</s>", "a", "b")
    assert data.lengths.tolist() == [3, 2, 1, 2]


@pytest.mark.parametrize("marker", ["<s>", "</s>"])
def test_a_marker_inside_a_sentence_is_refused_with_its_line(saved, marker):
    with pytest.raises(DbnkitError, match=f"Row 3 .* '{marker}' inside"):
        read(saved(f"a\n\na {marker} b\n", "corpus.txt"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_plain_text_has_a_sentence_on_each_line(saved, encoding):
    data = read(
        saved('so, "café\r\n\r\n=a\tb\r\n \r\n'.encode(encoding), "corpus.txt"), min_count=1
    )
    assert labels(data) == 'so, "café </s> </s> =a b </s>'
    assert data.layout.text == "text"


def test_a_test_text_keeps_words_that_are_rare_in_it(saved):
    train = sentences("a a b b c")
    test = ["b c", "a d d", "b"]
    expected = "b <unk> </s> a <unk> <unk> </s> b </s>"
    for source in saved("\n".join(test), "test.txt"), sentences(*test):
        assert labels(conform(source, train.variables, train.layout)) == expected
    part = sentences(*test).take(np.array([1, 0]))
    assert to_frame(part)["text"].to_list() == ["a d d", "b c"]
    assert labels(conform(part, train.variables)) == "a <unk> <unk> </s> b <unk> </s>"


WORDS = pl.DataFrame(
    {"s": [1, 1, 2, 3], "w": ["dogs", "bark", None, "dogs"], "tag": ["N", "V", None, "N"]}
).with_columns(who=pl.Series(list("ppqq")))


def test_a_row_per_word_gives_factors_a_value_at_the_sentence_end():
    data = read(WORDS, text="w", sequence="s", min_count=1)
    assert labels(data) == "dogs bark </s> </s> dogs </s>"
    assert labels(data, "tag") == "N V </s> </s> N </s>"
    assert labels(data, "who") == "p q q"
    assert to_frame(data).equals(WORDS)
    again = conform(WORDS[3:], data.variables, data.layout)
    assert (labels(again), labels(again, "tag"), labels(again, "who")) == (
        "dogs </s>",
        "N </s>",
        "q",
    )


def test_sentences_under_one_sequence_name_are_refused():
    with pytest.raises(DbnkitError, match=r"Row 2 .* use --group"):
        read(pl.DataFrame({"s": [1, 1], "t": ["a", "a b"]}), text="t", sequence="s")


CONLLU = """# newdoc id = one
# text = del perro
1-2|del|_|_|_|_|_|_|_|_
1|de|de|ADP|_|_|3|case|_|_
2|el|el|DET|_|_|3|det|_|_
2.1|es|ser|AUX|_|_|_|_|_|_
3|_|_|SYM|_|_|0|root|_|_

# newdoc id = two
1|10 000|10 000|NUM|_|_|0|root|_|_

1|#|#|SYM|_|_|0|root|_|_
""".replace("|", "\t")


def test_conllu(saved):
    data = read(saved(CONLLU, "corpus.conllu"), min_count=1)
    assert list(data.variables) == ["word", "lemma", "upos"]
    assert labels(data) == "de el _ </s> 10\u00a0000 </s> # </s>"
    assert labels(data, "upos") == "ADP DET SYM </s> NUM </s> SYM </s>"
    assert data.groups.tolist() == [0, 1, 1]
    plain = conform(saved("el de\n", "test.txt"), data.variables, data.layout)
    assert (list(plain.variables), labels(plain)) == (["word"], "el de </s>")
    with pytest.raises(DbnkitError, match=r"Line 4 .* not CoNLL-U"):
        read(saved(CONLLU.replace("\tADP", ""), "corpus.conllu"))
    with pytest.raises(DbnkitError, match="has no words"):
        read(saved("# only a comment\n", "corpus.conllu"))


def test_a_model_of_a_grouped_table_reads_a_factored_corpus(saved):
    frame = pl.DataFrame({"call": "x", "said": ["de el", "el de"]})
    train = read(frame, text="said", group="call")
    test = conform(saved(CONLLU, "test.conllu"), train.variables, train.layout)
    assert labels(test) == "de el <unk> </s> <unk> </s> <unk> </s>"


@pytest.mark.parametrize("name", ["corpus.flm", "corpus.txt"])
def test_factored_text(saved, name):
    data = read(saved("<s> W-dogs:P-NNS P-JJ:W-well-known </s>\n\nbark\n", name), min_count=1)
    assert labels(data) == "dogs well-known </s> </s> bark </s>"
    assert labels(data, "P") == "NNS JJ </s> </s> <NULL> </s>"


@pytest.mark.parametrize("token", ["10:30", "well-known", "W-a:W-b"])
def test_factored_text_that_would_misparse_is_refused(saved, token):
    with pytest.raises(DbnkitError, match=f"Line 2 .* '{token}'"):
        read(saved(f"W-a:P-b\n{token}\n", "corpus.flm"))


def test_switchboard_has_its_published_counts(real_data):
    folder = real_data / "switchboard"
    train = read(folder / "train.parquet", text="text", group="conversation", ignore="act")
    assert train.step_count - train.sequence_count == 1_157_845
    assert (train.variables["word"].size, train.groups[-1] + 1) == (11_661 + 2, 923)
    test = conform(folder / "test.parquet", train.variables, train.layout, unseen="back-off")
    assert Counter(labels(test).split())["<unk>"] == 1_964


def test_factored_text_is_known_although_a_word_has_no_factor(tmp_path):
    (tmp_path / "tagged.txt").write_text("W-dogs:P-NNS W-bark\n")
    data = read(tmp_path / "tagged.txt", min_count=1)
    assert data.variables["P"].decode(data.columns["P"]).tolist() == ["NNS", "<NULL>", "</s>"]
