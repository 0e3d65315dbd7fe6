"""Customers in a temporary file, for commands that may store no table."""

import tempfile
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from streamclust.databases.catalog import Column, Form, Kind, Read, Table
from streamclust.source.base import Extent, KeyRange
from streamclust.source.orders.customers import Customers
from streamclust.source.sampling import draws_of


class _Draw(NamedTuple):
    lowest: int
    rate: float


class _Spool:
    """Every column in the forms in which plans read it. It is filled on first use."""

    def __init__(self, customers: Customers) -> None:
        assert customers.recipe
        self._customers = customers
        self.key = customers.table.select(customers.recipe.key, "--key")
        self._reads = [read for column in customers.table.columns for read in _forms(column)]

    def has(self, reads: Sequence[Read]) -> bool:
        return set(reads) <= set(self._reads)

    def read(
        self, reads: Sequence[Read], limit: int | None = None, draw: _Draw | None = None
    ) -> Generator[pa.Table, None, None]:
        places = list(map(self._reads.index, reads))
        for path in self._pieces:
            with pa.OSFile(str(path)) as file:
                rows = pa.ipc.open_stream(file).read_all()
            if draw:
                keys = rows[self._reads.index(Read.exact(self.key[0]))].to_numpy()
                rows = rows.filter(draws_of(keys, draw.lowest) < draw.rate)
            if rows := rows.select(places)[:limit]:
                yield rows
            if limit is not None and not (limit := limit - len(rows)):
                return

    @cached_property
    def _pieces(self) -> list[Path]:
        temporary = tempfile.TemporaryDirectory(prefix="streamclust-")
        folder = Path(self._customers.database.resources.enter_context(temporary))
        paths: list[Path] = []
        with closing(self._customers.read(self._reads, self.key)) as batches:
            for number, rows in enumerate(filter(len, batches)):
                paths.append(folder / str(number))
                with pa.ipc.new_stream(str(paths[-1]), rows.schema) as writer:
                    writer.write_table(rows)
        return paths


@dataclass(frozen=True, kw_only=True)
class SpooledCustomers(Customers):
    """The lines are added up once, however often the customers are read.

    The rows stay as their own database has spelled and ordered them, so they match a run's.
    """

    spool: _Spool
    spooled: Table  # the rows that it stands in for; those of any other table are queried
    draw: _Draw | None = None  # if they are a sample

    @classmethod
    def of(cls, customers: Customers) -> Self:
        own = {each.name: getattr(customers, each.name) for each in fields(customers)}
        return cls(**own, spool=_Spool(customers), spooled=customers.table)

    def extent(self, key: Column, weight: Column | None = None) -> Extent:
        if weight:
            return super().extent(key, weight)
        pieces = [(len(rows), pc.min(rows[0]).as_py()) for rows in self.read([Read.exact(key)])]
        count = sum(rows for rows, _ in pieces)
        return Extent(count, count, min((lowest for _, lowest in pieces), default=0))

    def sample(self, key: Column, lowest: int, rate: float, weight: Column | None = None) -> Self:
        sample = super().sample(key, lowest, rate, weight)
        if weight or self.draw or self.table is not self.spooled:
            return sample
        return replace(sample, spooled=sample.table, draw=_Draw(lowest, rate))

    def read(
        self,
        reads: Sequence[Read],
        key: Sequence[Column] = (),
        bounds: KeyRange = (None, None),
        *,
        limit: int | None = None,
        **keywords: Any,
    ) -> Generator[pa.Table, None, None]:
        spool = self.spool
        is_whole = self.table is self.spooled and self.keys is None and not any(bounds)
        if is_whole and list(key) in ([], spool.key) and spool.has(reads):
            return spool.read(reads, limit, self.draw)
        return super().read(reads, key, bounds, limit=limit, **keywords)


def _forms(column: Column) -> list[Read]:
    if column.array:
        return [Read(column, Form.LIST)]
    if column.kind in (Kind.INTEGER, Kind.NUMBER, Kind.TIME):
        return [Read.exact(column), Read(column, Form.NUMBER)]
    return [Read.exact(column), Read(column, Form.TEXT, brief=True)]
