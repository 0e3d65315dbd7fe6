"""What a command loads. Each of these libraries would cost as much as a small run."""

import json
import subprocess
import sys

import pytest

from tests.support import planted

HEAVY = {"alembic", "jinja2", "numba", "pandas", "pyarrow.dataset", "rich", "scipy", "sqlalchemy"}
PROGRAM = """
import json, sys
from streamclust.__main__ import main
try:
    main()
finally:
    print(json.dumps(list(sys.modules)))
"""


def loaded_by(*arguments):
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, *arguments])
    return set(json.loads(output.splitlines()[-1]))


@pytest.mark.parametrize("database", ["duck", "postgres"])
def test_a_first_run_and_a_night_load_no_compiler_and_no_other_heavy_library(database, request):
    db = request.getfixturevalue(database)
    other_driver = "duckdb" if db.is_postgres else "psycopg"
    db.sql("CREATE SCHEMA other")
    db.load("t", planted(100)[0].append_column("amount", [[n / 7 for n in range(100)]]))
    db.run(table="t", key="id", output_schema="other", name="warm")  # it fills the cache
    command = ("run", "--dsn", db.dsn, "--table", "t", "--key", "id")
    for _ in ("first run", "night without change"):
        loaded = loaded_by(*command)
        assert "pyarrow" in loaded
        assert loaded & {*HEAVY, other_driver} == set()


def test_the_program_hides_pandas_only_from_arrow_and_duckdb():
    program = (
        "import sys, pyarrow; from streamclust.__main__ import _PandasHider\n"
        "sys.meta_path.insert(0, _PandasHider())\n"
        "import pyarrow.compute; pyarrow.compute.equal(1, 1)\n"
        "assert 'pandas' not in sys.modules\n"
        "import pandas\n"
        "assert pyarrow.table({'a': [1]}).to_pandas().equals(pandas.DataFrame({'a': [1]}))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
