"""A table of customers, as an analyst meets it: `auto`, and then `describe` and `report`."""

import streamclust
from benchmarks import tables
from benchmarks.bench import CLOPE, Figure, command, phases_of
from benchmarks.processes import in_turns, timed

OUTCOMES = "churned,revenue"
GROUP_BY = (
    "SELECT cluster_id, count(*), avg(churned::int), avg(revenue), stddev_samp(revenue), "
    "percentile_cont(0.5) WITHIN GROUP (ORDER BY revenue) FROM {} JOIN {}_assignments USING (id) "
    "GROUP BY ROLLUP (cluster_id)"
)


def customers(bench):
    """`auto` against `clope` on a mixed table without natural groups."""
    for name, db in bench.databases.items():
        source = _source(bench, db, bench.size(5))
        clope, auto = in_turns(
            bench.repeats,
            clope=lambda db=db, source=source: bench.run(db, *source, *CLOPE, "-r", 1.5),
            auto=lambda db=db, source=source: bench.run(db, *source),
        ).values()
        title = f"`auto` ÷ `clope`, {bench.title(bench.size(5))} customers, {name}"
        detail = f"{phases_of(auto)}, against {phases_of(clope)}"
        yield Figure(title, auto.seconds / clope.seconds, "≤ 1.5", "1", detail)


def reading(bench):
    """`describe`, `report` and `rules` as tables grow, and `--against` beside the same SQL."""
    for name, db in bench.databases.items():
        for job, millions in (("few", 0.05), ("many", 5)):
            command("run", db, job, *_source(bench, db, millions))
        for verb, *options in (["describe"], ["report", "--output", bench.folder / "report.html"]):
            few, many = in_turns(
                bench.repeats,
                few=lambda db=db, v=verb, o=options: command(v, db, "few", *o),
                many=lambda db=db, v=verb, o=options: command(v, db, "many", *o),
            ).values()
            title = f"`{verb}`, {bench.title(5)} ÷ {bench.title(0.05)} rows, {name}"
            yield Figure(title, many.seconds / few.seconds, "≤ 1.1", "1", f"{many.seconds:.2f} s")
        few, many = in_turns(
            bench.repeats,
            few=lambda db=db: command("rules", db, "few"),
            many=lambda db=db: command("rules", db, "many"),
        ).values()
        title = f"`rules`, {bench.title(5)} ÷ {bench.title(0.05)} rows, {name}"
        yield Figure(title, many.seconds / few.seconds, "≤ 2", "1", f"{many.seconds:.2f} s")
        query = GROUP_BY.format(_source(bench, db, 5)[1], "many")
        sql, ours = in_turns(
            bench.repeats,
            sql=lambda db=db, query=query: timed(db.sql, query),
            ours=lambda db=db: timed(streamclust.describe, db.dsn, name="many", against=OUTCOMES),
        ).values()
        title = f"`describe --against` ÷ SQL, {bench.title(5)} rows, {name}"
        detail = f"{ours.seconds:.2f} s against {sql.seconds:.2f} s, both within one process"
        yield Figure(title, ours.seconds / sql.seconds, "≤ 1.5", "1", detail)


def _source(bench, db, millions):
    return (
        "--table",
        bench.table(db, tables.customers, millions),
        "--key",
        "id",
        "--exclude",
        OUTCOMES,
    )
