"""The loop that splits UTF-8 into words and numbers them."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from dbnkit.data.variable import END_CODE
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.kernels import lean_kernel

_MIX = np.uint64(0x9E3779B97F4A7C15)
_BYTE, _HALF = np.uint64(8), np.uint64(32)
_ONES = np.uint64(0x0101010101010101)
_LINE_FEED = 10
# The fields of a slot in the hash table. An empty slot has length zero.
_KEY, _LENGTH, _START, _CODE = range(4)


@lean_kernel
def _is_space(byte: int) -> bool:
    return byte <= 32 and (byte == 32 or 9 <= byte <= 13)


@lean_kernel
def _same_word(text: Array, start: int, spellings: Array, other: int, length: int) -> bool:
    offset = 0
    while offset < length and text[start + offset] == spellings[other + offset]:
        offset += 1
    return offset == length


@lean_kernel
def _word_at(text: Array, eights: Array, start: int) -> tuple[np.uint64, int]:
    """The key and the length of the word that starts here. Most are found without a loop."""
    eight = eights[np.uint64(start)]
    below_33 = (eight - _ONES * np.uint64(33)) & ~eight & _ONES << np.uint64(7)
    length = int(np.int64(trailing_zeros(below_33) // _BYTE))
    if length < 8 and _is_space(text[np.uint64(start + length)]):
        return eight & ~(~np.uint64(0) << np.uint64(8 * length)), length
    key, length = np.uint64(0), 0
    while not _is_space(text[np.uint64(start + length)]):
        # Up to eight bytes are their own key; later ones are mixed in.
        key = key << _BYTE if length < 8 else key * _MIX
        key ^= np.uint64(text[np.uint64(start + length)])
        length += 1
    return key, length


@lean_kernel
def number_words(
    text: Array,
    eights: Array,
    ends: Integers,
    slots: Integers,
    codes: Integers,
    stops: Integers,
    spellings: Array,
) -> int:
    """Code each sentence's words from 0 as they first appear, and its end as END_CODE.

    `eights` has the eight bytes from each position of `text`. Sentence `i` ends with a space before
    byte `ends[i]`, and at entry `stops[i]` of `codes`. The words go into `spellings`, a line each.
    Gives their size in bytes, or -1 if `slots` has filled up.
    """
    mask = len(slots) - 1
    position = step = spelled = word_count = 0
    for sentence in range(len(ends)):
        end = ends[sentence]
        while position < end:
            start = position
            key, length = _word_at(text, eights, start)
            position += length + 1
            if not length:
                continue
            slot = np.int64(((key ^ (key >> _HALF)) * _MIX) >> _HALF) & mask
            while slots[slot, _LENGTH] and not (
                slots[slot, _KEY] == np.int64(key)
                and slots[slot, _LENGTH] == length
                and (length <= 8 or _same_word(text, start, spellings, slots[slot, _START], length))
            ):
                slot = (slot + 1) & mask
            if not slots[slot, _LENGTH]:
                word_count += 1
                if 2 * word_count > mask:
                    return -1
                slots[slot, _KEY], slots[slot, _LENGTH] = np.int64(key), length
                slots[slot, _START], slots[slot, _CODE] = spelled, word_count - 1
                for offset in range(length):
                    spellings[spelled + offset] = text[start + offset]
                spellings[spelled + length] = _LINE_FEED
                spelled += length + 1
            codes[step] = slots[slot, _CODE]
            step += 1
        codes[step] = END_CODE
        step += 1
        stops[sentence] = step
    return spelled
