"""How `--memory` is shared out. No share ever changes a result."""

from dataclasses import dataclass

# Python, Arrow and the drivers before any data, with room for compiling.
_LIBRARY_BYTES = 290 * 10**6


@dataclass(frozen=True)
class Budget:
    total: int

    @property
    def _free(self) -> int:
        return self.total - _LIBRARY_BYTES

    @property
    def database(self) -> int:
        """An embedded database's own limit, which it overshoots by more than half."""
        return max(int(self._free * 0.29), 80 * 10**6)

    @property
    def features(self) -> int:
        return int(self._free * 0.45)

    @property
    def vocabulary(self) -> int:
        return int(self._free * 0.3)

    @property
    def tight(self) -> int:
        """Above this size, the process drops its caches and stops reading ahead."""
        return self.total - 180 * 10**6

    @property
    def cells(self) -> int:
        """How many of the source's values one batch may hold."""
        return min(self._free // 440, 1_600_000)

    @property
    def cache(self) -> int:
        """For blocks kept in memory between passes. A small budget has none to spare."""
        return max(int((self.total - 600 * 10**6) * 0.35), 0)

    @property
    def allows_head_start(self) -> bool:
        """Whether there is room to search for the clusters while the rows are read."""
        return self.total >= 900 * 10**6

    @property
    def batch(self) -> int:
        """The blocks that wait for a checkpoint."""
        return min(int(self._free * 0.025), 32 * 10**6)
