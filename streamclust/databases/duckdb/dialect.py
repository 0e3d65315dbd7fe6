"""A scoring query for DuckDB. Its steps are nested, and work on lists without unnesting them."""

from collections.abc import Callable, Mapping, Sequence

from streamclust.databases.catalog import Column
from streamclust.databases.dialect import Codes, Dialect, Step, named, number_literal, text_literal
from streamclust.databases.duckdb.scanning import in_utc
from streamclust.databases.duckdb.session import dimensions


class DuckDBDialect(Dialect):
    spaces = r"[\t-\r\x1c-\x1f\x85\pZ]"

    def in_utc(self, moment: str) -> str:
        return in_utc(moment)

    def word_code(self, text: str, words: Sequence[str], first: int) -> str:
        """An enum is a hash table. No literal can hold a NUL, so a noncharacter stands for it."""
        if any("\0" in word for word in words):
            text = f"replace({text}, chr(0), chr(65535))"
        listed = ", ".join(text_literal(word.replace("\0", "\uffff")) for word in words)
        return f"enum_code(TRY_CAST({text} AS ENUM({listed})))::integer + {first}"

    def range_code(self, number: str, edges: Sequence[float], codes: Codes) -> str:
        if not edges:
            return f"{codes[0] or 'NULL'}"
        half = len(edges) // 2
        below = self.range_code(number, edges[:half], codes[: half + 1])
        above = self.range_code(number, edges[half + 1 :], codes[half + 1 :])
        return f"if({number} < {number_literal(edges[half])}, {below}, {above})"

    def mapped(self, elements: str, column: Column | None, code: Callable[[str], str]) -> str:
        for _ in range(dimensions(column.type) - 1 if column else 0):
            elements = f"flatten({elements})"
        return f"list_transform({elements}, lambda e: {code('e')})"

    def sums(self, rows: str, arrays: Mapping[str, str], repeats: bool) -> str:
        items = "list_distinct(codes)" if repeats else "list_filter(codes, lambda c: c IS NOT NULL)"
        sums = {name: f"list_sum(list_select({values}, items))" for name, values in arrays.items()}
        rows = self.extended(rows, {"items": items})
        return self.extended(rows, {"known": "len(items)::double"} | sums)

    def extended(self, rows: str, step: Step) -> str:
        return f"(SELECT *,\n  {named(step)}\nFROM {rows}) s"
