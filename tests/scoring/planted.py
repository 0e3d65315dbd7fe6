"""Rows whose true group, or whose oddity, is known."""

import numpy as np

WAYS = ("an unseen value", "an extreme number", "an unusual combination")


def overlapping(kind, rows, seed):
    """Three groups of unequal size, which no model can tell apart in every row."""
    random = np.random.default_rng(seed)
    truth = random.choice(3, rows, p=[0.45, 0.35, 0.2])
    if kind == "numbers":
        centres = 1.3 * np.eye(3)[:, [0, 1, 2, 0, 1, 2]]
        return centres[truth] + random.normal(size=(rows, 6)), truth
    if kind == "baskets":
        tastes = np.where(np.arange(60) % 3 == np.arange(3)[:, None], 0.2, 0.05)
        return [np.flatnonzero(row) for row in random.random((rows, 60)) < tastes[truth]], truth
    typical = (truth[:, None] + np.arange(8)) % 4
    values = np.where(random.random((rows, 8)) < 0.4, typical, random.integers(4, size=(rows, 8)))
    return np.array(list("abcd"))[values], truth


def reliability(scores, truth, levels):
    """For each level, the share of the rows given about that probability that are right."""
    ids = scores["cluster_id"].fill_null(0).to_numpy()
    groups = np.array(
        [np.bincount(truth[ids == n], minlength=1).argmax() for n in range(ids.max() + 1)]
    )
    given = scores["probability"].fill_null(0).to_numpy()
    return [(groups[ids] == truth)[np.abs(given - level) < 0.04].mean() for level in levels]


def made_odd(frame, way, seed):
    """The frame with 1% of its rows made odd, and which those are; None if no column suits."""
    random, rows = np.random.default_rng(seed), frame.copy()
    odd = random.permutation(len(frame)) < len(frame) // 100
    numbers = [name for name in frame.select_dtypes("number") if frame[name].nunique() > 20]
    rows[numbers] = rows[numbers].astype(float)
    names = {WAYS[0]: list(frame.select_dtypes(exclude="number")), WAYS[1]: numbers}.get(
        way, list(frame)
    )
    if not names:
        return None
    for count, row in enumerate(np.flatnonzero(odd)):
        name = random.choice(names)
        if way == WAYS[0]:
            rows.loc[row, name] = f"new {count}"
        elif way == WAYS[1]:
            rows.loc[row, name] = round(
                frame[name].mean() + random.uniform(5, 10) * frame[name].std()
            )
        else:  # each value is that of another row
            for name in names:
                rows.loc[row, name] = frame[name].iloc[random.integers(len(frame))]
    return rows, odd
