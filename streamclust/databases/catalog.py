"""Tables and columns as both databases describe them, and the SQL text that names them.

SQL on users' tables is sent without parameters, so `%` and `:` in a name mean nothing.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from streamclust.options.parsing import fits
from streamclust.util.errors import UsageError, suggestion
from streamclust.util.hashes import Hashes

Key = Sequence[int | str]  # one row's key, as `Read.exact` delivers it

BRIEF_LENGTH = 256  # a `brief` read leaves text of up to this length as it is

# Types whose text both databases read alike: a pattern for either's name, and Postgres's name.
_COMMON_TYPES = {
    r"boolean": "boolean",
    r"uuid": "uuid",
    r"real|float": "real",
    r"double.*": "double precision",
    r"(numeric|decimal).*|u?hugeint|ubigint|bignum": "numeric",
    r"date": "date",
    r"timestamp.* with time zone|timestamptz.*": "timestamp with time zone",
    r"timestamp.*": "timestamp without time zone",
    r"time.* with time zone": "time with time zone",
    r"time.*": "time without time zone",
    r"interval.*": "interval",
}


class Kind(StrEnum):
    TEXT = "text"  # also enums, and any other type that reads well as text
    BOOLEAN = "boolean"
    INTEGER = "integer"
    NUMBER = "number"
    UUID = "uuid"
    TIME = "time"
    BINARY = "binary"
    NESTED = "nested"  # JSON, XML, structs and maps


class Form(StrEnum):
    """How a column arrives in Arrow."""

    TEXT = "string"
    INTEGER = "int64"
    NUMBER = "float64"  # a date or time is in days, since 1970 or since midnight
    LIST = "list"  # of strings


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # in the database's own words
    kind: Kind  # of the elements, for an array
    array: bool = False
    nullable: bool = True
    comment: str | None = None
    collation: str | None = None  # quoted; None for the type's own
    base_type: str | None = None  # of a domain
    unchecked: bool = False  # its domain has a constraint that existing values may break
    copy_type: str | None = None  # its type in the job's database, if the source is elsewhere
    written_unit: str | None = None  # such as `kg`, which a text file had with its numbers
    levels: tuple[str, ...] = field(default=(), compare=False)  # of an enum, in its order
    position: int | None = None  # from 1, if it is one number of an array, like `features[2]`
    origin_type: str | None = None  # of a staged key: its database, and its type there

    @property
    def sql(self) -> str:
        return quote(self.stored_name) + (f"[{self.position}]" if self.position else "")

    @property
    def stored_name(self) -> str:
        """That of the table's column which holds it."""
        return self.name.rpartition("[")[0] if self.position else self.name

    def at(self, position: int) -> "Column":
        """One number of this array."""
        copy_type = self.copy_type and self.copy_type.partition("[")[0]
        name = f"{self.name}[{position}]"
        return Column(name, self.element_type, self.kind, copy_type=copy_type, position=position)

    @property
    def full_type(self) -> str:
        return self.type + (f" COLLATE {self.collation}" if self.collation else "")

    @property
    def element_type(self) -> str:
        """The type without its domain and, for an array, that of the elements."""
        return re.sub(r"(\[\d*\])+$", "", self.base_type or self.type)

    @property
    def common_type(self) -> str:
        """Postgres's name for `element_type`, or `text` if the databases do not share it."""
        own = self.element_type.lower()
        shared = (name for pattern, name in _COMMON_TYPES.items() if re.fullmatch(pattern, own))
        return next(shared, "text")

    @property
    def is_zoned(self) -> bool:
        """Whether it holds timestamps with a time zone."""
        return bool(re.fullmatch(r"(?i)timestamp.* with time zone", self.element_type))

    @property
    def safe_type(self) -> str:
        """A type that all its values can be cast to."""
        return self.base_type if self.unchecked and self.base_type else self.type

    @property
    def definition(self) -> str:
        return f"{quote(self.name)} {replace(self, type=self.safe_type).full_type}"

    @property
    def copied(self) -> "Column":
        """The column as it stands in the job's database."""
        if self.copy_type:
            return Column(self.name, self.copy_type, self.kind, self.array)
        return replace(self, position=None) if self.position else self

    def has_type_of(self, planned: "Column") -> bool:
        """A plan in format 1 left out the schema of a type that was on the search path."""
        spelled = (self.type, self.collation or "")
        wanted = (planned.type, planned.collation or "")
        return all(
            a.lower() == b.lower() or a.endswith(f".{b}")
            for a, b in zip(spelled, wanted, strict=True)
        )


class Read(NamedTuple):
    """One column of a stream."""

    column: Column
    form: Form
    brief: bool = False  # long text is shortened to its two ends and a digest
    packed: bool = False  # a VARIANT arrives as text from which `insert` restores its type

    @classmethod
    def exact(cls, column: Column) -> "Read":
        """The form from which the database gets the very same value back."""
        is_integer = column.kind is Kind.INTEGER and not column.array
        return cls(column, Form.INTEGER if is_integer else Form.TEXT)

    @classmethod
    def copy(cls, column: Column) -> "Read":
        """Like `exact`, for a value that is only written to the job's database."""
        if column.copy_type and column.array:  # the two databases spell arrays differently
            return cls(column, Form.LIST)
        if column.copy_type:
            return cls.exact(column)
        return cls.exact(column)._replace(packed=column.type == "VARIANT")


@dataclass(frozen=True)
class Table:
    schema: str
    name: str
    sql: str  # the full, quoted name; or a subquery, which counts as a view
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...]
    is_view: bool
    comment: str | None
    estimated_rows: int | None
    id: int | None = None  # where the database has one that survives a rename
    unread: tuple[str, ...] = ()  # the columns that a staged copy lacks, as nothing needed them

    @classmethod
    def of_query(cls, query: str, columns: Sequence[Column]) -> "Table":
        return cls(
            schema="",
            name="",
            sql=f"({query}\n)",  # on a new line, since the query may end in a comment
            columns=tuple(columns),
            primary_key=(),
            is_view=True,
            comment=None,
            estimated_rows=None,
        )

    def __str__(self) -> str:
        return ".".join(filter(None, (self.schema, self.name))) or "the query"

    def find(self, name: str) -> Column | None:
        """The column of that name; letter case and padding matter only to tell two apart."""
        exact = [column for column in self.columns if column.name == name]
        folded = name.strip().casefold()
        found = exact or [column for column in self.columns if column.name.casefold() == folded]
        if not found and (subscript := re.fullmatch(r"(?s)(.+)\[([1-9]\d{0,5})\]", name)):
            whole = self.find(subscript[1])
            if whole and whole.array and whole.kind in (Kind.INTEGER, Kind.NUMBER):
                return whole.at(int(subscript[2]))
        return found[0] if len(found) == 1 else None

    def column(self, name: str, option: str) -> Column:
        if column := self.find(name):
            return column
        known = (column.name for column in self.columns)
        raise UsageError(f"{option}: there is no column {name!r}. {suggestion(name, known)}")

    def holding(self, columns: Iterable[Column]) -> list[Column]:
        """These columns, with an array in place of its positions."""
        wholes = (self.column(c.stored_name, "") if c.position else c for c in columns)
        return list(dict.fromkeys(wholes))

    def select(self, names: Sequence[str], option: str) -> list[Column]:
        """The named columns. A name with commas arrives split, so try the joined name first."""
        if names and (whole := self.find(",".join(names))):
            return [whole]
        found = (column for name in names for column in self._matching(name, option))
        return list(dict.fromkeys(found))

    def _matching(self, pattern: str, option: str) -> list[Column]:
        """A column of that very name wins over those that fit the pattern."""
        if column := self.find(pattern):
            return [column]
        fitting = [column for column in self.columns if fits(pattern, column.name)]
        is_pattern = "*" in pattern or "?" in pattern
        return fitting if fitting and is_pattern else [self.column(pattern, option)]


@dataclass(frozen=True)
class Scan:
    """One forward read of a table."""

    table: Table
    reads: Sequence[Read]
    order: Sequence[Column] = ()  # without one, rows come as they are stored
    after: Key | None = None
    until: Key | None = None  # inclusive
    limit: int | None = None
    batch_rows: int = 65_536  # a hint
    coded: Sequence[Read] = ()  # text that may arrive as Arrow dictionaries
    paged: bool = True  # whether it may take several transactions
    among: Any = None  # an Arrow table of the only keys that are wanted
    hashed_numbers: int = 0  # how many columns of numbers a read of marks may have to look at


class Marking(NamedTuple):
    """How a database tells which rows have changed: a row with the same *mark* has not."""

    sql: str  # for the mark, an integer, in terms of the table's unqualified columns
    type: str
    stamp: str  # marks can be compared only while this stays the same
    lookups: float  # up to so many queries by key cost less than reading all rows
    complete: Callable[[Hashes], Hashes] | None = None  # applied to what `sql` gives


@dataclass(frozen=True)
class Access:
    """What a command needs of its role."""

    source: Table | None = None
    read: Sequence[Column] = ()  # a role may be allowed only some of the source's columns
    copied: Sequence[Column] = ()  # whose types the result tables use
    alter: bool = False
    schema: str | None = None  # to write in
    tables: Sequence[str] = ()  # to write there, if they exist


@dataclass(frozen=True)
class ColumnFill:
    """Set `column` of `table s` to `a.cluster_id`, from the row of `ids a` that `joins` it."""

    table: str
    column: str
    ids: str
    joins: str
    within: str  # which rows of `s`

    @property
    def differs(self) -> str:
        return f"{self.joins} AND {self.within} AND s.{self.column} IS DISTINCT FROM a.cluster_id"


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def unquote(text: str) -> str:
    """The name that `quote` made this of. Any other text stands for itself."""
    name = text[1:-1].replace('""', '"')
    return name if quote(name) == text else text


def literal(value: int | str) -> str:
    # DuckDB's text can hold a NUL, but its literals cannot.
    return "'" + str(value).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def abridged(text: str) -> str:
    """SQL for a `brief` read. Equal texts stay equal, and JSON still looks like JSON."""
    ends = f"left({text}, 100) || ':' || md5({text}) || right({text}, 100)"
    return f"CASE WHEN length({text}) > {BRIEF_LENGTH} THEN {ends} ELSE {text} END"


def numbers_among(columns: Iterable[Column]) -> int:
    """How many may hold fractions."""
    return sum(column.kind is Kind.NUMBER for column in columns)


def listed(columns: Iterable[Column], alias: str) -> str:
    return ", ".join(f"{alias}.{column.sql}" for column in columns)


def typed(key: Key, columns: Sequence[Column]) -> str:
    """A key as SQL values."""
    pairs = zip(key, columns, strict=True)
    return ", ".join(f"CAST({literal(value)} AS {column.safe_type})" for value, column in pairs)


def between(columns: Sequence[Column], alias: str, after: Key | None, until: Key | None) -> str:
    """The condition `after < key <= until`. Keys are compared only by the database."""
    bounds = [(">", after), ("<=", until)]
    conditions = [
        f"({listed(columns, alias)}) {operator} ({typed(key, columns)})"
        for operator, key in bounds
        if key is not None
    ]
    return " AND ".join(conditions) or "true"


def among(columns: Sequence[Column], alias: str, keys: str) -> str:
    """The condition that the key is a row of `keys`, which may have it as text."""
    names = [f"k{at}" for at in range(len(columns))]
    casts = (f"CAST(k{at} AS {column.safe_type})" for at, column in enumerate(columns))
    wanted = f"SELECT {', '.join(casts)} FROM {keys} wanted ({', '.join(names)})"
    return f"({listed(columns, alias)}) IN ({wanted})"
