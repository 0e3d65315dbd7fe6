"""What `auto` does when it starts from the last result."""

import numpy as np
import pytest

from streamclust.algorithms.auto.auto import Auto
from streamclust.algorithms.base import Parameters, run_in_memory
from streamclust.algorithms.core.cursor import UNASSIGNED
from tests.algorithms.auto.groups import ari, cursor_over, draw_groups, fit, table_of
from tests.datasets import public


class Job:
    """A table and its published cluster ids."""

    def __init__(self, values, **parameters):
        self.values, self.parameters = np.array(values), Parameters(**parameters)
        cursor = cursor_over(values)
        self.notes = fit(cursor, **parameters)[1].notes
        self.ids = cursor.rows.labels + 1
        self.last_id = self.ids.max()

    def night(self, rows, values):
        """Replace some rows and run. Return the share of the others that kept their id."""
        self.values[rows], self.ids[rows] = values, 0
        cursor, carried = cursor_over(self.values), self.ids > 0
        old_ids, cursor.rows.labels[carried] = np.unique(self.ids[carried], return_inverse=True)
        cursor.rows.pinned[:] = carried & self.parameters.freeze
        auto = Auto(self.parameters, cursor.stats)
        outset = auto.recount(cursor, old_ids)
        state = run_in_memory(auto, cursor, auto.resume(cursor, outset, self.notes)).state
        assert UNASSIGNED not in cursor.rows.labels
        assert state.features.sizes.tolist() == np.bincount(cursor.rows.labels).tolist()
        ids = state.features.ids.copy()
        for slot in np.flatnonzero(ids == 0):
            ids[slot] = self.last_id = self.last_id + 1
        before, self.ids, self.notes = self.ids, ids[cursor.rows.labels], state.notes
        return np.mean(self.ids[carried] == before[carried]) if carried.any() else 1.0


@pytest.mark.parametrize(("noise", "arrivals"), [(0.1, 30), (0.5, 6)])
def test_a_group_that_arrives_gets_a_new_id_and_the_rest_stay(noise, arrivals):
    random, truth = np.random.default_rng(0), draw_groups(3000, 6)
    job = Job(table_of(truth, noise))
    for night in range(1, 31):
        rows = random.choice(len(truth), 60, replace=False)
        truth[rows] = draw_groups(60, 6, seed=night)
        truth[rows[: arrivals * (night >= 10)]] = 6
        assert job.night(rows, table_of(truth[rows], noise, seed=night)) >= 0.99
        assert job.last_id == 6 or night >= 10
        if np.mean(truth == 6) >= 0.02:
            assert np.bincount(job.ids[truth == 6]).argmax() == job.last_id == 7
    fresh = Job(job.values)
    assert job.last_id == 7
    assert ari(truth, job.ids) >= ari(truth, fresh.ids) - 0.02


def test_real_data_does_not_churn():
    text = np.loadtxt(public("adult.csv"), str, delimiter=",", skiprows=1, max_rows=5000)
    columns = text[:, [2, 4, 6, 7, 8, 9, 10, 14]].T
    values = np.column_stack([np.unique(column, return_inverse=True)[1] for column in columns])
    job = Job(values[:4000])
    for start in range(0, 800, 80):
        assert job.night(np.arange(start, start + 80), values[4000 + start :][:80]) >= 0.99


def test_a_table_that_was_nearly_empty_gains_its_clusters():
    truth = draw_groups(3000, 5)
    job = Job(table_of(np.zeros(3000, int), 0.2))
    truth[:20] = 0
    job.night(np.arange(20, 3000), table_of(truth[20:], 0.2))
    assert ari(truth, job.ids) > 0.99
    assert job.ids[0] == 1


@pytest.mark.parametrize("freeze", [False, True])
def test_the_count_stays_k_when_a_cluster_vanishes(freeze):
    truth = draw_groups(1000, 4)
    job, rows = Job(table_of(truth, 0.2), clusters=4, freeze=freeze), np.flatnonzero(truth == 3)
    kept = job.night(rows, table_of(np.zeros_like(rows), 0.2, seed=1))
    assert len(np.unique(job.ids)) == 4
    assert kept == 1 or not freeze


def test_the_count_stays_k_when_each_cluster_has_one_unchanged_row():
    job = Job([[0, 0], [1, 1], [2, 2]], clusters=3)
    job.night([2], [[0, 1]])
    assert len(set(job.ids)) == 3


@pytest.mark.parametrize(("freeze", "clusters"), [(False, 2), (True, 3)])
def test_a_cluster_that_dwindles_is_absorbed_unless_frozen(freeze, clusters):
    truth = np.arange(600) % 3
    job, rows = Job(table_of(truth, 0.1), min_size=50, freeze=freeze), np.arange(30, 600, 3)
    job.night(rows, table_of(np.ones_like(rows), 0.1, seed=1))
    assert len(np.unique(job.ids)) == clusters
    assert job.last_id == 3


def test_starts_afresh_when_every_row_has_changed():
    truth = draw_groups(500, 5)
    job = Job(table_of(truth % 2, 0.1))
    job.night(np.arange(500), table_of(truth, 0.1))
    assert ari(truth, job.ids) == 1
