"""The loops that find the fields of an ARPA file's lines."""

from dbnkit.runtime.arrays import Array, Integers
from dbnkit.runtime.kernels import lean_kernel

_TAB, _LINE_FEED, _SPACE = 9, 10, 32


@lean_kernel
def _is_gap(byte: int) -> bool:
    return byte == _SPACE or _TAB <= byte <= _LINE_FEED


@lean_kernel
def skip_indents(text: Array, starts: Integers) -> None:
    """Move each line's start on to its first field, or else to its line feed."""
    for line in range(len(starts)):
        while text[starts[line]] == _SPACE or text[starts[line]] == _TAB:
            starts[line] += 1


@lean_kernel
def copy_fields(text: Array, places: Integers, out: Array) -> int:
    """Copy the field at or last before each place into `out`, a line each. Gives their size.

    There must be such a field, and a gap before and after it.
    """
    size = 0
    for place in places:
        while _is_gap(text[place]):
            place -= 1
        while not _is_gap(text[place - 1]):
            place -= 1
        while not _is_gap(text[place]):
            out[size] = text[place]
            size, place = size + 1, place + 1
        out[size] = _LINE_FEED
        size += 1
    return size
