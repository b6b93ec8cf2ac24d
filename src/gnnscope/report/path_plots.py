"""The charts of path results: bars of predictions changed, the frontier, and comparisons."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gnnscope.paths.results import Baseline, Comparison, PathSets, Ranking
from gnnscope.report.axes import Plot, add_legend, nothing_found, share_label, style_axis
from gnnscope.report.bars import Bar, bars_size, draw_bars
from gnnscope.report.path_names import PathNames
from gnnscope.report.style import BLUE, FAINT, FONT, MOST_TYPES, WIDTH, TypeStyles
from gnnscope.shares import percent

CHANGED = "Predictions changed"
_MOST_BARS = 10


def ranking(result: Ranking) -> Plot:
    names, frame = PathNames(result.run, result.edge_types), result.frame
    rows = frame[~frame["reference"]].head(_MOST_BARS).to_dict("records")
    bars = [_bar(names.path(row["path"]), row, names) for row in rows]
    for row in frame[frame["reference"]].head(2).to_dict("records"):
        label = f"{names.path(row['path'])} (reference: cuts every walk)"
        bars.append(_bar(label, row, names, FAINT))
    return _bars(bars, len(frame), names)


def baseline(result: Baseline) -> Plot:
    names, bars = PathNames(result.run, {}), []
    for row in result.frame.head(_MOST_BARS).to_dict("records"):
        cuts = zip(_several(row["component"]), _several(row["layer"]), strict=True)
        label = " + ".join(f"{what}, layer {k}" for what, k in cuts)
        if "attention" in row:
            label += f" ({percent(row['attention'])} of attention)"
        bars.append(_bar(label, row, names))
    return _bars(bars, len(result.frame), names)


def frontier(result: PathSets) -> Plot:
    if result.frame.empty:
        return nothing_found("No set of paths lies within the limits.")
    tried, best = result.frame.head(1500), result.frontier.sort_values("sparsity", ascending=False)
    right = float(1 - min(result.min_sparsity or 1, result.frame["sparsity"].min())) or 1
    x, y = 1 - best["sparsity"].to_numpy(), 1 - best["fidelity"].to_numpy()

    def draw(ax: Axes) -> None:
        others = ax.plot(
            *(1 - tried[["sparsity", "fidelity"]].to_numpy().T),
            "o",
            color=FAINT,
            markersize=3.5,
            markeredgewidth=0,
            clip_on=False,
            rasterized=len(tried) > 400,
        )
        ax.step(np.r_[0, x, right], np.r_[0, y, y[-1]], color=BLUE, where="post", clip_on=False)
        steps = ax.plot(x, y, "o", color=BLUE, markeredgecolor="white", clip_on=False)
        ax.set(xlim=(0, right), ylim=(0, 1.08 * y.max() or 1))
        style_axis(ax, f"Share of {result.run['sparsity']} cut (1 - sparsity)", right)
        ax.set_ylabel(CHANGED, size=FONT)
        ax.yaxis.set_major_formatter(share_label)
        ax.tick_params(axis="y", labelsize=FONT - 1, color=FAINT)
        entries = [(steps[0], "best for its size"), (others[0], "other sets")]
        add_legend(ax, entries, 2, loc="lower center", bbox_to_anchor=(0.5, 1))

    return Plot(draw, (WIDTH, 3.5))


def comparison(result: Comparison) -> Plot:
    changed = 1 - result.fidelity.head(_MOST_BARS)
    bars = [
        Bar(str(path), row.mean(), "", (row.min(), row.max()), "none")
        for path, row in changed.iterrows()
    ]
    models = TypeStyles(dict(enumerate(map(str, changed.columns))))

    def draw(ax: Axes) -> None:
        middles = draw_bars(ax, bars, CHANGED)
        for index, (_, column) in enumerate(changed.head(len(middles)).items()):
            ax.add_line(Line2D(column, middles, ms=7, zorder=4, clip_on=False, **models(index)))
        entries = models.entries(range(changed.shape[1]))
        add_legend(ax, entries, min(3, len(entries)), loc="lower center", bbox_to_anchor=(0.5, 1))

    width, height = bars_size(bars)
    legend_rows = -(-min(changed.shape[1], MOST_TYPES + 1) // 3)
    size = width, height + 0.22 * legend_rows
    return Plot(draw, size) if bars else nothing_found("No path was ranked.")


def _several(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _bar(label: str, row: dict[str, Any], names: PathNames, color: str = BLUE) -> Bar:
    interval = (1 - row["fidelity_high"], 1 - row["fidelity_low"]) if names.counts_changes else None
    return Bar(label, names.effect(row), names.effect_text(row), interval, color)


def _bars(bars: Sequence[Bar], total: int, names: PathNames) -> Plot:
    label = CHANGED if names.counts_changes else "Mean change in output"

    def draw(ax: Axes) -> None:
        shown = len(draw_bars(ax, bars, label, shares=names.counts_changes))
        if shown < total:
            ax.xaxis.label.set_text(f"{label} ({shown} of {total:,} cuts shown)")

    return Plot(draw, bars_size(bars)) if bars else nothing_found("There was nothing to cut.")
