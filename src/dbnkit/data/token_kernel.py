"""The loop that splits UTF-8 into words and numbers them. It reads eight bytes at a time."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import uint64 as unsigned

from dbnkit.data.variable import END_CODE
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.kernels import lean_kernel

# The fields of a slot in the hash table. An empty slot has length zero.
_KEY, LENGTH, _START, CODE = range(4)

_MIX = np.uint64(0x9E3779B97F4A7C15)
_ZERO, _ONE, _EIGHT, _HALF = map(np.uint64, (0, 1, 8, 32))
_ONES = np.uint64(0x0101010101010101)
_TOP_BITS = _ONES << np.uint64(7)
_LINE_FEED = 10


@lean_kernel
def _spaces(eight: np.uint64, last_space: int) -> np.uint64:
    """The top bit of each byte that is 32, or from 9 to `last_space`."""
    low = eight & ~_TOP_BITS
    blank = ~((low ^ _ONES * unsigned(32)) + ~_TOP_BITS)
    control = (low + _ONES * unsigned(128 - 9)) & ~(low + _ONES * unsigned(127 - last_space))
    return (blank | control) & ~eight & _TOP_BITS


@lean_kernel
def _word_at(text: Array, start: np.uint64, last_space: int) -> tuple[np.uint64, np.uint64]:
    """The key and the length of the word that starts here."""
    key = length = _ZERO
    while not _spaces(text[start + length], last_space):
        key = (key ^ text[start + length]) * _MIX
        length += _EIGHT
    spaces = _spaces(text[start + length], last_space)
    before_space = (spaces & ~(spaces - _ONE)) // unsigned(128) - _ONE
    return key ^ text[start + length] & before_space, length + trailing_zeros(spaces) // _EIGHT


@lean_kernel
def _holds(
    slot: Integers,
    spellings: Array,
    text: Array,
    start: np.uint64,
    key: np.uint64,
    length: np.uint64,
) -> bool:
    """Whether a slot is this word's. Given the rest, a key tells what the last bytes are."""
    if slot[_KEY] != np.int64(key) or slot[LENGTH] != np.int64(length):
        return False
    offset = _ZERO
    while offset + _EIGHT < length:
        if text[start + offset] != spellings[unsigned(slot[_START]) + offset]:
            return False
        offset += _EIGHT
    return True


@lean_kernel
def number_words(
    text: Array,
    ends: Integers,
    slots: Integers,
    spellings: Array,
    last_space: int,
    growing: bool,
    codes: Integers,
    stops: Integers,
) -> int:
    """Fill `codes` with each sentence's words, and then END_CODE.

    `text` and `spellings` give the eight bytes from each position. Sentence `i` ends with a space
    before byte `ends[i]`, and at entry `stops[i]` of `codes`. If the table is `growing`, it comes
    empty: new words are numbered from -1 and spelled out, a line each. Otherwise they get the code
    in an empty slot. Gives the number of bytes spelled, or -1 if `slots` has filled up.
    """
    mask = unsigned(len(slots) - 1)
    position = step = spelled = _ZERO
    word_count = 0
    for sentence in range(len(ends)):
        while position < unsigned(ends[sentence]):
            start = position
            key, length = _word_at(text, start, last_space)
            position += length + _ONE
            if not length:
                continue
            at = (key ^ key >> _HALF) * _MIX >> _HALF & mask
            while not _holds(slots[at], spellings, text, start, key, length) and slots[at, LENGTH]:
                at = at + _ONE & mask
            if growing and not slots[at, LENGTH]:
                if 2 * word_count >= len(slots) - 2:
                    return -1
                slots[at, _KEY], slots[at, LENGTH] = key, length
                slots[at, _START], slots[at, CODE] = spelled, word_count - 1
                for offset in range(_ZERO, length, _EIGHT):
                    spellings[spelled + offset] = text[start + offset]
                spellings[spelled + length] = _LINE_FEED
                spelled, word_count = spelled + length + _ONE, word_count + 1
            codes[step] = slots[at, CODE]
            step += _ONE
        codes[step] = END_CODE
        step += _ONE
        stops[sentence] = step
    return int(np.int64(spelled))
