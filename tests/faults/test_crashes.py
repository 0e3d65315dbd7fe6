"""SIGKILL at any moment: the same command goes on, and ends as an uninterrupted run does.

The short form deals the kinds of commit out among the algorithms, so that each kind is met on
both sides and on a first and a later night. The long form gives every algorithm all of them.
A model that holds still makes no passes on later nights, so it has a case of its own.
"""

import os
import random
import signal
import threading
import time

import pytest
from pyarrow import csv

import streamclust
from streamclust.options import ALGORITHMS
from tests.faults.driver import Command, Fault, kill_at, wait_for
from tests.models.editing import edit
from tests.nightly.checks import LONG, assert_current, first_night, method, results, words
from tests.support import planted

pytestmark = pytest.mark.slow

SEED = int(os.environ.get("STREAMCLUST_TEST_SEED", "0"))
EVERY_NIGHT = {
    *("acquire", "begin", "plan", "publish", "add column", "write range", "close", "release"),
    *(f"within {phase}" for phase in ("pass", "assigning")),
    *(f"entering {phase}" for phase in ("match", "start", "passes", "pass", "publish")),
}
KINDS = (
    EVERY_NIGHT | {"migrate", "within snapshot"},
    EVERY_NIGHT | {"within snapshot", "within match"},  # reads everything
    EVERY_NIGHT | {"entering changes", "within changes"},
)
OF_PASSES = {"entering passes", "entering pass", "within pass"}
HELD_KINDS = (KINDS[0], *(kinds - OF_PASSES for kinds in KINDS[1:]))
# From here to the publication, a held model's night differs from the others.
OF_SCORING = {"entering start", "within assigning", "entering publish", "publish"}
FIGURES = ("rows", "clusters", "score", "history", "new", "changed", "deleted", "moved", "written")


def change(db, night):
    db.sql(f"DELETE FROM t WHERE id % 17 = {night}; UPDATE t SET c1 = 'v0' WHERE id % 19 = {night}")
    db.append("t", planted(30, noise=0.2, first_id=10_000 * night, group=8 + night)[0])


def last_figures(db, schema):
    """Of the last run that had work: a kill after the very end adds one that finds nothing."""
    [job] = streamclust.status(db.dsn, output_schema=schema)
    summaries = (run.summary for run in job.runs)
    summary = next(s for s in summaries if s.passes or s.new or s.changed or s.deleted)
    return [getattr(summary, name) for name in FIGURES]


@pytest.mark.parametrize(
    ("algorithm", "held"), [*((algorithm, False) for algorithm in ALGORITHMS), ("auto", True)]
)
def test_a_kill_before_and_after_every_kind_of_commit(db, algorithm, held, record_property):
    db.load("t", planted(300, noise=0.2)[0])
    common = words({"table": "t", "batch_size": 200, "max_passes": 3, **method(algorithm)})
    if algorithm == "auto" and not held:
        common.append("--adapt")
    whole, killed = (
        [*common, "--output-schema", s, "--write-column", s] for s in ("whole", "killed")
    )
    kills, seen = 0, set()
    for night, kinds in enumerate(HELD_KINDS if held else KINDS):
        if night == 1:
            change(db, night)
            db.append("t", planted(70, noise=0.2, seed=1, first_id=-100)[0])
        if night == 2:  # once the written columns have been read
            assert [db.cli("run", *each).code for each in (whole, killed)] == [0, 0]
            db.sql("DELETE FROM t WHERE id % 50 = 3; UPDATE t SET c1 = c0 WHERE id % 50 = 4")
        reference = Command(db, *whole)
        assert reference.finish().code == 0
        moments = list(dict.fromkeys(reference.commits))
        assert {kind for _, kind in moments} == kinds
        dealt = random.Random(SEED + night + 2 * db.is_postgres).sample(
            sorted(moments), len(moments)
        )
        if LONG:
            share = dealt
        elif held:
            share = [moment for moment in dealt if night and moment[1] in OF_SCORING]
        else:
            share = dealt[list(ALGORITHMS).index(algorithm) :: len(ALGORITHMS)]
            if night == 2:
                share = [moment for moment in share if moment not in seen]
        seen |= set(moments)
        for moment in (moment for moment in moments if moment in share):
            kill_at(db, *killed, fault=Fault(*moment))
            kills += 1
        assert db.cli("run", *killed).code == 0
        assert results(db, schema="killed") == results(db, schema="whole")
        assert db.value("SELECT count(*) FROM t WHERE killed IS DISTINCT FROM whole") == 0
        assert last_figures(db, "killed") == last_figures(db, "whole")
    record_property("kills", kills)


@pytest.mark.parametrize("db", ["duck", "postgres"] if LONG else ["postgres"], indirect=True)
def test_a_promotion_survives_a_kill_before_and_after_every_kind_of_commit(db):
    """Its tables are the old ones until the publication, and the new ones after it."""
    db.load("t", planted(300, noise=0.2)[0])
    streamclust.fit(db.dsn, table="t", clusters=4, output="old.json")
    for schema in ("whole", "killed"):
        db.run(table="t", output_schema=schema, model="old.json", batch_size=200)
    old = results(db, schema="killed")
    change(db, 1)
    streamclust.fit(
        db.dsn, name="t", output_schema="whole", clusters=6, exclude="c7", output="new.json"
    )
    edit("new.json", 1, label="Loyal")
    whole, killed = (["--name", "t", "--output-schema", schema] for schema in ("whole", "killed"))
    reference = Command(db, *whole, "--model", "new.json")
    assert reference.finish().json["promoted"]
    new = results(db, schema="whole")
    expected = old
    for moment in dict.fromkeys(reference.commits):
        expected = new if moment == ("after", "publish") else expected
        # Once the run has begun, it can do without the file.
        needs_file = moment[1] in ("acquire", "begin", "publish", "close", "release")
        kill_at(db, *killed, *(["--model", "new.json"] if needs_file else []), fault=Fault(*moment))
        assert results(db, schema="killed") == expected, moment
    assert db.cli("run", *killed).code == 0
    assert results(db, schema="killed") == new != old
    streamclust.rollback(db.dsn, name="t", output_schema="killed")
    assert results(db, schema="killed") == old


@pytest.mark.parametrize("trial", range(10 if LONG else 1))
def test_kills_at_random_moments_with_any_batch_size(db, trial):
    """Not only at commits. The long form makes 200 kills."""
    chance = random.Random(f"{SEED} {trial} {db.is_postgres}")
    options = method(list(ALGORITHMS)[(trial + db.is_postgres) % len(ALGORITHMS)])
    table = planted(1500, noise=0.2)[0]
    db.load("t", table, key=None if trial % 3 == 2 else "id")
    kills = night = 0
    while kills < (10 if LONG else 2):
        if night:
            change(db, night)
        db.run(table="t", name="whole", max_passes=3, **options)
        while True:
            size = chance.choice([97, 300, 1000, 65_536])
            command = Command(
                db, *words({"table": "t", "max_passes": 3, "batch_size": size, **options})
            )
            commits = chance.randint(4, 40)
            wait_for(
                lambda c=command, n=commits: (
                    len(c.commits) >= n or ("after", "release") in c.commits
                )
            )
            time.sleep(chance.random() * 0.02)
            command.signal(signal.SIGKILL)
            if ("before", "close") in (command.finish() and command.commits):
                break
            assert command.finish().code == -signal.SIGKILL
            kills += 1
        assert results(db) == results(db, "whole")
        night += 1


def test_a_kill_while_a_held_model_learns_new_values(db):
    db.load("t", planted(600, noise=0.2)[0])
    for name in ("t", "whole"):
        db.run(table="t", name=name, batch_size=200)
    db.sql("UPDATE t SET c1 = 'fresh' WHERE id % 9 = 0")
    whole = db.run(name="whole")
    for side in ("before", "after"):
        kill_at(db, "--name", "t", fault=Fault(side, "within new values"))
    resumed = db.run(name="t")
    assert (resumed.resumed, resumed.remarks) == (True, whole.remarks)
    assert results(db) == results(db, "whole")


def test_a_kill_around_the_load_of_a_file(db):
    csv.write_csv(planted(300)[0], "t.csv")
    db.run(file="t.csv", name="whole")
    for fault in (Fault("before", "load file"), Fault("after", "load file")):
        kill_at(db, "--file", "t.csv", fault=fault)
    assert db.run(file="t.csv").resumed
    assert results(db) == results(db, "whole")


def test_a_killed_run_resumes_from_its_checkpoint_and_status_tells_of_it(db):
    db.load("t", planted(400)[0])
    kill_at(db, "--table", "t", "--batch-size", 100, fault=Fault("after", "within snapshot", 3))
    [run] = streamclust.status(db.dsn)[0].runs
    assert (run.status, run.progress["done"]) == ("interrupted", 300)
    resumed = Command(db, "--name", "t")
    assert resumed.finish().json["resumed"]
    assert resumed.commits.count(("after", "within snapshot")) == 1


@pytest.mark.parametrize("kind", ["within snapshot", "within pass"])
def test_rows_edited_between_a_kill_and_its_resume_corrupt_no_count(db, kind):
    db.load("t", planted(400)[0])
    kill_at(db, "--table", "t", "--batch-size", 200, fault=Fault("after", kind))
    change(db, 1)
    summary = db.run(name="t")
    sizes = db.sql("SELECT cluster_id, count(*), 8 * count(*) FROM t_assignments GROUP BY 1")
    counted = (
        "SELECT cluster_id, size, sum(count) FROM t_clusters JOIN t_profiles USING (cluster_id)"
    )
    assert sorted(sizes) == sorted(db.sql(f"{counted} GROUP BY 1, 2"))
    assert summary.resumed
    assert db.run(name="t").deleted > 0
    assert_current(db)


def test_a_concurrent_reader_sees_only_whole_results(postgres):
    first_night(postgres)
    query = (
        "SELECT (SELECT count(*) FROM t_assignments), (SELECT sum(size) FROM t_clusters), "
        "(SELECT sum(count) / 8 FROM t_profiles), "
        "(SELECT md5(string_agg(a::text, '' ORDER BY id)) FROM t_assignments a)"
    )
    whole, seen, done = set(postgres.sql(query)), set(), threading.Event()

    def read():
        with postgres.connect() as reader:
            reader.execute("SET lock_timeout = '1ms'")
            while not done.wait(0.002):
                seen.update(reader.execute(query).fetchall())
            seen.update(reader.execute(query).fetchall())

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for night, arguments in enumerate([(), ("--full-refresh", "-k", 2)], 1):
            change(postgres, night)
            for side in ("before", "after"):
                kill_at(postgres, "--name", "t", *arguments, fault=Fault(side, "publish"))
            assert postgres.cli("run", "--name", "t", *arguments).code == 0
            whole.update(postgres.sql(query))
    finally:
        done.set()
        reader.join()
    assert seen == whole
    assert len(whole) == 3
    assert all(rows == sizes == items for rows, sizes, items, _ in seen)
