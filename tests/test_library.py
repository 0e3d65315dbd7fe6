"""streamclust inside another program: its types, its threads, its settings and its files."""

import inspect
import os
import pickle
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import duckdb
import numpy as np
import pytest

import streamclust
from streamclust.algorithms.fixed_k.gacuc import Gacuc
from streamclust.options import ALGORITHMS, Options
from tests.nightly.checks import results
from tests.support import Db, planted

SETTINGS = "SELECT name, value FROM duckdb_settings() ORDER BY name"
UNUSUAL = {
    "default_order": "'DESC'",
    "default_null_order": "'NULLS_FIRST'",
    "default_collation": "'nocase'",
    "arrow_output_version": "'1.5'",
    "max_expression_depth": 8,
    "TimeZone": "'Asia/Tokyo'",
    "Calendar": "'japanese'",
    "memory_limit": "'1GB'",
    "threads": 5,
}


def test_every_option_is_a_keyword_of_its_own():
    for function in (streamclust.run, streamclust.tune, streamclust.cluster):
        kinds = {each.kind for each in inspect.signature(function).parameters.values()}
        assert inspect.Parameter.VAR_KEYWORD not in kinds
    assert Options.names() <= inspect.signature(streamclust.run).parameters.keys()


def test_a_type_checker_knows_the_keywords():
    Path("program.py").write_text(
        "import streamclust\n"
        "streamclust.run('a.duckdb', table='t', key=['a'], memory='2GB', force=True).rows + 1\n"
        "streamclust.run(file='t.csv', force='false')\n"
        "streamclust.cluster([], clusters=2, table='t')\n"
    )
    root = Path(streamclust.__file__).parents[1]
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--follow-imports=silent",
        Path("program.py").absolute(),
    ]
    report = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout
    assert [line.split(":")[1] for line in report.splitlines() if ": error:" in line] == ["3", "4"]


@pytest.mark.parametrize("name", sorted(Options.names()))
def test_an_option_of_the_wrong_type_is_refused(name):
    is_flag = "bool" in str(Options.__dataclass_fields__[name].type)
    for wrong in (object(), [object()], *(["false", 0] if is_flag else [True])):
        with pytest.raises(streamclust.UsageError, match=name.replace("edges", "edges|bins")):
            streamclust.run("absent.duckdb", **{name: wrong})


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (streamclust.export, {"output": "a.csv", "all_columns": "false"}),
        (streamclust.describe, {"limit": "5"}),
        (streamclust.drop, {"name": None}),
        (streamclust.status, {"dsn": b"postgresql://me:secret@host/db"}),
        (streamclust.run, {"observer": print}),
    ],
)
def test_so_is_any_other_argument(function, arguments):
    with pytest.raises(streamclust.UsageError, match="must be") as raised:
        function(**arguments)
    assert "secret" not in str(raised.value)


def test_numpy_scalars_count_as_pythons_own():
    options = Options(force=np.True_, seed=np.int8(3), repulsion=np.float32(2), name=np.str_("a"))
    assert options == Options(force=True, seed=3, repulsion=2, name="a")


def test_each_thread_gets_its_own_predictions_from_a_copy_with_no_database():
    rows = planted(800)[0].drop_columns("id")
    found = pickle.loads(pickle.dumps(streamclust.cluster(rows)))
    with ThreadPoolExecutor(8) as threads:
        parts = threads.map(found.predict, (rows[at : at + 50] for at in range(0, 800, 50)))
        assert np.concatenate(list(parts)).tolist() == found.labels.tolist()


def test_the_programs_duckdb_settings_change_no_result_and_stay_as_they_are():
    outcomes = []
    for unusual in (False, True):
        db = Db(f"{unusual}.duckdb")
        with duckdb.connect(db.dsn) as host:
            host.register("rows", planted(400, noise=0.3)[0])
            host.execute(
                "CREATE TABLE t AS SELECT * REPLACE (['k', 'K'][1 + id % 2] || id // 2 AS id), "
                "[c0, c1] AS tags, c2 = 'v1' AS flag, id / 7 AS amount FROM rows ORDER BY c3"
            )
            flags = (
                "SELECT name, value <> 'true' FROM duckdb_settings() WHERE input_type = 'BOOLEAN'"
            )
            for name, value in (
                dict(host.execute(flags).fetchall(), **UNUSUAL).items() if unusual else ()
            ):
                if not name.startswith(
                    (
                        "debug",
                        "disable_database",
                        "allow",
                        "lock",
                        "enable_ext",
                        "enable_log",
                        "enable_prog",
                        "temp",
                        "force",
                        "warn",
                    )
                ):
                    host.execute(f"SET GLOBAL {name} = {value}")
            before = host.execute(SETTINGS).fetchall()
            db.run(table="t", key="id", repulsion=2, batch_size=150)
            host.execute("DELETE FROM t WHERE amount < 1")
            with ThreadPoolExecutor(3) as threads:
                list(
                    threads.map(lambda _, db=db: streamclust.describe(db.dsn, cluster=1), range(3))
                )
            night = db.run(name="t")
            assert (night.new, night.changed, night.deleted) == (0, 0, 6)
            assert host.execute(SETTINGS).fetchall() == before
        outcomes.append(results(db))
    assert outcomes[0] == outcomes[1]


def test_a_locked_configuration_works_and_another_kind_of_connection_is_explained(duck):
    duck.load("t", planted(100)[0])
    with duckdb.connect(duck.dsn) as host:
        host.execute("SET lock_configuration = true")
        assert duck.run(table="t").clusters == 4
    with (
        duckdb.connect(duck.dsn, config={"threads": 1}),
        pytest.raises(streamclust.BusyError, match="use SET"),
    ):
        duck.run(name="t")


def test_a_program_may_have_over_1024_files_open(postgres):
    postgres.load("t", planted(100)[0])
    postgres.sql("CREATE VIEW slow AS SELECT * FROM t WHERE (SELECT pg_sleep(0.02)) IS NOT NULL")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2048)), hard))
    with ExitStack() as files:
        for _ in range(1100):
            files.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        assert postgres.run(table="slow", key="id").rows == 100


class Renamed(Gacuc):
    score_name = "merit"


def test_a_new_algorithm_is_one_registration(duck, monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "mine", f"{__name__}:Renamed")
    duck.load("t", planted(300, groups=3)[0])
    tuning = streamclust.tune(duck.dsn, table="t", algorithm="mine")
    [best] = [candidate for candidate in tuning.candidates if candidate.best]
    assert duck.run(table="t", **best.options).to_json()["merit"] > 0
    assert streamclust.predict(duck.dsn, table="t", into="scores").rows == 300
