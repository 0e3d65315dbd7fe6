"""The `streamclust` program. It owns its process, so it may tune it as a library may not."""

import atexit
import ctypes
import gc
import os
import sys

_M_ARENA_MAX = -8


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Most objects are the libraries' own and live to the end: searching them for garbage is waste.
    gc.set_threshold(10_000, 50, 100)
    _share_free_memory()
    sys.meta_path.insert(0, _PandasHider())
    ending = _QuickExit()
    try:
        from streamclust import cli

        cli.main()
    except SystemExit as stop:
        ending.code = stop.code
        raise


class _QuickExit:
    """Ends the process without freeing each object, which is a twentieth of a small run.

    It is registered before any library's clean-up, so it runs after them, and after all threads.
    """

    def __init__(self) -> None:
        self.code: object = None
        atexit.register(self._exit)

    def _exit(self) -> None:
        if isinstance(self.code, int):
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(self.code)


class _PandasHider:
    """Where pandas is installed, Arrow and DuckDB import it just to see if a value comes from it.

    That takes as long as a small run. Any other library that wants pandas still gets it.
    """

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas" and _importing_package() in ("streamclust", "pyarrow", "duckdb"):
            raise ModuleNotFoundError("No module named 'pandas'", name=name)


def _importing_package() -> str:
    """Compiled code has no frame, so its imports count as those of its caller."""
    frame = sys._getframe(2)
    while frame.f_back and "importlib" in frame.f_code.co_filename:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _share_free_memory() -> None:
    """glibc gives each thread an arena of its own, and each keeps tens of megabytes unused."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)


if __name__ == "__main__":
    main()
