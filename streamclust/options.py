"""The options of a run: one frozen, validated object for the command line and for Python.

A job remembers its options, so the options in force are the remembered ones with the given
ones laid over them. This module loads no heavy library: `--help` depends on it.
"""

import codecs
import csv
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Number
from typing import Any, Self

from streamclust.errors import UsageError, suggestion

# A new algorithm is one module and one line here.
ALGORITHMS = {
    "auto": "streamclust.tuning.auto:Auto",
    "clope": "streamclust.algorithms.clope:Clope",
    "hclope": "streamclust.algorithms.hclope:Hclope",
    "gacuc": "streamclust.algorithms.gacuc:Gacuc",
    "inbiac": "streamclust.algorithms.inbiac:Inbiac",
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


def normalise(given: Mapping[str, Any]) -> dict[str, Any]:
    """Bring options as people write them into the form of `Options`. None means not given."""
    result = {name: _native(value) for name, value in given.items() if value is not None}
    known = [option.name for option in fields(Options)]
    for name in result.keys() - known:
        raise UsageError(f"There is no option {name!r}. {suggestion(name, known)}")
    for name in result.keys() & {"key", "columns", "exclude", "categorical", "forget"}:
        result[name] = names_in(result[name])
    if "items" in result:
        result["items"] = str(result["items"])
    if "forget" in result:
        result["forget"] = tuple(_forgettable(name, known) for name in result["forget"])
    if "file" in result:
        result["file"] = os.path.abspath(result["file"])  # noqa: PTH100 (keeps a symlink's name)
    if "encoding" in result:
        result["encoding"] = _codec(result["encoding"])
    if isinstance(result.get("memory"), str):
        result["memory"] = _bytes(result["memory"])
    if not isinstance(result.get("bins", 0), int):
        result.update(_bins(result.pop("bins")))
    if "edges" in result:
        result["edges"] = {
            str(name): _edges(name, edges) for name, edges in result["edges"].items()
        }
    Options(**result)
    return result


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


def names_in(value: str | Iterable[str]) -> tuple[str, ...]:
    """Split a comma-separated list. A name that holds a comma goes in double quotes."""
    if not isinstance(value, str):  # a frame's columns may be numbered
        return tuple(map(str, value if isinstance(value, Iterable) else [value]))
    try:
        return tuple(filter(None, next(csv.reader([value]), [])))
    except csv.Error:  # a bare line break, which a column's name may hold
        return tuple(value.split(","))


def _native(value: Any) -> Any:
    """NumPy's numbers as Python's own."""
    return value.item() if isinstance(value, Number) and hasattr(value, "item") else value


def _forgettable(typed: str, known: list[str]) -> str:
    name = typed.strip(" -").replace("-", "_")
    name = {"k": "clusters", "r": "repulsion", "no_header": "header"}.get(name, name)
    choices = [option for option in known if option not in FOR_ONE_RUN | ADDRESS]
    if name not in choices:
        raise UsageError(f"--forget knows no option {typed!r}. {suggestion(name, choices)}")
    return name


def _codec(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise UsageError(f"--encoding {name!r} is unknown. Try utf-8, cp1252 or utf-16.") from None


def _bytes(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt])(i?)b?", text.strip().lower())
    if not match:
        raise UsageError(f"--memory {text!r} is not a size. Write it like 512MB or 2GB.")
    number, prefix, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** ("kmgt".index(prefix) + 1))


def _bins(value: str | Iterable[str] | Mapping[str, Iterable[float]]) -> dict[str, Any]:
    """`8` is a count; `age=18,30,50` gives a column's edges."""
    if isinstance(value, Mapping):
        return {"edges": value}
    result: dict[str, Any] = {}
    for text in [value] if isinstance(value, str | float) else value:
        column, _, numbers = str(text).rpartition("=")
        if column:
            result.setdefault("edges", {})[column] = numbers.split(",")
        elif numbers.isdecimal() and "bins" not in result:
            result["bins"] = int(numbers)
        else:
            raise UsageError(f"--bins {text!r} is neither the one count nor like age=18,30,50.")
    return result


def _edges(column: str, values: Iterable[Any]) -> tuple[float, ...]:
    try:
        edges = tuple(map(float, values))
    except (TypeError, ValueError):
        edges = ()
    if not edges or list(edges) != sorted(set(edges)) or not all(map(math.isfinite, edges)):
        raise UsageError(f"--bins for {column!r} must be rising numbers, like {column}=18,30,50.")
    return edges
