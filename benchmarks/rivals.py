"""What we are measured against, each as a process: `python rivals.py NAME FILE TABLE`.

The floor reads a table once in key order and inserts one (key, id) pair per row. The peers run
with their defaults, read and encode the table themselves, and save their labels beside the file.
"""

import sys

import duckdb
import numpy as np

CLUSTERS = 23


def floor(connection, table):
    import pyarrow as pa

    writer = connection.cursor()
    writer.execute("BEGIN; CREATE OR REPLACE TABLE floor (id BIGINT, cluster_id INTEGER)")
    query = f"SELECT * EXCLUDE (truth) FROM {table} ORDER BY id"
    ids = [batch["id"] for batch in connection.sql(query).to_arrow_reader(65_536)]
    pairs = pa.table([pa.chunked_array(ids), np.ones(sum(map(len, ids)), np.int32)], ["id", "c"])
    writer.from_arrow(pairs).insert_into("floor")
    writer.commit()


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
