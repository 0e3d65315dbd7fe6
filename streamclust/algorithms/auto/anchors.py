"""Under -k, each cluster has an *anchor*: one row that stays in it, so that it cannot empty."""

import numpy as np

from streamclust.algorithms.auto import constants
from streamclust.algorithms.core.cursor import Batch, Labels
from streamclust.algorithms.core.scores import ScoreTable
from streamclust.util.arrays import Ints

_PULLS = 2.0 ** np.arange(-6, 7)  # in nats an item


def pick_anchors(table: ScoreTable, rows: Batch) -> Ints:
    """For each label, a row that its cluster would keep anyway, if there is one."""
    is_doubtful = table.choose(rows, -constants.DECISIVE_NATS) != rows.labels
    would_leave = table.best(rows) != rows.labels
    order = np.lexsort((would_leave, is_doubtful))
    return order[np.unique(rows.labels[order], return_index=True)[1]]


def winning_anchors(table: ScoreTable, anchors: Batch, slots: Labels) -> ScoreTable:
    """The table, changed just enough for each anchor's own cluster to be its best.

    A pull lowers a cluster's scores by the Hamming distance to its anchor. A strong one always
    succeeds, since anchors differ.
    """
    owners = np.repeat(slots, np.diff(anchors.offsets))
    scored = anchors.items < len(table.weights)
    pulled = table
    for pull in _PULLS.tolist():
        if np.array_equal(pulled.best(anchors), slots):
            return pulled
        pulled = ScoreTable(table.weights.copy(), table.bias.copy())
        pulled.weights[anchors.items[scored], owners[scored]] += pull
        np.subtract.at(pulled.bias, owners[scored], pull / 2)
    return table
