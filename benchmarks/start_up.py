"""The fixed costs: starting, a run with almost no work, and a run in a new container."""

import os
import shutil
import sys
from functools import partial
from itertools import count
from pathlib import Path

import streamclust
from benchmarks import tables
from benchmarks.bench import PROGRAM, Figure
from benchmarks.processes import in_turns, measure

HUNDRED = ("--table", "hundred", "--exclude", "truth")


def start_up(bench):
    """The commands that should answer at once, against importing the libraries that they use."""
    tasks = {f"`{flag}`": ([flag], "click") for flag in ("--version", "--help")}
    for name, db in bench.databases.items():
        bench.run(db, *bench.species(db, 0.01))
        libraries = f"click, msgspec, psutil, {_libraries(db)}"
        tasks[f"`status`, {name}"] = ["status", "--dsn", db.dsn], libraries
    for title, (words, libraries) in tasks.items():
        ours, imports = in_turns(
            5 * bench.repeats,
            ours=partial(measure, *PROGRAM, *words),
            imports=partial(_importing, libraries),
        ).values()
        detail = f"{ours.seconds:.3f} s against {imports.seconds:.3f} s for {libraries}"
        yield Figure(f"{title} ÷ imports", ours.seconds / imports.seconds, "≤ 1.5", "1.2", detail)


def hundred_rows(bench):
    """A first run on 100 rows, against importing the database's driver, Arrow and NumPy."""
    for name, db in bench.databases.items():
        _load_hundred(db)
        imports, first, night = in_turns(
            2 * bench.repeats + 1,
            imports=partial(_importing, _libraries(db)),
            first=partial(bench.run, db, *HUNDRED),
            night=partial(bench.run, db, first=False),
        ).values()
        detail = (
            f"{first.seconds:.2f} s against {imports.seconds:.2f} s; "
            f"a night without change {night.seconds:.2f} s"
        )
        ratio = first.seconds / imports.seconds
        yield Figure(f"100 rows ÷ imports, {name}", ratio, "≤ 3", "2", detail)


def new_container(bench):
    """A first run on 100 rows from a new copy of a compiled package, against a warm one."""
    image = bench.folder / "image"
    package = Path(streamclust.__file__).parent
    shutil.copytree(package, image / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    building = _inside(image, "compile")
    numbers = count()
    for name, db in bench.databases.items():
        _load_hundred(db)

        def run(db=db, is_new=False):
            """A container has other file times and no home, and keeps nothing that it writes."""
            number = next(numbers)
            root = bench.folder / f"container_{number}" if is_new else image
            if is_new:
                shutil.copytree(image, root, copy_function=shutil.copyfile)
            return _inside(root, "run", "--dsn", db.dsn, "--name", f"boxed_{number}", *HUNDRED)

        run()
        warm, new = in_turns(
            2 * bench.repeats + 1, warm=run, new=partial(run, is_new=True)
        ).values()
        for job in streamclust.status(db.dsn):
            if job.name.startswith("boxed_"):
                streamclust.drop(db.dsn, name=job.name)
        detail = (
            f"{new.seconds:.2f} s against {warm.seconds:.2f} s; "
            f"`compile` takes {building.seconds:.0f} s"
        )
        title = f"a first run in a new container ÷ a warm one, {name}"
        yield Figure(title, new.seconds / warm.seconds, "≤ 1.1", detail=detail)


def _inside(root, *words):
    """A command that sees this copy of the package, and no cache outside it."""
    environment = ("env", "-i", f"PYTHONPATH={root}", f"HOME={os.devnull}")
    return measure(*environment, sys.executable, "-P", "-m", "streamclust", *words)


def _load_hundred(db):
    if "hundred" not in db.tables():
        db.load("hundred", next(tables.species(100)))


def _libraries(db):
    return f"{'psycopg' if db.is_postgres else 'duckdb'}, pyarrow, numpy"


def _importing(libraries):
    return measure(sys.executable, "-c", f"import {libraries}")
