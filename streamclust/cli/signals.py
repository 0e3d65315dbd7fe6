"""Ctrl-C and SIGTERM ask a run to checkpoint and pause.

If it cannot do so at once, say inside a long sort, the process simply ends: a run survives being
killed, so that is always safe.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

GRACE_SECONDS = 4.0


@dataclass
class Interruption:
    exit_code: int | None = None


@contextmanager
def pausing_on_signals(
    stop: threading.Event, report_pause: Callable[[], None]
) -> Iterator[Interruption]:
    interruption = Interruption()

    def give_up() -> None:
        if sys.stderr and sys.stderr.isatty():
            print("\x1b[?25h", file=sys.stderr, flush=True)  # the progress bar hid the cursor
        report_pause()
        os._exit(interruption.exit_code or 1)

    timer = threading.Timer(GRACE_SECONDS, give_up)

    def handle(number: int, _: object) -> None:
        if interruption.exit_code is None:
            interruption.exit_code = 128 + number
            stop.set()
            timer.start()

    earlier = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield interruption
    finally:
        timer.cancel()
        for number, handler in earlier.items():
            signal.signal(number, handler)
