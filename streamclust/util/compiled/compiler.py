"""From a kernel to machine code that needs nothing but the C library. Only this loads numba."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, get_args

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from streamclust.util.compiled.machine_code import CPUS, target_machine
from streamclust.util.compiled.signatures import Form, Interface, Signature, fields_of, is_array

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_RUNTIME_PREFIXES = ("numba", "NRT", "Py")

_BYTE = ir.IntType(8)
_SIZES = ir.IntType(64).as_pointer()
# How NumPy's C API lays out an array: a Python object's header, data, nd, dimensions and strides.
_ARRAY_OBJECT = ir.LiteralStructType(
    [ir.ArrayType(_BYTE, object.__basicsize__), _BYTE.as_pointer(), ir.IntType(32), _SIZES, _SIZES]
)
_setting = threading.Lock()


def jit(function: Callable[..., Any], **options: bool) -> Any:
    return numba.njit(
        function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS, **options
    )


def translate(
    kernel: Any, interface: Interface, signature: Signature, name: str, cpus: Iterable[str]
) -> dict[str, bytes]:
    """For each processor, an object file with one C function of this name."""
    forms = iter(signature)
    read = _reader([_type_of(hint, forms) for hint in interface.parameters])
    write = _writer(interface.returned)

    def entry(arguments: Any, result: Any) -> None:
        write(result, kernel(*read(arguments)))

    compiled = numba.cfunc(types.void(types.voidptr, types.voidptr), **_OPTIONS)(entry)
    module = binding.parse_assembly(compiled.inspect_llvm(), binding.create_context())
    module.get_function(compiled.native_name).name = name
    _keep_only(module, name)
    if any(each.name.startswith(_RUNTIME_PREFIXES) for each in module.functions):
        raise TypeError(f"{interface.name} can raise an error or allocate, and a kernel may not.")
    with _keeping_conditional_moves():
        return {cpu: target_machine(cpu).emit_object(module.clone()) for cpu in cpus}


@contextmanager
def _keeping_conditional_moves() -> Iterator[None]:
    """On x86, LLVM would turn them into branches, which make a search nine times as slow.

    The option holds for the whole process, so it is put back for the calling program's numba.
    """
    if "x86-64" not in CPUS:
        yield
        return
    with _setting:
        binding.set_option("streamclust", "-x86-cmov-converter=false")
        try:
            yield
        finally:
            binding.set_option("streamclust", "-x86-cmov-converter=true")


def _keep_only(module: Any, name: str) -> None:
    """Drop all that this function cannot reach, and so the code for errors that cannot happen."""
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != name:
            value.linkage = "internal"
    passes = binding.create_new_module_pass_manager()
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    options = binding.create_pipeline_tuning_options()
    passes.run(module, binding.create_pass_builder(target_machine(""), options))


def _type_of(hint: Any, forms: Iterator[Form]) -> Any:
    if fields := fields_of(hint):
        return types.BaseTuple.from_types([_type_of(field, forms) for field in fields], hint)
    if is_array(hint):
        dtype, dimensions, contiguous = next(forms)
        return types.Array(numba.from_dtype(dtype), dimensions, "C" if contiguous else "A")
    return numba.from_dtype(np.dtype(hint))


def _reader(parameters: list[Any]) -> Any:
    """Makes a kernel's arguments from the C struct that `Interface.arguments` packs."""
    kinds = [each for kind in parameters for each in (kind if _is_tuple(kind) else [kind])]
    packed = types.Tuple([types.voidptr if _is_array(kind) else kind for kind in kinds])

    def emit(context: Any, builder: Any, signature: Any, pointers: Any) -> Any:
        struct = ir.LiteralStructType([context.get_data_type(kind) for kind in packed])
        start = builder.bitcast(pointers[0], struct.as_pointer())
        places = iter(range(len(packed)))

        def value_of(kind: Any) -> Any:
            if _is_tuple(kind):
                return context.make_tuple(builder, kind, [value_of(part) for part in kind])
            field = _field(builder, start, next(places))
            if _is_array(kind):
                return _array_at(context, builder, kind, builder.load(field))
            return context.unpack_value(builder, kind, field)

        return value_of(signature.return_type)

    return intrinsic(lambda _, pointer: (types.Tuple(parameters)(pointer), emit))


def _array_at(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    """numba's view of the NumPy array at an address."""
    source = builder.bitcast(address, _ARRAY_OBJECT.as_pointer())
    data, shape, strides = (builder.load(_field(builder, source, place)) for place in (1, 3, 4))
    axes = [ir.IntType(64)(axis) for axis in range(kind.ndim)]
    array = context.make_array(kind)(context, builder)
    populate_array(
        array,
        data=builder.bitcast(data, array.data.type),
        shape=[builder.load(builder.gep(shape, [axis])) for axis in axes],
        strides=[builder.load(builder.gep(strides, [axis])) for axis in axes],
        itemsize=context.get_abi_sizeof(context.get_data_type(kind.dtype)),
        meminfo=None,
    )
    return array._getvalue()


def _writer(returned: Any) -> Any:
    """Stores what a kernel returns as the C value that `Interface.result` stands for."""
    if returned is type(None):
        kind = types.none
    elif parts := get_args(returned):
        kind = types.UniTuple(numba.from_dtype(np.dtype(parts[0])), len(parts))
    else:
        kind = numba.from_dtype(np.dtype(returned))

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        if kind is not types.none:
            target = builder.bitcast(values[0], context.get_data_type(kind).as_pointer())
            context.pack_value(builder, kind, values[1], target)

    return intrinsic(lambda _, pointer, value: (types.void(pointer, kind), emit))


def _field(builder: Any, struct: Any, place: int) -> Any:
    return builder.gep(struct, [ir.IntType(32)(0), ir.IntType(32)(place)])


def _is_tuple(kind: Any) -> bool:
    return isinstance(kind, types.BaseTuple)


def _is_array(kind: Any) -> bool:
    return isinstance(kind, types.Array)
