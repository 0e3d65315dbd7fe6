"""A snapshot in a temporary file, for commands that write nothing to the database."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

from streamclust.engine.monitor import Monitor
from streamclust.engine.progress import Reading
from streamclust.engine.snapshot import Snapshot, SnapshotBuilder, check_baskets
from streamclust.options import Options
from streamclust.source.base import Source
from streamclust.source.plan import Plan
from streamclust.store import blobs
from streamclust.store.blobs import Part
from streamclust.store.reader import BlobReader


@contextmanager
def spooled(source: Source, plan: Plan, options: Options, monitor: Monitor) -> Iterator[Snapshot]:
    source.check_key(plan.key)
    with tempfile.TemporaryFile() as file:
        builder = SnapshotBuilder(source, plan, options, Reading(), _FileWriter(file, monitor))
        builder.read_rest()
        check_baskets(plan, builder.reading.longest)
        yield builder.finish()[0]


class _FileWriter:
    """Keeps a snapshot's items in a file, and drops the rest."""

    def __init__(self, file: IO[bytes], monitor: Monitor) -> None:
        self._file = file
        self._monitor = monitor
        self._spans: dict[int, tuple[int, int]] = {}  # each blob's start and size, by address
        self.read = BlobReader(self._fetch, run=0)

    def write(self, part: Part, number: int = 0, /, **content: Any) -> None:
        self.put(self.pack(number, {part: content}))

    def pack(self, number: int, parts: Mapping[Part, dict[str, Any]]) -> dict[int, pa.Buffer]:
        kept = parts.keys() & {Part.ITEMS, Part.ROW_WEIGHTS}
        return blobs.packed_parts(0, number, {part: parts[part] for part in kept})

    def put(self, packed: dict[int, pa.Buffer]) -> None:
        for address, blob in packed.items():
            start = self._file.tell()
            size = self._file.write(blob)
            self._spans[address] = (start, size)

    def advance(self, label: str, done: int, total: int | None, resumable: bool = True) -> None:
        self._monitor.report("read", done, total)

    def save(self, label: str, done: int, total: int | None) -> None:
        self._file.flush()

    def _fetch(self, addresses: Iterable[int]) -> dict[int, pa.Buffer]:
        found = {}
        for address in addresses:
            start, size = self._spans[address]
            self._file.seek(start)
            found[address] = pa.py_buffer(self._file.read(size))
        return found
