"""A cluster's most typical rows, chosen from a bounded sample of it."""

from collections.abc import Iterator

import pyarrow as pa

from streamclust.databases.catalog import listed
from streamclust.report.published import Published
from streamclust.source.encoding import encode
from streamclust.source.plan import Plan
from streamclust.source.reading import Rows, read_transactions
from streamclust.source.table import TableSource

SAMPLE_ROWS = 500

Row = dict[str, str | list[str] | None]
Item = tuple[str, str | None]


def typical_rows(published: Published, cluster: int, profile: pa.Table, count: int) -> list[Row]:
    """The distinct rows most like the cluster's average row, in the clustered columns only.

    Likeness is Jaccard's, with Σ share over a row's items as the expected overlap.
    """
    shares = {(row["attribute"], row["value"]): row["share"] for row in profile.to_pylist()}
    usual_length = sum(shares.values())
    plan, query = _sample(published, cluster)
    source = TableSource.of_query(
        published.job.database, query, [read.column for read in plan.reads]
    )
    best: dict[str, tuple[float, Row]] = {}
    for rows in read_transactions(source, plan, SAMPLE_ROWS):
        for items, row in _transactions(rows, plan):
            if overlap := sum(shares.get(item, 0) for item in items):
                best[repr(row)] = overlap / (len(items) + usual_length - overlap), row
    return [row for _, row in sorted(best.values(), key=lambda pair: -round(pair[0], 9))[:count]]


def _sample(published: Published, cluster: int) -> tuple[Plan, str]:
    """The cluster's first rows, under the source's column names."""
    plan, identity = published.plan, published.plan.identity()
    first = (
        f"(SELECT * FROM {published.sql('assignments')} a WHERE cluster_id = {cluster} "
        f"ORDER BY {listed(identity[: plan.key_width], 'a')} LIMIT {SAMPLE_ROWS}) a"
    )
    pairs = list(zip(identity[-len(plan.copied) :], plan.copied, strict=True))
    if not plan.key:
        return plan, f"SELECT {', '.join(f'a.{a.sql} AS {s.sql}' for a, s in pairs)} FROM {first}"
    plan = plan.on(published.source, "Run the job again with --full-refresh.")
    columns = list(dict.fromkeys(read.column for read in plan.reads))
    same = " AND ".join(f"a.{a.sql} = s.{s.sql}" for a, s in pairs)
    return (
        plan,
        f"SELECT {listed(columns, 's')} FROM {first} JOIN {published.source.sql} s ON {same}",
    )


def _transactions(rows: Rows, plan: Plan) -> Iterator[tuple[list[Item], Row]]:
    """Each transaction's items, and its values as the source has them: numbers, not bins."""
    block = encode(rows, plan)
    names = [field.column.name for field in plan.fields]
    words = [(names[word["attribute"]], word["value"]) for word in block.words.to_pylist()]
    end = 0
    for start, length in zip(rows.starts.tolist(), block.lengths.tolist(), strict=True):
        items = [words[code] for code in block.codes[end : end + length]]
        end += length
        row: Row = {}
        for name, field, several in zip(names, plan.fields, plan.multivalued, strict=True):
            if several:
                row[name] = sorted(value for of, value in items if of == name and value is not None)
            else:
                value = rows.table.column(plan.reads.index(field.read))[start].as_py()
                whole = isinstance(value, float) and value.is_integer()
                row[name] = None if value is None else str(int(value) if whole else value)
        yield items, row
