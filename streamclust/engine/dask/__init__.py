"""The same run on a Dask cluster. Only `--workers` and `--scheduler` load this package.

Workers read the source and the blocks from Postgres themselves, and take the state of a round
from its checkpoint. The scheduler carries small tasks out, and labels and differences back.
"""
