"""The sections of quality.py that ask whether segments are worth presenting."""

import time
import zlib

import numpy as np
import pandas as pd
from quality_tools import k_means_input, mixed_k_means, span
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score as ari

import streamclust

HIDDEN_COLUMNS = 4
LEVELS = {"spend": (8, 0.55, 0.25), "ratings": (20, 0.5, 0.6)}  # columns, spread of means, noise


def real_tables(data):
    yield "adult", pd.read_csv(data / "adult.csv").drop(columns="class")
    telco = pd.read_csv(data / "telco-churn.csv", na_values=" ")
    yield "telco-churn", telco.drop(columns=["customerID", "Churn"])
    grids = pd.read_csv(data / "nonvoters.csv").filter(regex="^Q[2348]_")
    yield "nonvoters", grids.where(grids > 0)
    for path in sorted((data / "labelled").glob("*.parquet")):
        yield path.stem, pd.read_parquet(path).drop(columns="class")


def hidden(data, seeds):
    """The share of a hidden column's variance that lies between the clusters, over 4 columns."""
    yield "data", "no option", "-k 6", "k-means, k = 6"
    table = []
    for name, frame in real_tables(data):
        varied = [c for c in frame if _varies(frame[c])]
        columns = np.random.default_rng(zlib.crc32(name.encode())).permutation(varied)
        shares = []
        for at, column in enumerate(columns[:HIDDEN_COLUMNS]):
            rest = frame.drop(columns=column)
            seed = seeds[at % len(seeds)]
            ours = [streamclust.cluster(rest, clusters=k, seed=seed).labels for k in (None, 6)]
            shares.append([_told(frame[column], x) for x in (*ours, mixed_k_means(rest, 6, seed))])
        table.append(np.mean(shares, axis=0))
        yield (name, *(f"{share:z.3f}" for share in table[-1])), None
    means = np.mean(table, axis=0)
    ratios = means / means[-1]
    yield ("mean ÷ k-means", *(f"{x:.2f}" for x in ratios)), ratios[0] >= 1.05 and ratios[1] >= 1.1


def refits(data, seeds):
    """No option. The mean ARI of whole new fits on 80% of the rows, each with another seed."""
    yield "data", "rows", "clusters", "stability", "new fits agree"
    counts = []
    pairs = []
    for name, frame in real_tables(data):
        first = streamclust.cluster(frame)
        agreement, again = _refitted(frame, first, seeds)
        pairs.append((first.summary.stability, agreement))
        if len(frame) >= 2000:
            counts.append(first.summary.clusters)
        found = span([first.summary.clusters, *again], "d")
        yield (name, f"{len(frame):,}", found, *(f"{x:.2f}" for x in pairs[-1])), None
    reported, agreed = np.transpose(pairs)
    error = np.abs(reported - agreed).mean()
    yield ("median from 2,000 rows", "", f"{np.median(counts):g}", "", ""), np.median(counts) >= 5
    yield ("mean", "", "", f"{reported.mean():.2f}", f"{agreed.mean():.2f}"), agreed.mean() >= 0.88
    yield ("mean error", "", "", f"{error:.3f}", ""), error <= 0.07


def skewed(data, seeds):
    """No option. 9,000 rows of 17 skewed amounts, often zero, that follow four hidden traits."""
    yield "table", "clusters", "stability", "new fits agree", "with one amount twice"
    for table in range(2):
        frame = _amounts(table)
        first = streamclust.cluster(frame)
        agreement, _ = _refitted(frame, first, seeds)
        repeated = ari(first.labels, streamclust.cluster(frame.assign(again=frame["x0"])).labels)
        figures = (f"{x:.2f}" for x in (first.summary.stability, agreement, repeated))
        yield (str(table + 1), str(first.summary.clusters), *figures), repeated >= 0.95


def seeded(data, seeds):
    """-k 6. The mean ARI of other seeds with the first."""
    yield "data", "seeds agree"
    agreements = []
    for name, frame in real_tables(data):
        first, *others = (streamclust.cluster(frame, clusters=6, seed=s).labels for s in seeds)
        agreements.append(np.mean([ari(first, labels) for labels in others]))
        yield (name, f"{agreements[-1]:.2f}"), None
    yield ("mean", f"{np.mean(agreements):.2f}"), np.mean(agreements) >= 0.88


def levels(data, seeds):
    """No option. 4,000 rows in 5 unequal groups or in one, under a level that all columns share."""
    yield "columns", "groups", "level", "count found", "called natural", "mean ARI"
    for kind in LEVELS:
        for groups, level in ((5, 0), (5, 0.6), (5, 1), (1, 0.6), (1, 1)):
            planted = [_plant(kind, groups, level, seed) for seed in seeds]
            fits = [streamclust.cluster(frame) for frame, _ in planted]
            right = sum(fit.summary.clusters == groups for fit in fits)
            natural = sum(fit.summary.structure == "natural" for fit in fits)
            score = np.mean([ari(p[1], fit.labels) for p, fit in zip(planted, fits, strict=True)])
            cells = [f"{right} of {len(seeds)}", f"{natural} of {len(seeds)}", f"{score:.2f}"]
            met = right == len(seeds) and score >= 0.8
            if groups == 1:
                cells = ["", cells[1], ""]
                met = not natural
            yield (kind, str(groups), f"{level:g}", *cells), met


def pace(data, seeds):
    """`cluster` on telco, warm, beside k-means with 10 starts on the encoded table. Medians."""
    yield "options", "seconds", "k-means", "its seconds", "ratio"
    frame = dict(real_tables(data))["telco-churn"]
    encoded = k_means_input(frame)
    streamclust.cluster(frame)
    for k, counts, target in ((None, range(3, 9), 2), (6, [6], 4)):
        seconds = []
        for seed in seeds:
            began = time.perf_counter()
            streamclust.cluster(frame, clusters=k, seed=seed)
            between = time.perf_counter()
            for count in counts:
                KMeans(count, n_init=10, random_state=seed).fit(encoded)
            seconds.append((between - began, time.perf_counter() - between))
        ours, theirs = np.median(seconds, axis=0)
        cells = f"-k {k}" if k else "none", f"{ours:.2f}", f"k = {span(counts, 'd')}"
        yield (*cells, f"{theirs:.2f}", f"{ours / theirs:.1f}"), ours <= target * theirs


def _refitted(frame, first, seeds):
    """The mean ARI of new fits on 80% of the rows with the first, and their counts."""
    parts = [frame.sample(frac=0.8, random_state=seed) for seed in seeds]
    fits = [streamclust.cluster(part, seed=at + 1) for at, part in enumerate(parts)]
    pairs = zip(parts, fits, strict=True)
    agreement = np.mean([ari(first.labels[part.index], fit.labels) for part, fit in pairs])
    return agreement, [fit.summary.clusters for fit in fits]


def _amounts(seed, rows=9000, columns=17):
    random = np.random.default_rng(seed)
    traits = random.normal(size=(rows, 4))
    loadings = random.normal(size=(4, columns)) * (random.random((4, columns)) < 0.5)
    loadings[0] += 0.6
    logs = traits @ loadings + random.normal(0, 0.7, (rows, columns))
    least = np.quantile(logs, random.choice([0, 0, 0.2, 0.5], columns), axis=0).diagonal()
    return pd.DataFrame((np.exp(5 + 0.8 * logs) * (logs >= least)).round(2)).add_prefix("x")


def _varies(column):
    return column.notna().mean() > 0.5 and column.value_counts(normalize=True).max() < 0.95


def _told(column, labels):
    """R², adjusted for the count of clusters: of a number's ranks, or of one-hot values."""
    labels = labels[column.notna()]
    column = column.dropna()
    is_number = pd.api.types.is_numeric_dtype(column)
    values = (column.rank().to_frame() if is_number else pd.get_dummies(column)).astype(float)
    within = values - values.groupby(labels).transform("mean")
    return 1 - (within**2).sum().sum() / (len(labels) - len(set(labels))) / values.var().sum()


def _plant(kind, groups, level, seed, rows=4000):
    random = np.random.default_rng(seed)
    columns, spread, noise = LEVELS[kind]
    shares = np.linspace(1, 3, groups)
    truth = random.choice(groups, rows, p=shares / shares.sum())
    values = 3 + random.normal(0, spread, (groups, columns))[truth]
    values += level * random.normal(size=(rows, 1)) + random.normal(0, noise, (rows, columns))
    values = np.exp(values).round(2) if kind == "spend" else values.round().clip(1, 5).astype(int)
    return pd.DataFrame(values).add_prefix("x"), truth
