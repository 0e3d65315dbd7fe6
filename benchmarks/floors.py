"""The least that a database has to do, by way of its own client."""

import sys

from benchmarks.processes import measure
from tests.servers import program

_DUCKDB = (
    "import duckdb, sys; c = duckdb.connect(sys.argv[1]); "
    "all(c.sql(sys.argv[2]).to_arrow_reader(65_536)); list(map(c.execute, sys.argv[3:]))"
)


def bare(db, reading, *statements):
    """Take the rows of a query, and run the statements."""
    if not db.is_postgres:
        return measure(sys.executable, "-c", _DUCKDB, db.dsn, reading, *statements)
    commands = (f"COPY ({reading}) TO STDOUT", *statements)
    flags = ("-X1", "--output=/dev/null", "--set=ON_ERROR_STOP=1")
    return measure(program("psql"), *flags, db.dsn, *(f"--command={each}" for each in commands))
