"""Time and memory as tables grow. These runs are long, so the large ones are made once."""

from benchmarks import tables
from benchmarks.bench import CLOPE, Figure, phases_of
from benchmarks.processes import in_turns

SMALL_BUDGET = ("--memory", "512MB")


def growth(bench):
    """Ten times the rows, with the time of each phase and the peak memory."""
    for name, db in bench.databases.items():
        for millions, must, aim in ((2, "≤ 12", ""), (5, "≤ 11", "10")):
            few, many = bench.species(db, millions), bench.species(db, 10 * millions)
            small = in_turns(bench.repeats, run=lambda db=db, few=few: bench.run(db, *few, *CLOPE))
            large, rows = bench.run(db, *many, *CLOPE), bench.title(10 * millions)
            detail = f"{small['run'].seconds:.1f} s, then {phases_of(large)}"
            title = f"{rows} ÷ {bench.title(millions)} rows, {name}"
            yield Figure(title, large.seconds / small["run"].seconds, must, aim, detail)
            yield Figure(f"peak MB, {rows} rows, {name}", large.megabytes, "≤ 1,000")
        tight = bench.run(db, *many, *CLOPE, *SMALL_BUDGET)
        yield Figure("the same under 512MB", tight.megabytes, "≤ 512", detail=phases_of(tight))


def lines(bench):
    """Unsorted order lines over 100,000 items, with the default algorithm."""
    for name, db in bench.databases.items():
        table = bench.table(db, tables.order_lines, 30)
        source = ("--table", table, "--key", "order_id", "--items", "sku")
        run, tight = bench.run(db, *source), bench.run(db, *source, *SMALL_BUDGET)
        title = f"peak MB, {bench.title(30)} order lines, {name}"
        yield Figure(title, run.megabytes, "≤ 1,000", detail=phases_of(run))
        yield Figure("the same under 512MB", tight.megabytes, "≤ 512", detail=phases_of(tight))


def algorithms(bench):
    """The other algorithms' memory on a large table."""
    db = bench.databases["DuckDB"]
    for algorithm, *options in (["auto"], ["hclope"], ["gacuc", "-k", 23], ["inbiac", "-k", 23]):
        run = bench.run(db, *bench.species(db, 20), "--algorithm", algorithm, *options)
        title = f"peak MB, `{algorithm}`, {bench.title(20)} rows"
        yield Figure(title, run.megabytes, "≤ 1,000", detail=phases_of(run))
