"""Eight clusters at a time: a vector type for kernels.

The compiler's own vectoriser keeps running totals in memory and needs long loops to pay off.
With a few dozen clusters, totals that stay in registers are several times faster. LLVM maps the
type to whatever the processor has, and each lane rounds exactly as a scalar would.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 8


class Vector(types.Type):  # type: ignore[misc]
    """LANES numbers of one type: unsigned integers or floats. Has `+` and `*`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


register_model(Vector)(_Model)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Vector(array_type.dtype))
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _load(_: Any, array: Any, index: Any) -> Any:
    """`array[index:index + LANES]`, unchecked."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=1)

    return Vector(array.dtype)(array, types.intp), emit


def _store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """`array[index:index + LANES] = vector`, unchecked."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.intp, Vector(array.dtype)), emit


def _spread(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)(ir.Undefined)
        for lane in range(LANES):
            vector = builder.insert_element(vector, values[0], ir.IntType(32)(lane))
        return vector

    return Vector(number)(number), emit


def _floats(_: Any, vector: Any) -> Any:
    """Unsigned integers as float64."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.uitofp(values[0], context.get_value_type(signature.return_type))

    return Vector(types.float64)(vector), emit


def _is_zero(_: Any, vector: Any) -> Any:
    """1 where an integer is 0, else 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = values[0].type
        return builder.zext(builder.icmp_unsigned("==", values[0], kind(None)), kind)

    return vector(vector), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    def lanewise(_: Any, left: Any, right: Any) -> Any:
        name = f"f{instruction}" if isinstance(left.dtype, types.Float) else instruction
        return left(left, left), lambda _, builder, __, values: getattr(builder, name)(*values)

    apply = intrinsic(lanewise)

    def for_vectors(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if isinstance(left, Vector) else None

    overload(operation, strict=False)(for_vectors)


load = intrinsic(_load)
store = intrinsic(_store)
spread = intrinsic(_spread)
floats = intrinsic(_floats)
is_zero = intrinsic(_is_zero)
_define(operator.add, "add")
_define(operator.mul, "mul")
