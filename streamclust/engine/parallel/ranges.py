"""The snapshot, with workers reading one range of keys each."""

import secrets
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

from streamclust.databases.catalog import Key, Table, between, listed
from streamclust.engine.parallel.crew import Crew
from streamclust.engine.parallel.ticket import Login, Ticket
from streamclust.engine.snapshot import (
    count_block,
    outline_of,
    parts_of,
    restore_tally,
    take_snapshot,
)
from streamclust.engine.work import Work
from streamclust.source.blocks import read_blocks
from streamclust.source.plan import Plan
from streamclust.source.reading import SHARD
from streamclust.source.vocabulary import VocabularyBuilder
from streamclust.store import blobs
from streamclust.store.blobs import Part


def snapshot_in_ranges(crew: Crew, login: Login, work: Work) -> VocabularyBuilder:
    plan, progress = work.plan, work.progress
    with work.lease.job.database.transaction() as session:
        indexed = session.is_indexed(work.table, plan.key)
    if not indexed:  # every range would read the whole table
        remark = "The key has no index, so the main process read the source alone."
        progress.remarks += [remark] * (remark not in progress.remarks)
        return take_snapshot(work)

    tally, ticket = restore_tally(work), Ticket.of(work, login)
    first = progress.blocks[-1][0] // SHARD + 1 if progress.blocks else 0
    table = replace(work.table, columns=())  # the plan has those that count
    calls = (
        (ticket, table, plan, shard, bounds) for shard, bounds in enumerate(_ranges(work), first)
    )
    total = None if plan.baskets else table.estimated_rows
    with closing(crew.map(snapshot_range, calls, work.pace)) as results:
        for outlines in results:
            for number, outline in outlines:
                words = work.read(Part.WORDS, block=number)["words"]
                count_block(work, tally, number, outline, words)
            # Pausing after an empty range would be no progress.
            work.advance("snapshot", progress.rows, total, resumable=bool(outlines))
    return tally


def snapshot_range(
    ticket: Ticket, table: Table, plan: Plan, shard: int, bounds: tuple[Key | None, Key | None]
) -> list[tuple[int, dict[str, Any]]]:
    """On a worker: store a range as the blocks of one shard.

    Each execution numbers its blocks from a random place in the shard. So one that Dask gave up
    on cannot overwrite the blocks that count with a later view of the source.
    """
    outlines = []
    with ticket.redeemed() as lease:
        first = shard * SHARD + secrets.randbelow(SHARD // 2)
        # Read to the end first, so that the task needs only one connection.
        blocks = list(read_blocks(lease.job.database, table, plan, SHARD, *bounds))
        with lease.job.reading() as session:
            session.mark(lease.token)
            for number, block in enumerate(blocks, first):
                parts = {
                    blobs.address(ticket.run, p, number): c for p, c in parts_of(block).items()
                }
                session.put_blobs({at: blobs.pack(at, content) for at, content in parts.items()})
                outlines.append((number, outline_of(block, len(plan.key))))
            lease.witness(session)
    return outlines


def _ranges(work: Work) -> Iterator[tuple[Key | None, Key | None]]:
    """Bounds that lie a fixed number of rows apart. Rows that share a key fall into one range."""
    key, after = work.plan.key, work.progress.last_key
    as_text = ", ".join(f"b.{column.sql}::text" for column in key)
    while True:
        with work.lease.job.database.transaction() as session:
            found = session.rows(
                f"SELECT {as_text} FROM (SELECT {listed(key, 's')} FROM {work.table.sql} s "
                f"WHERE {between(key, 's', after, None)} ORDER BY {listed(key, 's')} "
                f"OFFSET {SHARD - 1} LIMIT 1) b"
            )
        yield after, found[0] if found else None
        if not found:
            return
        after = found[0]
