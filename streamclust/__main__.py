"""The `streamclust` program. It owns its process, so it may tune it as a library may not."""

import ctypes
import gc
import os
import sys

_M_ARENA_MAX = -8


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Most objects are the libraries' own and live to the end: searching them for garbage is waste.
    gc.set_threshold(10_000, 10, 100)
    _share_free_memory()
    try:
        from streamclust import cli

        cli.main()
    finally:
        gc.freeze()


def _share_free_memory() -> None:
    """glibc gives each thread an arena of its own, and each keeps tens of megabytes unused."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)


if __name__ == "__main__":
    main()
