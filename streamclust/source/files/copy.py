"""The rows of text files, copied into Parquet, which is quick both to write and to read.

A run keeps the copy among its blobs, so that it can resume and be described without the files.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from glob import escape
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from streamclust.databases.base import Database, Home
from streamclust.databases.catalog import Column, Table, literal
from streamclust.options import Options
from streamclust.source.files import numbered_names, temporary_folder
from streamclust.source.files.folders import Files
from streamclust.source.plan import ROW_NUMBER, Plan
from streamclust.source.table import TableSource, query_table
from streamclust.store import blobs
from streamclust.store.blobs import Lifetime, Part
from streamclust.store.jobs import Job, Run
from streamclust.store.reader import reader
from streamclust.util.errors import LimitError
from streamclust.util.streams import gathered
from streamclust.util.threads import ahead

_MAX_NOTES = 20
_PIECE_BYTES = 12 * 10**6  # unpacked. Each piece is a file, so no footer grows with the rows.


@dataclass(frozen=True)
class CopiedFiles(TableSource):
    numbered: bool = True
    untyped: bool = True
    path: str = ""

    def __str__(self) -> str:
        return super().__str__().replace(str(self.table), self.path)

    def fingerprint(self, key: Any) -> None:
        """The copy never changes."""

    def marked(self, key: Sequence[Column], columns: Sequence[Column]) -> Self:
        """A server's marks would tell only that the copy is new."""
        return self if self.database.shared else super().marked(key, columns)


@dataclass
class Copy:
    """Its pieces are numbered from 1, and last while the database is open."""

    folder: Path
    path: str  # of the text files
    pieces: int = 0
    rows: int = 0
    units: dict[str, str] = field(default_factory=dict)  # that were stripped from numbers

    @classmethod
    def of_files(
        cls,
        database: Database,
        options: Options,
        last: Plan | None,
        note: Callable[[str], None],
        progress: Callable[[int], None],
    ) -> Self:
        """They are read again if later rows show that earlier ones were misread."""
        from streamclust.source.files.spellings import Spellings  # slow to load, seldom needed
        from streamclust.source.files.tables import read_files

        files = Files.find(options.source)
        folder = temporary_folder(database)
        spellings = Spellings(options, last)
        notes = list[str]()
        while not spellings.settled:
            notes.clear()
            for piece in folder.iterdir():
                piece.unlink()
            copy = cls(folder, options.source)
            batches = read_files(files, options, spellings, notes.append)
            with closing(ahead(batches, depth=4)) as coming:
                for rows in gathered(coming, _PIECE_BYTES):
                    copy._append(rows, numbered_names(rows.column_names, options))
                    progress(copy.rows)
        for sentence in list(dict.fromkeys(notes))[:_MAX_NOTES]:
            note(sentence)
        return replace(copy, units=spellings.units())

    @classmethod
    def of_run(cls, job: Job, run: Run) -> Self | None:
        """None if the run has stored none."""
        read = reader(job.reading, run.id)
        if not read.fetch([blobs.address(run.id, Part.FILE)]):
            return None
        copy = cls(temporary_folder(job.database), run.options.source, **read(Part.FILE))
        for number, blob in enumerate(read.each(range(1, copy.pieces + 1), Part.FILE), 1):
            copy._write(number, blob["bytes"])
        return copy

    def store(self, session: Home, run: Run) -> None:
        session.drop_bucket(Lifetime.COPY.bucket(run.id))
        size = {"pieces": self.pieces, "rows": self.rows}
        session.put_blobs(blobs.packed(run.id, Part.FILE, 0, size))
        for number, piece in enumerate(self._paths(), 1):
            content = {"bytes": np.fromfile(piece, np.uint8)}
            session.put_blobs(blobs.packed(run.id, Part.FILE, number, content))

    def source(self, database: Database) -> CopiedFiles:
        """As this DuckDB reads it."""
        pattern = literal(f"{escape(str(self.folder))}/*.parquet")
        query = f"FROM read_parquet({pattern}, hive_partitioning = false)"
        table = query_table(database, query, "--file")
        return self._as_source(database, replace(table, name=self.path, estimated_rows=self.rows))

    def in_table(self, session: Home, job: Job, run: Run) -> CopiedFiles:
        """Loaded into the job's database, and read from there."""
        import pyarrow.parquet as pq  # slow to load

        sql = session.qualified(job.schema, run.file_table)
        session.run(f"DROP TABLE IF EXISTS {sql}")
        session.create(sql, pq.read_schema(self._path(1)))
        if session.publication(job.schema):  # a subscriber would lack the new table, and stall
            session.unlog(sql)
        session.load(sql, (pq.ParquetFile(piece).read() for piece in self._paths()))
        session.add_key(sql, [ROW_NUMBER.name])
        table = session.describe(job.schema, run.file_table)
        assert table
        return self._as_source(job.database, table)

    def _as_source(self, database: Database, table: Table) -> CopiedFiles:
        number, *others = table.columns
        own = (replace(column, written_unit=self.units.get(column.name)) for column in others)
        table = replace(table, columns=(replace(number, nullable=False), *own))
        return CopiedFiles(database, table, path=self.path)

    def _append(self, rows: pa.Table, names: list[str]) -> None:
        import pyarrow.parquet as pq  # slow to load

        numbers = np.arange(self.rows + 1, self.rows + len(rows) + 1)
        packed = pa.BufferOutputStream()
        pq.write_table(
            pa.table([numbers, *rows.columns], names),
            packed,
            use_dictionary=names[1:],
            write_statistics=[ROW_NUMBER.name],
            column_encoding={ROW_NUMBER.name: "DELTA_BINARY_PACKED"},
            dictionary_pagesize_limit=2**16,
        )
        self.pieces += 1
        self.rows += len(rows)
        self._write(self.pieces, packed.getvalue())

    def _write(self, number: int, content: Any) -> None:
        try:
            self._path(number).write_bytes(content)
        except OSError as error:
            raise LimitError(
                f"Copying the rows of {self.path} failed: {error.strerror}. Free some space in "
                f"{self.folder.parent}, or name another folder in TMPDIR."
            ) from None

    def _paths(self) -> Iterator[Path]:
        return map(self._path, range(1, self.pieces + 1))

    def _path(self, number: int) -> Path:
        return self.folder / f"{number:09}.parquet"
