"""The speed and memory benchmark: `python -m benchmarks [SECTION]...` prints a Markdown table."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import click
import duckdb

import streamclust
from benchmarks import (
    foreign,
    marks,
    models,
    operations,
    orders,
    peers,
    reading,
    scoring,
    shapes,
    size,
    sources,
    speed,
    start_up,
    workers,
)
from benchmarks.bench import Bench
from tests.servers import private_postgres
from tests.support import Db

SECTIONS = {
    section.__name__: section
    for section in (
        *(speed.floor, speed.large, speed.weighted, speed.night, speed.ticking),
        *(peers.peers, peers.streamed, speed.passes, speed.small),
        *(start_up.start_up, start_up.hundred_rows, start_up.new_container),
        *(reading.customers, reading.reading, sources.sources, scoring.in_sql, scoring.in_python),
        *(marks.marks, shapes.shapes, operations.operations, operations.memory, models.models),
        *(orders.orders, orders.next_buyers),
        *(foreign.foreign, foreign.foreign_memory),
        *(size.growth, size.lines, size.algorithms, workers.workers, workers.profits),
    )
}


@click.command(epilog="\n\n".join(f"{name}: {part.__doc__}" for name, part in SECTIONS.items()))
@click.argument("sections", nargs=-1, type=click.Choice([*SECTIONS, "generate"]))
@click.option("--scale", default=1.0, help="Multiplies the rows of every generated table.")
@click.option("--repeats", default=3, help="Runs of each command; the median counts.")
@click.option("--size", multiple=True, type=float, help="Millions of rows. Repeatable.")
@click.option("--only", multiple=True, help="Of the cases in a section: those with this text.")
@click.option("--shape", multiple=True, help="The shapes with this text; '' stands for all.")
@click.option("--database", type=click.Choice(["Postgres", "DuckDB"]), help="Default: both.")
@click.option("--postgres", metavar="URL", help="A scratch database, which keeps the tables.")
@click.option(
    "--duckdb", "file", type=Path, help="A scratch file, which keeps the tables, with files beside."
)
@click.option("--warm-up/--no-warm-up", default=True, help="Compile the kernels first.")
@click.option("--plot", type=click.Path(), help="Draw the floor and peers sections into this PNG.")
def main(sections, scale, repeats, size, only, shape, database, postgres, file, warm_up, plot):
    """Generate tables in a private Postgres and a DuckDB file, and measure whole processes.

    With --postgres and --duckdb, tables are made once and used again. `generate` makes those of
    the shapes, and measures nothing.
    """
    with ExitStack() as stack:
        keeps_tables = bool(postgres or file)
        file = file or Path(stack.enter_context(tempfile.TemporaryDirectory()), "bench.duckdb")
        folder = file.with_name(f"{file.stem}-files")
        folder.mkdir(exist_ok=True)
        databases = {}
        if database != "DuckDB":
            postgres = postgres or stack.enter_context(private_postgres(durable=True)).dsn
            databases["Postgres"] = Db(postgres)
        if database != "Postgres":
            duckdb.connect(file).close()
            databases["DuckDB"] = Db(str(file))
        bench = Bench(folder, databases, scale, repeats, size, only, shape, keeps_tables)
        if "generate" in sections:
            shapes.generate(bench)
            return
        if warm_up:
            streamclust.compile_kernels()
        click.echo("| measure | result | must | aim | detail |\n|---|---|---|---|---|")
        for section in sections or SECTIONS:
            for figure in SECTIONS[section](bench):
                click.echo(figure)
    if plot:
        draw(bench.bars, plot)


def draw(panels, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.8 * len(panels), 2.3), layout="constrained")
    for place, (title, bars) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(1, len(panels), place, title=title, xlabel="seconds")
        colours = ["#2563eb" if name in ("clope", "auto") else "#9ca3af" for name in bars]
        axes.bar_label(axes.barh(list(bars), list(bars.values()), color=colours), fmt=" %.1f")
        axes.invert_yaxis()
        axes.margins(x=0.18)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main()
