"""Customers from order lines: the time, and how well their segments tell who buys next."""

import sys

import numpy as np

import streamclust
from benchmarks.bench import Figure, phases_of
from benchmarks.processes import in_turns, measure
from benchmarks.shapes import BY_HAND, LINES
from benchmarks.tables import purchases
from tests.datasets import public

ORDER_LINES = ("--key", "customer_id", *LINES)
RUN_SQL = "import sys; from tests.support import Db; Db(sys.argv[1]).sql(sys.argv[2])"


def orders(bench):
    """A run on order lines, against the same GROUP BY into a table and a run on that."""
    clustered = ("--key", "customer_id", "--columns", "days_since_last,orders,spend")
    millions = bench.size(30)
    for name, db in bench.databases.items():
        table = bench.table(db, purchases, millions)
        sql = f"DROP TABLE IF EXISTS by_hand; CREATE TABLE by_hand AS {BY_HAND.format(table)}"
        grouping = (sys.executable, "-c", RUN_SQL, db.dsn, sql)
        grouped, by_hand, ours = in_turns(
            bench.repeats_at(millions),
            grouped=lambda grouping=grouping: measure(*grouping),
            by_hand=lambda db=db: bench.run(db, "--table", "by_hand", *clustered),
            ours=lambda db=db, table=table: bench.run(db, "--table", table, *ORDER_LINES),
        ).values()
        detail = f"{grouped.seconds:.1f} s and {by_hand.seconds:.1f} s; {phases_of(ours)}"
        title = (
            f"{bench.title(millions)} lines of {ours.json['rows']:,} customers ÷ by hand, {name}"
        )
        ratio = ours.seconds / (grouped.seconds + by_hand.seconds)
        yield Figure(title, ratio, "≤ 1.5", detail=detail)
        yield Figure(f"its peak MB, {name}", ours.megabytes, "≤ 1,000")


def next_buyers(bench):
    """Online retail as of 2011-09-01: the R² of later log spend, against RFM and k-means."""
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import scale

    db = bench.databases["DuckDB"]
    lines = str(public("online-retail-lines.parquet"))
    later = "sum(amount) FILTER (WHERE ts::date > '2011-09-01')"
    for seed in range(bench.repeats):
        bench.run(db, "--file", lines, *ORDER_LINES, "--as-of", "2011-09-01", "--seed", seed)
        features = db.sql(
            "SELECT coalesce(days_since_last, 365), orders, spend, coalesce(later, 0) "
            f"FROM bench_features JOIN (SELECT customer_id, {later} AS later FROM '{lines}' "
            "GROUP BY 1) USING (customer_id)"
        )
        *logs, outcome = np.log1p(np.array(features, float).clip(min=0)).T
        bench.run(db, "--as-of", "latest", first=False)
        found = streamclust.describe(db.dsn, name="bench", backtest=99).backtest
        means = KMeans(len(found.segments), n_init=10, random_state=seed)
        labels = means.fit_predict(scale(np.transpose(logs)))
        by_means = np.var((np.bincount(labels, outcome) / np.bincount(labels))[labels])
        ours = found.segments_r2
        detail = f"{len(found.segments)} segments, R² {ours:.3f}"
        yield Figure(f"R² ÷ RFM's, seed {seed}", ours / found.bands_r2, "≥ 1.05", "1.2", detail)
        yield Figure(f"R² ÷ k-means', seed {seed}", ours * outcome.var() / by_means, "≥ 0.97")
