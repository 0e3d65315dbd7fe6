"""Whole commands against what a user would otherwise write, on the same DuckDB table."""

import sys
from functools import partial

import numpy as np

from benchmarks import tables
from benchmarks.bench import HERE, Figure, phases_of
from benchmarks.processes import in_turns, measure
from benchmarks.rivals import PEERS

PATIENCE = 3  # a peer is stopped at so many times the fastest one's time
SEGMENTS = 6
OUTCOMES = {"log revenue": "ln(revenue)", "churn": "churned::integer"}


def peers(bench):
    """`auto -k 23` against the Python peers, all reading the same DuckDB table."""
    from sklearn.metrics import adjusted_rand_score

    db = bench.databases["DuckDB"]
    millions = bench.size(2)
    source = bench.species(db, millions)
    truth = [group for (group,) in db.sql(f"SELECT truth FROM {source[1]} ORDER BY id")]
    ours = in_turns(bench.repeats, ours=lambda: bench.run(db, *source, "-k", 23))["ours"]
    labels = [cluster for _, cluster in sorted(db.ids("bench").items())]
    agreement = adjusted_rand_score(truth, labels)
    details = [f"ours {ours.seconds:.1f} s, {ours.megabytes:.0f} MB, ARI {agreement:.3f}"]
    bars = bench.bars[f"23 clusters of {bench.title(millions)} rows"] = {"auto": ours.seconds}
    fastest = None
    for peer in filter(bench.wants, PEERS):
        command = (sys.executable, HERE / "rivals.py", peer, db.dsn, source[1])
        run = measure(*command, limit=fastest and PATIENCE * fastest)
        if run.output is None:
            details.append(f"{peer} stopped after {run.seconds:.0f} s")
            continue
        close = fastest is None or run.seconds < 1.5 * fastest  # others need no median
        runs = [run, *(measure(*command) for _ in range((bench.repeats - 1) * close))]
        bars[peer] = seconds = float(np.median([each.seconds for each in runs]))
        agreement = adjusted_rand_score(truth, np.load(f"{db.dsn}.labels.npy"))
        details.append(f"{peer} {seconds:.1f} s, {run.megabytes:,.0f} MB, ARI {agreement:.3f}")
        fastest = min(fastest or seconds, seconds)
    title = f"fastest Python peer ÷ `auto -k 23`, {bench.title(millions)}"
    yield Figure(title, fastest / ours.seconds, "≥ 7", "10", "; ".join(details))


def streamed(bench):
    """`auto -k 6` against a streamed MiniBatchKMeans, and what each tells of unseen outcomes."""
    db = bench.databases["DuckDB"]
    millions = bench.size(5)
    table = bench.table(db, tables.customers, millions)
    left_out = "churned,revenue"
    source = ("--table", table, "--key", "id", "--exclude", left_out)
    rival = (sys.executable, HERE / "minibatch.py", db.dsn, table, left_out, SEGMENTS, "minibatch")
    theirs, ours = in_turns(
        bench.repeats,
        theirs=partial(measure, *rival),
        ours=partial(bench.run, db, *source, "-k", SEGMENTS),
    ).values()
    detail = f"{theirs.seconds:.1f} s and {theirs.megabytes:.0f} MB, against {phases_of(ours)}"
    title = f"streamed MiniBatchKMeans ÷ `auto -k {SEGMENTS}`, {bench.title(millions)}"
    yield Figure(title, theirs.seconds / ours.seconds, "≥ 2", "4", detail)
    for name, outcome in OUTCOMES.items():
        own = _explained(db, table, "bench_assignments", outcome)
        other = _explained(db, table, "minibatch", outcome)
        yield Figure(f"R² of {name}, ours ÷ theirs", own / other, detail=f"{own:.3f}; {other:.3f}")
    db.sql("DROP TABLE minibatch")


def _explained(db, table, ids, outcome):
    """The share of the outcome's variance that lies between the clusters."""
    return db.value(
        "SELECT var_pop(mean) / var_pop(y) FROM (SELECT y, avg(y) OVER (PARTITION BY cluster_id) "
        f"AS mean FROM (SELECT {outcome} AS y, cluster_id FROM {table} JOIN {ids} USING (id)))"
    )
