import os
import secrets
from collections import defaultdict
from itertools import count
from urllib.parse import urlsplit

import duckdb
import pytest

from tests.nightly.checks import LONG
from tests.servers import private_postgres
from tests.support import Db


def _has_even_bits(number):
    return number.bit_count() % 2 == 0


def pytest_collection_modifyitems(config, items):
    """In the quick form, DuckDB takes every third case of a test that runs on both databases.

    It is the slower one to open, and most cases differ only in what the engine does. A test that is
    marked `halved` takes half of the rest, in an order that follows no single parameter.
    """
    turns, halves, left_out = defaultdict(count), defaultdict(count), []
    for item in [] if LONG else items:
        on_duck = hasattr(item, "callspec") and item.callspec.params.get("db") == "duck"
        is_spared = on_duck and next(turns[item.function]) % 3
        is_halved = item.get_closest_marker("halved")
        if is_spared or (is_halved and _has_even_bits(next(halves[item.function]))):
            left_out.append(item)
    items[:] = [item for item in items if item not in left_out]
    config.hook.pytest_deselected(items=left_out)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """No test may find the developer's database, or leave a file in the checkout."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STREAMCLUST_DSN", raising=False)
    monkeypatch.delenv("STREAMCLUST_SOURCE_DSN", raising=False)


@pytest.fixture(scope="session")
def postgres_dsn():
    """A superuser's URL: STREAMCLUST_TEST_DSN, or else that of a private server."""
    if dsn := os.environ.get("STREAMCLUST_TEST_DSN"):
        yield dsn
    else:
        with private_postgres() as server:
            yield server.dsn


@pytest.fixture
def postgres(postgres_dsn):
    name = f"streamclust_test_{secrets.token_hex(4)}"
    Db(postgres_dsn).sql(f"CREATE DATABASE {name}")
    yield Db(urlsplit(postgres_dsn)._replace(path=f"/{name}").geturl())
    Db(postgres_dsn).sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def duck(tmp_path):
    path = tmp_path / "test.duckdb"
    duckdb.connect(path).close()
    return Db(str(path))


@pytest.fixture(params=["duck", "postgres"])
def db(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def role(postgres):
    """The database as a role that may do nothing but connect."""
    name, url = f"streamclust_test_{secrets.token_hex(4)}", urlsplit(postgres.dsn)
    postgres.sql(
        f"CREATE ROLE {name} LOGIN PASSWORD 'secret'; REVOKE ALL ON SCHEMA public FROM PUBLIC; "
        f"REVOKE TEMP ON DATABASE {url.path[1:]} FROM PUBLIC"
    )
    db = Db(url._replace(netloc=f"{name}:secret@{url.netloc.rpartition('@')[2]}").geturl())
    db.name = name
    yield db
    postgres.sql(f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")
