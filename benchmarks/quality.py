"""How good are the clusters that `auto` finds? Prints the tables of docs/auto.md.

    python benchmarks/quality.py [--seeds 5] [--data FOLDER] [--only labelled baskets]

Our side runs the whole product on a temporary DuckDB file. The peers, from the `benchmark`
extra, get the same values in memory. Exits with 1 if a target is missed.
"""

import argparse
import os
import uuid
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from kmodes.kmodes import KModes
from quality_real import copies, mixed, numbers
from quality_segments import hidden, levels, pace, refits, seeded, skewed
from quality_tools import cached, ours, span
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score, mutual_info_score
from sklearn.preprocessing import MultiLabelBinarizer, OneHotEncoder
from stepmix.stepmix import StepMix

DATA = os.environ.get("STREAMCLUST_DATA", Path(__file__).parents[2] / "shared" / "data")
LABELLED = ("mushroom", "votes", "zoo", "soybean-small", "breast-w", "splice")
BASKETS = {"groceries": ("groceries-baskets.csv", ","), "retail": ("retail-baskets.dat", " ")}
GROUPS = (3, 40, 12, 25, 6)  # planted, by seed
COLUMNS, VALUES = 20, 8


@cached
def k_means(codes, k, seed):
    return KMeans(k, n_init=10, random_state=seed).fit_predict(OneHotEncoder().fit_transform(codes))


@cached
def k_modes(codes, k, seed):
    return KModes(k, random_state=seed).fit_predict(codes)


@cached
def step_mix(codes, k, seed):
    model = StepMix(k, measurement="categorical_nan", random_state=seed, progress_bar=0)
    values = np.where(codes < 0, np.nan, codes)
    return model.fit(values).predict(values)


def plant(rows, shares, noise, seed, in_order=False):
    """Values, each row's group, and the group that is most likely given the row's values."""
    random = np.random.default_rng(seed)
    shares = shares / shares.sum()
    truth = random.choice(len(shares), rows, p=shares)
    truth = np.sort(truth) if in_order else truth
    typical = random.integers(VALUES, size=(len(shares), COLUMNS), dtype=np.int8)
    codes = typical[truth]
    stray = random.random(codes.shape) < noise
    codes[stray] = random.integers(VALUES, size=stray.sum())
    match = np.log1p((1 - noise) * VALUES / noise)
    matches = np.array([(codes == values).sum(axis=1, dtype=np.int8) for values in typical])
    return codes, truth, (match * matches.T + np.log(shares)).argmax(axis=1)


def frame_of(codes):
    return pd.DataFrame(codes).add_prefix("c")


def planted(data, seeds):
    """Groups over 20 columns of 8 values, the largest five times the smallest."""
    yield "rows", "noise", "count found", "ARI", "most below the ideal", "k-means, told the count"
    for rows in (20_000, 1_000_000):
        for noise in (0.1, 0.3, 0.5):
            right, scores, gaps, peer = 0, [], [], []
            for seed in seeds:
                groups = GROUPS[seed % len(GROUPS)]
                shares, in_order = np.linspace(1, 5, groups), (seed + round(5 * noise)) % 2
                codes, truth, ideal = plant(rows, shares, noise, seed, in_order)
                [(labels, summary)] = ours(frame_of(codes), [seed])
                right += summary.clusters == groups
                scores.append(adjusted_rand_score(truth, labels))
                gaps.append(adjusted_rand_score(truth, ideal) - scores[-1])
                if rows < 100_000:
                    peer.append(adjusted_rand_score(truth, k_means(codes, groups, seed)))
            cells = f"{rows:,}", f"{noise:.0%}", f"{right} of {len(seeds)}", span(scores, ".3f")
            cells += f"{max(gaps):z.3f}", span(peer, ".3f") if peer else "not run"
            yield cells, right == len(seeds) and max(gaps) <= 0.02


def labelled(data, seeds):
    """Mean ARI against the published classes, with k = their number."""
    peers = {"kmodes": k_modes, "StepMix": step_mix, "k-means on one-hot": k_means}
    yield "data", "auto", *peers
    table = []
    for name in LABELLED:
        frame = pd.read_csv(data / f"{name}.csv").convert_dtypes()
        truth = frame.pop("class")
        k, codes = truth.nunique(), np.column_stack([frame[c].factorize()[0] for c in frame])
        results = [[labels for labels, _ in ours(frame, seeds, clusters=k)]]
        results += [[peer(codes, k, seed) for seed in seeds] for peer in peers.values()]
        table.append([np.mean([adjusted_rand_score(truth, x) for x in xs]) for xs in results])
        yield (name, *(f"{score:.3f}" for score in table[-1])), None
    means = np.mean(table, axis=0)
    yield ("mean", *(f"{mean:.3f}" for mean in means)), means[0] >= max(0.76, *means[1:])


def baskets(data, seeds):
    """Bits per item are the mutual information of cluster and item."""
    yield "data", "method", "clusters", "largest", "smallest", "bits per item"
    for name, (file, separator) in BASKETS.items():
        lines = [line.strip() for line in (data / file).read_text().splitlines()]
        items = MultiLabelBinarizer(sparse_output=True).fit_transform(
            [line.split(separator) for line in lines]
        )
        holders, codes = items.nonzero()
        frame = pd.DataFrame({"basket": lines})
        options = {"items": "basket", "separator": separator}
        weighted = TfidfTransformer().fit_transform(items)
        results = {
            "auto": [labels for labels, _ in ours(frame, seeds, **options)],
            "auto -k 12": [labels for labels, _ in ours(frame, seeds, clusters=12, **options)],
            "k-means on TF-IDF": [KMeans(12, random_state=s).fit_predict(weighted) for s in seeds],
        }
        for method, runs in results.items():
            shares = [np.unique(labels, return_counts=True)[1] / len(labels) for labels in runs]
            counts, largest, smallest = ([of(s) for s in shares] for of in (len, max, min))
            bits = [mutual_info_score(labels[holders], codes) / np.log(2) for labels in runs]
            balanced = set(counts) == {12} and max(largest) <= 0.3 and min(smallest) >= 0.01
            met = {
                "auto": 3 <= min(counts) <= max(counts) <= min(min(counts) + 2, 12)
                and max(largest) <= 0.5,
                "auto -k 12": balanced and min(bits) >= 0.62,
            }
            cells = span(counts, "d"), f"{max(largest):.1%}", f"{min(smallest):.1%}"
            yield (name, method, *cells, span(bits, ".2f")), met.get(method)


def others(data, seeds):
    """No option is given."""
    yield "data", "result"
    overlaps = []
    for seed in seeds:
        shares = np.append(0.002, np.full(11, 0.998 / 11))
        codes, truth, _ = plant(1_000_000, shares, 0.3, seed)
        [(labels, _)] = ours(frame_of(codes), [seed])
        found = labels == np.bincount(labels[truth == 0]).argmax()
        overlaps.append((found & (truth == 0)).sum() / (found | (truth == 0)).sum())
    result = f"its cluster overlaps it by {span(overlaps, '.1%')}"
    yield ("1,000,000 rows, 30% noise, one group of 0.2%", result), min(overlaps) >= 0.9

    for columns in (20, 400):
        random = np.random.default_rng(0)
        codes = random.integers(VALUES, size=(7, columns))[random.integers(7, size=500)]
        codes = np.where(
            random.random(codes.shape) < 0.1, random.integers(VALUES, size=codes.shape), codes
        )
        counts = [summary.clusters for _, summary in ours(frame_of(codes), seeds)]
        case = f"500 rows in 7 groups, {columns} informative columns"
        yield (case, f"{span(counts, 'd')} clusters"), set(counts) == {7}

    nursery = pd.read_csv(data / "nursery.csv").drop(columns="class")
    noise = frame_of(plant(20_000, np.ones(1), 1.0, 0)[0])
    for name, frame in (("nursery", nursery), ("pure noise", noise)):
        summaries = [summary for _, summary in ours(frame, seeds)]
        said = sum(s.clusters == 1 and "no structure" in " ".join(s.remarks) for s in summaries)
        result = f"1 cluster and “no structure” in {said} of {len(seeds)}"
        yield (name, result), said == len(seeds)

    mushroom = pd.read_csv(data / "mushroom.csv")
    truth, runs = mushroom.pop("class"), ours(mushroom, seeds)
    counts = [summary.clusters for _, summary in runs]
    purities = [pd.crosstab(labels, truth).max(axis=1).sum() / len(truth) for labels, _ in runs]
    result = f"{span(counts, 'd')} clusters, purity {span(purities, '.3f')}"
    yield ("mushroom", result), max(counts) <= 30 and min(purities) >= 0.995

    adult = pd.read_csv(data / "adult.csv").drop(columns="class")
    cluttered = adult.assign(
        token=[uuid.uuid5(uuid.NAMESPACE_OID, str(row)) for row in adult.index],
        email=[f"person{row}@example.com" for row in adult.index],
        seen=pd.date_range("2020-01-01", periods=len(adult), freq="37min"),
    )
    pairs = zip(ours(adult, seeds), ours(cluttered, seeds), strict=True)
    same = sum(np.array_equal(plain, other) for (plain, _), (other, _) in pairs)
    result = f"the same ids as without them in {same} of {len(seeds)}"
    yield ("adult, plus uuid, e-mail and timestamp columns", result), same == len(seeds)


SECTIONS = hidden, refits, seeded, skewed, levels, mixed, labelled, copies, numbers, planted
SECTIONS += baskets, others, pace


def main():
    sections = {section.__name__: section for section in SECTIONS}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=Path(DATA), help="the public data sets")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    arguments = parser.parse_args()
    if (
        set(arguments.only) - {"planted", "numbers", "levels", "skewed"}
        and not (arguments.data / "mushroom.csv").exists()
    ):
        parser.error(f"The public data sets are not in {arguments.data}. Give --data.")
    warnings.filterwarnings("ignore", module="stepmix")
    missed = False
    for name in arguments.only:
        lines = sections[name](arguments.data, range(arguments.seeds))
        header = (*next(lines), "target")
        print(f"\n{name}: {sections[name].__doc__}\n")
        print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
        for cells, met in lines:
            verdict = "" if met is None else "met" if met else "MISSED"
            print("|", " | ".join((*cells, verdict)), "|", flush=True)
            missed |= verdict == "MISSED"
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
