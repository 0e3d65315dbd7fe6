"""A real Dask scheduler and worker processes on loopback."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager

import psutil

from tests.servers import free_port

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    def __init__(self, log):
        self.port, self.log, self.workers = free_port(), log, []
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.scheduler = self._start("scheduler", "--port", str(self.port))

    def add_workers(self, count, *options):
        from distributed import Client

        options = (self.address, "--nthreads", "1", "--no-nanny", *options)
        self.workers += [self._start("worker", *options) for _ in range(count)]
        with Client(self.address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(sum(w.poll() is None for w in self.workers), timeout=60)

    def worker_cpu_seconds(self):
        return sum(sum(psutil.Process(worker.pid).cpu_times()[:2]) for worker in self.workers)

    def logged(self):
        self.log.seek(0)
        return self.log.read()

    def _start(self, role, *options):
        command = [sys.executable, "-m", "dask", role, *options, *LOOPBACK]
        return subprocess.Popen(command, stdout=self.log, stderr=self.log)


@contextmanager
def dask_cluster(workers, *options):
    with tempfile.TemporaryFile("a+") as log:
        cluster = Cluster(log)
        try:
            cluster.add_workers(workers, *options)
            yield cluster
        finally:
            for process in (*cluster.workers, cluster.scheduler):
                process.kill()
                process.wait()
