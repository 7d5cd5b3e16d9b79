"""`Lanes`: sixteen float32 values that kernels add and multiply as one.

It is LLVM's portable vector type, so no instruction set is named: LLVM maps it to whatever
registers the machine has. Nothing here checks bounds; arrays carry LANES columns of padding.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16  # the float32 values in one vector

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_MANTISSA_BITS = 23  # in a float32


class _LanesType(types.Type):
    pass


Lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _define_operator(operation: Callable[..., Any], instruction: str) -> None:
    """Make a Python operator on two `Lanes` compile to this LLVM instruction."""
    type_callable(operation)(lambda _: lambda a, b: Lanes if a == b == Lanes else None)
    lower_builtin(operation, Lanes, Lanes)(
        lambda _, builder, __, args: getattr(builder, instruction)(*args, flags=["contract"])
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def address_of(context: Any, builder: Any, signature: Any, args: Any, column: Any = None) -> Any:
    """Return the address of args[0][args[1], args[2]], or of another `column` in that row."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    indices = [args[1], args[2] if column is None else column]
    return cgutils.get_item_pointer(context, builder, signature.args[0], array, indices)


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FLOATS(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    result = _FLOATS(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        product = builder.fmul(result, x, flags=["contract"])
        result = builder.fadd(product, _FLOATS(coefficient), flags=["contract"])
    return result


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return array[row, column : column + LANES]."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = address_of(context, builder, signature, args)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return Lanes(array, types.intp, types.intp), build


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, values: Any) -> Any:
    """Set array[row, column : column + LANES] to `values`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = address_of(context, builder, signature, args)
        builder.store(args[3], builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return types.none(array, types.intp, types.intp, Lanes), build


@intrinsic
def gather(_: Any, array: Any, row: Any, start: Any, columns: Any) -> Any:
    """Return array[row, columns[start : start + LANES]]. `columns` must be unsigned."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.gep(context.make_array(columns)(context, builder, args[3]).data, [args[2]])
        result = _FLOATS(None)
        for lane in map(ir.IntType(32), range(LANES)):
            column = builder.zext(builder.load(builder.gep(first, [lane])), args[1].type)
            value = builder.load(address_of(context, builder, signature, args, column))
            result = builder.insert_element(result, value, lane)
        return result

    return Lanes(array, types.intp, types.intp, columns), build


@intrinsic
def spread(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return array[row, column] in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(builder, builder.load(address_of(context, builder, signature, args)))

    return Lanes(array, types.intp, types.intp), build


@intrinsic
def full(_: Any, value: Any) -> Any:
    """Return `value` in every lane."""
    return Lanes(types.float32), lambda _, builder, __, args: _broadcast(builder, args[0])


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the larger of `a` and `b` in each lane, or `b` where either is NaN."""
    return Lanes(Lanes, Lanes), lambda _, builder, __, args: _larger(builder, *args)


@intrinsic
def any_at_least(_: Any, a: Any, b: Any) -> Any:
    """Return whether a >= b in some lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", *args), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(Lanes, Lanes), build


@intrinsic
def exp(_: Any, x: Any) -> Any:
    """Return e^x with a relative error of at most 4e-6, computed as 2^whole * 2^fraction.

    For x below -60, and for NaN, the result is e^-60.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        power = builder.fmul(_larger(builder, args[0], _FLOATS(-60)), _FLOATS(1 / math.log(2)))
        biased = builder.fptosi(builder.fadd(power, _FLOATS(127.5)), _INTEGERS)
        whole = builder.sitofp(builder.sub(biased, _INTEGERS(127)), _FLOATS)
        series = [math.log(2) ** n / math.factorial(n) for n in range(6)]
        scale = builder.bitcast(builder.shl(biased, _INTEGERS(_MANTISSA_BITS)), _FLOATS)
        return builder.fmul(_polynomial(builder, builder.fsub(power, whole), series), scale)

    return Lanes(Lanes), build


@intrinsic
def log(_: Any, x: Any) -> Any:
    """Return ln x for positive x, to within 1e-6.

    It writes x as 2^whole * m, and uses the series of ln m = 2 artanh((m - 1) / (m + 1)).
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits, shift = builder.bitcast(args[0], _INTEGERS), _INTEGERS(_MANTISSA_BITS)
        whole = builder.ashr(
            builder.sub(bits, builder.bitcast(_FLOATS(0.5**0.5), _INTEGERS)), shift
        )
        m = builder.bitcast(builder.sub(bits, builder.shl(whole, shift)), _FLOATS)
        s = builder.fdiv(builder.fsub(m, _FLOATS(1)), builder.fadd(m, _FLOATS(1)))
        series = _polynomial(builder, builder.fmul(s, s), [2, 2 / 3, 2 / 5, 2 / 7])
        log_of_power = builder.fmul(builder.sitofp(whole, _FLOATS), _FLOATS(math.log(2)))
        return builder.fadd(builder.fmul(s, series), log_of_power)

    return Lanes(Lanes), build
