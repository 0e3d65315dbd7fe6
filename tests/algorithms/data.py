"""Transactions for the tests, as cursors in memory."""

import csv
from collections import Counter
from functools import cache

import numpy as np

from streamclust.algorithms.cursor import Census
from streamclust.algorithms.memory import MemoryCursor, unlabelled
from tests.datasets import public


def cursor_of(transactions, batch_size=2**16):
    """Items are (column, value) pairs for a plain table; anything else makes baskets."""
    counts = Counter(item for transaction in transactions for item in transaction)
    vocabulary = sorted(counts, key=lambda item: (-counts[item], item))
    codes = {item: code for code, item in enumerate(vocabulary)}
    tabular = all(isinstance(item, tuple) for item in vocabulary)
    attributes = np.array([item[0] if tabular else 0 for item in vocabulary], np.int32)
    census = Census(
        rows=len(transactions),
        filled=sum(map(bool, transactions)),
        counts=np.array([counts[item] for item in vocabulary], np.int64),
        attributes=attributes,
        multivalued=np.full(attributes.max(initial=0) + 1, not tabular),
    )
    offsets = np.cumsum([0, *map(len, transactions)])
    items = np.array([codes[item] for row in transactions for item in sorted(row)], np.uint32)
    return MemoryCursor(unlabelled(offsets, items), census, batch_size)


def table(rows):
    return [list(enumerate(row)) for row in rows]


@cache
def mushroom(missing_is_a_value=False):
    """The transactions, and each one's class."""
    with public("mushroom.csv").open() as file:
        records = list(csv.DictReader(file))
    classes = [record.pop("class") for record in records]
    rows = table(record.values() for record in records)
    return [[item for item in row if item[1] or missing_is_a_value] for row in rows], classes


def planted(rows, groups, noise, seed=0, columns=20):
    """Groups of unequal size whose values are replaced at random, and each row's group."""
    random = np.random.default_rng(seed)
    shares = np.linspace(1, 3, groups)
    truth = random.choice(groups, rows, p=shares / shares.sum())
    values = random.integers(8, size=(groups, columns))[truth]
    stray = random.random(values.shape) < noise
    values[stray] = random.integers(8, size=stray.sum())
    return table(values.tolist()), truth


def baskets(rows, items, seed, longest=6):
    """Baskets of skewed items. Some are empty and some repeat."""
    random = np.random.default_rng(seed)
    shares = 1 / np.arange(1, items + 1)
    lengths = random.integers(longest + 1, size=rows)
    drawn = random.choice(items, (rows, longest), p=shares / shares.sum()).tolist()
    return [sorted(set(row[:length])) for row, length in zip(drawn, lengths, strict=True)]


def partition(labels):
    """Labels renumbered in order of appearance, so that equal partitions are equal lists."""
    numbers = {-1: -1}
    return [numbers.setdefault(int(label), len(numbers) - 1) for label in labels]


@cache
def public_baskets(name, separator):
    lines = public(name).read_text().splitlines()
    return [sorted(set(filter(None, line.split(separator)))) for line in lines]
