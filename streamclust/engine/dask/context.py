"""What a worker needs to join a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from streamclust import __version__
from streamclust.databases import connect
from streamclust.databases.base import Database
from streamclust.store.jobs import Job
from streamclust.store.lease import Lease
from streamclust.util.errors import ClusterError, ConnectionLostError, DatabaseError


@dataclass(frozen=True)
class Login:
    """A DSN that shows in no log and no dashboard."""

    dsn: str = field(repr=False)

    def check(self) -> None:
        connect(self.dsn).close()

    def connect(self) -> Database:
        try:
            return connect(self.dsn)
        except DatabaseError as error:  # the login was tried before, so the server is away
            raise ConnectionLostError(f"A worker could not reach Postgres. {error}") from None


@dataclass(frozen=True)
class WorkerContext:
    login: Login
    schema: str
    job: str
    token: int
    run: int
    version: str = __version__

    @contextmanager
    def lease(self) -> Iterator[Lease]:
        """The run's lease on a connection that lasts for one task."""
        if self.version != __version__:  # a worker that joined after the check
            raise ClusterError(
                f"A worker has streamclust {__version__}, and the run has {self.version}. "
                "Install the same version on all workers."
            )
        with self.login.connect() as database:
            yield Lease(Job(database, self.schema, self.job), self.token)
