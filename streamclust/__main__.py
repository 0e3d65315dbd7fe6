"""The `streamclust` program. It owns its process, so it may tune it as a library may not."""

import gc
import os
import sys


class _Unused:
    """Arrow, DuckDB and numba load these wherever they are installed, which takes half a second."""

    def find_spec(self, name: str, *_: object) -> None:
        if name in ("pandas", "scipy"):
            raise ModuleNotFoundError(f"streamclust does not use {name}", name=name)


def main() -> None:
    sys.meta_path.insert(0, _Unused())
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Most objects are the libraries' own and live to the end: searching them for garbage is waste.
    gc.set_threshold(10_000, 10, 100)
    try:
        from streamclust import cli

        cli.main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
