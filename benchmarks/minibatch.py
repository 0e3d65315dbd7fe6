"""What a skilled user would write for a DuckDB table larger than memory, with scikit-learn.

`python minibatch.py FILE TABLE LEFT_OUT K INTO`. A sample sets the scales, the categories and the
first centres. One pass over the rows then fits, and another writes the ids. Batches are encoded by
Arrow and NumPy into float32, since a `ColumnTransformer` on frames would take most of the time.
"""

import sys

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.cluster import KMeans, MiniBatchKMeans

SAMPLE_ROWS = 20_000
BATCH_ROWS = 32_768


class Encoder:
    """Categories are one-hot. Numbers are standardised, after a logarithm if they have a tail."""

    def __init__(self, sample):
        self.categories = {}
        self.scales = {}
        for name in sample.column_names:
            if pa.types.is_string(sample[name].type):
                self.categories[name] = pc.unique(sample[name])
                continue
            values = sample[name].to_numpy()
            skew = np.mean(((values - values.mean()) / values.std()) ** 3)
            bend = np.log if skew > 1 and values.min() > 0 else np.asarray
            self.scales[name] = (bend, bend(values).mean(), bend(values).std())
        self.width = len(self.scales) + sum(map(len, self.categories.values()))

    def __call__(self, batch):
        matrix = np.zeros((self.width, len(batch)), np.float32)
        features = iter(matrix)
        for name, (bend, mean, deviation) in self.scales.items():
            next(features)[:] = (bend(batch[name].to_numpy()) - mean) / deviation
        for name, values in self.categories.items():
            codes = pc.index_in(batch[name], values).fill_null(-1).to_numpy()
            for code in range(len(values)):
                next(features)[:] = codes == code
        return np.ascontiguousarray(matrix.T)


def main(file, table, left_out, clusters, into):
    connection = duckdb.connect(file)
    rows = f"SELECT * EXCLUDE ({left_out}) FROM {table}"
    share = min(100, 100 * SAMPLE_ROWS / connection.table(table).shape[0])
    sample = connection.sql(f"{rows} USING SAMPLE {share}% (bernoulli, 0)").to_arrow_table()
    encode = Encoder(sample.drop_columns("id"))
    start = KMeans(int(clusters), n_init=3, random_state=0).fit(encode(sample)).cluster_centers_
    model = MiniBatchKMeans(int(clusters), init=start, compute_labels=False, random_state=0)
    for batch in connection.sql(rows).to_arrow_reader(BATCH_ROWS):
        model.partial_fit(encode(batch))

    writer = connection.cursor()
    writer.execute(f"BEGIN; CREATE OR REPLACE TABLE {into} (id bigint, cluster_id integer)")
    for batch in connection.sql(rows).to_arrow_reader(4 * BATCH_ROWS):
        ids = pa.table({"id": batch["id"], "cluster_id": model.predict(encode(batch))})
        writer.from_arrow(ids).insert_into(into)
    writer.execute("COMMIT")
    connection.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
