"""Arithmetic that the compiler cannot vectorise from plain Python, as intrinsics for kernels."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dbnkit.inference.lanes import WIDTH, Lanes, if_above, lane_max, load, repeated
from dbnkit.runtime.arrays import Floats
from dbnkit.runtime.kernels import Function

NARROW, WIDE = WIDTH, 32
"""How many columns of a matrix are worked on at once. Its width is a multiple of the first."""

_DOUBLE, _INT, _LONG = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_FUSED = ("contract",)
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.42860682030941723212e-6


def lean_helper(function: Function) -> Function:
    """A part of a lean kernel. It is pasted in, as passing tuples of arrays costs more than it."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}, **wrappers}
    return cast(Function, numba.njit(forceinline=True, **options)(function))


class _Format(NamedTuple):
    """A kind of number or of lanes, the integers of its bits, and what its precision calls for."""

    number: Any
    bits: Any
    mantissa: int
    sqrt_half: int
    underflow: float
    exp_terms: int
    log_terms: int


def _format(kind: Any) -> _Format:
    lanes = isinstance(kind, ir.VectorType)
    if lanes and kind.element == ir.FloatType():
        return _Format(kind, ir.VectorType(_INT, kind.count), 23, 0x3F3504F3, -86.0, 6, 4)
    bits = ir.VectorType(_LONG, kind.count) if lanes else _LONG
    return _Format(kind, bits, 52, 0x3FE6A09E667F3BCD, -708.0, 13, 10)


def _polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    result = x.type(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = builder.fadd(
            builder.fmul(result, x, flags=_FUSED), x.type(coefficient), flags=_FUSED
        )
    return result


def _exp(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    [x] = arguments
    number, bits, mantissa, _, underflow, terms, _ = _format(x.type)
    # Adding this leaves a small number's nearest integer in the lowest bits.
    rounder = number(1.5 * 2**mantissa)
    rounded = builder.fadd(builder.fmul(x, number(1 / math.log(2))), rounder)
    power, rest = builder.fsub(rounded, rounder), x
    for part in (_LN2_HIGH, _LN2_LOW):
        rest = builder.fsub(rest, builder.fmul(power, number(part), flags=_FUSED), flags=_FUSED)
    series = _polynomial(builder, rest, [1 / math.factorial(order) for order in range(terms)])
    exponent = builder.shl(builder.bitcast(rounded, bits), bits(mantissa))
    result = builder.bitcast(builder.add(builder.bitcast(series, bits), exponent), number)
    return builder.select(builder.fcmp_ordered(">", x, number(underflow)), result, number(0.0))


def _log(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    [x] = arguments
    number, bits, mantissa, sqrt_half, _, _, terms = _format(x.type)
    raw, one = builder.bitcast(x, bits), number(1.0)
    power = builder.lshr(builder.sub(raw, bits(sqrt_half)), bits(mantissa))
    rest = builder.bitcast(builder.sub(raw, builder.shl(power, bits(mantissa))), number)
    ratio = builder.fdiv(builder.fsub(rest, one), builder.fadd(rest, one))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [1 / (k + 0.5) for k in range(terms)])
    short = ir.VectorType(_INT, bits.count) if isinstance(bits, ir.VectorType) else _INT
    whole = builder.sitofp(builder.trunc(power, short), number)
    result = builder.fadd(builder.fmul(whole, number(math.log(2))), builder.fmul(ratio, series))
    return builder.select(builder.fcmp_ordered(">", x, number(0.0)), result, number(-math.inf))


@intrinsic  # type: ignore[untyped-decorator]
def exp_of_negative(typing: Any, x: Any) -> Any:
    """`exp(x)` of a double or of lanes, up to zero; zero for NaN. A loop over it is vectorised."""
    kind = x if isinstance(x, Lanes) else types.float64
    return kind(kind), _exp


@intrinsic  # type: ignore[untyped-decorator]
def log_of_total(typing: Any, x: Any) -> Any:
    """`log(x)` of a double or of lanes, where x is zero or at least one."""
    kind = x if isinstance(x, Lanes) else types.float64
    return kind(kind), _log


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
            each = builder.shuffle_vector(one, one, ir.VectorType(_INT, lanes)(None))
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
