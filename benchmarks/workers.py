"""One Dask worker against two, and what the main process and the scheduler have to carry."""

import socket
import threading
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from statistics import median

from benchmarks import tables
from benchmarks.bench import CLOPE, Figure, phases_of
from benchmarks.processes import in_turns
from tests.dask_cluster import dask_cluster
from tests.support import planted


def workers(bench):
    """CLOPE with a thousand clusters, on a scheduler and workers that are already running."""
    db = bench.databases["Postgres"]
    millions = bench.rows(bench.size(4)) / 1e6
    source = ("--table", bench.table(db, tables.noisy, bench.size(4)), *CLOPE, "--max-passes", 3)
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
    yield from _publication(bench.run(db, *source), runs, millions)
    yield Figure("main process, CPU seconds per million rows", runs[2].cpu_seconds / millions)
    yield Figure("workers, CPU seconds per million rows", busy / millions)
    megabytes = sum(traffic) / bench.repeats / 1e6
    yield Figure("MB between main process and scheduler, per million rows", megabytes / millions)


def _publication(alone, runs, millions):
    """The workers load the ids. The rest is mostly the key and the checksum."""
    yield Figure(
        "publication in one process, s per million", alone.json["seconds"]["publish"] / millions
    )
    for count, run in runs.items():
        seconds = run.json["seconds"]
        title = f"loading the ids with {count} of the workers, s per million"
        yield Figure(title, seconds.get("load ids", 0) / millions)
        yield Figure("the rest of that publication", seconds["publish"] / millions)


def profits(bench):
    """CLOPE's local optimum depends on the order of its moves, and Dask's rounds change that."""
    db = bench.databases["Postgres"]
    ratios = []
    with dask_cluster(2) as cluster:
        for groups, columns, noise in ((4, 6, 0.2), (6, 12, 0.05), (12, 20, 0.1)):
            mixed, truth = planted(200_000, groups, columns, noise)
            grouped = mixed.take(truth.argsort(kind="stable")).set_column(0, "id", mixed["id"])
            for rows, repulsion in product((mixed, grouped), (1.2, 1.5, 2, 2.6)):
                db.sql("DROP TABLE IF EXISTS planted")
                db.load("planted", rows)
                run = partial(
                    db.run,
                    table="planted",
                    repulsion=repulsion,
                    max_clusters=200,
                    full_refresh=True,
                )
                ratios.append(run(scheduler=cluster.address).score / run().score)
    short = sum(ratio < 0.99 for ratio in ratios)
    detail = (
        f"{short} of {len(ratios)} below 0.99; median {median(ratios):.2f}, most {max(ratios):.1f}"
    )
    yield Figure(
        "lowest `clope` profit on Dask ÷ in one process", min(ratios), "≥ 0.99", "", detail
    )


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
