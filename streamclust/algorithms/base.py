"""What the engine asks of an algorithm.

    state = algorithm.start(cursor)                # or resume(…) on later nights
    while not done:
        moved = sum(algorithm.sweep(state, batch) for batch in cursor)
        done, relabel = algorithm.review(state, moved, last)

An algorithm object holds only its parameters and the stats. All that changes is in `State`,
which can be stored between any two batches. No result depends on where batches end.
"""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.core.batches import MemoryCursor, relabelled
from streamclust.algorithms.core.cursor import Batch, Cursor, DataStats, Labels
from streamclust.algorithms.core.features import Features
from streamclust.algorithms.core.scores import GRAINS, ScoreTable
from streamclust.algorithms.core.warm_start import WarmStart, recount
from streamclust.options import ALGORITHMS, FrameOptions, MethodOptions
from streamclust.options.base import option

Arrays = dict[str, NDArray[Any]]
Notes = TypeVar("Notes")  # a dataclass of plain values, which each algorithm declares

# The options that only some algorithms read.
OWN_PARAMETERS = frozenset(
    {"repulsion", "clusters", "polish", "width", "min_size", "weight", "row_weight", "adapt"}
)


class Step(Protocol):
    """One step of a long `start`, which gives what `compute` gives. A run may pause after it.

    It then calls `start` again, and finished steps give their stored arrays at once. One that a
    later step `replaces` gives none.
    """

    def __call__(self, name: str, compute: Callable[[], Arrays], replaces: str = "") -> Arrays: ...


def unpaused(name: str, compute: Callable[[], Arrays], replaces: str = "") -> Arrays:
    """The step of a run that never pauses."""
    return compute()


@dataclass(frozen=True, kw_only=True)
class Parameters(MethodOptions):
    """The options that algorithms read."""

    freeze: bool = option(
        False, "Clusters with an id hold pinned rows: never merge or dissolve one."
    )
    memory: int = option(256 * 2**20, "Bytes for the features. Needing more is an error.")

    @classmethod
    def of(cls, options: FrameOptions, freeze: bool = False) -> Self:
        shared = {name: getattr(options, name) for name in MethodOptions.names()}
        return cls(**shared, memory=options.budget.features, freeze=freeze)


@dataclass
class State(Generic[Notes]):
    """A clustering in progress. The features always equal a recount of the labels."""

    features: Features
    notes: Notes  # kept with the published model
    arrays: Arrays = field(default_factory=dict)  # anything larger that the algorithm needs
    # Labels given before the first pass, such as seeds. The features already count them.
    preset_positions: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    preset_labels: Labels = field(default_factory=lambda: np.empty(0, np.int32))
    # What this pass has counted so far. Parallel sweeps add theirs up; a review clears it.
    tally: dict[str, int] = field(default_factory=dict)

    def apply_presets(self, batch: Batch) -> None:
        """Give a batch of the first pass its preset labels. Positions are ascending."""
        bounds = (batch.start, batch.start + len(batch.labels))
        inside = slice(*np.searchsorted(self.preset_positions, bounds))
        batch.labels[self.preset_positions[inside] - batch.start] = self.preset_labels[inside]


class Verdict(NamedTuple):
    """The end of a pass."""

    done: bool
    # The new slot of each old slot, if clusters were merged, dissolved or renumbered.
    # The features have changed already; the caller owes the same change to the labels.
    relabel: Labels | None = None


class GainFormula(NamedTuple):
    """`rank` as arithmetic. The highest gain wins, and of equal ones the first."""

    table: NDArray[np.float64]  # by item and slot
    # By slot: a formula of the `{count}` of a row's known items, and the table's `{sum}` for them.
    gains: list[str]

    @classmethod
    def of(cls, scores: ScoreTable, items: int) -> Self:
        """Of a `rounded` table. Its own holds whole numbers."""
        real = np.isfinite(scores.bias)
        table = np.zeros((items, real.sum()))
        table[: len(scores.weights)] = scores.weights[:, real] * GRAINS
        return cls(table, [f"{{sum}} + {bias * GRAINS:.0f}" for bias in scores.bias[real]])


@dataclass(frozen=True)
class Findings:
    """What a fit has found out beside the clusters."""

    structure: str | None  # natural, reproducible, weak or none
    stability: float | None  # how well refits on resamples agree, from 0 to 1
    cluster_stability: dict[int, float]  # by cluster id
    weights: dict[str, float]  # by column
    choice: dict[str, Any]  # the details, as JSON for the summary


class Algorithm(ABC, Generic[Notes]):
    """One way to cluster over a cursor."""

    score_name: ClassVar[str]  # the score's key in the summary; higher is better
    uses: ClassVar[frozenset[str]]  # which of OWN_PARAMETERS it reads
    needs: ClassVar[frozenset[str]] = frozenset()  # those of them that have no default
    notes_type: ClassVar[type]
    holds_still: ClassVar[bool] = False  # so later nights only score, by its `table`
    measures_numbers: ClassVar[bool] = False  # so it gets them in finer steps than their ranges

    def __init__(self, parameters: Parameters, stats: DataStats) -> None:
        self.parameters = parameters
        self.stats = stats
        self.step: Step = unpaused  # a run replaces this

    @abstractmethod
    def start(self, cursor: Cursor) -> State[Notes]:
        """Begin from nothing. Some row has items. May read the cursor, but writes no label."""

    @abstractmethod
    def resume(self, cursor: Cursor, warm: WarmStart, notes: Notes) -> State[Notes]:
        """Begin from the last published clusters, and the notes published with them."""

    @abstractmethod
    def sweep(self, state: State[Notes], batch: Batch) -> int:
        """Place each transaction, updating labels and features. Return how many labels changed."""

    @abstractmethod
    def review(self, state: State[Notes], moved: int, last: bool) -> Verdict:
        """End a pass. When done, and after the `last` pass allowed, no row may be left out."""

    @abstractmethod
    def score(self, state: State[Notes]) -> float:
        """The clustering's score."""

    @abstractmethod
    def rank(self, state: State[Notes], batch: Batch) -> tuple[Labels, Labels]:
        """Each outside transaction's best and second-best cluster. Changes nothing."""

    @abstractmethod
    def rule(self, state: State[Notes]) -> GainFormula:
        """How `rank` chooses the best cluster, in a form that SQL can follow."""

    def table(self, state: State[Notes]) -> ScoreTable | None:
        """The scores by which `rank` goes, if it goes by a table. They are published."""
        return None

    def is_exact(self, state: State[Notes]) -> bool:
        """Whether, after the last review, each row has the label that `rank` gives it."""
        return False

    def findings(self, state: State[Notes], ids: NDArray[np.int64]) -> Findings | None:
        """Of a fit from nothing. `ids` has each slot's."""
        return None

    def recount(self, cursor: Cursor, ids: NDArray[np.int64]) -> WarmStart:
        """What `resume` starts from. `ids` has the published id of each slot."""
        seed = self.parameters.seed
        memory = self.parameters.memory
        k = self.parameters.clusters
        return recount(cursor, ids, seed=seed, least_rows=k or 0, memory=memory)

    def reconcile(self, state: State[Notes], new_slots: Labels) -> Labels | None:
        """Merge clusters that parallel sweeps created unaware of each other, as in `Verdict`.

        Afterwards at most `max_clusters` are left. Only sweeps that create clusters need it.
        """
        return None

    def remarks(self, state: State[Notes]) -> list[str]:
        """Sentences for the summary: a cap that was reached, a choice that was made."""
        return []


def algorithm_class(name: str) -> type[Algorithm[Any]]:
    found: type[Algorithm[Any]] = pkgutil.resolve_name(ALGORITHMS[name])
    return found


class Ending(NamedTuple):
    state: State[Any]
    passes: int
    converged: bool


def run_in_memory(
    algorithm: Algorithm[Any], cursor: MemoryCursor, state: State[Any] | None = None
) -> Ending:
    """Sweep until done, from `state` or else from the start. The labels stay in the cursor."""
    state = algorithm.start(cursor) if state is None else state
    state.apply_presets(cursor.rows)
    passes = 0
    done = False
    while not done and passes < algorithm.parameters.max_passes:
        passes += 1
        moved = sum(algorithm.sweep(state, batch) for batch in cursor)
        done, relabel = algorithm.review(state, moved, passes == algorithm.parameters.max_passes)
        if relabel is not None:
            cursor.rows.labels[:] = relabelled(cursor.rows.labels, relabel)
    return Ending(state, passes, done)
