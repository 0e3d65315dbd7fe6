"""The Dask cluster: joining or starting one, and getting results from it in order."""

import logging
import secrets
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import Any, TypeVar

from distributed import Client, KilledWorker, LocalCluster
from distributed.client import ClosedClientError

import streamclust
from streamclust.engine.monitor import Monitor, Paused
from streamclust.options import Options
from streamclust.util.errors import ClusterError, StreamclustError, redacted

MAX_TASKS = 64  # submitted at once; each running task holds one connection to Postgres
CONNECT_SECONDS = 10
PATIENCE_SECONDS = 60  # how long to wait for a cluster that is silent or has no workers

Returned = TypeVar("Returned")


class WorkerPool:
    def __init__(self, client: Any) -> None:
        self._client = client

    def threads(self) -> int:
        """How many tasks can run at once."""
        try:
            return sum(self._client.nthreads(callback_timeout=PATIENCE_SECONDS).values())
        except (CancelledError, ClosedClientError, OSError) as error:
            raise _broken(str(error) or type(error).__name__) from None

    def check(self, probe: Callable[..., None], *arguments: Any) -> None:
        """Make sure that every worker has our version, and passes the probe."""

        def version() -> str:  # sent by value, so that it runs where our code is missing
            import streamclust

            return streamclust.__version__

        for worker, found in self._client.run(version, on_error="return").items():
            if found != streamclust.__version__:
                theirs = f"streamclust {found}" if isinstance(found, str) else "no streamclust"
                raise ClusterError(
                    f"Worker {worker} has {theirs}, and this is version {streamclust.__version__}. "
                    "Install the same version on all workers."
                )
        for worker, outcome in self._client.run(_guarded, probe, *arguments).items():
            if isinstance(outcome, StreamclustError):
                raise ClusterError(f"Worker {worker} failed its check. {outcome}")

    def map(
        self, task: Callable[..., Returned], calls: Iterable[tuple[Any, ...]], monitor: Monitor
    ) -> Generator[Returned, None, None]:
        """The task's results in the order of the calls, whichever worker finishes first."""
        under_way: deque[Any] = deque()
        try:
            for arguments in calls:
                key = f"{task.__name__}-{secrets.token_hex(8)}"
                under_way.append(self._client.submit(_guarded, task, *arguments, key=key))
                if len(under_way) >= MAX_TASKS:
                    yield self._result(under_way.popleft(), monitor)
            while under_way:
                yield self._result(under_way.popleft(), monitor)
        except (CancelledError, ClosedClientError, KilledWorker, OSError) as error:
            raise _broken(str(error) or type(error).__name__) from None
        finally:
            for future in under_way:
                future.release()

    def _result(self, future: Any, monitor: Monitor) -> Any:
        began = time.monotonic()
        last_active = began
        while not monitor.observer.stop.is_set():
            if monitor.is_overdue(began, PATIENCE_SECONDS):
                break
            try:
                outcome = future.result(timeout=1)
            except TimeoutError:
                if self._client.nthreads(callback_timeout=PATIENCE_SECONDS):
                    last_active = time.monotonic()
                elif time.monotonic() - last_active > PATIENCE_SECONDS:
                    raise _broken("it has no workers left") from None
                continue
            if isinstance(outcome, StreamclustError):
                raise outcome
            return outcome
        raise Paused


@contextmanager
def worker_pool(options: Options) -> Iterator[WorkerPool]:
    with ExitStack() as stack:
        address = options.scheduler
        if not address:
            with _without_ctrl_c():
                address = stack.enter_context(_local_cluster(options.workers))
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
            stack.callback(client.close)
            client.wait_for_workers(options.workers or 1, timeout=3 * CONNECT_SECONDS)
        except (OSError, TypeError, ValueError) as error:
            raise ClusterError(
                f"Cannot use the Dask scheduler at {redacted(str(options.scheduler))}: "
                f"{redacted(str(error))}. Check that it runs and has workers."
            ) from None
        yield WorkerPool(client)


@contextmanager
def _without_ctrl_c() -> Iterator[None]:
    """Processes started here do not get the terminal's Ctrl-C: the run ends them itself."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # starting it later would unblock SIGINT
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _local_cluster(workers: int | None) -> Any:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # it serves HTTP regardless
        memory_limit=0,  # a task keeps to --memory by itself
        silence_logs=logging.CRITICAL,
    )


def _guarded(task: Callable[..., Any], *arguments: Any) -> Any:
    """Our own errors travel as results, so that Dask does not log them with the arguments."""
    try:
        return task(*arguments)
    except StreamclustError as error:
        return error


def _broken(cause: str) -> ClusterError:
    return ClusterError(
        f"The Dask cluster failed: {cause.rstrip('.')}. "
        "The same command resumes from the last checkpoint."
    )
