"""Sentences as codes. Words are what ASCII whitespace separates."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from dbnkit.data.labels import look_up
from dbnkit.data.variable import SENTENCE_END, UNKNOWN_WORD
from dbnkit.runtime.arrays import Integers
from dbnkit.runtime.workers import parallel_map, worker_count

_LEAST_BATCH_BYTES, _MOST_BATCH_BYTES = 2**21, 2**23
_FIRST_SLOTS = 2**17


class Tokens(NamedTuple):
    """Each sentence's words and then its end, as positions in `words`."""

    words: list[str]
    codes: Integers
    offsets: Integers


def tokenise(sentences: pl.Series) -> Tokens:
    """Number the words as they first appear, after the unknown word and the sentence end."""
    sentences = sentences.fill_null("")
    ends = np.cumsum(sentences.str.len_bytes().to_numpy(), dtype=np.int64)
    size = np.clip(ends[-1] // worker_count(None) + 1, _LEAST_BATCH_BYTES, _MOST_BATCH_BYTES)
    cuts = np.searchsorted(ends, np.arange(size, ends[-1], size))
    bounds = sorted({0, *cuts.tolist(), len(sentences)})
    batches = [sentences[first:stop] for first, stop in pairwise(bounds)]
    if len(batches) == 1:
        return _tokenise_batch(sentences)
    position: dict[str, int] = {}
    # Room for the most words that could occur; what stays untouched costs no memory.
    codes = np.empty(ends[-1] // 2 + 2 * len(sentences), dtype=np.int32)
    offsets = np.zeros(len(sentences) + 1, dtype=np.int64)
    results = parallel_map(_tokenise_batch, batches, None)
    for (first, stop), batch in zip(pairwise(bounds), results, strict=True):
        shared = np.array([position.setdefault(w, len(position)) for w in batch.words], np.int32)
        offsets[first + 1 : stop + 1] = offsets[first] + batch.offsets[1:]
        look_up(shared, batch.codes, codes[offsets[first] : offsets[stop]])
    return Tokens(list(position), codes[: offsets[-1]], offsets)


def _tokenise_batch(sentences: pl.Series) -> Tokens:
    from dbnkit.data.token_kernel import number_words  # Tables without text never load Numba.

    # A first sentence of the two markers gives them their codes.
    sentences = pl.concat([pl.Series([f"{UNKNOWN_WORD} {SENTENCE_END}"]), sentences], rechunk=False)
    padded = pl.concat([sentences, pl.Series([" " * 8])], rechunk=False)
    text = np.frombuffer(padded.str.join(" ").cast(pl.Binary).item(), dtype=np.uint8)
    eights = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))
    ends = np.cumsum(sentences.str.len_bytes().to_numpy() + 1, dtype=np.int64)
    codes = np.empty(len(text) // 2 + 2 * len(ends), dtype=np.int32)
    offsets = np.empty(len(ends), dtype=np.int64)
    spellings = np.empty(len(text) + len(ends), dtype=np.uint8)
    # A vocabulary grows as about the square root of its text.
    slot_count = min(_FIRST_SLOTS, 64 << len(text).bit_length() // 2)
    while True:
        slots = np.zeros((slot_count, 4), dtype=np.int64)
        size = number_words(text, eights, ends, slots, codes, offsets, spellings)
        if size >= 0:
            words = spellings[:size].tobytes().decode().split("\n")[:-1]
            return Tokens(words, codes[offsets[0] : offsets[-1]], offsets - offsets[0])
        slot_count *= 4
