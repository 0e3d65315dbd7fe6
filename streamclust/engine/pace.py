"""A command's clock: when to pause, and where the time went."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from streamclust.summary import Observer


class Paused(Exception):
    """The run has checkpointed, and ends here for now."""


class Pace:
    def __init__(self, observer: Observer, max_time: float | None) -> None:
        self.observer = observer
        self.seconds: dict[str, float] = defaultdict(float)
        self._deadline = None if max_time is None else time.monotonic() + max_time

    def should_pause(self, resumable: bool = True) -> bool:
        late = self._deadline is not None and time.monotonic() >= self._deadline
        return self.observer.stop.is_set() or (late and resumable)

    def report(self, label: str, done: int, total: int | None = None) -> None:
        """Progress in a step that has nothing to checkpoint."""
        self.observer.progress(label, done, total)
        if self.observer.stop.is_set():
            raise Paused

    @contextmanager
    def timed(self, phase: str | None) -> Iterator[None]:
        """Book the time to a phase, less what inner phases book."""
        began, booked = time.monotonic(), sum(self.seconds.values())
        try:
            yield
        finally:
            if phase:
                inner = sum(self.seconds.values()) - booked
                self.seconds[phase] += time.monotonic() - began - inner
