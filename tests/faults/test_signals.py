"""Ctrl-C, SIGTERM and --max-time pause a run, and the same command goes on."""

import signal

from tests.faults.driver import Command, Fault, wait_for
from tests.nightly.checks import results
from tests.support import planted

RUN = ("--table", "t", "--batch-size", 150)


def test_each_way_to_pause_has_its_exit_code_and_loses_no_work(db):
    db.load("t", planted(400)[0])
    db.run(table="t", name="whole")
    for command, code in [
        (lambda: Command(db, *RUN, "--max-time", 0), 75),
        (lambda: Command(db, *RUN, fault=Fault("after", "within snapshot", 1, signal.SIGINT)), 130),
        (lambda: Command(db, *RUN, fault=Fault("before", "within pass", 1, signal.SIGTERM)), 143),
    ]:
        paused = command().finish()
        assert (paused.code, paused.json["status"], paused.err) == (code, "paused", "")
        assert "t_assignments" not in db.tables()
    last = Command(db, *RUN)
    assert last.finish().json["resumed"]
    assert ("after", "within snapshot") not in last.commits
    assert results(db) == results(db, "whole")


def test_max_time_makes_progress_however_short_it_is(postgres):
    postgres.load("t", planted(300)[0].drop_columns("id"))  # such a snapshot cannot be resumed
    statuses = [postgres.run(table="t", batch_size=200, max_time=0).status for _ in range(6)]
    assert statuses[0] == "paused"
    assert "complete" in statuses


def test_a_signal_ends_a_run_that_is_stuck_in_a_long_statement(postgres):
    postgres.load("t", planted(100)[0])
    postgres.sql("CREATE VIEW slow AS SELECT t.* FROM t, pg_sleep(600)")
    command = Command(postgres, "--table", "slow", "--key", "id")
    asleep = "pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    wait_for(lambda: postgres.sql(f"SELECT 1 FROM {asleep}"))
    command.signal(signal.SIGTERM)
    stopped = command.finish()
    assert (stopped.code, stopped.json["status"]) == (143, "paused")
    postgres.sql(f"SELECT pg_terminate_backend(pid) FROM {asleep}")
    postgres.sql("CREATE OR REPLACE VIEW slow AS SELECT * FROM t")
    assert postgres.run(name="slow").rows == 100
