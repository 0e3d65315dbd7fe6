"""Planted groups as cursors in memory, built from arrays so that large ones are quick."""

import numpy as np

from streamclust.algorithms.auto.auto import Auto
from streamclust.algorithms.base import Parameters, run_in_memory
from streamclust.algorithms.core.batches import MemoryCursor, unlabelled
from streamclust.algorithms.core.cursor import DataStats


def cursor_over(values, attributes=None):
    """One row a line of `values`, where −1 is missing.

    Columns that are given the same attribute form a basket.
    """
    values = np.asarray(values, np.int64)
    attributes = np.arange(values.shape[1]) if attributes is None else np.asarray(attributes)
    span = values.max() + 1
    keys = np.sort(np.where(values < 0, -1, attributes * span + values), axis=1)
    kept = np.diff(keys, axis=1, prepend=-1) > 0
    vocabulary, items, counts = np.unique(keys[kept], return_inverse=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    stats = DataStats(
        rows=len(values),
        filled=int(kept.any(axis=1).sum()),
        counts=counts[order],
        attributes=(vocabulary[order] // span).astype(np.int32),
        multivalued=np.bincount(attributes) > 1,
    )
    offsets = np.append(0, kept.sum(axis=1).cumsum())
    return MemoryCursor(unlabelled(offsets, np.argsort(order)[items].astype(np.uint32)), stats)


def draw_groups(rows, groups, seed=0):
    shares = 1 / np.arange(2, groups + 2)
    return np.random.default_rng(seed).choice(groups, rows, p=shares / shares.sum())


def table_of(truth, noise, columns=20, values=8, seed=0):
    """Each group's typical values, which do not depend on the seed, with some replaced."""
    random = np.random.default_rng(seed)
    table = np.random.default_rng(99).integers(values, size=(64, columns))[truth]
    stray = random.random(table.shape) < noise
    table[stray] = random.integers(values, size=stray.sum())
    return table


def baskets_of(truth, noise, items=600, longest=12, seed=0):
    """Baskets of 4 or more draws from a group's own 20 items, or from all."""
    random, shape = np.random.default_rng(seed), (len(truth), longest)
    own = np.random.default_rng(99).integers(items, size=(64, 20))
    table = own[truth[:, None], random.integers(20, size=shape)]
    table = np.where(random.random(shape) < noise, random.integers(items, size=shape), table)
    return np.where(np.arange(longest) < random.integers(4, longest + 1, (shape[0], 1)), table, -1)


def fit(cursor, **parameters):
    """Run `auto` to the end. The labels are left in the cursor."""
    auto = Auto(Parameters(**parameters), cursor.stats)
    return auto, run_in_memory(auto, cursor).state


def ari(first, second):
    """The adjusted Rand index."""

    def pairs(*labels):
        counts = np.unique(np.column_stack(labels), axis=0, return_counts=True)[1]
        return (counts * (counts - 1.0) / 2).sum()

    chance = pairs(first) * pairs(second) / pairs(np.zeros_like(first))
    return (pairs(first, second) - chance) / ((pairs(first) + pairs(second)) / 2 - chance)


def frame_of(table, prefix="c"):
    return {f"{prefix}{n}": values for n, values in enumerate(table.T)}


def numbers_of(truth, seed=0):
    """A log-normal, a Poisson and a mostly zero column, for up to five groups."""
    random = np.random.default_rng(seed)
    bought = random.random(len(truth)) < np.array([0.05, 0.9, 0.1, 0.3, 0.8])[truth]
    return {
        "spend": random.lognormal(np.log([20, 60, 200, 60, 500])[truth], 0.25).round(2),
        "visits": random.poisson(np.array([2, 15, 3, 1, 14])[truth]),
        "extras": (bought * random.lognormal(np.log([5, 9, 5, 90, 40])[truth], 0.3)).round(2),
    }


def continuum(rows, seed=0):
    """Eight columns that follow two hidden traits. There are no groups."""
    random = np.random.default_rng(seed)
    wealth, age = random.lognormal(0, 0.5, rows), random.random(rows) * 3

    def noisy(trait, spread):
        return trait + random.normal(0, spread, rows)

    return {
        "income": np.exp(noisy(np.log(wealth), 0.15)) * 30_000,
        "savings": np.exp(noisy(np.log(wealth), 0.3)) * 9_000,
        "spend": noisy(np.log(wealth), 0.2) * 100 + 400,
        "owner": noisy(wealth, 0.3) > 1.2,
        "age": noisy(age, 0.2) * 15 + 20,
        "tenure": noisy(age, 0.6) * 4 + 10,
        "retired": noisy(age, 0.3) > 2.3,
        "channel": np.array(["app", "web", "shop"])[noisy(age, 0.6).astype(int).clip(0, 2)],
    }
