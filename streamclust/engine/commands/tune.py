"""`tune`: the source is read into a temporary file, and candidates are compared on that."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from streamclust.algorithms.base import OWN_PARAMETERS, Arrays, Findings, Parameters
from streamclust.algorithms.tuning import Candidate, Settings, compare, settings_to_try
from streamclust.databases.base import Database
from streamclust.databases.catalog import Column
from streamclust.engine.building import build_model
from streamclust.engine.cursor import BlockCursor
from streamclust.engine.executor import Executor
from streamclust.engine.fit import fit_and_place
from streamclust.engine.joining import Joined
from streamclust.engine.monitor import Monitor
from streamclust.engine.placement import Placement
from streamclust.engine.progress import Phase
from streamclust.engine.result import assignment_rows
from streamclust.engine.setup.locating import place_job
from streamclust.engine.setup.settings import resolve
from streamclust.engine.trial import Trial, Trials
from streamclust.model import Origin
from streamclust.options import Given, Options
from streamclust.store.blobs import Part
from streamclust.store.jobs import JobState
from streamclust.util.arrays import Ints
from streamclust.util.errors import DataError

_KEPT_OPTIONS = {"min_size", "weight", "row_weight", "adapt"}
_OPTIONS_IN_QUESTION = sorted({"algorithm", *OWN_PARAMETERS} - _KEPT_OPTIONS)
_FOLLOWED_ROWS = 50_000  # whose clusters are compared from one count to the next


@dataclass(frozen=True)
class Tried:
    """A whole fit by `auto`. Its methods work only until the next one is made."""

    candidate: Candidate
    options: Options
    placement: Placement
    findings: Findings
    trial: Trial

    def labels(self) -> dict[int, str]:
        origin = Origin(datetime.now(UTC), self.trial.snapshot.filled, None, None, self.findings)
        model, _ = build_model(self.trial.snapshot, self.placement, origin, self.options, None)
        return {number: model.label_of(number) for number in model.sizes}

    def some_ids(self) -> Ints:
        """Of the same rows in every fit; 0 for a row without a cluster."""
        blocks = self.trial.snapshot.blocks
        share = _FOLLOWED_ROWS / blocks.rows
        random = np.random.default_rng(0)
        parts = [b["ids"][random.random(at.rows) < share] for at, b in blocks.ahead(Part.IDS)]
        return np.concatenate(parts).astype(np.int64)

    def beside_source(self, home: Database, columns: Sequence[Column]) -> Joined:
        snapshot = self.trial.snapshot
        blocks = snapshot.blocks.ahead(Part.KEYS, Part.IDS)
        assignments = (assignment_rows(snapshot.plan, block) for _, block in blocks)
        return Joined.of_rows(home, snapshot.plan, assignments, self.trial.source, columns)


@dataclass(frozen=True)
class Tuner:
    name: str  # of the job
    trial: Trial
    options: Options
    given: Given
    monitor: Monitor
    job_exists: bool  # so that a run with other options needs --full-refresh
    remembered: list[str]  # the job's options that the candidates do without, for --forget

    def on_a_sample(self) -> list[Candidate]:
        cursor = BlockCursor(self.trial.snapshot)
        return compare(cursor, Parameters.of(self.options), self.given.keys())

    def whole_fits(self) -> Iterator[Tried]:
        """Each as a run would make it. The first is the best, since it is `auto`'s own choice."""
        shared: dict[str, Arrays] = {}  # the steps of the search, which most fits have in common
        tried = settings_to_try(Parameters.of(self.options), (), self.trial.snapshot.filled)
        for at, settings in enumerate(tried):
            yield self._fit(settings, shared, is_best=at == 0)

    def _fit(self, settings: Settings, steps: dict[str, Arrays], is_best: bool) -> Tried:
        trial = self.trial
        trial.progress.steps = steps
        trial.progress.phase = Phase.START
        trial.checkpoints.fit = None
        options = replace(self.options, **settings)
        means = trial.progress, Executor(), trial.checkpoints, self.monitor
        placement = fit_and_place(trial.snapshot, options, None, 1, *means)
        findings = placement.findings
        assert findings
        sizes = placement.counts.weighted.sizes
        candidate = replace(
            Candidate.of(Parameters.of(options), settings, sizes, findings.choice["evidence"]),
            best=is_best,
            structure=findings.structure,
            stability=findings.stability,
            weakest_stability=min(findings.cluster_stability.values()),
        )
        return Tried(candidate, options, placement, findings, trial)


@contextmanager
def tuner(database: Database, given: Given, monitor: Monitor) -> Iterator[Tuner]:
    job, given = place_job(database, given)
    latest = job.state().latest
    # The job's columns count, but not its algorithm: that is what is in question.
    refit = {"full_refresh": True, "forget": [*_OPTIONS_IN_QUESTION, "model", "adapt"]}
    options = resolve(given | refit, latest, to_run=False)
    remembered = sorted(latest.options.chosen(_OPTIONS_IN_QUESTION)) if latest else []
    with Trials(job, JobState(), None, options, monitor).reading() as trial:
        if not trial.snapshot.filled:
            raise DataError(f"No row of {trial.source} has any item. Check the source.")
        yield Tuner(job.name, trial, options, given, monitor, latest is not None, remembered)
