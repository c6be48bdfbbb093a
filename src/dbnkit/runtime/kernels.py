"""The decorator for compiled loops.

Kernels are serial and release the GIL; threads run above them.
"""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from dbnkit.runtime.progress import tell

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")


def kernel(function: Function) -> Function:
    """Compile `function` when first called, with IEEE arithmetic."""
    return _compile(function)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to its arrays."""
    return _compile(function, _nrt=False, fastmath={"contract"})


def summing_kernel(function: Function) -> Function:
    """As `lean_kernel`, but sums may be reordered, which lets them use SIMD."""
    return _compile(function, _nrt=False, fastmath={"contract", "reassoc"})


def inline_kernel(function: Function) -> Function:
    """A small helper that is pasted into the kernels that call it."""
    return _compile(function, inline="always")


def bound(function: Callable[..., Result], *fixed: Any, last: Any) -> Callable[[Any], Result]:
    """A kernel as a function of its last argument, which must be of the type of `last`.

    The types are not looked at again, which would take longer than a small kernel does.
    """
    signature = tuple(map(numba.typeof, (*fixed, last)))
    return partial(cast(Any, function).compile(signature), *fixed)


def _compile(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy"}
    # Numba's cache watches only the kernel's own file, but it files each kernel under its name.
    function.__qualname__ += f"_{_callees_checksum(function.__module__):x}"
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache folder is writable.
        return cast(Function, numba.njit(**options)(function))


@cache
def _callees_checksum(module: str) -> int:
    """Of the other files whose kernels or intrinsics this module may call, directly or not."""
    compiled = (each for each in vars(sys.modules[module]).values() if _is_compiled(each))
    checksum = 0
    for other in sorted({each.__module__ for each in compiled} - {module}):
        checksum ^= _callees_checksum(other)
        with suppress(OSError):  # A module in an archive has no file of its own.
            checksum = zlib.crc32(Path(str(sys.modules[other].__file__)).read_bytes(), checksum)
    return checksum


def _is_compiled(value: object) -> bool:
    return type(value).__module__.startswith("numba") and hasattr(value, "__wrapped__")


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause of a first run. Numba sends no event when it loads from its cache."""

    told = False

    def on_start(self, started: event.Event) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith("dbnkit"):
            self.told = True
            tell("Compiling for this machine. Later runs start faster.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
