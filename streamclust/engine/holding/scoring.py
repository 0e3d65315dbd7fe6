"""Giving rows their ids by a model that holds still, and counting them."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.auto.held import HeldScores
from streamclust.algorithms.base import Parameters
from streamclust.algorithms.core.batches import slots_by_id, unlabelled
from streamclust.algorithms.core.cursor import Batch, Labels
from streamclust.algorithms.core.features import Features
from streamclust.engine.checkpoint import Checkpoints
from streamclust.engine.loading import load_snapshot
from streamclust.engine.placement import Placement
from streamclust.engine.progress import Match
from streamclust.engine.publish.changes import Placed, store_ids
from streamclust.engine.result import Result
from streamclust.engine.snapshot import Snapshot
from streamclust.engine.weighing import weighed
from streamclust.model.definition import Definition
from streamclust.source.vocabulary import Profiles
from streamclust.store.blobs import Part
from streamclust.store.blocks import Block
from streamclust.store.layers import Picker
from streamclust.util.arrays import Ints, narrow
from streamclust.util.memory import make_room
from streamclust.util.threads import ahead


def held_scores(definition: Definition, snapshot: Snapshot) -> HeldScores:
    """Items are looked up just as `predict` does it."""
    lookup = definition.vocabulary.for_new_rows(snapshot.plan)
    codes = lookup.codes(snapshot.vocabulary.hashes)
    handicaps = np.array([definition.handicaps.get(each, 0) for each in definition.ids.tolist()])
    return HeldScores(definition.table, definition.vocabulary.counts, codes, handicaps)


class Placer(NamedTuple):
    """How a snapshot's rows get their clusters."""

    definition: Definition
    ids: Ints  # by slot
    best: Callable[[Batch], Labels]

    @classmethod
    def of(cls, definition: Definition, snapshot: Snapshot) -> Self:
        """By the definition's table."""
        return cls(definition, definition.ids, held_scores(definition, snapshot).best)


def keeps_its_items(snapshot: Snapshot, previous: Result) -> bool:
    """Whether no item has crossed --min-support or --max-support, which changes all its rows."""
    left_out = load_snapshot(previous.blocks.read, previous.plan).left_out
    come = snapshot.vocabulary.codes(left_out["hash"].to_numpy())
    gone = previous.model.profiles.vocabulary.codes(snapshot.left_out["hash"].to_numpy())
    return not ((come >= 0).any() or (gone >= 0).any())


def score_all(
    placer: Placer,
    snapshot: Snapshot,
    match: Match,
    parameters: Parameters,
    checkpoints: Checkpoints,
) -> Placement:
    features = Features(snapshot.stats, parameters.memory, len(placer.ids))
    scoring = _Scoring(placer, snapshot, features, match, parameters.freeze)
    parts = [Part.ITEMS, Part.MATCH] if match.matched else [Part.ITEMS]

    def placed() -> Iterator[Placed]:
        decoded = ((at, block, snapshot.items(block)) for at, block in snapshot.blocks.each(*parts))
        with closing(ahead(decoded)) as blocks:
            for place, block, items in blocks:
                yield Placed(place, block, scoring.ids_of(items, block, slice(None)))

    return scoring.finish(placed(), checkpoints)


def score_fetched(
    placer: Placer,
    remaining: Profiles,
    snapshot: Snapshot,
    match: Match,
    parameters: Parameters,
    checkpoints: Checkpoints,
) -> Placement:
    """Only the rows that were fetched tonight. All others keep their ids, and are `remaining`."""
    counts = remaining.counts.recoded(snapshot.vocabulary.codes(remaining.vocabulary.hashes))
    features = Features.of(counts, snapshot.stats, parameters.memory)
    del counts  # which can be large
    features.extend(len(placer.ids))
    scoring = _Scoring(placer, snapshot, features, match, parameters.freeze)
    picker = Picker(snapshot.blocks, Part.ITEMS)

    def placed() -> Iterator[Placed]:
        for place, known in snapshot.blocks.each(Part.MATCH):
            ids = known["old_ids"].astype(scoring.id_of.dtype)
            if len(rows := known["fetched"].astype(np.int64)):
                ids[rows] = scoring.ids_of(snapshot.items(picker.take(place, rows)), known, rows)
            yield Placed(place, known, ids)

    return scoring.finish(placed(), checkpoints)


class _Scoring:
    def __init__(
        self,
        placer: Placer,
        snapshot: Snapshot,
        features: Features,
        match: Match,
        freeze: bool,
    ) -> None:
        self.id_of = narrow(np.append(placer.ids, 0))  # by slot, and 0 for UNASSIGNED
        self._placer = placer
        self._snapshot = snapshot
        self._features = features
        self._match = match
        self._freeze = freeze
        self._slot_of = slots_by_id(placer.ids)

    def ids_of(
        self, items: tuple[Ints, NDArray[np.uint32]], known: Block, rows: Ints | slice
    ) -> NDArray[np.integer]:
        """Score and count these rows of a block, whose MATCH is `known`."""
        batch = unlabelled(*items)
        batch.labels[:] = self._placer.best(batch)
        if self._freeze:
            frozen = self._frozen_ids(known)[rows]
            stays = (frozen > 0) & (np.diff(batch.offsets) > 0)
            batch.labels[stays] = self._slot_of[frozen[stays]]
        self._features.add(batch)
        return self.id_of.take(batch.labels)

    def finish(self, placed: Iterator[Placed], checkpoints: Checkpoints) -> Placement:
        make_room()
        changes = store_ids(self._snapshot, self._match, placed, checkpoints)
        counts = replace(self._features.counts(), ids=self._placer.ids)
        score = counts.information() if counts.sizes.any() else None
        placement = Placement(self._placer.definition, counts, changes, not self._freeze, score)
        return weighed(placement, self._snapshot, checkpoints)

    def _frozen_ids(self, known: Block) -> Ints:
        """0 for a row that is new or has changed. A file's row may have moved to another line."""
        ids: Ints = known["start_ids"].astype(np.int64)
        if not self._match.by_number:
            ids[known["undo.changed"]] = 0
        return ids
