"""What a run reports at its end. The job keeps it with the run."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self, TypedDict

_BY_ID = ("sizes", "cluster_stability")  # JSON has only text for keys


class PassFigures(TypedDict):
    moved: int
    clusters: int
    score: float


class RowWeights(TypedDict):
    column: str
    total: float  # of the rows that have a cluster
    unit: float  # the weight that counts as one row in the fit
    effective_rows: float


@dataclass
class Summary:
    """The outcome of a run. `to_json` gives the object that `--json` prints."""

    status: str  # complete or paused; in the history also refused, failed or busy
    run: int | None = None  # its number, which rises with each run
    replaced: int | None = None  # the run whose result it replaced, and can be rolled back to
    base_run: int | None = None  # the run whose stored rows the next night can build on
    name: str | None = None
    schema: str | None = None
    source: str | None = None
    source_version: str | None = None  # of Parquet files: a digest of their names, sizes and times
    algorithm: str | None = None
    rows: int = 0  # transactions, with or without items
    items: int = 0  # in all baskets and lists together; or the order lines that count
    as_of: str | None = None  # of customers made from order lines: ISO 8601
    lines_left_out: int = 0  # for lack of a customer or a date
    clusters: int = 0
    passes: int = 0
    converged: bool = False
    resumed: bool = False
    refit: bool = False  # fitted from nothing, not from the last result
    model: str | None = None  # the checksum of the model file that the job runs by
    promoted: bool = False  # that file, or a label in it, is new to the job
    score_name: str | None = None
    score: float | None = None
    read: int = 0  # transactions that were read from the source, beyond their keys and marks
    new: int = 0
    changed: int = 0
    deleted: int = 0
    moved: int = 0  # rows that were there before and have another id now
    written: int = 0  # assignments inserted or updated
    unassigned: int = 0
    fit: float | None = None  # the mean share of its cluster that an item of a row is found in
    drift: float | None = None  # the relative change in fit since `fitted_at`
    sizes: dict[int, int] = field(default_factory=dict)  # by cluster id, largest first
    row_weights: RowWeights | None = None
    history: list[PassFigures] = field(default_factory=list)
    fitted_at: str | None = None  # when the model was fitted from nothing: ISO 8601, in UTC
    refit_advised: str | None = None  # why the model no longer suits the rows, if it does not
    # How far to trust the clusters, as `auto` found then. They are withdrawn if a refit is advised.
    structure: str | None = None  # natural, reproducible, weak or none
    stability: float | None = None  # how well refits on resamples agree, from 0 to 1
    cluster_stability: dict[int, float] = field(default_factory=dict)  # by cluster id
    weights: dict[str, float] = field(default_factory=dict)  # by column
    choice: dict[str, Any] | None = None  # what `auto` chose
    skipped: dict[str, str] = field(default_factory=dict)  # column: reason
    new_columns: list[str] = field(default_factory=list)
    guards: list[dict[str, Any]] = field(default_factory=list)  # that refused, or were forced
    remarks: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)  # by phase, for this command alone
    tables: list[str] = field(default_factory=list)
    plan: list[dict[str, Any]] | None = None  # a dry run's treatment of each column
    error: str | None = None

    @property
    def assigned(self) -> int:
        return self.rows - self.unassigned

    @property
    def is_idle(self) -> bool:
        """Whether its result is just that of the run before."""
        has_rows_changed = self.new or self.changed or self.deleted or self.moved
        return not (self.refit or self.promoted or has_rows_changed)

    def to_json(self) -> dict[str, Any]:
        """The score also stands under its own name, such as `profit`."""
        plain = asdict(self)
        plain |= {name: {str(id): each for id, each in plain[name].items()} for name in _BY_ID}
        return plain | ({self.score_name: self.score} if self.score_name else {})

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        own = {name: stored[name] for name in stored.keys() & cls.__dataclass_fields__}
        own |= {name: {int(id): each for id, each in own.get(name, {}).items()} for name in _BY_ID}
        return cls(**own)


def day_of(fitted_at: str) -> str:
    return fitted_at.partition("T")[0]


def weights_text(weights: RowWeights) -> str:
    return (
        f"Shares, profiles and outcomes are weighted by {weights['column']}; sizes count rows. "
        f"The effective size is {weights['effective_rows']:,.0f} rows."
    )


def advice_text(refit_advised: str, model: str | None) -> str:
    """`model` is the checksum of the job's model file, if it runs by one."""
    cure = (
        "Write a new model file with fit --name." if model else "Run the job with --full-refresh."
    )
    return f"A refit is advised. {refit_advised} {cure}"
