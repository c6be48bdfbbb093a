"""Names for array types, an array's extremes, and arrays that suit SIMD."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Integers = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

_CACHE_LINE = 64


def least(array: Array) -> Any:
    """As `array.min()`, which takes several times as long to start."""
    return array.item(array.argmin())


def greatest(array: Array) -> Any:
    return array.item(array.argmax())


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """As `np.empty`, but from the start of a cache line. A load across two lines is slower."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + _CACHE_LINE, dtype=np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)
