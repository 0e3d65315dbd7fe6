"""`compile_kernels`."""

import compileall
import importlib
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from py_compile import PycInvalidationMode
from typing import NamedTuple

import streamclust
from streamclust.util.compiled import Kernel, machine_code
from streamclust.util.errors import UsageError


class Compiled(NamedTuple):
    kernels: int  # one for each signature
    new: int  # of those; the others were in the folder already
    folder: Path


def compile_kernels() -> Compiled:
    """Compile all that any command can need, for every machine of this architecture.

    Call it when an image is built. The kernels go into the installed package, or under
    NUMBA_CACHE_DIR if that is set.

    >>> streamclust.compile_kernels()
    """
    folder = machine_code.folders()[0]
    wanted = [(kernel, each) for kernel in all_kernels() for each in kernel.interface.declared()]
    _compile_bytecode()
    try:
        new = sum(kernel.compile_into(folder, signature) for kernel, signature in wanted)
    except OSError as error:
        raise UsageError(
            f"Cannot write to {folder}: {error.strerror}. Compile as the user who installed "
            "streamclust, or set NUMBA_CACHE_DIR to another folder, both now and for the runs."
        ) from None
    return Compiled(len(wanted), new, folder)


def all_kernels() -> Iterator[Kernel]:
    for found in pkgutil.walk_packages(streamclust.__path__, "streamclust."):
        if "._migrations" in found.name:  # scripts, which only Alembic can run
            continue
        with suppress(ImportError):  # it needs an extra that is not installed
            for value in list(vars(importlib.import_module(found.name)).values()):
                if isinstance(value, Kernel) and value.function.__module__ == found.name:
                    yield value


def _compile_bytecode() -> None:
    """For every loaded module that lacks it, as Python's own do in its official images.

    It is checked by content, since copying an image's files may change their times.
    """
    for name, module in list(sys.modules.items()):
        if file := getattr(module, "__file__", None):
            is_ours = name.partition(".")[0] == streamclust.__name__
            compileall.compile_file(
                file, force=is_ours, quiet=2, invalidation_mode=PycInvalidationMode.CHECKED_HASH
            )
