"""MariaDB and SQLite as the source and as the target of `export --to`, beside their drivers."""

import sys
from functools import partial

from benchmarks import tables
from benchmarks.bench import Figure, command, phases_of
from benchmarks.processes import in_turns, measure
from tests.foreign.databases import Foreign
from tests.servers import private_mariadb

_CONNECT = """
import sqlite3, sys, urllib.parse, pymysql
url = urllib.parse.urlsplit(sys.argv[1])
if url.scheme == "sqlite":
    connection, mark = sqlite3.connect(url.path[1:]), "?"
else:
    login = {"host": url.hostname, "port": url.port, "user": url.username}
    streaming = pymysql.cursors.SSCursor
    connection, mark = pymysql.connect(**login, database=url.path[1:], cursorclass=streaming), "%s"
cursor = connection.cursor()
"""
_STREAM = f"""{_CONNECT}
cursor.execute(sys.argv[2])
while cursor.fetchmany(5000):
    pass
"""
# The same rows, from the same DuckDB file.
_INSERT = f"""{_CONNECT}
import duckdb
rows = duckdb.connect(sys.argv[2], read_only=True).execute(
    "SELECT id, cluster_id, label FROM bench_assignments JOIN bench_clusters USING (cluster_id) "
    "ORDER BY id"
)
cursor.execute("CREATE TABLE plain (id bigint PRIMARY KEY, cluster_id integer, label text)")
while batch := rows.fetchmany(20_000):
    cursor.executemany(f"INSERT INTO plain VALUES ({{mark}}, {{mark}}, {{mark}})", batch)
connection.commit()
"""
_COLUMNS = ", ".join(["id bigint PRIMARY KEY", *(f"{name} varchar(9)" for name in tables.NAMES)])
_BASE_MILLIONS = 0.1  # larger tables repeat these rows, since inserting them all would take long


def foreign(bench):
    """A run and an export on MariaDB and SQLite, against their drivers' own time."""
    duck = bench.databases["DuckDB"]
    millions = bench.size(2)
    rows = bench.title(millions)
    for name, database in _databases(bench):
        table = _filled(bench, database, millions)
        query = f"SELECT id, {tables.LISTED} FROM {table}"
        runs = in_turns(
            bench.repeats,
            driver=partial(measure, sys.executable, "-c", _STREAM, database.url, query),
            duck=partial(bench.run, duck, "--table", _filled(bench, duck, millions)),
            ours=partial(bench.run, duck, "--table", table, "--source-dsn", database.url),
        )
        driver, plain, ours = runs.values()
        detail = f"against {driver.seconds:.1f} + {plain.seconds:.1f} s; {phases_of(ours)}"
        title = f"run ÷ (driver's stream + run on DuckDB), {rows}, {name}"
        yield Figure(title, ours.seconds / (driver.seconds + plain.seconds), "≤ 1.3", detail=detail)

        insert = partial(measure, sys.executable, "-c", _INSERT, database.url, duck.dsn)
        export = partial(command, "export", duck, "bench", "--to", database.url, "--into", "ids")
        driver, ours = in_turns(
            bench.repeats,
            driver=partial(_anew, database, "plain", insert),
            ours=partial(_anew, database, "ids", export),
        ).values()
        detail = f"{ours.seconds:.1f} s against {driver.seconds:.1f} s; {ours.megabytes:.0f} MB"
        title = f"export --to ÷ driver's batched insert, {rows}, {name}"
        yield Figure(title, ours.seconds / driver.seconds, "≤ 1.3", detail=detail)


def foreign_memory(bench):
    """The memory of a run on ten times as many rows of MariaDB and SQLite."""
    duck = bench.databases["DuckDB"]
    for name, database in _databases(bench):
        query = _repeated(bench, database, 20)
        run = bench.run(duck, "--query", query, "--key", "id", "--source-dsn", database.url)
        title = f"peak MB, {bench.title(20)}, {name}"
        yield Figure(title, run.megabytes, "≤ 1,000", detail=phases_of(run))


def _databases(bench):
    if bench.wants("SQLite"):
        yield "SQLite", Foreign(f"sqlite:///{bench.folder / 'bench.db'}")
    if bench.wants("MariaDB"):
        settings = ("--innodb-buffer-pool-size=512M", "--innodb-log-file-size=256M")
        with private_mariadb(*settings) as url:
            Foreign(url).sql("CREATE DATABASE bench")
            yield "MariaDB", Foreign(f"{url}/bench")


def _filled(bench, database, millions):
    name = f"repeated_{bench.rows(millions)}"
    if name not in database.tables():
        database.sql(f"CREATE TABLE {name} ({_COLUMNS})")
        database.sql(f"INSERT INTO {name} {_repeated(bench, database, millions)} ORDER BY 1")
    return name


def _repeated(bench, database, millions):
    """A query for so many rows."""
    base = bench.rows(_BASE_MILLIONS)
    if "base" not in database.tables():
        database.sql(f"CREATE TABLE base ({_COLUMNS})")
        for chunk in tables.species(base):
            database.append("base", chunk.drop_columns("truth"))
    starts = " UNION ALL ".join(f"SELECT {at} AS n" for at in range(0, bench.rows(millions), base))
    return f"SELECT id + n AS id, {tables.LISTED} FROM ({starts}) starts CROSS JOIN base"


def _anew(database, table, task):
    database.sql(f"DROP TABLE IF EXISTS {table}")
    return task()
