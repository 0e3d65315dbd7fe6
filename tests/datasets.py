"""Public data sets, which are read in place from a folder beside the checkout."""

import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("STREAMCLUST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def public(name):
    """The path of a public data file. Without it a test skips, except in CI, where it fails."""
    path = FOLDER / name
    if not path.exists():
        reason = f"{name} is not in {FOLDER}; point STREAMCLUST_DATA at the public data sets"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return path
