"""Outliers against IsolationForest, and how well probabilities are calibrated.

`python -m benchmarks.oddities` prints both tables.
"""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder

import streamclust
from tests.datasets import public
from tests.scoring.planted import WAYS, made_odd, overlapping, reliability

TABLES = ("adult.csv", "telco-churn.csv", "labelled/credit-g.parquet", "mushroom.csv")
SEEDS = 3


def read(name):
    path = public(name)
    frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, na_values=" ")
    return frame.drop(columns=["class", "Churn", "customerID"], errors="ignore")


def forest_for(frame, seed):
    encoder = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    forest = IsolationForest(random_state=seed).fit(encoder.fit_transform(frame))
    return lambda rows: -forest.score_samples(encoder.transform(rows))


def aucs(frame, seed):
    """Both learn from the clean table. Then, and apart from that, from the one that is scored."""
    scorer, forest, found = streamclust.cluster(frame).scorer, forest_for(frame, seed), {}
    for way in WAYS:
        if made := made_odd(frame, way, seed):
            rows, odd = made
            scores = (
                scorer.score(rows)["outlier"],
                forest(rows),
                streamclust.cluster(rows).scorer.score(rows)["outlier"],
                forest_for(rows, seed)(rows),
            )
            found[way] = [roc_auc_score(odd, each) for each in scores]
    return found


def main():
    print("| table | odd by | `outlier` | forest | fitted with them: `outlier` | forest |")
    print("|---" * 6 + "|")
    for name in TABLES:
        runs = [aucs(read(name), seed) for seed in range(SEEDS)]
        for way in runs[0]:
            means = np.mean([run[way] for run in runs], axis=0)
            print(f"| {public(name).stem} | {way} | {' | '.join(f'{m:.3f}' for m in means)} |")
    print(
        "\n| planted | algorithm | right, of those given about 0.6 | 0.8 | 0.95 |\n"
        + "|---" * 5
        + "|"
    )
    for kind in ("categories", "numbers", "baskets"):
        # With numbers, the others divide one column's ranges, and find no planted group.
        for algorithm in ("auto",) if kind == "numbers" else ("auto", "gacuc", "inbiac"):
            shares = []
            for seed in range(SEEDS):
                rows, truth = overlapping(kind, 20_000, seed)
                found = streamclust.cluster(rows, clusters=3, algorithm=algorithm)
                shares.append(reliability(found.scorer.score(rows), truth, (0.6, 0.8, 0.95)))
            print(
                f"| {kind} | `{algorithm}` | {' | '.join(f'{s:.2f}' for s in np.mean(shares, 0))} |"
            )


if __name__ == "__main__":
    main()
