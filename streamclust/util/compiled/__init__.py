"""Inner loops as machine code: compiled on first use, once per install, without fastmath.

numba takes half a second to start, so it serves only to compile. A kernel that is in the cache is
loaded and called as a plain C function.
"""

import ctypes
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from streamclust.util.compiled import machine_code
from streamclust.util.compiled.signatures import Cube, Interface, Matrix, Signature, Strided

__all__ = [
    "Cube",
    "Deferred",
    "Kernel",
    "Matrix",
    "Strided",
    "inlined",
    "lean_kernel",
    "on_first_compile",
]

Function = TypeVar("Function", bound=Callable[..., Any])

_waiting_notes: list[Callable[[str], None]] = []  # to be told of the next compilation


class Deferred:
    """Stands for one of numba's objects inside kernels, until one of them is compiled."""

    _unmade: ClassVar[list["Deferred"]] = []
    _lock = threading.RLock()

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make
        self._made: Any = None
        self._unmade.append(self)

    @property
    def made(self) -> Any:
        """All are made together, since numba must know a kernel's helpers before it compiles."""
        if self._unmade:
            with self._lock:
                while self._unmade:
                    self._unmade[0]._made = self._unmade[0]._make()
                    del self._unmade[0]
        return self._made

    @property
    def _numba_type_(self) -> Any:
        """How numba asks what an object is."""
        from numba.core.registry import cpu_target

        return cpu_target.typing_context.resolve_value_type(self.made)


class Kernel(Deferred):
    """A compiled function that Python can call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(partial(_jit, function))
        self.function = function
        self._entries: dict[tuple[Any, ...], machine_code.Entry] = {}  # by the arrays' forms
        self._loading = threading.Lock()

    @cached_property
    def interface(self) -> Interface:
        return Interface(self.function)

    def __call__(self, *arguments: Any) -> Any:
        """A search makes thousands of short calls, so this does as little as it can."""
        words = []
        forms: list[Any] = []
        for argument in arguments:
            for value in argument if isinstance(argument, tuple) else (argument,):
                if isinstance(value, np.ndarray):
                    words.append(id(value))  # its address, from which the kernel reads the rest
                    forms.append((value.dtype, value.ndim, value.flags.c_contiguous))
                else:
                    words.append(value)
                    forms.append(None)
        entry = self._entries.get(tuple(forms)) or self._load(tuple(forms))
        interface = self.interface
        if interface.result is None:
            return entry(interface.arguments.pack(*words), None)
        result = interface.result()
        entry(interface.arguments.pack(*words), ctypes.byref(result))
        return tuple(result) if isinstance(result, ctypes.Array) else result.value

    def compile_into(self, folder: Path, signature: Signature) -> bool:
        """For every kind of processor. Return whether the folder lacked any of them."""
        name = machine_code.name_of(self.function, signature)
        if all(machine_code.read(folder, name, cpu) for cpu in machine_code.CPUS):
            return False
        for cpu, code in self._compile(name, signature, machine_code.CPUS).items():
            machine_code.write(folder, name, cpu, code)
        return True

    def _compile(self, name: str, signature: Signature, cpus: Iterable[str]) -> dict[str, bytes]:
        """Machine code for each of these processors."""
        while _waiting_notes:
            note = _waiting_notes.pop()
            note("Compiling the inner loops. This happens only once after an install.")
        from streamclust.util.compiled import compiler

        return compiler.translate(self.made, self.interface, signature, name, cpus)

    def _load(self, forms: tuple[Any, ...]) -> machine_code.Entry:
        with self._loading:
            if forms not in self._entries:
                signature = self.interface.signature_for(forms)
                name = machine_code.name_of(self.function, signature)
                cpu = machine_code.own_cpu()
                code = machine_code.cached(name, cpu)
                if code is None:
                    code = self._compile(name, signature, [cpu])[cpu]
                    machine_code.store(name, cpu, code)
                self._entries[forms] = machine_code.load(name, code)
        return self._entries[forms]


def lean_kernel(function: Function) -> Function:
    """Compile a function that allocates nothing and raises nothing.

    It takes numbers, arrays and named tuples of those. Their annotations are its signature: an
    array has one dimension and is contiguous, unless it is a `Matrix`, a `Cube` or `Strided`.
    It releases the GIL, so reading and the lease go on beside it.
    """
    return cast(Function, Kernel(function))


def inlined(function: Function) -> Function:
    """Compile a helper into the kernels that call it. Python cannot call it."""
    return cast(Function, Deferred(partial(_jit, function, forceinline=True)))


@contextmanager
def on_first_compile(note: Callable[[str], None]) -> Iterator[None]:
    """Say so, once, if a kernel turns out not to be in the cache."""
    _waiting_notes.append(note)
    try:
        yield
    finally:
        if note in _waiting_notes:
            _waiting_notes.remove(note)


def _jit(function: Callable[..., Any], **options: bool) -> Any:
    from streamclust.util.compiled import compiler

    return compiler.jit(function, **options)
