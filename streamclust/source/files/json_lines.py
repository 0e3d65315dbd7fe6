"""JSON Lines, turned into one temporary Parquet file each, so that the values keep their types."""

import glob
import re
from pathlib import Path

from streamclust.databases import scratch_database
from streamclust.databases.base import Home
from streamclust.databases.catalog import literal
from streamclust.source.files.folders import opened
from streamclust.source.files.text import TextFile
from streamclust.util.errors import DataError, StreamclustError

_COMMENT = re.compile(r"(?m)^(//|#).*")
# All lines decide on the types, and any keys become columns.
_SETTINGS = "sample_size = -1, map_inference_threshold = -1, field_appearance_threshold = 0"


def as_parquet(path: Path, folder: Path, encoding: str | None) -> Path:
    plain = folder / "lines.json"
    with opened(path) as stream, plain.open("w", encoding="utf-8") as text:
        file = TextFile(stream, path.name, encoding, lambda _: None)
        file.block = _COMMENT.sub("", file.block)
        layout = "array" if file.block.lstrip().startswith("[") else "newline_delimited"
        text.writelines(file.blocks(1))
    rows = f"read_json({literal(str(plain))}, format = '{layout}', records = true, {_SETTINGS})"
    parquet = folder / "lines.parquet"
    with scratch_database() as database:
        try:
            with database.transaction() as session:
                # Each statement on `rows` would read all lines once more, to find their types.
                session.run(f"COPY (FROM {rows}) TO {literal(str(parquet))}")
                parquet = _with_mixtures_as_text(session, parquet)
        except StreamclustError as error:
            cause = re.sub(r'^.*?Error: | in file ".*?"', "", str(error).partition("\n")[0])
            raise DataError(
                f"{path.name} cannot be read as JSON Lines: {cause.rstrip('. ')}. "
                "Each line must hold one whole object."
            ) from error
    plain.unlink()
    return parquet


def _with_mixtures_as_text(session: Home, parquet: Path) -> Path:
    """A key that holds both numbers and words, or only null, is text."""
    rows = f"read_parquet({literal(glob.escape(str(parquet)))}, hive_partitioning = false)"
    mixed = [c.sql for c in session.query_columns(f"FROM {rows}") if c.type == "JSON"]
    if not mixed:
        return parquet
    texts = ", ".join(f"{name} ->> '$' AS {name}" for name in mixed)
    plain = parquet.with_stem("plain")
    session.run(f"COPY (SELECT * REPLACE ({texts}) FROM {rows}) TO {literal(str(plain))}")
    parquet.unlink()
    return plain
