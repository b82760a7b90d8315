"""Eight float32 values in one SIMD register, as a Numba type.

Numba vectorises a loop only when it can prove that arrays do not overlap, and says nothing when it cannot.
`Lanes` are LLVM vectors, so arithmetic on them is AVX, SSE or NEON by construction. They mix with scalars in
`+ - * /` and comparisons. Loads and stores take offsets into the flattened array and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from .jit import inlined

WIDTH = 8
Lanes = Any  # for annotations: the values exist only inside kernels
intrinsic: Any = extending.intrinsic  # callers leave out the first argument, which its type hints do not allow

_FLOATS, _INTS, _BITS = (ir.VectorType(element, WIDTH) for element in (ir.FloatType(), ir.IntType(32), ir.IntType(1)))
_HALF = ir.VectorType(ir.FloatType(), WIDTH // 2)


class _Register(types.Type):
    """Lanes of floats, or the lanes of booleans that a comparison gives."""


_lanes, _mask = _Register("lanes"), _Register("lane_mask")


@register_model(_Register)
class _RegisterModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Register) -> None:
        super().__init__(manager, kind, _FLOATS if kind == _lanes else _BITS)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order))


def _widened(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, with each scalar repeated across the lanes."""
    widened = []
    for kind, value in zip(signature.args, arguments, strict=True):
        if not isinstance(kind, _Register):
            scalar = context.cast(builder, value, kind, types.float32)
            value = builder.insert_element(ir.Constant(_FLOATS, None), scalar, ir.IntType(32)(0))
            value = _shuffle(builder, value, value, [0] * WIDTH)
        widened.append(value)
    return widened


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: emit(builder, *_widened(context, builder, signature, values))


def _define(function: Any, operand: _Register, result: _Register, emit: Callable[..., Any]) -> None:
    def typer(left: Any, right: Any) -> Any:
        return result if operand in (left, right) else None

    type_callable(function)(lambda context: typer)
    for pair in ((_Register, _Register), (_Register, types.Number), (types.Number, _Register)):
        lower_builtin(function, *pair)(_lanewise(emit))


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, "i" + _name)):
        _define(_function, _lanes, _lanes, lambda ir_, a, b, code=_code: getattr(ir_, code)(a, b, flags=["contract"]))
for _name, _code in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define(getattr(operator, _name), _lanes, _mask, lambda ir_, a, b, code=_code: ir_.fcmp_ordered(code, a, b))
_define(operator.and_, _mask, _mask, lambda builder, a, b: builder.and_(a, b))


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, vector: ir.VectorType) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _is_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic
def fill(typing: Any, value: Any) -> Any:
    return _lanes(value), _lanewise(lambda builder, widened: widened)


@intrinsic
def pack(typing: Any, values: Any) -> Any:
    """Lanes from a tuple of 2 scalars (one for each half) or 4 (repeated in both halves)."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.Constant(_FLOATS, None)
        for index, kind in enumerate(values):
            scalar = context.cast(builder, builder.extract_value(arguments[0], index), kind, types.float32)
            vector = builder.insert_element(vector, scalar, ir.IntType(32)(index))
        return _shuffle(builder, vector, vector, [0, 0, 0, 0, 1, 1, 1, 1] if len(values) == 2 else [0, 1, 2, 3] * 2)

    return _lanes(values), emit


@intrinsic
def lane(typing: Any, lanes: Any, index: Any) -> Any:
    return types.float32(_lanes, types.intp), lambda context, builder, _, values: builder.extract_element(*values)


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return _lanes(_mask, chosen, otherwise), _lanewise(lambda builder, *operands: builder.select(*operands))


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    def emit(builder: Any, bits: Any) -> Any:
        return builder.icmp_unsigned("!=", builder.bitcast(bits, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))

    return types.boolean(_mask), _lanewise(emit)


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def emit(builder: Any, vector: Any) -> Any:
        for half in (4, 2, 1):
            halves = (_shuffle(builder, vector, vector, list(range(start, start + half))) for start in (0, half))
            vector = builder.fadd(*halves)
        return builder.fpext(builder.extract_element(vector, ir.IntType(32)(0)), ir.DoubleType())

    return types.float64(_lanes), _lanewise(emit)


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[0], values[1], _FLOATS), align=4, typ=_FLOATS)

    return (_lanes(array, types.intp), emit) if _is_floats(array) else None


@intrinsic
def store(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values[0], values[1], _FLOATS), align=4)

    return (types.none(array, types.intp, _lanes), emit) if _is_floats(array) else None


@intrinsic
def load_halves(typing: Any, array: Any, first: Any, second: Any) -> Any:
    """Four values from each of two offsets."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = (_address(context, builder, array, values[0], offset, _HALF) for offset in values[1:])
        low, high = (builder.load(address, align=4, typ=_HALF) for address in addresses)
        return _shuffle(builder, low, high, list(range(WIDTH)))

    return (_lanes(array, types.intp, types.intp), emit) if _is_floats(array) else None


@intrinsic
def store_halves(typing: Any, array: Any, first: Any, second: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for offset, order in zip(values[1:3], ([0, 1, 2, 3], [4, 5, 6, 7]), strict=True):
            half = _shuffle(builder, values[3], values[3], order)
            builder.store(half, _address(context, builder, array, values[0], offset, _HALF), align=4)

    return (types.none(array, types.intp, types.intp, _lanes), emit) if _is_floats(array) else None


@intrinsic
def _floor(typing: Any, lanes: Any) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        signature = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, "llvm.floor.v8f32"), [vector])

    return _lanes(_lanes), _lanewise(emit)


@intrinsic
def _two_to_the(typing: Any, whole: Any) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        exponent = builder.add(builder.fptosi(vector, _INTS), ir.Constant(_INTS, [127] * WIDTH))
        return builder.bitcast(builder.shl(exponent, ir.Constant(_INTS, [23] * WIDTH)), _FLOATS)

    return _lanes(_lanes), _lanewise(emit)


@inlined
def minimum(first: Lanes, second: Lanes) -> Lanes:
    """`second` wherever `first` is NaN."""
    return where(first < second, first, second)


@inlined
def exp(power: Lanes) -> Lanes:
    """e to the `power`, which lies within 80 of zero, to about 3 parts in a million."""
    whole = _floor(power * 1.442695041 + 0.5)
    rest = power - whole * 0.693147181
    square = rest * rest
    series = (rest + 1.0) + square * ((rest * (1 / 6) + 0.5) + square * (rest * (1 / 120) + 1 / 24))
    return series * _two_to_the(whole)


@inlined
def add_to(array: Any, offset: int, lanes: Lanes) -> None:
    store(array, offset, load(array, offset) + lanes)
