"""The `streamclust` program. It owns its process, so it may tune it as a library may not."""

import gc
import os


def main() -> None:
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
