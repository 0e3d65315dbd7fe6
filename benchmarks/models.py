"""Publishing and comparing a model file, against the first run of a job that fits by itself."""

from benchmarks import tables
from benchmarks.bench import Figure, command, phases_of
from benchmarks.processes import in_turns

LEFT_OUT = {tables.species: "truth", tables.customers: "churned,revenue"}


def models(bench):
    """`run --model` and `compare`, on a table of categories and on a mixed one."""
    millions = bench.size(5)
    for name, db in bench.databases.items():
        for make, left_out in LEFT_OUT.items():
            if not bench.wants(make.__name__):
                continue
            source = ("--table", bench.table(db, make, millions), "--key", "id")
            where = f"{bench.title(millions)} `{make.__name__}`, {name}"
            runs = _runs(bench, db, source, left_out)
            first = runs.pop("first")
            yield Figure(f"first run, s, {where}", first.seconds, detail=phases_of(first))
            for (title, must), run in runs.items():
                size = f"{run.json['moved']:,} moved"
                detail = f"{run.seconds:.1f} s; {run.megabytes:.0f} MB; {size}"
                measure = f"{title} ÷ first run, {where}"
                yield Figure(measure, run.seconds / first.seconds, must, detail=detail)


def _runs(bench, db, source, left_out):
    saved, split, refit = (bench.folder / f"{name}.json" for name in ("saved", "split", "refit"))

    def first():
        run = bench.run(db, *source, "--exclude", left_out)
        command("save", db, "bench", "--output", saved)
        return run

    def on_the_job(verb, *options):
        return command(verb, db, "bench", "--json", *options)

    repeats = bench.repeats_at(bench.size(5))
    both = in_turns(repeats, first=first, by_file=lambda: bench.run(db, *source, "--model", saved))
    # With other columns, no stored row can be used again. A twentieth of the rows will do to fit.
    on_the_job("fit", "--exclude", f"{left_out},c0", "--where", "id % 20 = 0", "--output", refit)
    on_the_job("fit", "--split", 1, "-k", 2, "--output", split)
    return {
        "first": both["first"],
        ("`run --model`, a new job", "≤ 0.85"): both["by_file"],
        ("`compare`, a refit", "≤ 0.7"): on_the_job("compare", "--model", refit),
        ("`compare`, a split", "≤ 0.7"): on_the_job("compare", "--model", split),
        ("`run --model`, a split", "≤ 0.85"): on_the_job("run", "--model", split),
        ("`run --model`, a refit", "≤ 0.85"): on_the_job("run", "--model", refit),
    }
