"""One run's outcome, whole: it can be stored, loaded and published again."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.algorithms.base import Arrays
from streamclust.engine.result import retired
from streamclust.engine.result.labels import Label, Term
from streamclust.engine.result.retired import Profiles
from streamclust.engine.setup.settings import parameters_of
from streamclust.engine.summary import Summary
from streamclust.options import Options
from streamclust.scoring.scorer import Scorer
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import Vocabulary
from streamclust.store import blobs
from streamclust.store.blobs import Part
from streamclust.store.blocks import Blocks
from streamclust.store.jobs import Job, Run
from streamclust.store.layers import Storage
from streamclust.store.reader import reader
from streamclust.store.result_tables import CLUSTER_ID
from streamclust.util.errors import DamagedStateError


@dataclass(frozen=True)
class Result:
    options: Options
    plan: Plan
    summary: Summary
    blocks: Blocks  # each row's KEYS, HASHES and IDS
    vocabulary: Vocabulary
    features: Arrays  # as `Features.to_arrays` gives them, with the published ids
    notes: dict[str, Any]  # the algorithm's
    labels: dict[int, Label]  # as generated, by id; those of retired clusters too
    medians: NDArray[np.float64] | None  # as `measure_medians` gives them
    refit_fit: float | None  # the fit that drift is measured from
    retired: Sequence[Profiles]  # of clusters that earlier results had
    kept: Arrays = field(default_factory=dict)  # the algorithm's; format 1 has none
    calibration: Arrays = field(default_factory=dict)  # the scorer's; format 1 has none
    storage: Storage = Storage()  # noqa: RUF009

    @classmethod
    def load(cls, job: Job, run: Run, stored: Mapping[str, Any] | None = None) -> Self:
        """`stored` is its MODEL, if another run keeps that."""
        assert run.plan and run.summary
        read = reader(job.reading, run.id)
        stored = stored or read(Part.MODEL)
        terms = stored.get("terms", {})  # format 1 has neither these nor medians
        storage = Storage(*stored.get("storage", ()))
        return cls(
            run.options,
            Plan.from_json(run.plan),
            replace(Summary.from_json(run.summary), run=run.id),
            storage.blocks(read, stored["blocks"].tolist()),
            Vocabulary(stored["words"]),
            blobs.without_prefix("features.", stored),
            stored["notes"],
            {
                int(number): Label(text, [Term(*term) for term in terms.get(number, [])])
                for number, text in stored["labels"].items()
            },
            stored.get("medians"),
            stored["refit_fit"],
            retired.from_blob(stored),
            blobs.without_prefix("kept.", stored),
            blobs.without_prefix("calibration.", stored),
            storage,
        )

    def to_blob(self) -> dict[str, Any]:
        """Its MODEL. The run's record holds the options, the plan and the summary."""
        sizes = [(place.number, place.rows) for place in self.blocks.places]
        return {
            "blocks": np.array(sizes, np.int64).reshape(-1, 2),
            "storage": self.storage,
            "words": self.vocabulary.words,
            "notes": self.notes,
            "labels": {number: label.text for number, label in self.labels.items()},
            "terms": {number: label.terms for number, label in self.labels.items()},
            "medians": self.medians,
            "refit_fit": self.refit_fit,
            **blobs.with_prefix("features.", self.features),
            **blobs.with_prefix("kept.", self.kept),
            **blobs.with_prefix("calibration.", self.calibration),
            **retired.to_blob(self.retired),
        }

    @property
    def assigned(self) -> int:
        return self.summary.rows - self.summary.unassigned

    @property
    def ids(self) -> NDArray[np.int64]:
        """The clusters' ids, oldest first."""
        ids: NDArray[np.int64] = self.features["ids"][self.features["sizes"] > 0]
        return ids

    @property
    def label_texts(self) -> dict[str, str]:
        """Of the living clusters, by id as text."""
        return {str(number): self.labels[number].text for number in self.ids.tolist()}

    @property
    def retired_ids(self) -> list[int]:
        return [number for each in self.retired for number in each.ids.tolist()]

    @property
    def profiles(self) -> Profiles:
        return Profiles.of(self.plan, self.vocabulary, self.features)

    @property
    def rebuilt(self) -> bool:
        """Whether it was rebuilt from the result tables, and is good only for the next run."""
        return "rebuilt" in self.notes

    def retired_after(self, alive: NDArray[np.int64]) -> Sequence[Profiles]:
        """The retired clusters of the next result, which has these ids."""
        leaving = ~np.isin(self.features["ids"], alive) & (self.features["sizes"] > 0)
        if not leaving.any() and not np.isin(self.retired_ids, alive).any():
            return self.retired
        return retired.remember(self.retired, self.profiles.largest(leaving), alive.tolist())

    @cached_property
    def scorer(self) -> Scorer:
        if self.rebuilt:
            raise DamagedStateError("The job's model was damaged. Run the job, which repairs it.")
        stats = self.vocabulary.stats(self.plan, self.summary.rows, self.assigned)
        parameters = parameters_of(self.options)
        model = self.features, self.notes, self.kept, self.calibration
        return Scorer(self.plan, self.vocabulary, stats, parameters, *model)

    def assignments(self) -> Generator[pa.Table, None, None]:
        with closing(self.blocks.ahead(Part.KEYS, Part.IDS)) as blocks:
            yield from (assignment_rows(self.plan, block) for _, block in blocks)


def earlier_result(job: Job, later: Run, earlier: Run) -> Result:
    """The result that `later` replaced. Its blocks are there only once a rollback has made them."""
    stored = reader(job.reading, later.id)(Part.EARLIER_MODEL)
    result = Result.load(job, earlier, stored | {"storage": ()})
    return replace(result, summary=replace(result.summary, base_run=None))  # it has no items


def assignment_rows(plan: Plan, block: dict[str, Any]) -> pa.Table:
    """A block's KEYS and IDS as rows of `<name>_assignments`."""
    numbers = [] if plan.key else [block["row_numbers"]]
    columns = [*numbers, *block["keys"].columns, nullable_ids(block["ids"])]
    return pa.table(columns, [column.name for column in (*plan.identity(), CLUSTER_ID)])


def nullable_ids(ids: NDArray[Any]) -> pa.Array:
    return pa.array(ids.astype(np.int32), mask=ids == 0)
