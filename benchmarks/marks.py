"""The ways in which a database could say which rows have changed."""

from benchmarks import tables
from benchmarks.bench import Figure
from benchmarks.floors import bare
from benchmarks.processes import in_turns
from benchmarks.tables import LISTED


def marks(bench):
    """Each way of finding changes against reading all rows, with the database's own client."""
    for name, db in bench.databases.items():
        table = bench.table(db, tables.species, bench.size(5))
        hashed = (
            f"hashtextextended(row({LISTED})::text, 0)" if db.is_postgres else f"hash({LISTED})"
        )
        queries = {
            "all rows": f"SELECT id, {LISTED} FROM {table} ORDER BY id",
            "keys and a hash": f"SELECT id, {hashed} FROM {table} ORDER BY id",
            "a hash for each range": f"SELECT id >> 10, sum({hashed}) FROM {table} GROUP BY 1",
        }
        if db.is_postgres:
            queries["keys and `xmin`"] = f"SELECT id, xmin FROM {table} ORDER BY id"
        tasks = {way: lambda db=db, sql=sql: bare(db, sql) for way, sql in queries.items()}
        runs = in_turns(bench.repeats, **tasks)
        whole = runs.pop("all rows").seconds
        for way, run in runs.items():
            detail = f"{run.seconds:.2f} s against {whole:.2f} s"
            yield Figure(f"{way} ÷ all rows, {name}", run.seconds / whole, detail=detail)
