"""Runs the command line with a fault at a chosen commit. The product has no hook for this.

Each command is forked from a server that has the libraries and kernels loaded already.
"""

import multiprocessing
import os
import re
import signal
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import psutil

from streamclust import Observer
from streamclust.cli import main
from streamclust.databases.base import Database
from streamclust.engine import checkpoint
from streamclust.engine.publish import column
from tests.support import Outcome

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.faults.warm"])


class Fault(NamedTuple):
    side: str  # before or after
    kind: str | None  # of the commit; None for any
    nth: int = 1
    signal: int = signal.SIGKILL


@contextmanager
def watching(notify):
    """Call `notify(side, kind)` before and after each named commit of this thread.

    Checkpoints come after every batch meanwhile, so that small tables have all kinds of commit.
    """
    plain, thread = Database.transaction, threading.current_thread()

    @contextmanager
    def transaction(database, schema=None, name=""):
        watched = name and threading.current_thread() is thread
        with plain(database, schema, name) as session:
            if not name:
                session.run = partial(_without_writing, session.run)
                session.change = partial(_without_writing, session.change)
            yield session
            if watched:
                notify("before", name)
        if watched:
            notify("after", name)

    with (
        patch.object(Database, "transaction", transaction),
        patch.multiple(checkpoint, CHECKPOINT_SECONDS=0, CHECKPOINT_SHARE=float("inf")),
        patch.object(column, "RANGE_ROWS", 1),
    ):
        yield


def _without_writing(execute, sql):
    """A transaction that changes a job must have a name, or no test would crash it."""
    assert not re.match(r"(INSERT INTO|UPDATE|DELETE FROM) streamclust_", sql)
    return execute(sql)


class Command:
    """A command with --json, as a process. `setting` is called in it first."""

    def __init__(self, db, *arguments, command="run", fault=None, setting=None):
        self._folder = Path(tempfile.mkdtemp(dir=".")).absolute()
        words = [command, "--dsn", db.dsn, "--json", *map(str, arguments)]
        self._process = _FORKS.Process(
            target=_run, args=(words, self._folder, fault, setting), daemon=True
        )
        self._process.start()

    @property
    def commits(self):
        """The side and kind of each commit so far."""
        log = self._folder / "commits"
        lines = log.read_text().splitlines() if log.exists() else []
        return [tuple(line.split(" ", 1)) for line in lines]

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.kill(self._process.pid, number)

    def frozen(self):
        process = psutil.Process(self._process.pid)
        wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
        return self

    def finish(self):
        self._process.join(120)
        if self._process.is_alive():
            self._process.kill()
            raise TimeoutError(self.commits)
        out, err = ((self._folder / name).read_text() for name in ("out", "err"))
        return Outcome(self._process.exitcode, out, err)


def kill_at(db, *arguments, fault):
    """Run until the fault, and assert that it fired."""
    command = Command(db, *arguments, fault=fault)
    outcome = command.finish()
    assert outcome.code == -signal.SIGKILL, (fault, outcome, command.commits)
    assert command.commits[-1] == (fault.side, fault.kind or command.commits[-1][1])


def pause_at(db, kind, **options):
    observer = Observer()
    with watching(lambda side, at: at == kind and observer.stop.set()):
        assert db.run(observer=observer, **options).status == "paused"


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def _run(words, folder, fault, setting):
    for number, name in enumerate(("out", "err"), 1):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT), number)
    seen = 0

    def notify(side, kind):
        nonlocal seen
        print(side, kind, file=log, flush=True)
        if fault and fault.side == side and fault.kind in (kind, None):
            seen += 1
            if seen == fault.nth:
                os.kill(os.getpid(), fault.signal)

    with (folder / "commits").open("w") as log, watching(notify):
        if setting:
            setting()
        main(words)
