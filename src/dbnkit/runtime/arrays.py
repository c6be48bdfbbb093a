"""Names for array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Integers = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]
