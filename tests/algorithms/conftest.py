import pytest

from streamclust.algorithms.core import layout


@pytest.fixture(params=["dense", "lists"])
def any_layout(request, monkeypatch):
    """Run a test with a dense row for every item, and again with lists for most."""
    if request.param == "lists":
        monkeypatch.setattr(layout, "_COMMON_BYTES", 64)
        monkeypatch.setattr(layout, "_DENSE_FROM", 1)
