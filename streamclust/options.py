"""The options of a run: one frozen, validated object for the command line and for Python.

A job remembers its options, so the options in force are the remembered ones with the given
ones laid over them. This module loads no heavy library: `--help` depends on it.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from streamclust.util.errors import UsageError, suggestion

# A new algorithm is one module and one line here.
ALGORITHMS = {
    "auto": "streamclust.algorithms.auto.auto:Auto",
    "clope": "streamclust.algorithms.clope.clope:Clope",
    "hclope": "streamclust.algorithms.clope.hclope:Hclope",
    "gacuc": "streamclust.algorithms.fixed_k.gacuc:Gacuc",
    "inbiac": "streamclust.algorithms.fixed_k.inbiac:Inbiac",
}
CHOICES = {
    "algorithm": tuple(ALGORITHMS),
    "missing": ("skip", "value"),
    "width": ("distinct", "effective"),
}
DEFAULT_FILE = "streamclust.duckdb"  # for trials, in the current folder
MAX_NAME_BYTES = 51  # Postgres cuts names at 63 bytes, and "_assignments" takes 12
MIN_MEMORY = 256 * 10**6
_RANGES = {
    "clusters": (1, 1_000_000),
    "max_clusters": (1, 1_000_000),
    "max_passes": (1, 10_000),
    "bins": (2, 1000),
    "seed": (0, 2**32 - 1),
    "batch_size": (1, 2**31 - 1),
    "workers": (1, 1024),
}

PARAMETERS = frozenset({"repulsion", "clusters", "polish", "width", "min_size"})
FILE_ONLY = frozenset({"baskets", "delimiter", "header", "encoding", "decimal"})
FOR_ONE_RUN = frozenset(
    {"force", "full_refresh", "dry_run", "max_time", "forget", "workers", "scheduler"}
)
# These may change from night to night without a refit.
ADJUSTABLE = frozenset({"batch_size", "memory", "write_column", "freeze"})
ADDRESS = frozenset({"table", "file", "name", "output_schema"})


@dataclass(frozen=True)
class Options:
    """Each field is the option of `streamclust run` with the same name."""

    table: str | None = None
    file: str | None = None
    name: str | None = None
    output_schema: str | None = None

    baskets: bool = False
    delimiter: str | None = None
    header: bool | None = None  # unless it is given, a first row that looks like data is refused
    encoding: str = "utf-8"
    decimal: str | None = None

    key: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    items: str | None = None
    separator: str | None = None
    missing: str = "skip"
    bins: int = 5
    edges: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    categorical: tuple[str, ...] = ()
    min_support: float | None = None
    max_support: float | None = None

    algorithm: str = "auto"
    repulsion: float = 2.6
    clusters: int | None = None
    polish: bool = False
    width: str = "distinct"
    min_size: float | None = None
    seed: int = 0
    max_clusters: int = 1000
    max_passes: int = 20

    write_column: str | None = None
    freeze: bool = False
    batch_size: int = 65_536
    memory: int = 10**9

    max_time: float | None = None
    full_refresh: bool = False
    forget: tuple[str, ...] = ()
    dry_run: bool = False
    force: bool = False
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise UsageError(f"{flag(name)} cannot be {value!r}. {suggestion(value, choices)}")
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and low <= value <= high):
                raise UsageError(f"{flag(name)} must be a whole number from {low} to {high:,}.")
        for name in ("repulsion", "min_size", "min_support", "max_support"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
                raise UsageError(f"{flag(name)} must be a number above 0, not {value!r}.")
        for name in ("table", "file", "name", "items", "separator", "write_column"):
            if getattr(self, name) == "":
                raise UsageError(f"{flag(name)} is empty. Give it a value or leave it out.")
        for broken, message in self._rules():
            if broken:
                raise UsageError(message)

    def _rules(self) -> Iterable[tuple[object, str]]:
        yield self.repulsion > 30, "-r/--repulsion must be at most 30; 1.5 to 4 is usual."
        yield self.max_time is not None and not self.max_time >= 0, "--max-time cannot be negative."
        yield self.decimal not in (None, ".", ","), "--decimal must be a point or a comma."
        yield self.memory < MIN_MEMORY, "--memory must be at least 256MB."
        yield self.table and self.file, "Give --table or --file, not both."
        yield self.workers and self.scheduler, "Give --workers or --scheduler, not both."
        port = re.search(r":(\d+)/?$", self.scheduler or "")
        yield port and int(port[1]) > 65_535, "--scheduler has a port above 65535. Check it."
        yield self.file and self.write_column, "--write-column needs a --table, not a --file."
        yield self.forget and not self.full_refresh, "--forget needs --full-refresh."
        yield (
            len((self.name or "").encode()) > MAX_NAME_BYTES,
            f"--name may be at most {MAX_NAME_BYTES} bytes long. Choose a shorter one.",
        )
        yield (
            max(len((name or "").encode()) for name in (self.write_column, self.output_schema))
            > 63,
            "--write-column and --output-schema may be at most 63 bytes long.",
        )

    def check_together(self) -> None:
        """The rules that hold only once remembered options have been filled in."""
        baskets = self.items or self.baskets
        if self.clusters and self.clusters > self.max_clusters:
            raise UsageError(
                f"-k {self.clusters} is above --max-clusters ({self.max_clusters}). "
                "Lower the one or raise the other."
            )
        if baskets and (names := self.chosen({"columns", "exclude", "categorical", "edges"})):
            raise UsageError(f"{flags(names)} cannot go with baskets, which have one item column.")
        low, high = self.min_support or 0, self.max_support or math.inf
        if low > high and (low < 1) == (high <= 1):  # both are shares, or both are counts
            raise UsageError("--min-support is above --max-support. Swap them.")
        if both := set(self.categorical) & set(self.edges):
            raise UsageError(f"Column {min(both)!r} has both --categorical and --bins. Choose one.")
        if not baskets and (names := self.chosen({"separator", "min_support", "max_support"})):
            raise UsageError(f"{flags(names)} is for baskets. Add --items COLUMN or --baskets.")
        if not self.file and (names := self.chosen(FILE_ONLY)):
            raise UsageError(f"{flags(names)} is for --file. In a table, use --items COLUMN.")

    def chosen(self, names: Iterable[str]) -> set[str]:
        """Which of these options are not at their default."""
        default = Options()
        return {name for name in names if getattr(self, name) != getattr(default, name)}

    def without(self, names: Iterable[str]) -> Self:
        """A copy with these options back at their defaults."""
        default = Options()
        return replace(self, **{name: getattr(default, name) for name in names})

    def remembered(self) -> dict[str, Any]:
        """What a job stores. `normalise` reads it back."""
        return {name: value for name, value in asdict(self).items() if name not in FOR_ONE_RUN}


def flag(name: str) -> str:
    """How an option is typed."""
    special = {
        "clusters": "-k/--clusters",
        "repulsion": "-r/--repulsion",
        "edges": "--bins",
        "header": "--header/--no-header",
    }
    return special.get(name, "--" + name.replace("_", "-"))


def flags(names: Iterable[str]) -> str:
    return ", ".join(sorted(map(flag, names)))
