"""The algorithms alone, on arrays in memory: `python -m benchmarks.kernels`.

Times are CPU seconds of warm kernels. The public data sets are read as the tests read them.
"""

import statistics
import time

import numpy as np

from streamclust.algorithms.base import Parameters, run_in_memory
from streamclust.algorithms.clope import profit
from streamclust.algorithms.clope.clope import Clope
from streamclust.algorithms.clope.hclope import Hclope
from streamclust.algorithms.core.cursor import UNASSIGNED, DataStats
from streamclust.algorithms.core.features import Difference, Features, uniform
from streamclust.algorithms.core.scan import scratch_for
from streamclust.algorithms.fixed_k.gacuc import Gacuc
from streamclust.algorithms.fixed_k.inbiac import Inbiac
from tests.algorithms.data import cursor_of, mushroom, public_baskets


def seconds(*tasks, repeats=9):
    """Each task's median time. They take turns, and a first turn warms them up."""
    times = [[] for _ in tasks]
    for _ in range(repeats + 1):
        for task, own in zip(tasks, times, strict=True):
            began = time.process_time()
            task()
            own.append(time.process_time() - began)
    return [statistics.median(own[1:]) for own in times]


def fit(kind, cursor, **parameters):
    cursor.rows.labels[:] = UNASSIGNED
    algorithm = kind(Parameters(**parameters), cursor.stats)
    return algorithm, run_in_memory(algorithm, cursor)


def one_pass(algorithm, state, cursor):
    return lambda: [algorithm.sweep(state, batch) for batch in cursor]


def clope_throughput():
    """Row-passes per second of a whole CLOPE run on mushroom × 10."""
    cursor = cursor_of(mushroom()[0] * 10)
    passes = fit(Clope, cursor)[1].passes
    return cursor.stats.rows * passes / seconds(lambda: fit(Clope, cursor), repeats=25)[0]


def pass_costs():
    """A later GACUC and INBIAC pass ÷ a CLOPE pass, on mushroom × 10 with equally many clusters."""
    tasks, clusters = [], None
    for kind in (Clope, Gacuc, Inbiac):
        cursor = cursor_of(mushroom()[0] * 10)
        algorithm, outcome = fit(kind, cursor, clusters=clusters)
        clusters = outcome.state.features.clusters
        tasks.append(one_pass(algorithm, outcome.state, cursor))
    clope, gacuc, inbiac = seconds(*tasks, repeats=25)
    return {"gacuc": gacuc / clope, "inbiac": inbiac / clope}


def hclope_seconds():
    """Exact HCLOPE at r = 1.5."""
    tables = cursor_of(mushroom()[0]), cursor_of(public_baskets("groceries-baskets.csv", ","))
    tasks = [lambda cursor=cursor: fit(Hclope, cursor, repulsion=1.5) for cursor in tables]
    return dict(zip(("mushroom", "groceries"), seconds(*tasks, repeats=3), strict=True))


def retail_without_cap():
    """CLOPE on the retail baskets, and its last pass ÷ one that looks at every cluster."""
    cursor = cursor_of(public_baskets("retail-baskets.dat", " "))
    clope, (state, passes, converged) = fit(Clope, cursor, max_clusters=cursor.stats.rows)
    table, rows = state.features.table, uniform(cursor.rows)

    def exhaustive():
        terms, tally = profit.terms_of(table, clope.powers), np.array([cursor.stats.rows, 0, 0])
        profit.sweep(table, rows, 0, terms, tally, scratch_for(table, rows))

    pruned, plain = seconds(one_pass(clope, state, cursor), exhaustive, repeats=1)
    return {
        "clusters": state.features.clusters,
        "passes": passes,
        "converged": converged,
        "megabytes": state.features.nbytes / 1e6,
        "pass_seconds": pruned,
        "pass_ratio": pruned / plain,
    }


def full_features_megabytes(items=10_000, clusters=1000):
    """The size of the features when every cluster holds every item, grown a cluster at a time."""
    ones = np.ones(items, np.int64)
    stats = DataStats(
        clusters, clusters, ones * clusters, np.zeros(items, np.int32), np.ones(1, bool)
    )
    features = Features(stats, Parameters().memory)
    for slot in range(clusters):
        features.apply(Difference(ones * slot, np.arange(items), ones, np.bincount([slot])))
    return features.nbytes / 1e6


def main():
    print(f"CLOPE on mushroom × 10: {clope_throughput() / 1e6:.1f} million row-passes a second")
    for name, ratio in pass_costs().items():
        print(f"{name} pass ÷ CLOPE pass: {ratio:.2f}")
    for name, taken in hclope_seconds().items():
        print(f"Exact HCLOPE on {name}: {taken:.2f} s")
    print(f"Features of 10,000 items × 1,000 clusters: {full_features_megabytes():.1f} MB")
    print(
        "Retail without a cap: {clusters:,} clusters in {megabytes:.0f} MB, {passes} passes, "
        "converged: {converged}; a pass takes {pass_seconds:.2f} s, {pass_ratio:.2f} of one "
        "that looks at every cluster".format(**retail_without_cap())
    )


if __name__ == "__main__":
    main()
