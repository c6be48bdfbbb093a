"""Turning users' arrays into columns."""

from collections.abc import Iterable
from numbers import Real
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dbnkit.data.variable import MISSING, Label, Variable, as_states, code_type
from dbnkit.runtime.arrays import Array, Floats, Integers
from dbnkit.runtime.errors import DbnkitError, listing


def offsets_from_lengths(lengths: ArrayLike) -> Integers:
    """Where each sequence starts, and lastly the number of steps."""
    sizes = np.asarray(lengths)
    if sizes.ndim != 1 or not sizes.size or sizes.dtype.kind not in "iu" or sizes.min() < 1:
        raise DbnkitError(
            "The sequences' lengths must be a list of whole numbers, each at least 1."
        )
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def column_from_array(
    name: str, values: ArrayLike, states: int | Iterable[Label] | None, *, static: bool
) -> tuple[Variable, Array]:
    """The variable that `values` are of, and its column."""
    array = _as_array(name, values)
    if array.dtype.kind == "O" and states is None and _are_floats(array):
        array = array.astype(np.float64)
    if array.dtype.kind == "f" and states is None:
        column = _continuous_column(name, array)
        return Variable(name, static=static, dimensions=column.shape[1]), column
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise DbnkitError(
            f"'{name}' holds labels, so it needs one per entry, but its shape is {array.shape}. "
            "If it is continuous, pass floats."
        )
    labels, codes = _encode(array)
    if states is not None:
        declared = as_states(states)
        position = {label: code for code, label in enumerate(declared)}
        if strangers := [label for label in labels if label not in position]:
            raise DbnkitError(
                f"'{name}' holds {listing(strangers)}, but its states are {listing(declared)}. "
                "Add them to its states."
            )
        labels, codes = declared, np.array([*map(position.get, labels), MISSING])[codes]
    return Variable(name, labels, static=static), codes.astype(code_type(len(labels)))


def _as_array(name: str, values: Any) -> Array:
    """As NumPy makes it, but what stands for a missing value still does."""
    try:
        array: Array = np.asanyarray(values)
    except ValueError:
        raise DbnkitError(
            f"The entries of '{name}' differ in length. Lay its sequences end to end, and give "
            "their `lengths`."
        ) from None
    if array.dtype.kind == "O" and hasattr(values, "isna"):  # pandas' NA cannot be compared.
        return np.where(values.isna(), np.array(None), array)
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):  # NaN has become 'nan'.
        cells = np.array(values, dtype=object)
        array = np.ma.array(array, mask=cells != cells)
    return array


def _are_floats(array: Array) -> bool:
    """Whether objects would be floats, were it not for the None among them."""
    kinds = set(map(type, array.flat)) - {NoneType}
    numeric = all(issubclass(kind, Real) for kind in kinds)
    return numeric and any(
        cell == cell for cell in array.flat if isinstance(cell, float | np.floating)
    )


def as_floats(values: ArrayLike, what: str) -> Floats:
    """A copy of a user's numbers, which are called `what` if they are none."""
    try:
        return np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise DbnkitError(f"{what} must be numbers, in rows of one length.") from None


def _continuous_column(name: str, array: Array) -> Array:
    if array.ndim not in (1, 2) or not array.size:
        raise DbnkitError(f"'{name}' has shape {array.shape}; give it as (steps, dimensions).")
    if np.isinf(array).any():
        entry = np.argwhere(np.isinf(array))[0, 0]
        raise DbnkitError(f"'{name}' is infinite at entry {entry}. Use NaN for a missing value.")
    precision = np.float32 if array.dtype == np.float32 else np.float64
    return np.ascontiguousarray(np.ma.filled(array, np.nan), precision).reshape(len(array), -1)


def _encode(array: Array) -> tuple[tuple[Label, ...], Integers]:
    """The sorted labels that occur, and each entry's position among them."""
    cells = np.ma.getdata(array)
    present = ~np.ma.getmaskarray(array)
    if cells.dtype.kind in "fO":
        present &= np.not_equal(cells, np.array(None)) & (cells == cells)
    codes = np.full(len(cells), MISSING, dtype=np.int32)
    if cells.dtype.kind == "O":
        _, first, codes[present] = np.unique(
            cells[present].astype(str), return_index=True, return_inverse=True
        )
        found = cells[present][first]
    else:
        found, codes[present] = np.unique(cells[present], return_inverse=True)
    return as_states(found), codes
