"""Arrays that grow, and numbers for the distinct rows of integer columns."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dbnkit.data.variable import START
from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.kernels import kernel

WORD_BITS = 63


class Growing:
    """An array that is appended to. `buffer` has room to spare after its `size` entries."""

    def __init__(self, dtype: DTypeLike, *row: int) -> None:
        self.buffer: Array = np.empty((16, *row), dtype)
        self.size = 0

    @property
    def filled(self) -> Array:
        return self.buffer[: self.size]

    def reserve(self, count: int) -> None:
        if self.size + count > len(self.buffer):
            rows = max(self.size + count, 2 * len(self.buffer))
            filled, self.buffer = self.filled, np.empty_like(self.buffer, shape=(rows, *self._row))
            self.buffer[: self.size] = filled

    def append(self, values: ArrayLike, count: int) -> int:
        """Add `count` entries; gives where they start."""
        self.reserve(count)
        self.size += count
        self.buffer[self.size - count : self.size] = values
        return self.size - count

    @property
    def _row(self) -> tuple[int, ...]:
        return self.buffer.shape[1:]


class Numbering:
    """Numbers the rows of columns of codes from zero, in the order in which they first appear."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self._fields: list[tuple[int, int, int]] = []
        word, shift = 0, 0
        for size in sizes:
            bits = (size - START).bit_length()
            if shift + bits > WORD_BITS:
                word, shift = word + 1, 0
            self._fields.append((word, shift, (1 << bits) - 1))
            shift += bits
        self._keys = Growing(np.int64, word + 1)
        self._slots = np.full(256, -1, dtype=np.int32)

    def __len__(self) -> int:
        return self._keys.size

    def number(self, columns: Sequence[Array], count: int) -> Integers:
        keys = np.zeros((count, self._keys.buffer.shape[1]), dtype=np.int64)
        for column, (word, shift, _) in zip(columns, self._fields, strict=True):
            _pack(keys, word, shift, np.asarray(column, dtype=np.int32))
        numbers, done = np.empty(count, dtype=np.int32), 0
        while True:
            self._keys.reserve(len(self._slots) // 2 - len(self))
            found, self._keys.size = _number(
                keys[done:], numbers[done:], self._keys.buffer, len(self), self._slots
            )
            if (done := done + found) == count:
                return numbers
            self._slots = np.full(4 * len(self._slots), -1, dtype=np.int32)
            known = self._keys.filled
            _number(known, np.empty(len(known), dtype=np.int32), self._keys.buffer, 0, self._slots)

    def columns(self, numbers: Integers | slice = slice(None)) -> list[Array]:
        keys = self._keys.filled[numbers]
        return [
            (keys[:, word] >> shift & mask).astype(np.int32) + START
            for word, shift, mask in self._fields
        ]


@kernel
def _pack(keys: Array, word: int, shift: int, column: Array) -> None:
    for row in range(len(keys)):
        keys[row, word] |= np.int64(column[row] - START) << shift


@kernel
def _number(keys: Array, numbers: Array, known: Array, count: int, slots: Array) -> tuple[int, int]:
    """Look up or add keys until the table is half full; gives how many, and its new count."""
    mask = len(slots) - 1
    for row in range(len(keys)):
        mixed = 0
        for word in range(keys.shape[1]):
            mixed = (mixed ^ keys[row, word]) * 0x2545F4914F6CDD1D
            mixed = (mixed ^ mixed >> 32) * 0x2545F4914F6CDD1D
        slot = mixed >> 32 & mask
        while slots[slot] >= 0:
            same = True
            for word in range(keys.shape[1]):
                same &= known[slots[slot], word] == keys[row, word]
            if same:
                break
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            if 2 * count >= len(slots):
                return row, count
            for word in range(keys.shape[1]):
                known[count, word] = keys[row, word]
            slots[slot] = count
            count += 1
        numbers[row] = slots[slot]
    return len(keys), count
