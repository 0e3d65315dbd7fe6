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
    from streamclust.api.describe import describe, write_report
    from streamclust.api.estimator import StreamClust as StreamClust
    from streamclust.api.export import export
    from streamclust.api.frames import Clustering, cluster
    from streamclust.api.jobs import drop, load, predict, rollback, sql, status
    from streamclust.api.run import run, tune

__version__ = "0.1.0"

_MODULES = {
    "describe": ("describe", "write_report"),
    "estimator": ("StreamClust",),  # not in __all__, since it needs an extra
    "export": ("export",),
    "frames": ("Clustering", "cluster"),
    "jobs": ("drop", "load", "predict", "rollback", "sql", "status"),
    "run": ("run", "tune"),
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
    "load",
    "predict",
    "rollback",
    "run",
    "sql",
    "status",
    "tune",
    "write_report",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.api.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
