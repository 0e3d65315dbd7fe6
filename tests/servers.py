"""A private Postgres server in a temporary folder."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

# Postgres and PgBouncer refuse to run as root.
UNPRIVILEGED = {"user": "nobody"} if os.geteuid() == 0 else {}


def program(name):
    """A server's program, on the PATH or where Debian and Homebrew put it."""
    places = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
        *sorted(Path("/opt/homebrew/opt").glob("postgresql*/bin"), reverse=True),
        "/usr/sbin",
    ]
    return shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, places)]))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def server_folder():
    with tempfile.TemporaryDirectory(prefix="streamclust-server-") as folder:
        if UNPRIVILEGED:
            shutil.chown(folder, UNPRIVILEGED["user"])
        yield Path(folder)


class PostgresServer:
    """The superuser needs no password; every other role does."""

    def __init__(self, folder, durable):
        self.data, self.port = folder / "data", free_port()
        self.dsn = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self._call("initdb", "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync")
        (self.data / "pg_hba.conf").write_text(
            "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        with (self.data / "postgresql.conf").open("a") as settings:
            settings.write(
                f"port = {self.port}\nlisten_addresses = '127.0.0.1'\n"
                f"unix_socket_directories = ''\nfsync = {durable}\n"
            )

    def control(self, action, mode="fast"):
        """start, stop or restart; the mode `immediate` is a crash."""
        self._call("pg_ctl", action, "-w", "-m", mode, "-l", self.data / "server.log")

    def _call(self, name, *arguments):
        assert program(name), f"{name} is not installed; `make test` installs Postgres"
        command = [program(name), "-D", self.data, *arguments]
        subprocess.run(
            command, check=True, stdout=subprocess.DEVNULL, cwd=self.data.parent, **UNPRIVILEGED
        )


@contextmanager
def private_postgres(durable=False):
    with server_folder() as folder:
        server = PostgresServer(folder, durable)
        server.control("start")
        try:
            yield server
        finally:
            server.control("stop", "immediate")
