"""Names for array types, and an array's extremes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Integers = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]


def least(array: Array) -> Any:
    """As `array.min()`, which takes several times as long to start."""
    return array.item(array.argmin())


def greatest(array: Array) -> Any:
    return array.item(array.argmax())
