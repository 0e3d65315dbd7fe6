"""Imported by the fork server alone, so that its children start with every kernel loaded."""

import gc
import tempfile

import duckdb
import psycopg  # noqa: F401
import pytest  # noqa: F401

import streamclust.databases.postgres  # noqa: F401
import tests.faults.driver  # noqa: F401
from streamclust.options import ALGORITHMS
from tests.nightly.checks import method
from tests.support import Db, planted

with tempfile.TemporaryDirectory() as folder:
    db = Db(f"{folder}/warm.duckdb")
    duckdb.connect(db.dsn).close()
    db.load("t", planted(200, noise=0.2)[0])
    for algorithm in ALGORITHMS:
        db.run(table="t", name=algorithm, **method(algorithm))
gc.freeze()
