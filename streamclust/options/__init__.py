"""The options of a run. Each is declared once, here, for the command line and for Python.

A job remembers its options, so those in force are the remembered ones with the given ones laid
over them. This package loads no heavy library: `--help` depends on it.
"""

import datetime
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any, cast

from streamclust.options import parsing
from streamclust.options.base import Check, OptionGroup, Scope, option
from streamclust.util.budget import Budget
from streamclust.util.errors import UsageError, suggestion

# A new algorithm is one module and one line here.
ALGORITHMS = {
    "auto": "streamclust.algorithms.auto.auto:Auto",
    "clope": "streamclust.algorithms.clope.clope:Clope",
    "hclope": "streamclust.algorithms.clope.hclope:Hclope",
    "gacuc": "streamclust.algorithms.fixed_k.gacuc:Gacuc",
    "inbiac": "streamclust.algorithms.fixed_k.inbiac:Inbiac",
}
DIALECTS = ("postgres", "duckdb")
DEFAULT_FILE = "streamclust.duckdb"  # for trials, in the current folder
DEFAULT_REPORT = "report.html"
DEFAULT_LIMIT = 50
MAX_NAME_BYTES = 51  # Postgres cuts names at 63 bytes, and "_assignments" takes 12
KEPT_RUNS = 60  # in a job's history
MIN_MEMORY = 512 * 10**6
QUERY = "query"  # the name of such a source, and by default of its job
SOURCE_DSN_HELP = "The source's database, if it is not --dsn. Default: STREAMCLUST_SOURCE_DSN."
AS_OF_HELP = "For order lines: the last day that counts. Default: the latest in the source."

Given = dict[str, Any]  # the options that a user gave, in their stored form

_POSITIVE = (0.0, math.inf)
_address = partial(option, None, scope=Scope.ADDRESS)
_adjustable = partial(option, scope=Scope.ADJUSTABLE)
_one_run = partial(option, scope=Scope.ONE_RUN)
_names = partial(option, (), metavar="COLS", parse=parsing.names_in)
_column = partial(option, None, metavar="COL", parse=parsing.column_name)


@dataclass(frozen=True, kw_only=True)
class SourceOptions(OptionGroup):
    """Where the rows are."""

    table: str | None = _address("The table or view, with or without its schema.", "TABLE")
    query: str | None = option(
        None, "A SELECT, or @file.sql, in place of --table.", "SQL", parse=parsing.statement
    )
    file: str | PathLike[str] | None = _address(
        "A CSV, TSV, Parquet, JSON Lines or Excel file, or a folder or glob of them.",
        "PATH",
        parse=parsing.absolute_path,
    )
    where: str | None = option(
        None, "Only the rows that meet this condition.", "SQL", parse=parsing.statement
    )
    source_dsn: str | PathLike[str] | None = _adjustable(None, SOURCE_DSN_HELP, "DSN", parse=fspath)
    name: str | None = _address("The job's name. Default: the table's or the file's.", "JOB")
    output_schema: str | None = _address("The schema for results. Default: the source's.", "SCHEMA")
    baskets: bool = option(False, "The file has one basket on each line.")
    sheet: str | None = option(None, "The workbook's sheet, if several have data.", "NAME")
    delimiter: str | None = option(
        None, "The character between the file's fields. Default: detected.", "CHAR"
    )
    header: bool | None = option(
        None, "Whether the file's first row has the column names.", flags=("--header/--no-header",)
    )
    encoding: str | None = _adjustable(
        None, "The file's encoding. Default: detected.", "NAME", parse=parsing.codec
    )
    decimal: str | None = option(
        None, "The file's decimal mark, if it is ambiguous.", choices=(".", ",")
    )
    dates: str | None = option(
        None, "The order in the file's dates, if it is ambiguous.", choices=("dmy", "mdy")
    )

    @property
    def source(self) -> str:
        """The table's name, the file's path or QUERY; empty if none is given."""
        return str(self.table or self.file or (QUERY if self.query else ""))


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(OptionGroup):
    """How rows become sets of items."""

    key: Sequence[str] = _names(
        "The columns that identify a row or basket. Default: the primary key."
    )
    columns: Sequence[str] = _names("Cluster exactly these columns; with --items, as well.")
    exclude: Sequence[str] = _names("Leave these columns out.")
    items: Sequence[str] | None = option(
        None,
        "Cluster baskets of these columns: arrays, text to split, or one item in each row.",
        "COLS",
        parse=parsing.names_in,
    )
    separator: str | None = option(None, "The text between a basket's items, such as ';'.", "TEXT")
    min_support: float | None = option(
        None, "Ignore items in fewer baskets than this: a share or a count.", bounds=_POSITIVE
    )
    max_support: float | None = option(
        None, "Ignore items in more baskets than this: a share or a count.", bounds=_POSITIVE
    )
    missing: str = option(
        "skip", "Ignore NULL, or treat it as a value. Default: {}.", choices=("skip", "value")
    )
    missing_value: Any = option(
        (),
        "A code that stands for no answer, like -1 or 'Q*=99'. Repeatable.",
        "[COLS=]VALUE",
        parse=parsing.missing_values,
        repeatable=True,
    )
    bins: int | Iterable[str] | Mapping[str, Iterable[float]] = option(
        5,
        "How many ranges a number is cut into (default {}), or one column's edges, like "
        "age=18,30,50. Repeatable.",
        "N|COL=EDGES",
        bounds=(2, 1000),
        repeatable=True,
    )
    edges: Mapping[str, Sequence[float]] = option(
        cast(Any, ()), "", flags=("--bins",), parse=parsing.edges_by_column
    )
    categorical: Sequence[str] = _names("Treat these columns' values as categories, even numbers.")

    @property
    def bin_count(self) -> int:
        return cast(int, self.bins)  # `normalise` has moved any edges to `edges`


@dataclass(frozen=True, kw_only=True)
class OrderOptions(OptionGroup):
    """How order lines become customers, who are named by the key."""

    date: str | None = _column("The rows are orders or their lines, and this is their date.")
    amount: str | None = _column("With --date: what a line cost. A refund is negative.")
    order: str | None = _column("With --date: the order's number. Default: one order a day.")
    category: str | None = _column("With --date: also cluster on what they buy.")
    window: int | None = option(
        None, "With --date: count only the orders of so many days.", "DAYS", bounds=(1, 100_000)
    )
    as_of: str | datetime.date | None = _adjustable(
        None, AS_OF_HELP, "DATE", parse=parsing.day_or_latest
    )

    @property
    def fixed_day(self) -> datetime.date | None:
        is_fixed = self.as_of not in (None, parsing.LATEST)
        return datetime.date.fromisoformat(str(self.as_of)) if is_fixed else None


@dataclass(frozen=True, kw_only=True)
class MethodOptions(OptionGroup):
    """How the clusters are found."""

    algorithm: str = option("auto", "Default: {}, or clope if -r is given.", choices=ALGORITHMS)
    clusters: int | None = option(
        None,
        "The number of clusters (auto, gacuc, inbiac).",
        flags=("-k", "--clusters"),
        bounds=(1, 1_000_000),
    )
    min_size: float | None = option(
        None, "The smallest cluster, as rows or a share (auto). Default: 0.1%.", bounds=_POSITIVE
    )
    weight: Mapping[str, float] | Iterable[str] = option(
        cast(Any, ()),
        "How much a column matters, like income=2 (auto). Default: 1. Repeatable.",
        "COL=W",
        parse=parsing.weights_by_column,
        repeatable=True,
    )
    row_weight: str | None = _column("How many rows each row stands for (auto).")
    repulsion: float = option(
        2.6,
        "Higher gives more clusters (clope, hclope). Default: {}.",
        flags=("-r", "--repulsion"),
        bounds=(0.0, 30),
    )
    width: str = option(
        "distinct",
        "How a cluster's width is measured; effective tolerates noise (clope). Default: {}.",
        choices=("distinct", "effective"),
    )
    polish: bool = option(
        False, "Move rows and merge clusters in turn until neither helps (clope, hclope)."
    )
    seed: int = option(0, "The seed for all random choices. Default: {}.", bounds=(0, 2**32 - 1))
    max_clusters: int = option(
        1000, "The most clusters allowed. Default: {}.", bounds=(1, 1_000_000)
    )
    max_passes: int = option(20, "The most passes over the rows. Default: {}.", bounds=(1, 10_000))


@dataclass(frozen=True, kw_only=True)
class FrameOptions(MethodOptions, OrderOptions, ColumnOptions):
    """The keywords of `cluster`."""

    batch_size: int = _adjustable(
        65_536, "Rows in a batch. It never changes the result. Default: {}.", bounds=(1, 2**31 - 1)
    )
    memory: int | str = _adjustable(
        "1GB",
        "The memory budget for the whole process. Default: {}.",
        "SIZE",
        parse=parsing.byte_count,
    )

    threads: int | None = _adjustable(
        None,
        "The most cores to use. It never changes the result. Default: all.",
        "N",
        bounds=(1, 4096),
    )

    def batch_rows(self, columns: int) -> int:
        """The rows in a batch. Wide rows come in a power of two, to line up with the source's."""
        fitting = self.budget.cells // columns
        power_of_two = 1 << max(fitting.bit_length() - 1, 0)
        return min(self.batch_size, power_of_two)

    @property
    def budget(self) -> Budget:
        return Budget(max(int(self.memory), MIN_MEMORY))  # a job may remember less


@dataclass(frozen=True, kw_only=True)
class TuneOptions(FrameOptions, SourceOptions):
    """The options of `tune`."""


@dataclass(frozen=True, kw_only=True)
class Options(TuneOptions):
    """The options of `run`."""

    # A command gives a path, and a job remembers the file's checksum.
    model: str | PathLike[str] | None = option(
        None, "Go by this model file, from save or fit, and learn nothing.", "FILE", parse=fspath
    )
    write_column: str | None = _adjustable(
        None, "Also write the id into this new column of the source.", "COL"
    )
    adapt: bool = _adjustable(
        False,
        "Let the clusters' definitions follow the data from night to night (auto).",
        flags=("--adapt/--no-adapt",),
    )
    freeze: bool = _adjustable(
        False, "Never move a row that has not changed.", flags=("--freeze/--no-freeze",)
    )
    max_moved: float = _adjustable(
        0.2,
        "Refuse a run that gives a larger share of the existing rows another id. Default: {}.",
        "SHARE",
    )
    keep: int = _adjustable(
        3,
        "How many results are kept for rollback, with the current one. Default: {}.",
        "N",
        bounds=(1, KEPT_RUNS),
    )
    max_time: float | None = _one_run(None, "Save progress and pause after this long.", "SECONDS")
    full_refresh: bool = _one_run(
        False, "Fit from scratch. Clusters that are found again keep their ids."
    )
    forget: Sequence[str] = _one_run(
        (),
        "With --full-refresh: reset these remembered options.",
        "OPTIONS",
        parse=parsing.option_names,
    )
    force: bool = _one_run(False, "Publish a result that the guards would refuse.")
    dry_run: bool = _one_run(False, "Show how each column would be used, and write nothing.")
    workers: int | None = _one_run(
        None, "Share the work among this many local Dask workers.", bounds=(1, 1024)
    )
    scheduler: str | None = _one_run(None, "Share the work on a running Dask cluster.", "ADDRESS")

    def _rules(self) -> Iterator[Check]:
        yield self.max_time is not None and not self.max_time >= 0, "--max-time cannot be negative."
        yield not 0 <= self.max_moved <= 1, "--max-moved must be a share from 0 to 1, like 0.2."
        sources = [flag(name) for name in ("table", "query", "file") if getattr(self, name)]
        yield len(sources) > 1, f"Give {' or '.join(sources[:2])}, not both."
        yield self.file and self.source_dsn, "--source-dsn is for a --table or a --query."
        yield self.workers and self.scheduler, "Give --workers or --scheduler, not both."
        port = re.search(r":(\d+)/?$", self.scheduler or "")
        yield port and int(port[1]) > 65_535, "--scheduler has a port above 65535. Check it."
        yield (
            self.write_column and (self.file or self.query),
            f"--write-column needs a --table, not a {'--file' if self.file else '--query'}.",
        )
        yield (
            self.write_column and self.source_dsn,
            "--write-column cannot go with --source-dsn, which is only read. Leave it out.",
        )
        for name in self.forget:
            known = sorted(self.names(Scope.RESULT, Scope.ADJUSTABLE))
            yield name not in known, f"--forget knows no option {name!r}. {suggestion(name, known)}"
        for name, most in (("name", MAX_NAME_BYTES), ("write_column", 63), ("output_schema", 63)):
            yield (
                len((getattr(self, name) or "").encode()) > most,
                f"{flag(name)} may be at most {most} bytes long. Choose a shorter one.",
            )

    def conflicts(self) -> Iterator[Check]:
        """The rules that hold only once remembered options have been filled in."""
        yield (
            (self.clusters or 0) > self.max_clusters,
            f"-k {self.clusters} is above --max-clusters ({self.max_clusters}). "
            "Lower -k or raise --max-clusters.",
        )
        yield from self._order_conflicts()
        yield (
            self.row_weight and self.adapt,
            "--adapt cannot go with --row-weight. Leave it out, and refit with --full-refresh.",
        )
        if self.items or self.baskets:
            unused = {"exclude"} if self.columns else {"exclude", "categorical", "edges", "weight"}
            names = self.chosen(unused)
            yield names, f"{flags(names)} cannot go with baskets. Add attributes with --columns."
        else:
            names = self.chosen({"separator", "min_support", "max_support"})
            yield names, f"{flags(names)} is for baskets. Add --items COLUMN or --baskets."
        low = self.min_support or 0
        high = self.max_support or math.inf
        alike = (low < 1) == (high <= 1)  # both are shares, or both are counts
        yield low > high and alike, "--min-support is above --max-support. Swap them."
        for name in set(self.categorical) & set(self.edges):
            yield True, f"Column {name!r} has both --categorical and --bins. Choose one."
        names = self.chosen(SourceOptions.names(Scope.RESULT) - {"query", "where"})
        yield (
            names and not self.file,
            f"{flags(names)} is for --file. In a table, use --items COLUMN.",
        )

    def _order_conflicts(self) -> Iterator[Check]:
        if not self.date:
            names = self.chosen(OrderOptions.names())
            yield names, f"{flags(names)} is for order lines. Add --date and --amount."
            return
        yield not self.key, "--date needs a --key: the column that names the customer."
        yield not self.amount, "--date needs an --amount: the column with what a line cost."
        names = self.chosen({"items", "baskets"})
        yield (
            names,
            f"{flags(names)} cannot go with --date. For what customers buy, give --category.",
        )
        yield (
            self.row_weight,
            "--row-weight cannot go with --date. Add the lines up in a --query, and weight that.",
        )
        yield (
            self.write_column,
            "--write-column cannot go with --date. Join the assignments instead.",
        )

    def selects_like(self, other: "Options") -> bool:
        """Whether both ask the source for the same rows, or these for those of later days too."""
        goes_back = (self.fixed_day or datetime.date.max) < (other.fixed_day or datetime.date.max)
        names = ("where", "query", "date")
        return not goes_back and all(getattr(self, name) == getattr(other, name) for name in names)

    def remembered(self) -> dict[str, Any]:
        """What a job stores."""
        forgotten = self.names(Scope.ONE_RUN)
        return {name: value for name, value in asdict(self).items() if name not in forgotten}


flag = Options.flag
# The options of `run` that mean nothing to `fit`.
FOR_PUBLISHING = Options.names() - TuneOptions.names() - {"model", "forget"}


def flags(names: Iterable[str]) -> str:
    return ", ".join(sorted(map(flag, names)))


def normalise(written: Mapping[str, Any]) -> Given:
    """Check options as people write them, and bring them into their stored form.

    None means not given.
    """
    given = {name: value for name, value in written.items() if value is not None}
    for name in given.keys() - Options.names():
        raise UsageError(
            f"There is no option {name!r}. {suggestion(name, sorted(Options.names()))}"
        )
    if "bins" in given:
        given |= parsing.split_bins(given.pop("bins"))
    if "encoding" in given and given.keys() & {"table", "query"}:
        raise UsageError("--encoding is for --file. Leave it out.")
    for name in ("query", "where"):
        if isinstance(typed := given.get(name), str) and typed.startswith("@"):
            path = Path(typed[1:])
            given[name] = parsing.read_sql(flag(name), path)
            if name == "query":  # the file's name is the job's default name
                given = {"name": path.stem} | given
    options = Options(**given)
    if int(options.memory) < MIN_MEMORY:
        raise UsageError(
            "--memory must be at least 512MB, since the libraries alone can take 300. Raise it."
        )
    return {name: getattr(options, name) for name in given}
