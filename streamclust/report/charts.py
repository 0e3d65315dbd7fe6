"""The page's plots, as SVG data URLs. They hold numbers only: users' text is set in HTML."""

import io
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from streamclust.report.overview import Cluster, Night

INK, GRID, ACCENT = "#5b6472", "#e4e7ec", "#2a63b8"
# The same input gives the same bytes, and text is set in the reader's own font.
SVG = {"svg.hashsalt": "streamclust", "svg.fonttype": "none"}
NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def histograms(clusters: Sequence[Cluster], colours: Mapping[int, str]) -> dict[int, str]:
    """CLOPE's picture of each cluster: its items by falling share, on common axes."""
    figure = Figure(figsize=(4.4, 0.7))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    widest = max(len(cluster.histogram) for cluster in clusters)
    tallest = max(max(cluster.histogram, default=1) / cluster.size for cluster in clusters)
    axes.set(xlim=(0, max(widest, 1)), ylim=(0, tallest))
    steps = axes.stairs([0], fill=True, linewidth=0)
    images = {}
    for cluster in clusters:
        shares = [count / cluster.size for count in cluster.histogram] or [0]
        steps.set_data(shares, range(len(shares) + 1))
        steps.set_facecolor(colours[cluster.id])
        images[cluster.id] = _data_url(figure)
    return images


def by_pass(values: Sequence[float], counts: bool) -> str:
    """One measure after each pass: bars for counts, else a line."""
    figure, axes = _plot(counts)
    passes = range(1, len(values) + 1)
    if counts:
        bars = axes.bar(passes, values, color=ACCENT, width=0.6)
        if len(values) <= 8:  # later passes move so few rows that their bars vanish
            axes.bar_label(bars, fmt="{:,.0f}", color=INK, fontsize=8, padding=2)
        axes.set_ylim(0, 1.12 * max(*values, 1))
    else:
        axes.plot(passes, values, color=ACCENT, marker="o", markersize=4)
    axes.set_xlim(0.4, len(values) + 0.6)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return _data_url(figure)


def by_night(nights: Sequence[Night], colours: Mapping[int, str]) -> str:
    """The size of each cluster in `colours` after each run."""
    figure, axes = _plot(counts=True)
    for cluster, colour in colours.items():
        sizes = [night.sizes.get(cluster, float("nan")) for night in nights]
        axes.plot(sizes, color=colour, marker="o", markersize=3 if len(nights) < 15 else 1.5)
    ticks = sorted({round(step * (len(nights) - 1) / 3) for step in range(4)})
    one_day = nights[0].finished.date() == nights[-1].finished.date()
    spelling = "%H:%M" if one_day else "%b %d"
    axes.set_xticks(ticks, [nights[tick].finished.strftime(spelling) for tick in ticks])
    axes.set_ylim(bottom=0)
    return _data_url(figure)


def _plot(counts: bool) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.4, 2.3), layout="constrained")
    axes = figure.add_subplot(axisbelow=True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(GRID)
    axes.grid(axis="y", color=GRID)
    axes.tick_params(length=0, labelcolor=INK, labelsize=9)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=counts, steps=[1, 2, 5, 10]))
    if counts:
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    else:
        axes.ticklabel_format(axis="y", useOffset=False)
    return figure, axes


def _data_url(figure: Figure) -> str:
    with mpl.rc_context(SVG):  # type: ignore[arg-type]
        figure.savefig(svg := io.StringIO(), format="svg", transparent=True, metadata=NO_METADATA)
    text = svg.getvalue()
    # Indentation and millionths of a pixel would be a third of the page's weight.
    text = re.sub(r"\s+", " ", text[text.index("<svg") :])
    text = re.sub(r"(?<=[ML] )(-?\d+\.\d)\d* (-?\d+\.\d)\d*", r"\1 \2", text)
    return "data:image/svg+xml;base64," + b64encode(text.encode()).decode()
