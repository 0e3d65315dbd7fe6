"""The manual is true: its examples run, and its reference is what `--help` says."""

import re
import shlex
from pathlib import Path

import click
import duckdb
import pytest
from jinja2 import Template

from streamclust.cli import cli as group
from streamclust.options import DEFAULT_FILE
from streamclust.store.summary import Summary
from tests.support import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(sh|python|sql)\n(.*?)^```", re.DOTALL | re.MULTILINE)
REFERENCE = (ROOT / "docs/reference.md").read_text()


def examples(page):
    """Each Python and SQL block, and each shell line that calls streamclust on a local file."""
    for language, code in EXAMPLE.findall(page.read_text()):
        if language != "sh":
            yield language, code
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("streamclust ") and "postgresql://" not in line:
                yield language, line


def option_table(command):
    context = click.Context(command)
    records = (option.get_help_record(context) for option in command.params)
    rows = (f"| `{usage}` | {meaning} |".replace("|", "\\|") for usage, meaning in records)
    cells = (re.sub(r"^\\\||(?<= )\\\|(?= |$)", "|", row) for row in rows)
    return "\n".join(["| option | meaning |", "|---|---|", *cells]) + "\n"


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.name)
@pytest.mark.slow
def test_the_examples_run_in_order(page):
    names = {}
    for language, code in examples(page):
        if language == "sh":
            command, _, saved = code.partition(" > ") if code.endswith(".sql") else (code, "", "")
            outcome = cli(*shlex.split(command, comments=True)[1:])
            assert outcome.code == 0, f"{code}\n{outcome.err}"
            if saved:  # as dbt would build it
                with duckdb.connect(DEFAULT_FILE) as connection:
                    assert connection.execute(f"FROM ({Template(outcome.out).render()})").fetchall()
        elif language == "python":
            exec(code, names)
        else:
            with duckdb.connect(DEFAULT_FILE) as connection:
                assert connection.execute(code).fetchall()


def test_the_readme_shows_the_demo_s_real_output():
    [shown] = re.findall(r"```text\n(demo_customers: .*?)\n *…", PAGES[0].read_text(), re.DOTALL)
    untimed = (re.sub(r"[\d.]+ s\)", "", text) for text in (shown, cli("demo").out))
    assert next(untimed) in next(untimed)


@pytest.mark.parametrize("name", group.list_commands(None))
def test_the_reference_lists_the_options_of_help(name):
    section = REFERENCE.partition(f"### {name}\n")[2].partition("\n#")[0]
    if name in ("tune", "fit"):  # described by how it differs from run
        run, own = (
            {o.opts[-1] for o in group.get_command(None, each).params} for each in ("run", name)
        )
        assert set(re.findall(r"`(--[a-z-]+)`", section)) == run ^ own
    elif group.get_command(None, name).params:
        assert section.endswith(option_table(group.get_command(None, name)))
    else:
        assert "no options" in section


def test_the_reference_lists_every_key_of_the_json():
    section = REFERENCE.partition("## JSON\n")[2].partition("\n## ")[0]
    assert Summary("complete").to_json().keys() <= set(re.findall(r"`(\w+)`", section))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings}
