"""What stays of a published run: enough to start the next night and to predict."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.base import Algorithm, Arrays, State
from streamclust.algorithms.core.features import Features
from streamclust.engine.settings import make_algorithm, options_of
from streamclust.engine.summary import Summary
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import Vocabulary
from streamclust.store.blobs import Part, Reader
from streamclust.store.jobs import Job, Run
from streamclust.util.budget import Budget
from streamclust.util.errors import UsageError


@dataclass(frozen=True)
class Model:
    job: Job
    run: Run
    plan: Plan
    summary: Summary
    blocks: NDArray[np.int64]  # the number of each block, and its rows
    vocabulary: Vocabulary
    features: Arrays  # as `Features.to_arrays` gives them, with the published ids
    notes: dict[str, Any]
    labels: dict[str, str]  # as generated, by cluster id
    refit_fit: float | None  # the fit that drift is measured from

    @classmethod
    def load(cls, job: Job, run: Run) -> Self:
        assert run.plan and run.summary
        stored = Reader(job.reading, run.id)(Part.MODEL)
        return cls(
            job,
            run,
            Plan.from_json(run.plan),
            Summary.from_json(run.summary),
            stored["blocks"],
            Vocabulary(stored["words"]),
            with_prefix_removed("features.", stored),
            stored["notes"],
            stored["labels"],
            stored["refit_fit"],
        )

    @classmethod
    def published(cls, job: Job) -> Self:
        return cls.load(job, published_run(job))

    @property
    def assigned(self) -> int:
        return self.summary.rows - self.summary.unassigned

    @property
    def read(self) -> Reader:
        return Reader(self.job.reading, self.run.id)

    def each_block(self, *parts: Part) -> Iterator[dict[str, Any]]:
        return self.read.each(self.blocks[:, 0].tolist(), *parts)

    def revive(self) -> tuple[Algorithm, State]:
        options = options_of(self.run)
        stats = self.vocabulary.stats(self.plan, self.summary.rows, self.assigned)
        features = Features.from_arrays(self.features, stats, Budget(options.memory).features)
        return make_algorithm(options, stats), State(features, self.notes)


def published_run(job: Job) -> Run:
    run = job.state().published
    if run is None:
        raise UsageError(f"Job {job.name!r} has no result yet. Finish it with: streamclust run")
    return run


def with_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def with_prefix_removed(prefix: str, stored: dict[str, Any]) -> Arrays:
    return {k.removeprefix(prefix): v for k, v in stored.items() if k.startswith(prefix)}
