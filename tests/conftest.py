import os
import secrets
from urllib.parse import urlsplit

import duckdb
import pytest

from streamclust.util.compiled.signatures import Interface
from tests.servers import private_postgres
from tests.support import Db


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """No test may find the developer's database, or leave a file in the checkout."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STREAMCLUST_DSN", raising=False)
    monkeypatch.delenv("STREAMCLUST_SOURCE_DSN", raising=False)


@pytest.fixture(autouse=True, scope="session")
def only_declared_signatures():
    """Any other would be compiled on first use, and so again in each new container."""
    signature_for = Interface.signature_for

    def checked(interface, forms):
        signature = signature_for(interface, forms)
        assert signature in interface.declared(), (
            f"The annotations of {interface.name} do not allow the arrays {signature}."
        )
        return signature

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Interface, "signature_for", checked)
        yield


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


@pytest.fixture(params=[pytest.param("duck", marks=pytest.mark.slow), "postgres"])
def db(request):
    """DuckDB is the slower one to open, so the quick tests have it only where they ask for it."""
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
