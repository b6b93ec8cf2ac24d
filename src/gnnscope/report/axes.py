"""What all plots share: sizes, titles, legends and the look of an axis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.ticker import MaxNLocator

from gnnscope.report.fonts import literal, write
from gnnscope.report.style import FAINT, FONT, WIDTH
from gnnscope.report.text import width, wrap


@dataclass(frozen=True)
class Plot:
    """Something to draw on axes, and the size in inches of a figure that suits it."""

    draw: Callable[[Axes], object]
    size: tuple[float, float]


def style_axis(ax: Axes, label: str, top: float, shares: bool = True) -> None:
    """A quiet horizontal axis, which for shares stops at 100%."""
    ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(0, top))
    ax.set_xticks(ticks[ticks <= min(1.0001 if shares else np.inf, ax.get_xlim()[1])])
    if shares:
        ax.xaxis.set_major_formatter(share_label)
    ax.set_xlabel(label, size=FONT, **literal(label))
    ax.tick_params(axis="x", labelsize=FONT - 1, color=FAINT)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["bottom", "left"]].set_color(FAINT)
    ax.grid(False)


def share_label(share: float, _position: float) -> str:
    return f"{100 * share:.4g}" + ("\\%" if mpl.rcParams["text.usetex"] else "%")


def set_title(ax: Axes, title: str) -> None:
    title = wrap(title, letters_across(inches(ax)[0], FONT + 1))
    ax.set_title(title, size=FONT + 1, **literal(title))


def nothing_found(reason: str) -> Plot:
    def draw(ax: Axes) -> None:
        text = wrap(reason, letters_across(inches(ax)[0]), 8)
        write(ax, 0.5, 0.5, text, ha="center", va="center", size=FONT, transform=ax.transAxes)
        ax.set_axis_off()

    return Plot(draw, (WIDTH, 1.5))


def legend_below(ax: Axes, entries: Sequence[tuple[Any, str]]) -> None:
    if entries:
        longest = min(24, int(max(width(name) for _, name in entries)))
        columns = min(len(entries), letters_across(inches(ax)[0], FONT - 1) // (longest + 6))
        add_legend(ax, entries, max(1, columns), loc="upper center", bbox_to_anchor=(0.5, 0))


def add_legend(ax: Axes, entries: Sequence[tuple[Any, str]], columns: int, **place: Any) -> Legend:
    """A legend whose labels stay text, also those that start with an underscore."""
    handles = [handle for handle, _ in entries]
    legend = ax.legend(
        handles,
        ["label"] * len(handles),
        ncols=columns,
        frameon=False,
        fontsize=FONT - 1,
        handletextpad=0.4,
        handlelength=1.6,
        columnspacing=1.2,
        **place,
    )
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        label = wrap(name, max(24, letters_across(inches(ax)[0], FONT - 1) // columns - 6), 1)
        text.set(text=label, **literal(label))
    return legend


def inches(ax: Axes) -> tuple[float, float]:
    """The width and the height that the axes have to draw in."""
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    return box.width / ax.figure.dpi, box.height / ax.figure.dpi


def letters_across(width: float, size: float = FONT) -> int:
    """About how many letters fit in `width` inches."""
    return max(8, int(width * 72 / (0.64 * size)))
