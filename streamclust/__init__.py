"""Cluster categorical and basket data where it lives.

    import streamclust
    summary = streamclust.run("postgresql://host/shop", table="customers")

The functions are loaded on first use, so that `import streamclust` and `--help` stay quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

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
    from streamclust.api.admin import drop, status
    from streamclust.api.compiling import compile_kernels
    from streamclust.api.describe import describe, write_report
    from streamclust.api.estimator import StreamClust as StreamClust
    from streamclust.api.export import export
    from streamclust.api.frames import Clustering, cluster
    from streamclust.api.jobs import load, predict, rollback, sql
    from streamclust.api.model_files import compare, fit, save
    from streamclust.api.rules import rules
    from streamclust.api.run import run
    from streamclust.api.tune import tune
    from streamclust.engine.observer import Observer
    from streamclust.options import Options
    from streamclust.store.summary import Summary

__version__ = "0.3.0"

_MODULES = {
    "api.admin": ("drop", "status"),
    "api.compiling": ("compile_kernels",),
    "api.describe": ("describe", "write_report"),
    "api.estimator": ("StreamClust",),  # not in __all__, since it needs an extra
    "api.export": ("export",),
    "api.frames": ("Clustering", "cluster"),
    "api.jobs": ("load", "predict", "rollback", "sql"),
    "api.model_files": ("compare", "fit", "save"),
    "api.rules": ("rules",),
    "api.run": ("run",),
    "api.tune": ("tune",),
    "engine.observer": ("Observer",),
    "options": ("Options",),
    "store.summary": ("Summary",),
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
    "compare",
    "compile_kernels",
    "describe",
    "drop",
    "export",
    "fit",
    "load",
    "predict",
    "rollback",
    "rules",
    "run",
    "save",
    "sql",
    "status",
    "tune",
    "write_report",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
