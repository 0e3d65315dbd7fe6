"""Cluster categorical and basket data where it lives.

    import streamclust
    summary = streamclust.run("postgresql://host/shop", table="customers")

The functions are loaded on first use, so that `import streamclust` and `--help` stay quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from streamclust.engine.summary import Observer, Summary
from streamclust.options import Options
from streamclust.util.errors import (
    BusyError,
    ClusterError,
    DamagedStateError,
    DatabaseError,
    DataError,
    LimitError,
    RefusedError,
    StreamclustError,
    UsageError,
)

if TYPE_CHECKING:
    from streamclust.api import drop, predict, run, status, tune
    from streamclust.description import describe, write_report
    from streamclust.exporting import export
    from streamclust.frames import Clustering, cluster

__version__ = "0.1.0"

_HOMES = {
    "Clustering": "frames",
    "cluster": "frames",
    "describe": "description",
    "drop": "api",
    "export": "exporting",
    "predict": "api",
    "run": "api",
    "status": "api",
    "tune": "api",
    "write_report": "description",
}

__all__ = [
    "BusyError",
    "ClusterError",
    "Clustering",
    "DamagedStateError",
    "DataError",
    "DatabaseError",
    "LimitError",
    "Observer",
    "Options",
    "RefusedError",
    "StreamclustError",
    "Summary",
    "UsageError",
    "cluster",
    "describe",
    "drop",
    "export",
    "predict",
    "run",
    "status",
    "tune",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
