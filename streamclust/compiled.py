"""How inner loops are compiled: on first use, once per install, without fastmath."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import config, event

Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED = (
    "compiled",
    "hashes",
    "algorithms/cursor",
    "algorithms/graph",
    "algorithms/lanes",
    "algorithms/profit",
    "algorithms/scan",
    "algorithms/table",
)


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
    jit = numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    try:
        compiled = jit(function)
    except RuntimeError:
        # Neither the package nor the home folder is writable. A cache holds code, so it
        # cannot go to a shared folder under a name that another user could take first.
        config.CACHE_DIR = tempfile.mkdtemp(prefix="streamclust-")
        compiled = jit(function)
    # numba checks only the kernel's own file, and so would keep old helpers after an upgrade.
    index = compiled._cache._cache_file
    index._source_stamp = (index._source_stamp, _shared_sources())
    return cast(Function, compiled)


@cache
def _shared_sources() -> str:
    """A digest of the modules whose helpers and types end up in other modules' kernels."""
    package, digest = Path(__file__).parent, hashlib.sha256()
    for module in _SHARED:
        digest.update((package / f"{module}.py").read_bytes())
    return digest.hexdigest()


@contextmanager
def on_first_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once if a kernel turns out not to be in the cache."""

    class Listener(event.Listener):  # type: ignore[misc]
        notified = False

        def on_start(self, _: object) -> None:
            if not self.notified:
                self.notified = True
                notify()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
