"""Compiled kernels: their names, their cache, and loading them.

A file is named after all that its code depends on: the source, the signature and the kind of
processor. So a cache holds on any machine of the same architecture, wherever it is copied.
"""

import ctypes
import hashlib
import os
import platform
import secrets
import sys
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from streamclust.util.compiled.signatures import Signature

Entry = Callable[[bytes, Any], None]

_PACKAGE = Path(__file__).parents[2]
# Any kernel may use these.
SHARED_FOLDERS = (_PACKAGE / "algorithms/core", _PACKAGE / "util", _PACKAGE / "util/compiled")

# The kinds of processor to compile for, best first, each with the features that it needs.
_X86_CPUS = {
    "x86-64-v3": ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"),
    "x86-64": (),
}
CPUS = _X86_CPUS if platform.machine().lower() in ("x86_64", "amd64") else {"generic": ()}

_ENTRY_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)
_linking = threading.Lock()


def name_of(function: Callable[..., Any], signature: Signature) -> str:
    """It changes with any helper, type or constant that the kernel can use."""
    file = Path(function.__code__.co_filename)
    sources = [_checksum(folder) for folder in (file.parent, *SHARED_FOLDERS)]
    forms = [(form.dtype.str, form.dimensions, form.contiguous) for form in signature]
    system = (sys.platform, platform.machine(), object.__basicsize__)
    digest = hashlib.blake2b(repr((sources, forms, system)).encode(), digest_size=8).hexdigest()
    return f"{file.stem}.{function.__name__}.{digest}"


def folders() -> list[Path]:
    """Where kernels are looked for. New ones go to the first that can be written."""
    named = os.environ.get("NUMBA_CACHE_DIR")
    found = [Path(named, "streamclust")] if named else []
    found.append(_PACKAGE / "__pycache__/kernels")
    with suppress(RuntimeError):  # a user without a home
        found.append(
            Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "streamclust")
        )
    return found


def cached(name: str, cpu: str) -> bytes | None:
    return next(filter(None, (read(folder, name, cpu) for folder in folders())), None)


def store(name: str, cpu: str, code: bytes) -> None:
    """Where no folder can be written, each process compiles for itself."""
    for folder in folders():
        with suppress(OSError):
            return write(folder, name, cpu, code)
    return None


def read(folder: Path, name: str, cpu: str) -> bytes | None:
    """A damaged file counts as none."""
    try:
        return zlib.decompress((folder / f"{name}.{cpu}").read_bytes())
    except (OSError, zlib.error):
        return None


def write(folder: Path, name: str, cpu: str, code: bytes) -> None:
    """In one step, since other processes may be reading."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{secrets.token_hex(8)}.draft"
    try:
        draft.write_bytes(zlib.compress(code))
        draft.replace(folder / f"{name}.{cpu}")
    finally:
        draft.unlink(missing_ok=True)


def load(name: str, code: bytes) -> Entry:
    with _linking:
        engine = _engine()
        engine.add_object_file(_llvm().ObjectFileRef.from_data(code))
        engine.finalize_object()
        return _ENTRY_TYPE(engine.get_function_address(name))


@cache
def own_cpu() -> str:
    features = _llvm().get_host_cpu_features() if len(CPUS) > 1 else {}
    return next(cpu for cpu, needed in CPUS.items() if all(map(features.get, needed)))


def target_machine(cpu: str) -> Any:
    target = _llvm().Target.from_triple(_llvm().get_process_triple())
    reloc = "static" if target.name.startswith("x86") else "default"  # as LLVM's loader needs it
    return target.create_target_machine(cpu, opt=3, reloc=reloc, jit=True)


@cache
def _engine() -> Any:
    return _llvm().create_mcjit_compiler(_llvm().parse_assembly(""), target_machine(own_cpu()))


@cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@cache
def _checksum(folder: Path) -> int:
    return zlib.crc32(b"".join(file.read_bytes() for file in sorted(folder.glob("*.py"))))
