"""Measuring a command as a whole process."""

import json
import resource
import subprocess
import sys
import time
from typing import NamedTuple


class CommandError(Exception):
    """With the end of what the command has said."""


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # peak resident memory
    output: str | None  # None if it was stopped at the time limit

    @property
    def json(self):
        return json.loads(self.output.splitlines()[-1])


def measure(*command, limit=None):
    """Through a small launcher, since a child's peak memory starts from that of its parent."""
    launcher = [sys.executable, "-I", "-S", __file__, json.dumps([list(map(str, command)), limit])]
    done = subprocess.run(launcher, capture_output=True, text=True)
    if done.returncode:
        raise CommandError(" ".join(done.stderr.split())[-300:])
    return Measured(*json.loads(done.stdout))


def timed(function, *arguments, **keywords):
    """A call within this process, of which only the time is known."""
    began = time.perf_counter()
    function(*arguments, **keywords)
    return Measured(time.perf_counter() - began, 0, 0, "")


def in_turns(repeats, **tasks):
    """Each task's run of median time. They take turns, so that drift hits all alike."""
    runs = {name: [] for name in tasks}
    for _ in range(repeats):
        for name, task in tasks.items():
            runs[name].append(task())
    return {
        name: sorted(own, key=lambda run: run.seconds)[repeats // 2] for name, own in runs.items()
    }


def _launch(command, limit):
    began, output = time.perf_counter(), None
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=limit)
        if done.returncode:
            sys.exit(done.stderr)
        output = done.stdout
    except subprocess.TimeoutExpired:
        pass
    seconds, used = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps([seconds, used.ru_utime + used.ru_stime, peak / 1e6, output]))


if __name__ == "__main__":
    _launch(*json.loads(sys.argv[1]))
