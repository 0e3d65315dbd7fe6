"""How `--memory` is shared out. No share ever changes a result."""

from dataclasses import dataclass

# Python, numba, Arrow and the drivers, before any data.
_LIBRARIES = 290 * 10**6


@dataclass(frozen=True)
class Budget:
    total: int

    @property
    def _free(self) -> int:
        return self.total - _LIBRARIES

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
        """From here on the process gives back what it can do without."""
        return self.total - 180 * 10**6

    @property
    def cells(self) -> int:
        """Of the source, in one batch."""
        return min(self._free // 440, 1_600_000)

    @property
    def cache(self) -> int:
        """Blocks that the next pass then need not read. A small budget has nothing to spare."""
        return max(int((self.total - 600 * 10**6) * 0.35), 0)

    @property
    def batch(self) -> int:
        """The blocks that wait for a checkpoint."""
        return min(int(self._free * 0.025), 32 * 10**6)
