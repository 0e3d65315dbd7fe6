"""The bench: two databases, the tables made so far, and our command as a process."""

import math
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import streamclust
from benchmarks import tables
from benchmarks.processes import measure
from tests.support import Db

HERE = Path(__file__).parent
PROGRAM = (sys.executable, "-m", "streamclust")
CLOPE = ("--algorithm", "clope")


class Figure(NamedTuple):
    measure: str
    value: float
    must: str = ""
    aim: str = ""
    detail: str = ""

    def __str__(self):
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"| {self.measure} | {value} | {self.must} | {self.aim} | {self.detail} |"


def worst_first(figures):
    """A case that failed has no number, and comes before all others."""
    return sorted(
        figures, key=lambda figure: -math.inf if math.isnan(figure.value) else -figure.value
    )


def failed(measure, error):
    return Figure(measure, math.nan, detail=f"failed: {error}")


@dataclass
class Bench:
    folder: Path
    databases: dict[str, Db]
    scale: float
    repeats: int
    chosen_sizes: tuple[float, ...]  # in millions of rows; without any, each section has its own
    only: tuple[str, ...]  # of a section's cases; none means all
    chosen_shapes: tuple[str, ...]
    keeps_tables: bool  # for the next time
    bars: dict[str, dict[str, float]] = field(default_factory=dict)  # seconds, for the plot

    def sizes(self, *usual):
        return self.chosen_sizes or usual

    def size(self, usual):
        return max(self.sizes(usual))

    def rows(self, millions):
        return int(millions * self.scale * 1e6)

    def title(self, millions):
        return f"{self.rows(millions) / 1e6:g}M"

    def wants(self, title):
        return not self.only or any(text in title for text in self.only)

    def repeats_at(self, millions):
        """Long runs vary little."""
        return self.repeats if self.rows(millions) < 10**6 else 1

    def table(self, db, make, millions):
        """The name of a generated table, which is made on first use."""
        name = f"{make.__name__}_{self.rows(millions)}"
        if name not in db.tables():
            tables.create(db.dsn, name, make(self.rows(millions)))
        return name

    def species(self, db, millions):
        """The options that name such a table."""
        table = self.table(db, tables.species, millions)
        return ("--table", table, "--key", "id", "--exclude", "truth")

    def run(self, db, *options, first=True):
        """One `streamclust run`; as a job's `first`, unless told otherwise."""
        if first and any(job.name == "bench" for job in streamclust.status(db.dsn)):
            streamclust.drop(db.dsn, name="bench")
            tables.settle(db.dsn, "streamclust_blobs")
        return command("run", db, "bench", "--json", *options)


def command(verb, db, job, *options):
    return measure(*PROGRAM, verb, "--dsn", db.dsn, "--name", job, *options)


def phases_of(run):
    """Where a run's time and memory went."""
    seconds = run.json["seconds"]
    phases = ", ".join(f"{phase} {taken:.1f}" for phase, taken in seconds.items() if taken >= 0.05)
    size = f"{run.json['clusters']} clusters, {run.json['passes']} passes"
    return f"{run.seconds:.1f} s ({phases}); {run.megabytes:.0f} MB; {size}"
