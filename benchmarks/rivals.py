"""What we are measured against, each as a process: `python rivals.py NAME FILE TABLE`.

The floor reads a table once in key order and inserts one (key, id) pair per row. The peers run
with their defaults, read and encode the table themselves, and save their labels beside the file.
"""

import sys

import duckdb
import numpy as np

CLUSTERS = 23


def floor(connection, table):
    """The table is stored in key order, so nothing is sorted."""
    for _ in connection.sql(f"SELECT * EXCLUDE (truth) FROM {table}").to_arrow_reader(65_536):
        pass
    pairs = f"SELECT id, (id % {CLUSTERS})::integer AS cluster_id FROM {table}"
    connection.execute(f"CREATE OR REPLACE TABLE floor AS {pairs}")


def kmodes(frame):
    from kmodes.kmodes import KModes

    return KModes(CLUSTERS).fit_predict(frame)


def kluster_fudge(frame):
    from kluster_fudge import KModes

    return KModes(CLUSTERS).fit_predict(frame)


def kmeans(frame):
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import OneHotEncoder

    return KMeans(CLUSTERS, random_state=0).fit_predict(OneHotEncoder().fit_transform(frame))


PEERS = {"k-means on one-hot": kmeans, "kluster-fudge": kluster_fudge, "kmodes": kmodes}

if __name__ == "__main__":
    name, file, table = sys.argv[1:]
    with duckdb.connect(file) as connection:
        if name == "floor":
            floor(connection, table)
        else:
            frame = connection.sql(f"SELECT * EXCLUDE (id, truth) FROM {table} ORDER BY id").df()
            np.save(f"{file}.labels.npy", PEERS[name](frame))
