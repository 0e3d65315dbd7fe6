"""The report: one HTML page with no script, which asks the network for nothing."""

from collections.abc import Mapping
from itertools import chain, repeat
from pathlib import Path

import jinja2

from streamclust.report import charts
from streamclust.report.heatmap import heat_map
from streamclust.report.output import replacing
from streamclust.report.overview import Overview
from streamclust.util.figures import counted, percent, times

UNFOLDED = 24  # more clusters than these wait behind a click
COLOURS = (
    *("#2a63b8", "#e07b1a", "#1d9a78", "#c8405a", "#7d5bbe"),
    *("#1aa3c4", "#a3781f", "#d667ad", "#6f9a2b", "#43506b"),
)
GREY = "#8a93a3"


def write(overview: Overview, output: Path, inputs: Mapping[str, str]) -> Path:
    with replacing(output, inputs) as scratch:
        scratch.write_text(render(overview), encoding="utf-8")
    return output


def render(overview: Overview) -> str:
    clusters, passes = overview.clusters, overview.passes
    colours = dict(zip((c.id for c in clusters), chain(COLOURS, repeat(GREY)), strict=False))
    traced = {cluster.id: colours[cluster.id] for cluster in clusters[: len(COLOURS)]}
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("streamclust.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(percent=percent, times=times, counted=counted, number="{:,}".format)
    return templates.get_template("page.html").render(
        overview=overview,
        colours=colours,
        traced=traced,
        unfolded=UNFOLDED,
        heat=heat_map(clusters, overview.profiles),
        histograms=charts.histograms(clusters, colours),
        moves=passes and charts.by_pass([each.moved for each in passes], counts=True),
        scores=passes and charts.by_pass([each.score for each in passes], counts=False),
        nights=len(overview.nights) > 1 and charts.by_night(overview.nights, traced),
    )
