"""Sentences as codes. Words are what ASCII whitespace separates."""

from collections.abc import Mapping
from functools import lru_cache, partial
from itertools import pairwise, repeat
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from dbnkit.data.labels import look_up
from dbnkit.data.variable import SENTENCE_END, SENTENCE_START, UNKNOWN_CODE, UNKNOWN_WORD, Variable
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.workers import parallel_map, worker_count

START_MARK = -1
"""The code of a `<s>` that is written out."""

_LEAST_BATCH_BYTES, _MOST_BATCH_BYTES = 2**21, 2**23
_FIRST_SLOTS = 2**17
_CARRIAGE_RETURN = 13


class Tokens(NamedTuple):
    """Each sentence's words and then its end, as positions in `words`."""

    words: list[str]
    codes: Integers
    offsets: Integers


class Lexicon(NamedTuple):
    """A hash table of words, and the bytes that its slots point into."""

    slots: Integers
    spellings: Array
    last_space: int
    """Words are separated by the space, and by the bytes from the tab to this one."""

    @classmethod
    def of(cls, codes: Mapping[str, int], absent: int, last_space: int = _CARRIAGE_RETURN) -> Self:
        """The lexicon that gives these codes, and `absent` for any other word."""
        from dbnkit.data.token_kernel import CODE, LENGTH  # Tables without text never load Numba.

        # A label with a space in it falls into pieces, so the numbers may differ from its place.
        tokens, (slots, spellings, _) = _numbered(pl.Series(list(codes)), last_space)
        wanted = np.array(list(map(codes.get, [*tokens.words, SENTENCE_START], repeat(absent))))
        slots[:, CODE] = np.where(slots[:, LENGTH], wanted[slots[:, CODE]], absent)
        return cls(slots, spellings, last_space)

    def encode(self, text: Array, ends: Integers) -> Tokens:
        """The sentences that end with a space before these bytes. Seven more bytes must follow."""
        from dbnkit.data.token_kernel import number_words

        codes, offsets = _room_for(ends)
        eights = _eights(text)
        eights.flags.writeable = False  # The kernel is then compiled for one type of text.
        number_words(eights, ends, *self, False, codes, offsets[1:])
        return Tokens([], codes[: offsets[-1]], offsets)


def tokenise(sentences: pl.Series, known: Variable | None = None) -> Tokens:
    """Number the words as they first appear, after the unknown word and the sentence end.

    Given a `known` open vocabulary, the codes are its own instead, and no words are listed.
    """
    sentences = sentences.fill_null("") if sentences.has_nulls() else sentences
    ends = _ends(sentences)
    size = np.clip(ends[-1] // worker_count(None) + 1, _LEAST_BATCH_BYTES, _MOST_BATCH_BYTES)
    cuts = np.searchsorted(ends, np.arange(size, ends[-1], size))
    batches = [slice(*each) for each in pairwise(sorted({0, *cuts.tolist(), len(sentences)}))]
    task = partial(_tokenise_batch, sentences, ends, _lexicon_of(known) if known else None)
    if len(batches) == 1:
        return task(batches[0])
    position: dict[str, int] = {}
    codes, offsets = _room_for(ends)
    for batch, found in zip(batches, parallel_map(task, batches, None), strict=True):
        offsets[batch.start + 1 : batch.stop + 1] = offsets[batch.start] + found.offsets[1:]
        part = codes[offsets[batch.start] : offsets[batch.stop]]
        if known:
            part[:] = found.codes
        else:
            shared = [position.setdefault(word, len(position)) for word in found.words]
            look_up(np.array([*shared, START_MARK], np.int32), found.codes, part)
    return Tokens(list(position), codes[: offsets[-1]], offsets)


def _tokenise_batch(
    sentences: pl.Series, ends: Integers, lexicon: Lexicon | None, batch: slice
) -> Tokens:
    if lexicon is None:
        return _numbered(sentences[batch], _CARRIAGE_RETURN)[0]
    before = ends[batch.start - 1] if batch.start else 0
    return lexicon.encode(_text(sentences[batch]), ends[batch] - before)


def _numbered(sentences: pl.Series, last_space: int) -> tuple[Tokens, Lexicon]:
    from dbnkit.data.token_kernel import number_words

    # A first sentence of the markers gives them their codes.
    sentences = pl.Series([f"{SENTENCE_START} {UNKNOWN_WORD} {SENTENCE_END}"]).append(sentences)
    text, ends = _eights(_text(sentences)), _ends(sentences)
    codes, offsets = _room_for(ends)
    spellings = np.empty(ends[-1] + 8, dtype=np.uint8)
    # A vocabulary grows as about the square root of its text.
    slot_count = min(_FIRST_SLOTS, 64 << len(text).bit_length() // 2)
    while True:
        lexicon = Lexicon(np.zeros((slot_count, 4), dtype=np.int64), _eights(spellings), last_space)
        if (size := number_words(text, ends, *lexicon, True, codes, offsets[1:])) >= 0:
            words = spellings[:size].tobytes().decode().split("\n")[1:-1]
            return Tokens(words, codes[offsets[1] : offsets[-1]], offsets[1:] - offsets[1]), lexicon
        slot_count *= 4


@lru_cache(maxsize=4)
def _lexicon_of(known: Variable) -> Lexicon:
    return Lexicon.of({**known.codes, SENTENCE_START: START_MARK}, UNKNOWN_CODE)


def _ends(sentences: pl.Series) -> Integers:
    """Where each sentence ends in their `_text`."""
    return np.cumsum(sentences.str.len_bytes().to_numpy() + 1, dtype=np.int64)


def _text(sentences: pl.Series) -> Array:
    """The sentences as bytes, with a space after each and eight more at the end."""
    padded = sentences.clone().append(pl.Series([" " * 8]))
    return np.frombuffer(padded.str.join(" ").cast(pl.Binary).item(), dtype=np.uint8)


def _eights(text: Array) -> Array:
    """The eight bytes from each position, as one number."""
    return np.ndarray(len(text) - 7, "<u8", text, strides=(1,))


def _room_for(ends: Integers) -> tuple[Integers, Integers]:
    """Codes for the most words that could occur, and offsets. What is untouched costs no memory."""
    return np.empty(ends[-1] // 2 + len(ends), np.int32), np.zeros(len(ends) + 1, np.int64)
