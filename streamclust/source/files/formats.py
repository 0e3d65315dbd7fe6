"""CSV, TSV, Parquet and basket files, as a stream of Arrow batches in file order.

Text stays text: `007`, `1.10` and `NA` arrive as written, and an empty field as NULL. Whatever is
left out or respelled is told to `note`. What could be read in two ways is refused.
"""

import gzip
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import IO, cast

import pyarrow as pa
import pyarrow.parquet as pq

from streamclust.options import Options
from streamclust.source.files.baskets import read_baskets
from streamclust.source.files.records import BLOCK_CHARACTERS, TextFile
from streamclust.source.files.tables import read_table
from streamclust.util.errors import DataError, UsageError

GZIP, PARQUET, ZIP = b"\x1f\x8b", b"PAR1", b"PK\x03\x04"
TYPED = {b"streamclust": b"typed"}


def read_file(options: Options, note: Callable[[str], None]) -> pa.RecordBatchReader:
    """Open a file. A fault past its first rows is raised when the reader gets there.

    A basket file has one column, `items`. A file with types of its own has TYPED as its metadata.
    """
    path, baskets = Path(options.source), options.baskets

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(path.open("rb"))
                if zipped := stream.peek(2).startswith(GZIP):
                    stream = cast(BufferedReader, stack.enter_context(gzip.open(stream)))
                if stream.peek(4).startswith(ZIP):
                    raise DataError(
                        f"{path.name} is a workbook or a ZIP archive. Save it as CSV, or unpack it."
                    )
                if stream.peek(4).startswith(PARQUET):
                    yield from _read_parquet(_unpack(stream, stack) if zipped else stream, baskets)
                    return
                text = TextFile(stream, path.name, options.encoding, note)
                if baskets:
                    yield from read_baskets(text, options.separator or options.delimiter)
                else:
                    yield from read_table(text, options)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
            raise UsageError(f"Cannot open {path}: {error.strerror}. Check --file.") from error
        except (EOFError, OSError, zlib.error, pa.ArrowException) as error:
            raise DataError(
                f"{path.name} is cut off or damaged ({error}). Export or copy it again."
            ) from error

    rest = batches()
    first = next(rest, None)
    if first is None:
        raise DataError(f"{path.name} has no rows. Check the export that made it.")
    return pa.RecordBatchReader.from_batches(first.schema, chain([first], rest))


def _unpack(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Parquet is read from its end, which a gzip stream cannot do."""
    unpacked = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, unpacked)
    return unpacked


def _read_parquet(stream: IO[bytes], baskets: bool) -> Iterator[pa.RecordBatch]:
    file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**16)
    types = file.schema_arrow.types
    if baskets and not (len(types) == 1 and isinstance(types[0], pa.ListType | pa.LargeListType)):
        raise UsageError(
            "A Parquet file has columns, not lines. Use --items COLUMN in place of --baskets."
        )
    loadable = pa.schema(map(_loadable, file.schema_arrow), TYPED)
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        rows = 2 * BLOCK_CHARACTERS * group.num_rows // max(group.total_byte_size, 1)
        # Dictionaries make the stored size an underestimate, hence the cap on cells.
        rows = max(1, min(rows, 2**18 // len(types)))
        for batch in file.iter_batches(rows, row_groups=[number], use_threads=False):
            batch = batch.cast(loadable)
            yield batch.rename_columns(["items"]) if baskets else batch


def _loadable(field: pa.Field) -> pa.Field:
    """Types that no database has, in one that loses nothing."""
    if pa.types.is_float16(field.type):
        return field.with_type(pa.float32())
    return field.with_type(pa.string()) if pa.types.is_decimal256(field.type) else field
