"""Scoring in SQL against `predict`, and in Python against k-means."""

import sys
from statistics import median

import pyarrow as pa

import streamclust
from benchmarks import tables
from benchmarks.bench import Figure, command
from benchmarks.processes import in_turns, measure, timed

_RUN_SQL = (
    "import sys, {0}; c = {0}.connect(sys.argv[1]); "
    "c.execute('DROP TABLE IF EXISTS by_sql; CREATE TABLE by_sql AS SELECT * FROM live'); "
    "c.commit()"
)


def in_sql(bench):
    """A view of the model's SQL: one row by its key, and a million rows against `predict`."""
    for name, db in bench.databases.items():
        source, rows = bench.species(db, 1), bench.title(1)
        bench.run(db, *source)
        db.sql(f"CREATE VIEW live AS {streamclust.sql(db.dsn, name='bench', table=source[1])}")
        with db.connect() as connection:
            keys = iter(range(0, bench.rows(1), bench.rows(1) // 21))

            def one_row(connection=connection, keys=keys):
                return connection.execute(f"SELECT * FROM live WHERE id = {next(keys)}").fetchall()

            yield Figure(f"SQL for one row, ms, {name}", 1000 * _seconds(one_row, 21))
        scoring = (*source[:4], "--into", "by_predict")
        query, predict = in_turns(
            bench.repeats,
            query=lambda db=db: measure(
                sys.executable,
                "-c",
                _RUN_SQL.format("psycopg" if db.is_postgres else "duckdb"),
                db.dsn,
            ),
            predict=lambda db=db, scoring=scoring: command("predict", db, "bench", *scoring),
        ).values()
        db.sql("DROP VIEW live; DROP TABLE by_sql; DROP TABLE by_predict")
        detail = f"{query.seconds:.1f} s against {predict.seconds:.1f} s"
        title, must = f"SQL ÷ `predict`, {rows}, {name}", "" if db.is_postgres else "≤ 3"
        yield Figure(title, query.seconds / predict.seconds, must, detail=detail)


def in_python(bench):
    """The estimator's `predict` on a pandas frame, against k-means behind a one-hot encoder."""
    from sklearn.cluster import KMeans
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    for make, clusters in ((tables.species, tables.GROUPS), (tables.customers, 6)):
        frame = pa.concat_tables(make(bench.rows(1))).to_pandas().filter(regex=r"^[cn]\d")
        encoder = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
            remainder=StandardScaler(),
        )
        if make is tables.species:  # without the cost of choosing columns
            encoder = OneHotEncoder(handle_unknown="ignore")
        ours = streamclust.StreamClust(clusters).fit(frame[:50_000])
        theirs = make_pipeline(encoder, KMeans(clusters, random_state=0)).fit(frame[:50_000])
        for rows, times, must in ((frame[:1], 101, "≤ 1"), (frame, bench.repeats, "≤ 0.5")):
            own, other = (_seconds(lambda m=m, r=rows: m.predict(r), times) for m in (ours, theirs))
            title = f"`predict` ÷ k-means', {len(rows):,} of `{make.__name__}`"
            yield Figure(
                title,
                own / other,
                must,
                detail=f"{1000 * own:,.1f} ms against {1000 * other:,.1f} ms",
            )


def _seconds(call, times):
    return median(timed(call).seconds for _ in range(times))
