"""What a kernel takes and returns, as its annotations say."""

import ctypes
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import numpy as np


class Layout(NamedTuple):
    dimensions: int = 1
    contiguous: bool = True


_Array = TypeVar("_Array")

Matrix = Annotated[_Array, Layout(dimensions=2)]
Cube = Annotated[_Array, Layout(dimensions=3)]
Strided = Annotated[_Array, Layout(contiguous=False)]


class Form(NamedTuple):
    """All that machine code assumes of an array."""

    dtype: np.dtype[Any]
    dimensions: int
    contiguous: bool


Signature = tuple[Form, ...]  # of a kernel's arrays, in order, with those in named tuples


class Interface:
    """A kernel is called as `entry(arguments, result)`, with two pointers to C values."""

    def __init__(self, function: Callable[..., Any]) -> None:
        hints = get_type_hints(function, include_extras=True)
        self.name = f"{function.__module__}.{function.__name__}"
        self.returned = hints.pop("return")
        self.parameters = list(hints.values())
        self._values = [each for hint in self.parameters for each in fields_of(hint) or [hint]]
        self._arrays = [hint for hint in self._values if is_array(hint)]
        codes = ("P" if is_array(hint) else np.dtype(hint).char for hint in self._values)
        self.arguments = struct.Struct("".join(codes))
        self.result = _c_type(self.returned)

    def declared(self) -> Iterator[Signature]:
        """One for each choice of types. Arrays with the same annotation have the same type."""
        hints = list(dict.fromkeys(self._arrays))
        for dtypes in itertools.product(*map(_dtypes_in, hints)):
            chosen = dict(zip(hints, dtypes, strict=True))
            yield tuple(Form(chosen[hint], *_layout_of(hint)) for hint in self._arrays)

    def signature_for(self, forms: Sequence[Any]) -> Signature:
        """For a call with values of these forms, in which a number has None."""
        if [form is not None for form in forms] != list(map(is_array, self._values)):
            raise TypeError(f"The arguments do not match the annotations of {self.name}.")
        arrays = zip(filter(None, forms), self._arrays, strict=True)
        return tuple(
            Form(dtype, dimensions, contiguous and _layout_of(hint).contiguous)
            for (dtype, dimensions, contiguous), hint in arrays
        )


def fields_of(hint: Any) -> list[Any]:
    """The annotations of a named tuple. Anything else has none."""
    if isinstance(hint, type) and issubclass(hint, tuple):
        return list(get_type_hints(hint, include_extras=True).values())
    return []


def is_array(hint: Any) -> bool:
    return get_origin(hint) is not None


def _layout_of(hint: Any) -> Layout:
    return get_args(hint)[1] if get_origin(hint) is Annotated else Layout()


def _dtypes_in(hint: Any) -> list[np.dtype[Any]]:
    if isinstance(hint, type) and issubclass(hint, np.generic):
        return [np.dtype(hint)]
    return [dtype for part in get_args(hint) for dtype in _dtypes_in(part)]


def _c_type(returned: Any) -> Any:
    """For nothing, a number, or a tuple of numbers of one type."""
    if returned is type(None):
        return None
    if parts := get_args(returned):
        return _c_type(parts[0]) * len(parts)
    return {bool: ctypes.c_bool, int: ctypes.c_int64, float: ctypes.c_double}[returned]
