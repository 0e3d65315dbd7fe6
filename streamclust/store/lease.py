"""One run of a job at a time.

A run holds the job's lease row and renews it every second. Every write checks the token just
before it commits, so a run that lost its lease can commit nothing, whatever it believes. That
makes every takeover safe. A contender first watches for renewals only to spare a live run's work.
"""

import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import psutil

from streamclust.databases.base import Home
from streamclust.databases.catalog import literal
from streamclust.store.jobs import Job, now
from streamclust.store.tables import leases
from streamclust.util.errors import BusyError, StreamclustError

RENEW_SECONDS = 1.0
SILENT_SECONDS = 8.0  # a holder that has not renewed for so long counts as gone

_held_here: set[int] = set()  # the tokens of this process


class Holder(NamedTuple):
    """A row of the leases."""

    job: str
    token: int
    host: str
    pid: int
    renewed_at: datetime


@dataclass(frozen=True)
class Lease:
    job: Job
    token: int

    @contextmanager
    def commit(self, name: str, in_schema: bool = True) -> Iterator[Home]:
        """A transaction that commits only if the lease is still ours.

        To write to a user's table, pass `in_schema=False`: its triggers need the usual search path.
        """
        with self.job.database.transaction(name=name) as session:
            session.mark(self.token)
            if in_schema:
                session.use(self.job.schema)
                self._check(session)
            yield session
            if not in_schema:
                session.use(self.job.schema)
            self.confirm(session)

    @contextmanager
    def reading(self) -> Iterator[Home]:
        """A read that fails if the lease was lost, since it might show another run's work."""
        with self.job.reading() as session:
            yield session
            self._check(session)

    def confirm(self, session: Home) -> None:
        """Renew the lease. The row stays locked until the commit, so no takeover slips between."""
        if self._can_be_lost:
            self._require(leases.update(session, self._own, renewed_at=now()))

    def verify(self, session: Home) -> None:
        """Like `confirm`, for a worker. It does not renew: the run itself may be dead."""
        self._require(leases.select(session, f"{self._own} FOR SHARE"))

    @property
    def _can_be_lost(self) -> bool:
        """Only to another process, and an embedded database lets none in."""
        return self.job.database.shared

    @property
    def _own(self) -> str:
        return f"{_of(self.job)} AND token = {self.token}"

    def _check(self, session: Home) -> None:
        if self._can_be_lost:
            self._require(leases.select(session, self._own))

    def _require(self, found: object) -> None:
        if not found:
            raise BusyError(
                f"Another run took over job {self.job.name!r} while this one was not responding. "
                "Nothing more was written."
            )


@contextmanager
def hold(job: Job) -> Iterator[Lease]:
    """Take the job's lease and keep it alive, or raise BusyError."""
    lease = Lease(job, secrets.randbits(62) + 1)
    finished = threading.Event()
    _held_here.add(lease.token)
    try:
        _acquire(lease)
        if job.database.shared:  # otherwise the file's lock says that we are alive
            threading.Thread(target=_renew, args=(lease, finished), daemon=True).start()
        try:
            yield lease
        finally:
            with suppress(StreamclustError), job.writing("release") as session:
                session.mark(lease.token)
                leases.delete(session, lease._own)
    finally:
        finished.set()
        _held_here.discard(lease.token)


def is_running(job: Job) -> bool:
    """Whether a live run holds the job, as far as one look can tell."""
    holder = _look(job)
    if holder is None or _is_dead(holder, job):
        return False
    return not job.database.shared or (now() - holder.renewed_at).total_seconds() < SILENT_SECONDS


def _acquire(lease: Lease) -> None:
    job = lease.job
    deadline = time.monotonic() + SILENT_SECONDS
    first = _look(job)
    holder = first
    while holder and not _is_dead(holder, job):
        if holder != first or not job.database.shared:
            raise _busy(job, holder)
        if time.monotonic() > deadline:
            break
        time.sleep(0.2)
        holder = _look(job)
    with job.writing("acquire") as session:
        _take(session, lease, holder)


def _take(session: Home, lease: Lease, seen: Holder | None) -> None:
    job = lease.job
    if seen is not None:
        session.evict(seen.token)
    session.take_turn(f"lease {job.schema}.{job.name}")
    holder = _holder(session, job)
    if holder is not None and (seen is None or holder.token != seen.token):
        raise _busy(job, holder)  # another contender was quicker
    if holder is not None:
        leases.delete(session, _of(job))
    own = Holder(job.name, lease.token, socket.gethostname(), os.getpid(), now())
    leases.insert(session, **own._asdict())


def _renew(lease: Lease, finished: threading.Event) -> None:
    while not finished.wait(RENEW_SECONDS):
        # The run itself meets any lasting trouble at its next commit.
        with suppress(StreamclustError), lease.job.writing("renew") as session:
            session.mark(lease.token)
            lease.confirm(session)


def _look(job: Job) -> Holder | None:
    with job.reading() as session:
        return _holder(session, job)


def _holder(session: Home, job: Job) -> Holder | None:
    return next((Holder(**row) for row in leases.select(session, _of(job))), None)


def _of(job: Job) -> str:
    return f"job = {literal(job.name)}"


def _is_dead(holder: Holder, job: Job) -> bool:
    """Whether the holder is known to have ended, so that there is no need to watch."""
    if not job.database.shared:
        return holder.token not in _held_here
    return holder.host == socket.gethostname() and not psutil.pid_exists(holder.pid)


def _busy(job: Job, holder: Holder) -> BusyError:
    return BusyError(
        f"Job {job.name!r} is being run by process {holder.pid} on {holder.host}. "
        "Run again when it has finished."
    )
