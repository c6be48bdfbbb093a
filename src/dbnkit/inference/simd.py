"""Arithmetic that the compiler cannot vectorise from plain Python, as intrinsics for kernels."""

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dbnkit.inference.lanes import WIDTH, if_above, lane_max, load, repeated
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.kernels import Function

NARROW, WIDE = WIDTH, 32
"""How many columns of a matrix are worked on at once. Its width is a multiple of the first."""
UNDERFLOW = -708.0

_DOUBLE, _LONG = ir.DoubleType(), ir.IntType(64)
_FUSED = ("contract",)
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.42860682030941723212e-6
# Adding this leaves a small number's nearest integer in the lowest bits.
_ROUNDER = 1.5 * 2**52
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


def lean_helper(function: Function) -> Function:
    """A part of a lean kernel. It is pasted in, as passing tuples of arrays costs more than it."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}, **wrappers}
    return cast(Function, numba.njit(forceinline=True, **options)(function))


def _polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    result = _DOUBLE(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = builder.fadd(
            builder.fmul(result, x, flags=_FUSED), _DOUBLE(coefficient), flags=_FUSED
        )
    return result


def _exp(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    [x] = arguments
    rounded = builder.fadd(builder.fmul(x, _DOUBLE(1 / math.log(2))), _DOUBLE(_ROUNDER))
    power, rest = builder.fsub(rounded, _DOUBLE(_ROUNDER)), x
    for part in (_LN2_HIGH, _LN2_LOW):
        rest = builder.fsub(rest, builder.fmul(power, _DOUBLE(part), flags=_FUSED), flags=_FUSED)
    series = _polynomial(builder, rest, [1 / math.factorial(order) for order in range(13)])
    exponent = builder.shl(builder.bitcast(rounded, _LONG), _LONG(52))
    result = builder.bitcast(builder.add(builder.bitcast(series, _LONG), exponent), _DOUBLE)
    return builder.select(builder.fcmp_ordered(">", x, _DOUBLE(UNDERFLOW)), result, _DOUBLE(0))


def _log(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    [x] = arguments
    bits = builder.bitcast(x, _LONG)
    power = builder.lshr(builder.sub(bits, _LONG(_SQRT_HALF_BITS)), _LONG(52))
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(power, _LONG(52))), _DOUBLE)
    ratio = builder.fdiv(builder.fsub(mantissa, _DOUBLE(1)), builder.fadd(mantissa, _DOUBLE(1)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2 / k for k in range(1, 20, 2)])
    whole = builder.sitofp(builder.trunc(power, ir.IntType(32)), _DOUBLE)
    result = builder.fadd(builder.fmul(whole, _DOUBLE(math.log(2))), builder.fmul(ratio, series))
    return builder.select(builder.fcmp_ordered(">", x, _DOUBLE(0)), result, _DOUBLE(-math.inf))


@intrinsic  # type: ignore[untyped-decorator]
def exp_of_negative(typing: Any, x: Any) -> Any:
    """`exp(x)` for x up to zero. Unlike the C library's, a loop over it is vectorised."""
    return types.float64(types.float64), _exp


@intrinsic  # type: ignore[untyped-decorator]
def log_of_total(typing: Any, x: Any) -> Any:
    """`log(x)`, where x is zero or at least one."""
    return types.float64(types.float64), _log


@intrinsic  # type: ignore[untyped-decorator]
def either(typing: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """`then if condition else otherwise` for integers, which the compiler may not make a branch."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), generate


def _vector_at(
    context: Any, builder: Any, kind: Any, array: Any, vector: Any
) -> Callable[[Any], Any]:
    """Gives a pointer to the lanes at any index of the array's flat data."""
    data = context.make_array(kind)(context, builder, array).data
    return lambda index: builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@lean_helper
def largest(values: Floats) -> float:
    whole, tops = len(values) & -WIDTH, repeated(-math.inf)
    for at in range(0, whole, WIDTH):
        tops = if_above(load(values, at), tops, load(values, at), tops)
    top: float = lane_max(tops)
    for at in range(whole, len(values)):
        top = max(top, values[at])
    return top


def _row_by_matrix(maximises: bool) -> Any:
    """An intrinsic `(x, stride, matrix, rows, out, adds)`: `out = x[::stride] @ matrix[:rows]`.

    The matrix is flat, and as wide as `out`. If it `adds`, the product is added to `out`.
    """

    def columns(
        context: Any, builder: Any, kinds: Any, arguments: Any, at: Any, lanes: int
    ) -> None:
        vector = ir.VectorType(_DOUBLE, lanes)
        _, stride, _, rows, _, adds = arguments
        x = context.make_array(kinds[0])(context, builder, arguments[0]).data
        matrix, out = (_vector_at(context, builder, kinds[k], arguments[k], vector) for k in (2, 4))
        width = context.make_array(kinds[4])(context, builder, arguments[4]).nitems
        nothing = vector([-math.inf if maximises else 0.0] * lanes)
        first = builder.select(adds, builder.load(out(at), align=8), nothing)
        # A narrow row has several totals, so that no term waits for the one before it.
        starts = [first, *[nothing] * (WIDE // lanes - 1)]
        totals = [cgutils.alloca_once_value(builder, start) for start in starts]

        def merged(one: Any, other: Any) -> Any:
            if maximises:
                return builder.select(builder.fcmp_ordered(">", other, one), other, one)
            return builder.fadd(one, other, flags=_FUSED)

        def include(total: Any, index: Any) -> None:
            one = builder.load(builder.gep(x, [builder.mul(index, stride)]))
            one = builder.insert_element(nothing, one, _LONG(0))
            each = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), lanes)(None))
            row = builder.load(matrix(builder.add(builder.mul(index, width), at)), align=8)
            term = (builder.fadd if maximises else builder.fmul)(each, row, flags=_FUSED)
            builder.store(merged(builder.load(total), term), total)

        even = builder.and_(rows, _LONG(-len(totals)))
        with cgutils.for_range_slice(builder, _LONG(0), even, _LONG(len(totals))) as (index, _):
            for offset, total in enumerate(totals):
                include(total, builder.add(index, _LONG(offset)))
        with cgutils.for_range_slice(builder, even, rows, _LONG(1)) as (index, _):
            include(totals[0], index)
        values = [builder.load(total) for total in totals]
        while len(values) > 1:
            values = list(map(merged, values[::2], values[1::2]))
        builder.store(values[0], out(at), align=8)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width = context.make_array(signature.args[4])(context, builder, arguments[4]).nitems
        split = builder.and_(width, _LONG(-WIDE))
        for start, stop, lanes in ((_LONG(0), split, WIDE), (split, width, NARROW)):
            with cgutils.for_range_slice(builder, start, stop, _LONG(lanes)) as (at, _):
                columns(context, builder, signature.args, arguments, at, lanes)
        return context.get_dummy_value()

    def typed(typing: Any, x: Any, stride: Any, matrix: Any, rows: Any, out: Any, adds: Any) -> Any:
        return types.void(x, types.int64, matrix, types.int64, out, types.boolean), generate

    return intrinsic(typed)


multiply_add, max_plus = _row_by_matrix(maximises=False), _row_by_matrix(maximises=True)
