"""A table of scores that holds still, applied to a later night's rows.

A row's *support* says how well its cluster explains it. It is the sum of the logarithms of its
items' lifts in that cluster, where those are positive, divided by the sum that is usual there. So
it is about 1 for an ordinary row, and 0 for one whose values are new or belong to other clusters.
It does not fall when values merely grow commoner or rarer, or when numbers grow more extreme.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.auto import nightly
from streamclust.algorithms.auto.numbers import Floats
from streamclust.algorithms.auto.vocabulary import Mask
from streamclust.algorithms.core.counts import ClusterCounts
from streamclust.algorithms.core.cursor import Batch, Labels
from streamclust.algorithms.core.scores import ScoreTable
from streamclust.util.arrays import Ints


@dataclass(frozen=True)
class HeldScores:
    table: ScoreTable
    frequencies: Ints  # of the items that the table's model knows, when it last changed
    codes: NDArray[np.int32]  # by tonight's item: its code in that model, or −1
    handicaps: Floats  # by slot: how far its bias is below the logarithm of its share

    @property
    def unknown(self) -> Mask:
        """By tonight's item."""
        return self.codes < 0

    @property
    def clusters(self) -> int:
        return int(np.isfinite(self.table.bias).sum())

    @property
    def least_usual(self) -> float:
        """The mean evidence of an item in the cluster where that is lowest."""
        return float(self._usual.min())

    def translated(self, batch: Batch) -> Batch:
        """In the table's codes. Without a sign, −1 lies beyond the table and counts for nothing."""
        return batch._replace(items=self.codes.view(np.uint32).take(batch.items))

    def best(self, batch: Batch) -> Labels:
        return self.table.best(self.translated(batch))

    def explains(self, batch: Batch) -> Mask:
        """Whether each row has enough support in its best cluster."""
        return self.support(batch._replace(labels=self.best(batch))) >= nightly.LEAST_SUPPORT

    def support(self, batch: Batch, excused: Mask | None = None) -> Floats:
        """Of each row in the cluster of its label.

        Unknown items that are `excused` do not count against a row. Nor does one unknown item
        in a short row, which it could leave unexplained all by itself.
        """
        lengths = np.diff(batch.offsets)
        owners = np.repeat(np.arange(len(lengths)), lengths)

        def total(by_occurrence: NDArray[Any]) -> Floats:
            return np.bincount(owners, by_occurrence, len(lengths)).astype(float)

        is_short = lengths <= np.ceil(1 / (1 - nightly.LEAST_SUPPORT))
        skipped = total(self.unknown[batch.items]).clip(max=1) * is_short
        if excused is not None:
            skipped = np.maximum(skipped, total(excused[batch.items]))
        usual = self._usual[batch.labels] * np.maximum(lengths - skipped, 1)
        return np.asarray(total(self.evidence(batch)) / usual)

    def mean_support(self, counts: ClusterCounts) -> float:
        """Of all rows together, with no value excused."""
        evidence = self._evidence_of(counts.items, counts.slots)
        return float(evidence @ counts.counts / (self._usual @ counts.areas))

    def evidence(self, batch: Batch) -> Floats:
        """By item occurrence: what it says for its row's cluster."""
        return self._evidence_of(batch.items, np.repeat(batch.labels, np.diff(batch.offsets)))

    def _evidence_of(self, items: NDArray[Any], slots: NDArray[Any]) -> Floats:
        codes = self.codes.view(np.uint32)[items].clip(max=len(self.table.weights))
        return np.asarray(self._evidence[codes, slots])

    @cached_property
    def _lifts(self) -> ScoreTable:
        shares = self.table.bias.copy()
        shares[: len(self.handicaps)] += self.handicaps
        weights, bias = self.table._replace(bias=shares).lifts()
        return ScoreTable(weights[:, : self.clusters], bias[: self.clusters])

    @cached_property
    def _evidence(self) -> Floats:
        """By item and cluster, with a last row for the items that count for nothing."""
        return np.pad(self._lifts.weights.clip(min=0), ((0, 1), (0, 0)))

    @cached_property
    def _usual(self) -> Floats:
        """By cluster: the mean evidence of an item, as the table itself expects it."""
        weights, bias = self._lifts
        expected = self.frequencies[: len(weights), None] * np.exp(weights + bias)
        areas = expected.sum(axis=0) + self.frequencies[len(weights) :].sum() * np.exp(bias)
        totals = (expected * self._evidence[:-1]).sum(axis=0)
        return np.asarray(totals.clip(min=1e-9) / areas.clip(min=1e-9))
