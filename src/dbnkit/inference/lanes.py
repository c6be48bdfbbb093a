"""Eight doubles or sixteen singles as one value in a kernel, with arithmetic lane by lane.

The compiler vectorises only long loops well. These serve rows of a few dozen numbers.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

BYTES = 64
WIDTH = BYTES // 8
"""How many doubles."""

_INDEX = ir.IntType(32)


class Lanes(types.Type):  # type: ignore[misc]
    """Numba's type of the lanes of one kind of number."""

    def __init__(self, number: Any) -> None:
        element = ir.FloatType() if number == types.float32 else ir.DoubleType()
        self.vector = ir.VectorType(element, 8 * BYTES // number.bitwidth)
        super().__init__(f"lanes of {number}")


_DOUBLES = Lanes(types.float64)

register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _define(operation: Callable[..., Any], instruction: str) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return left if isinstance(left, Lanes) and left == right else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=("contract",))

    type_callable(operation)(lambda context: result_type)
    lower_builtin(operation, Lanes, Lanes)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    vector = Lanes(signature.args[0].dtype).vector
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(order))(order))


@intrinsic  # type: ignore[untyped-decorator]
def load(typing: Any, array: Any, index: Any) -> Any:
    """The numbers from `index` on, in a contiguous array taken as flat."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments), align=4)

    return Lanes(array.dtype)(array, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return types.void(array, types.int64, Lanes(array.dtype)), generate


@intrinsic  # type: ignore[untyped-decorator]
def repeated(typing: Any, value: Any) -> Any:
    """A single in every lane, or any other number as a double."""
    number = value if value == types.float32 else types.float64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = signature.return_type.vector
        first = builder.insert_element(vector(None), arguments[0], _INDEX(0))
        return _shuffled(builder, first, [0] * vector.count)

    return Lanes(number)(number), generate


@intrinsic  # type: ignore[untyped-decorator]
def if_above(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then if left > right else otherwise`, lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return left(*[left] * 4), generate


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        [vector] = arguments
        while half := vector.type.count // 2:
            halves = (_shuffled(builder, vector, [*range(at, at + half)]) for at in (0, half))
            vector = combine(builder, *halves)
        return builder.extract_element(vector, _INDEX(0))

    return intrinsic(lambda typing, lanes: (types.float64(_DOUBLES), generate))


lane_sum = _reduction(lambda builder, a, b: builder.fadd(a, b))
lane_max = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic  # type: ignore[untyped-decorator]
def first_equal(typing: Any, left: Any, right: Any) -> Any:
    """The first lane in which the two agree, or WIDTH."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("==", *arguments), ir.IntType(WIDTH))
        return builder.zext(builder.cttz(bits, cgutils.false_bit), ir.IntType(64))

    return types.int64(_DOUBLES, _DOUBLES), generate
