"""How inner loops are compiled: on first use, once per install, without fastmath."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
SHARED_FOLDERS = (_PACKAGE / "algorithms/core", _PACKAGE / "util")  # any kernel may use these


def kernel(function: Function) -> Function:
    """Compile a function. It releases the GIL, so reading and the lease go on beside it."""
    return _cached(function)


def lean_kernel(function: Function) -> Function:
    """Compile a kernel that allocates nothing, and so need not count references to arrays."""
    return _cached(function, _nrt=False)


def inlined(function: Function) -> Function:
    """Compile a helper into the kernels that call it. It allocates and returns no array.

    Python cannot call it.
    """
    jit = numba.njit(
        error_model="numpy",
        forceinline=True,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        _nrt=False,
    )
    return cast(Function, jit(function))


def _cached(function: Function, **options: bool) -> Function:
    # numba names a cache after its function and checks only that function's file. With this name,
    # a change to a helper, type or constant in another file compiles the kernel again too.
    folder = Path(function.__code__.co_filename).parent
    function.__qualname__ += f"_{_checksum(folder, *SHARED_FOLDERS):x}"
    jit = partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    try:
        return cast(Function, jit(function, cache=True))
    except RuntimeError:  # neither the package nor the user's cache folder is writable
        return cast(Function, jit(function))


@cache
def _checksum(*folders: Path) -> int:
    files = (file for folder in folders for file in sorted(folder.glob("*.py")))
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


@contextmanager
def on_first_compile(note: Callable[[str], None]) -> Iterator[None]:
    """Say so, once, if a kernel turns out not to be in the cache."""

    class Listener(event.Listener):  # type: ignore[misc]
        notified = False

        def on_start(self, _: object) -> None:
            if not self.notified:
                self.notified = True
                note("Compiling the inner loops for this machine. This happens only once.")

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
