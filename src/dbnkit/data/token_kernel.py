"""The loop that splits UTF-8 into words and numbers them."""

import numpy as np

from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.kernels import inline_kernel, kernel

_MIX = np.uint64(0x9E3779B97F4A7C15)
_BYTE, _HALF = np.uint64(8), np.uint64(32)
_LINE_FEED = 10
# The fields of a slot in the hash table. An empty slot has length zero.
_KEY, _LENGTH, _START, _CODE = range(4)


@inline_kernel
def _is_space(byte: int) -> bool:
    return byte <= 32 and (byte == 32 or 9 <= byte <= 13)


@inline_kernel
def _same_word(text: Array, start: int, spellings: Array, other: int, length: int) -> bool:
    offset = 0
    while offset < length and text[start + offset] == spellings[other + offset]:
        offset += 1
    return offset == length


@kernel
def number_words(
    text: Array, ends: Integers, slots: Integers, codes: Integers, stops: Integers, spellings: Array
) -> int:
    """Code each sentence's words from 1 as they first appear, and its end as 0.

    Sentence `i` ends at byte `ends[i]` of `text`, and at entry `stops[i]` of `codes`. The words go
    into `spellings`, a line each. Gives their size in bytes, or -1 if `slots` has filled up.
    """
    mask = len(slots) - 1
    position = step = spelled = word_count = 0
    for sentence in range(len(ends)):
        end = ends[sentence]
        while position < end:
            start, key = position, np.uint64(0)
            while position < end and not _is_space(text[np.uint64(position)]):
                # Up to eight bytes are their own key; later ones are mixed in.
                key = key << _BYTE if position - start < 8 else key * _MIX
                key ^= np.uint64(text[np.uint64(position)])
                position += 1
            length = position - start
            position += position < end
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
                slots[slot, _START], slots[slot, _CODE] = spelled, word_count
                for offset in range(length):
                    spellings[spelled + offset] = text[start + offset]
                spellings[spelled + length] = _LINE_FEED
                spelled += length + 1
            codes[step] = slots[slot, _CODE]
            step += 1
        codes[step] = 0
        step += 1
        stops[sentence] = step
    return spelled
