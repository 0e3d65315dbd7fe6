"""Runs on a real scheduler, worker processes and Postgres."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import psutil
import pyarrow as pa
import pytest

import streamclust
from streamclust.engine.dask import assignments, rounds
from streamclust.options import ALGORITHMS
from streamclust.report.agreement import Agreement
from tests.dask_cluster import dask_cluster
from tests.faults.driver import pause_at, wait_for
from tests.nightly.checks import LONG
from tests.servers import free_port
from tests.support import Db, planted, public_table

pytestmark = [pytest.mark.xdist_group("dask"), pytest.mark.slow]

ROWS = 140_000  # three shards
NOISY = {"table": "t", "repulsion": 2.6, "max_passes": 3}


@pytest.fixture(scope="module")
def cluster():
    with dask_cluster(2) as running:
        yield running


@pytest.fixture
def truth(postgres):
    table, groups = planted(ROWS, groups=6, columns=12, noise=0.02)
    postgres.load("t", table)
    return groups


def labels(db, job):
    return [row[0] for row in db.sql(f"SELECT cluster_id FROM {job}_assignments ORDER BY id")]


def assert_sizes_match(db, job):
    counted = f"SELECT cluster_id, count(*) FROM {job}_assignments GROUP BY 1 ORDER BY 1"
    assert db.sql(f"SELECT cluster_id, size FROM {job}_clusters ORDER BY 1") == db.sql(counted)
    values = (
        f"SELECT cluster_id, c0, count(*) FROM t JOIN {job}_assignments USING (id) GROUP BY 1, 2"
    )
    profiles = f"SELECT cluster_id, value, count FROM {job}_profiles WHERE attribute = 'c0'"
    assert sorted(db.sql(profiles)) == sorted(db.sql(values))


class Tripwire(streamclust.Observer):
    """Does something once, when a phase first reports."""

    def __init__(self, phase, action):
        super().__init__()
        self.phase, self.action, self.fired = phase, action, False

    def progress(self, phase, done, total):
        if phase == self.phase and not self.fired:
            self.fired = True
            self.action()


def test_the_number_of_workers_and_the_death_of_one_change_nothing(postgres, truth, monkeypatch):
    monkeypatch.setattr(assignments, "TASK_CELLS", 2)
    sequential = postgres.run(**NOISY, name="alone")
    with dask_cluster(1) as cluster:
        one = postgres.run(**NOISY, name="one", scheduler=cluster.address)
        cluster.add_workers(2)
        postgres.run(**NOISY, name="three", scheduler=cluster.address, batch_size=9999)
        killer = Tripwire("pass 1", lambda: [worker.kill() for worker in cluster.workers[1:]])
        postgres.run(**NOISY, name="killed", scheduler=cluster.address, observer=killer)
    assert killer.fired
    for job in ("three", "killed"):
        assert labels(postgres, job) == labels(postgres, "one")
    assert one.score >= 0.99 * sequential.score
    assert_sizes_match(postgres, "one")


def test_a_killed_main_process_resumes_to_the_same_result(postgres, truth, cluster):
    postgres.run(**NOISY | {"max_passes": 2}, name="whole", scheduler=cluster.address)
    arguments = ("--table", "t", "-r", 2.6, "--max-passes", 2, "--scheduler", cluster.address)
    process = postgres.start("run", *arguments)
    phase = "SELECT count(*) FROM streamclust_runs WHERE job = 't' AND progress LIKE '%pass%'"
    while not postgres.value(phase):
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.communicate()
    assert postgres.cli("run", *arguments, "--json").json["resumed"]
    assert labels(postgres, "t") == labels(postgres, "whole")


def test_workers_load_a_first_result_that_shows_only_whole(postgres, truth, cluster, monkeypatch):
    monkeypatch.setattr(assignments, "TASK_CELLS", 2)  # a task for each block
    options = {"table": "t", "repulsion": 2.6, "max_passes": 1, "scheduler": cluster.address}
    postgres.sql("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO pg_monitor")

    class Meddler(streamclust.Observer):
        """Pauses the first load. In the second, it stands in for a task that was repeated."""

        loads = 0

        def progress(self, phase, done, total):
            if phase != "publish" or done != ROWS or "streamclust_ids_1" not in postgres.tables():
                return
            assert "t_assignments" not in postgres.tables()
            postgres.sql("INSERT INTO streamclust_ids_1 SELECT id, 999 FROM t WHERE id < 9")
            if not Meddler.loads:
                self.stop.set()
            Meddler.loads += 1

    assert postgres.run(**options, observer=Meddler()).status == "paused"
    assert postgres.run(**options, observer=Meddler()).resumed
    assert Meddler.loads == 2
    assert postgres.value("SELECT count(DISTINCT xmin::text) FROM t_assignments") == 3
    assert postgres.value("SELECT has_table_privilege('pg_monitor', 't_assignments', 'SELECT')")
    assert_sizes_match(postgres, "t")
    postgres.sql("CREATE VIEW seen AS SELECT * FROM t_assignments GROUP BY id")  # needs the key
    postgres.sql("DELETE FROM t WHERE id < 9; CREATE TABLE streamclust_ids_1 ()")
    night = postgres.run(name="t", scheduler=cluster.address)
    assert (night.deleted, night.written) == (8, night.moved)
    assert postgres.value("SELECT count(*) FROM seen") == ROWS - 8
    assert "streamclust_ids_1" not in postgres.tables()


def test_pauses_between_ranges_and_rounds_change_nothing(postgres, truth, cluster, monkeypatch):
    monkeypatch.setattr(rounds, "ROUND_SHARDS", 2)
    options = NOISY | {"scheduler": cluster.address, "max_clusters": 40}
    whole = postgres.run(**options, name="whole")
    pauses = 0
    while postgres.run(**options, max_time=0).status == "paused":
        pauses += 1
        assert pauses < 20
    assert pauses >= 5
    assert labels(postgres, "t") == labels(postgres, "whole")
    assert whole.clusters <= 40
    assert_sizes_match(postgres, "t")


@pytest.mark.parametrize(
    ("algorithm", "adapt"), [*((algorithm, None) for algorithm in ALGORITHMS), ("auto", True)]
)
def test_every_algorithm_runs_on_a_first_and_a_later_night(
    postgres, truth, cluster, algorithm, adapt
):
    options = {"table": "t", "algorithm": algorithm, "scheduler": cluster.address, "max_passes": 3}
    options |= {"clusters": 6} if algorithm in ("gacuc", "inbiac") else {}
    postgres.run(**options, adapt=adapt)
    assert_sizes_match(postgres, "t")
    postgres.sql("DELETE FROM t WHERE id % 100 = 0; UPDATE t SET c0 = 'x' WHERE id % 1000 = 1")
    postgres.append("t", planted(1000, groups=6, columns=12, seed=1, first_id=ROWS + 1)[0])
    night = postgres.run(name="t", scheduler=cluster.address)
    assert (night.new, night.changed, night.deleted, night.refit) == (1000, 140, 1400, False)
    assert night.moved < 0.05 * ROWS
    assert_sizes_match(postgres, "t")


def test_auto_finds_the_planted_groups_as_well_as_one_process(postgres, cluster):
    table, truth = planted(ROWS, groups=8, columns=12, noise=0.4)
    postgres.load("t", table)
    postgres.run(table="t", name="alone")
    postgres.run(table="t", scheduler=cluster.address)

    def agreement(job):
        ids = np.array(labels(postgres, job))
        return Agreement("truth", {id: Counter(truth[ids == id].tolist()) for id in set(ids)}).ari

    assert agreement("t") >= agreement("alone") - 0.01 > 0.9


@pytest.mark.skipif(not LONG, reason="in the long form only")
def test_mushroom_times_100_scores_as_in_one_process(postgres, cluster):
    rows = pa.concat_tables([public_table("mushroom.csv").drop_columns(["id", "class"])] * 100)
    postgres.load("t", rows.add_column(0, "id", [np.arange(len(rows))]))
    sequential = postgres.run(table="t", repulsion=2.6, name="alone")
    parallel = postgres.run(table="t", repulsion=2.6, scheduler=cluster.address)
    assert parallel.score >= 0.99 * sequential.score


@pytest.mark.parametrize("index", ["CREATE INDEX ON t (o)", "SELECT 1"])
def test_no_basket_is_split_between_workers(postgres, cluster, index):
    lines = np.random.default_rng(0).permutation(ROWS)
    postgres.load("t", {"o": lines // 7, "item": lines % 7 + lines // 7 % 3 * 10})
    postgres.sql(index)
    summary = postgres.run(table="t", key="o", items="item", scheduler=cluster.address)
    assert (summary.rows, summary.clusters) == (ROWS // 7, 3)
    assert postgres.value("SELECT sum(area) FROM t_clusters") == ROWS


def test_a_worker_s_error_is_one_message_and_no_log_has_the_password(postgres, cluster):
    postgres.load("t", {"k": [1, 2, 2], "v": ["a", "b", "a"]})
    role = postgres.dsn.rpartition("/")[2]
    postgres.sql(f"CREATE INDEX ON t (k); CREATE ROLE {role} SUPERUSER LOGIN PASSWORD 'p@ss#%1'")
    login = Db(f"postgresql://{role}:p%40ss%23%251@{postgres.dsn.rpartition('@')[2]}")
    outcome = login.cli("run", "--table", "t", "--key", "k", "--scheduler", cluster.address)
    postgres.sql(f"DROP OWNED BY {role}; DROP ROLE {role}")
    assert (outcome.code, "k = 2 is repeated" in outcome.err) == (1, True)
    assert "ss#%1" not in outcome.err + cluster.logged()


def test_local_workers_listen_on_loopback_only(postgres):
    postgres.load("t", planted(2000, groups=6, columns=12, noise=0.02)[0])
    process, listening = postgres.start("run", "--table", "t", "--workers", 2, "--json"), set()
    while process.poll() is None:
        try:
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
            sockets = [each for member in family for each in member.net_connections()]
            listening |= {each.laddr.ip for each in sockets if each.status == "LISTEN"}
        except psutil.Error:
            pass
        time.sleep(0.2)
    out, err = process.communicate()
    assert json.loads(out)["clusters"] == 6
    assert listening == {"127.0.0.1"}
    assert "Warning" not in err
    assert "Traceback" not in err


def test_ctrl_c_at_the_terminal_pauses_local_workers_quietly(postgres, truth):
    process = postgres.start("run", "--table", "t", "--workers", 2, start_new_session=True)
    wait_for(lambda: "streamclust_leases" in postgres.tables())
    os.killpg(process.pid, signal.SIGINT)
    _, err = process.communicate()
    assert (process.returncode, "Traceback" in err) == (130, False)


def test_the_passes_outlast_the_source_and_a_worker_that_cannot_connect(postgres, cluster):
    postgres.load("t", planted(400)[0])
    name, admin = postgres.dsn.rpartition("/")[2], Db(postgres.dsn.rpartition("/")[0] + "/postgres")
    retries = []

    class Outage(Tripwire):
        def note(self, sentence):
            if "Retrying" in sentence:
                retries.append(sentence)
                admin.sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")

    closing = Outage("start", lambda: admin.sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false"))
    assert postgres.run(table="t", scheduler=cluster.address, observer=closing).clusters == 4
    assert "A worker" in retries[0]
    away = Tripwire("start", lambda: postgres.sql("ALTER TABLE t RENAME TO u"))
    options = {"name": "t", "full_refresh": True, "scheduler": cluster.address}
    assert postgres.run(**options, observer=away).clusters == 4
    assert away.fired


def test_max_time_ends_the_wait_for_frozen_workers(postgres, cluster, monkeypatch):
    monkeypatch.setattr("streamclust.engine.dask.pool.PATIENCE_SECONDS", 3)
    postgres.load("t", planted(400)[0])
    options = {"table": "t", "scheduler": cluster.address}
    pause_at(postgres, "entering start", **options)
    freeze = Tripwire("start", lambda: [w.send_signal(signal.SIGSTOP) for w in cluster.workers])
    try:
        assert postgres.run(**options, max_time=0, observer=freeze).status == "paused"
    finally:
        for worker in cluster.workers:
            worker.send_signal(signal.SIGCONT)
    assert freeze.fired
    assert postgres.run(**options).resumed


def test_a_cluster_that_cannot_serve_is_refused_before_any_work(postgres, monkeypatch):
    postgres.load("t", planted(10)[0])
    with dask_cluster(1, "--preload", "import streamclust\nstreamclust.__version__ = '0.0'") as old:
        outcome = postgres.cli("run", "--table", "t", "--scheduler", old.address)
    assert (outcome.code, "has streamclust 0.0" in outcome.err) == (1, True)
    monkeypatch.setattr("streamclust.engine.dask.pool.CONNECT_SECONDS", 0.5)
    outcome = postgres.cli("run", "--table", "t", "--scheduler", f"tcp://127.0.0.1:{free_port()}")
    assert (outcome.code, "Cannot use the Dask scheduler" in outcome.err) == (1, True)
    outcome = postgres.cli("run", "--table", "t", "--scheduler", f"tls://127.0.0.1:{free_port()}")
    assert (outcome.code, "Cannot use the Dask scheduler" in outcome.err) == (1, True)
    assert postgres.tables() == {"t"}


def test_duckdb_is_refused_and_one_process_loads_no_dask(duck):
    duck.load("t", planted(10)[0])
    outcome = duck.cli("run", "--table", "t", "--workers", 2)
    assert (outcome.code, "only one process" in outcome.err) == (2, True)
    script = (
        f"import sys, streamclust; streamclust.run({duck.dsn!r}, table='t');"
        "assert not {'dask', 'distributed'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_workers_read_a_filtered_table_in_another_database(postgres, postgres_dsn, truth, cluster):
    postgres.sql(f"CREATE DATABASE {(name := postgres.dsn.rpartition('/')[2])}_home")
    home, options = Db(f"{postgres.dsn}_home"), {"where": "id % 10 > 0", "clusters": 6}
    try:
        summary = home.run(table="t", source_dsn=postgres.dsn, scheduler=cluster.address, **options)
        assert not any("alone" in remark for remark in summary.remarks)
        postgres.run(table="t", **options)
        assert home.ids("t") == postgres.ids("t")
    finally:
        Db(postgres_dsn).sql(f"DROP DATABASE {name}_home WITH (FORCE)")


def test_workers_place_weighted_rows_as_one_process_does(postgres, cluster):
    table, groups = planted(70_000, groups=3, columns=4, noise=0.2)
    postgres.load("t", table.append_column("w", [0.5 + groups]))
    postgres.run(table="t", row_weight="w", name="alone")
    postgres.run(table="t", row_weight="w", scheduler=cluster.address)
    assert labels(postgres, "t") == labels(postgres, "alone")
    shares = "SELECT cluster_id, share FROM {}_clusters ORDER BY 1"
    assert postgres.sql(shares.format("t")) == postgres.sql(shares.format("alone"))
