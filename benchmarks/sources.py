"""The same rows as a table, a query, a folder of Parquet files and a CSV file."""

import shutil
import sys

from benchmarks.bench import Figure, phases_of
from benchmarks.processes import in_turns, measure

_LOAD = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute(sys.argv[2])"


def sources(bench):
    """A query, a Parquet folder and a CSV file against the table."""
    duck, rows = bench.databases["DuckDB"], bench.title(bench.size(5))
    for name, db in bench.databases.items():
        source = bench.species(db, bench.size(5))
        query = ("--query", f"SELECT * FROM {source[1]} WHERE c0 <> 'none'", *source[2:])
        tasks = {"table": source, "query": query}
        if db is duck:
            tasks |= _as_files(bench, db, source)
        commands = {task: lambda db=db, o=own: bench.run(db, *o) for task, own in tasks.items()}
        runs = in_turns(
            bench.repeats, **commands, **{"load": lambda: _load(bench)} if db is duck else {}
        )
        table, load = runs.pop("table"), runs.pop("load", None)
        for task, run in runs.items():
            against, seconds = "table", table.seconds
            if task.startswith("CSV"):
                against, seconds = "(table + DuckDB's load)", table.seconds + load.seconds
            detail = f"against {seconds:.1f} s; {phases_of(run)}"
            title = f"{task} ÷ {against}, {rows}, {name}"
            yield Figure(title, run.seconds / seconds, "≤ 1.2", detail=detail)


def _as_files(bench, db, source):
    folder, file = bench.folder / "parquet", bench.folder / "rows.csv"
    for stale in (folder, f"{folder}-mixed"):
        shutil.rmtree(stale, ignore_errors=True)
    for part in range(10):
        (place := folder / f"part={part}").mkdir(parents=True)
        rows = f"FROM {source[1]} WHERE id * 10 // {bench.rows(bench.size(5))} = {part}"
        db.sql(f"COPY ({rows}) TO '{place / 'rows.parquet'}'")
    db.sql(f"COPY {source[1]} TO '{file}'")
    db.sql(f"COPY {source[1]} TO '{folder}-mixed' (FORMAT parquet, PARTITION_BY c0)")
    return {
        "Parquet folder": ("--file", folder, "--key", "id", "--exclude", "truth,part"),
        "Parquet folder out of key order": ("--file", f"{folder}-mixed", *source[2:]),
        "CSV file": ("--file", file, "--exclude", "id,truth"),
        "CSV file with a text key": ("--file", file, *source[2:]),
    }


def _load(bench):
    (database := bench.folder / "loaded.duckdb").unlink(missing_ok=True)
    load = f"CREATE TABLE t AS FROM '{bench.folder / 'rows.csv'}'"
    return measure(sys.executable, "-c", _LOAD, database, load)
