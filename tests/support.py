"""Real databases for tests, and the ways in which a user talks to streamclust."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import duckdb
import numpy as np
import psycopg
import pyarrow as pa
from pyarrow import csv

import streamclust
from streamclust.cli import main
from streamclust.databases import connect
from streamclust.databases.catalog import quote
from tests.datasets import public

COMMAND = [sys.executable, "-m", "streamclust"]


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out.splitlines()[-1])


def cli(*arguments):
    """The command line, in this process."""
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with redirect_stdout(out), redirect_stderr(io.StringIO()) as err:
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as exit:
            return Outcome(exit.code, out.buffer.getvalue().decode(), err.getvalue())


@dataclass
class Db:
    """An empty database. It holds no connection between calls, so DuckDB's file stays free."""

    dsn: str

    @property
    def is_postgres(self):
        return self.dsn.startswith("postgres")

    @property
    def schema(self):
        return "public" if self.is_postgres else "main"

    def connect(self):
        if self.is_postgres:
            return psycopg.connect(self.dsn, autocommit=True)
        return duckdb.connect(self.dsn)

    def sql(self, statements):
        """Run SQL, and return the rows of a query."""
        with self.connect() as connection:
            cursor = connection.execute(statements)
            return cursor.fetchall() if cursor.description else []

    def value(self, query):
        return self.sql(query)[0][0]

    def tables(self):
        with connect(self.dsn) as database, database.transaction() as session:
            return {name for _, name in session.tables()}

    def load(self, name, data, key="id"):
        """Create a table from Arrow data or a dict of columns; `key` is its primary key."""
        data = pa.table(data)
        with connect(self.dsn) as database, database.transaction() as session:
            session.create(quote(name), data.schema)
            session.insert(quote(name), [data])
            if key in data.column_names:
                session.run(f"ALTER TABLE {quote(name)} ADD PRIMARY KEY ({quote(key)})")

    def append(self, name, data):
        with connect(self.dsn) as database, database.transaction() as session:
            session.insert(quote(name), [pa.table(data)])

    def run(self, **options):
        return streamclust.run(self.dsn, **options)

    def cli(self, command, *arguments):
        return cli(command, "--dsn", self.dsn, *arguments)

    def start(self, command, *arguments, **popen):
        """The command line as a process of its own."""
        words = [*COMMAND, command, "--dsn", self.dsn, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(words, **pipes | popen)

    def ids(self, job, key="id"):
        """Each key's cluster id."""
        return dict(self.sql(f"SELECT {key}, cluster_id FROM {quote(job + '_assignments')}"))


def public_table(name):
    """A public CSV file as text columns, after an `id` that keeps the publisher's order."""
    names = public(name).read_text().partition("\n")[0].split(",")
    options = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
    )
    table = csv.read_csv(public(name), convert_options=options)
    return table.add_column(0, "id", [np.arange(1, len(table) + 1)])


def planted(rows, groups=4, columns=8, noise=0.05, seed=0, first_id=1, group=None):
    """A table of `id`, `c0`, `c1`, … and each row's true group.

    A group has the same typical values under any seed, so that later rows can join it.
    """
    random = np.random.default_rng(seed)
    truth = random.integers(groups, size=rows) if group is None else np.full(rows, group)
    typical = [np.random.default_rng([7, each]).integers(8, size=columns) for each in range(64)]
    values = np.array(typical)[truth]
    noisy = random.random(values.shape) < noise
    values[noisy] = random.integers(8, size=noisy.sum())
    words = pa.array([f"v{value}" for value in range(8)])
    table = {f"c{column}": words.take(values[:, column]) for column in range(columns)}
    return pa.table({"id": np.arange(first_id, first_id + rows), **table}), truth


def partition(ids):
    """The groups of keys, whatever their ids."""
    groups = {}
    for key, cluster in ids.items():
        groups.setdefault(cluster, set()).add(key)
    return {frozenset(keys) for keys in groups.values()}
