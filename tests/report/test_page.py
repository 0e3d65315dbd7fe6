import os
import shutil
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from playwright.sync_api import sync_playwright

from streamclust.engine.result.labels import default_labels
from streamclust.report import page as report
from streamclust.report.overview import PAGE_TRAITS, Night, Overview, Pass, read_clusters
from streamclust.util.figures import percent
from tests.report.results import profiles_of

HOSTILE = "\"'><script>document.title='run'</script>$\\frac$ {{ 7 * 7 }}"


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Open a report offline, and hold it to asking for nothing and logging no error."""
    context = browser.new_context(offline=True)
    path, faults = tmp_path / "report.html", []

    def show(overview, width=1200):
        path.write_text(report.render(overview), encoding="utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda asked: asked.url == path.as_uri() or faults.append(asked.url))
        page.goto(path.as_uri())
        return page

    yield show
    context.close()
    assert faults == []


def overview_of(*groups, name="shop"):
    profiles = profiles_of(*groups)
    labels, total = default_labels(profiles), sum(map(len, groups))
    clusters = pa.Table.from_pylist(
        [
            {
                "cluster_id": number,
                "size": len(rows),
                "share": len(rows) / total,
                "width": len({item for row in rows for item in row.items()}),
                "area": sum(map(len, rows)),
                "label": labels[number],
            }
            for number, rows in enumerate(groups, 1)
        ]
    )
    sizes = dict(enumerate(map(len, groups), 1))
    return Overview(
        name,
        total,
        len(groups),
        read_clusters(clusters, profiles, (), PAGE_TRAITS),
        profiles,
        passes=[Pass(total, 1.5, len(groups)), Pass(0, 1.5, len(groups))],
        nights=[Night(datetime(2025, 3, day, tzinfo=UTC), sizes) for day in (1, 2)],
    )


@pytest.mark.parametrize(("clusters", "width"), [(1, 1200), (3, 1200), (3, 360), (300, 360)])
def test_the_page_fits_the_screen_and_every_chart_draws(show, clusters, width):
    groups = [[{"kind": f"{n}{'long' * 30}", "odd": str(n % 2)}] * 4 for n in range(clusters)]
    page = show(overview_of(*groups), width)
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.locator("article").count() == clusters
    assert page.evaluate("document.documentElement.scrollWidth") == width
    drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert drawn == [True] * (clusters + 3)
    assert len(page.content()) < 40_000 + 3_000 * clusters


def test_the_figures_on_the_page_are_the_clusters(show):
    page = show(overview_of([{"pet": "cat"}] * 6 + [{"pet": "dog"}] * 2, [{"pet": "dog"}] * 2))
    assert page.locator(".size").first.inner_text().split() == ["1", "pet:", "cat", "8", "80%"]
    assert page.locator("#cluster-2 td").all_inner_texts() == ["pet: dog", "100%", "×2.5"]
    assert page.locator(".heat tbody td").all_inner_texts() == ["60", "75", "·", "40", "25", "100"]


def test_users_text_stays_text(show):
    page = show(overview_of([{"a": HOSTILE}] * 3, [{HOSTILE: "b"}] * 2, name=HOSTILE))
    assert page.locator("script").count() == 0
    assert page.locator("h1").inner_text() == HOSTILE
    assert page.locator("#cluster-1 td").first.inner_text() == f"a: {HOSTILE}"
    assert page.locator(".heat tbody th").first.get_attribute("title") == f"a: {HOSTILE}"


def test_a_value_seen_once_is_no_trait():
    overview = overview_of([{"a": "x"}, {"a": "x", "typo": "y"}], [{"a": "z"}] * 50)
    assert [trait.text for trait in overview.clusters[0].traits] == ["a: x"]


def test_a_share_rounds_to_none_or_all_only_if_it_is():
    shares = (0, 1e-6, 0.05, 0.5, 0.9999, 1)
    assert list(map(percent, shares)) == ["0%", "<0.1%", "5.0%", "50%", ">99%", "100%"]
