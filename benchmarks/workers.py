"""One Dask worker against two, and what the main process and the scheduler have to carry."""

import socket
import threading
from contextlib import contextmanager, suppress

from benchmarks import tables
from benchmarks.bench import CLOPE, Figure, phases_of
from benchmarks.processes import in_turns
from tests.dask_cluster import dask_cluster


def workers(bench):
    """CLOPE with a thousand clusters, on a scheduler and workers that are already running."""
    db, millions = bench.databases["Postgres"], bench.rows(4) / 1e6
    source = ("--table", bench.table(db, tables.noisy, 4), *CLOPE, "--max-passes", 3)
    runs = {}
    for count in (1, 2):
        with dask_cluster(count) as cluster, _counted(cluster.port) as (port, traffic):
            address, busy = f"tcp://127.0.0.1:{port}", cluster.worker_cpu_seconds()
            runs[count] = in_turns(
                bench.repeats, run=lambda at=address: bench.run(db, *source, "--scheduler", at)
            )["run"]
            busy = (cluster.worker_cpu_seconds() - busy) / bench.repeats
    one, two = (run.json["seconds"]["passes"] for run in runs.values())
    detail = f"{one:.1f} s, then {phases_of(runs[2])}"
    yield Figure("passes with 1 worker ÷ with 2", one / two, "≥ 1.3", "1.7", detail)
    yield Figure("main process, CPU seconds per million rows", runs[2].cpu_seconds / millions)
    yield Figure("workers, CPU seconds per million rows", busy / millions)
    megabytes = sum(traffic) / bench.repeats / 1e6
    yield Figure("MB between main process and scheduler, per million rows", megabytes / millions)


@contextmanager
def _counted(target):
    """A loopback relay to a port, and the sizes of all that passed through it."""
    traffic = []

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(2**20):
                traffic.append(len(data))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def serve(listener):
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", target))
                for pair in (ends, ends[::-1]):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        yield listener.getsockname()[1], traffic
