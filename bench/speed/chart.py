"""The README's chart. It has no background, and colours that show on both white and black."""

from pathlib import Path

import matplotlib  # type: ignore[import, unused-ignore]
from matplotlib.figure import Figure  # type: ignore[import, unused-ignore]

from .peers import MONTY, OURS
from .results import Row, format_seconds

INK, ACCENT = "#757d87", "#2f81f7"
CAVEATS = {OURS: "\non an idle broker", MONTY: "\nPython subset, no kernel boundary"}


def draw(path: Path, row: Row) -> None:
    # Text stays text, which keeps the file small; the salt keeps its ids the same.
    matplotlib.rc("svg", fonttype="none", hashsalt="glovebox")
    matplotlib.rc("font", size=10, **{"sans-serif": ["DejaVu Sans", "Helvetica", "Arial"]})
    figure = Figure(figsize=(7.5, 2.8), layout="constrained")
    axes = figure.add_subplot()

    ranked = sorted(row.seconds.items(), key=lambda item: -item[1].median)
    for place, (name, series) in enumerate(ranked):
        colour, weight = (ACCENT, "bold") if name == OURS else (INK, "normal")
        axes.plot([series.median, series.p99], [place, place], color=colour, linewidth=2)
        axes.plot(series.median, place, "o", color=colour, markersize=9)
        axes.annotate(
            format_seconds(series.median),
            (series.median, place),
            xytext=(-9, 0),
            textcoords="offset points",
            horizontalalignment="right",
            verticalalignment="center",
            color=colour,
            weight=weight,
        )

    axes.set_xscale("log")
    axes.set_xlim(ranked[-1][1].median / 4, max(series.p99 for _, series in ranked) * 1.5)
    axes.set_ylim(-0.6, len(ranked) - 0.4)
    axes.xaxis.set_major_formatter(lambda seconds, _: format_seconds(seconds))
    axes.set_yticks(range(len(ranked)), [name + CAVEATS.get(name, "") for name, _ in ranked])
    axes.minorticks_off()
    axes.tick_params(colors=INK, left=False)
    axes.spines[["left", "right", "top"]].set_visible(False)
    axes.spines["bottom"].set_color(INK)
    for (name, _), label in zip(ranked, axes.get_yticklabels(), strict=True):
        if name == OURS:
            label.set(color=ACCENT, weight="bold")
    figure.suptitle("Time to run print(1 + 1): median (dot) to p99, log scale", color=INK)
    figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None, "Type": None})
