"""Horizontal bars with each label above its bar, which suits long names and narrow columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from gnnscope.report.axes import inches, letters_across, style_axis
from gnnscope.report.fonts import literal, write
from gnnscope.report.style import BLUE, FONT, INK, WIDTH
from gnnscope.report.text import wrap

_LINE = 1.25 * FONT / 72  # inches for a line of text, the unit of the vertical axis
_BAR = 1.35  # lines for a bar and the gap under it
_MOST_LINES = 3


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    note: str  # written at the end of the bar
    interval: tuple[float, float] | None = None
    color: str = BLUE
    mark: float = np.nan  # a value to compare with


def bars_size(bars: Sequence[Bar]) -> tuple[float, float]:
    """The size of a figure that holds all of `bars`."""
    _, ends = _rows(bars, 0.94 * WIDTH)
    return WIDTH, 0.85 + _LINE * (ends[-1] if bars else 2)


def draw_bars(
    ax: Axes, bars: Sequence[Bar], axis_label: str, top: float = 0, shares: bool = True
) -> np.ndarray:
    """Draws as many of the first bars as the axes have room for, and returns their heights."""
    across, down = inches(ax)
    labels, ends = _rows(bars, across)
    shown = min(len(bars), max(3, int(np.searchsorted(ends, 1.06 * down / _LINE, "right"))))
    bars, middles = bars[:shown], ends[:shown] - _BAR + 0.5
    values = np.nan_to_num([bar.value for bar in bars])
    spans = np.array([bar.interval or (bar.value, bar.value) for bar in bars]).reshape(-1, 2)
    ax.barh(middles, values, 0.72, color=[bar.color for bar in bars], zorder=2)
    ax.hlines(middles, spans[:, 0], spans[:, 1], color=INK, linewidth=1.1, zorder=3)
    marks = np.array([bar.mark for bar in bars])
    ax.vlines(marks, middles - 0.5, middles + 0.5, color=INK, linewidth=1.8, zorder=3)
    reach = np.fmax.reduce([values, spans[:, 1], marks])
    top = float(reach.max(initial=top)) or 1
    # A note steps over a mark that is in its way, but stays with its bar otherwise.
    note_at = np.where(marks - values > 0.14 * top, values, reach)
    for bar, x, y in zip(bars, note_at, middles, strict=True):
        write(ax, x + 0.015 * top, y, bar.note, va="center_baseline", size=FONT - 1)
    labels = labels[:shown]
    ax.set_yticks(middles - 0.42, labels, ha="left", va="bottom", size=FONT, **literal(*labels))
    ax.set(xlim=(0, 1.15 * top), ylim=(ends[shown - 1] if bars else 1, 0))
    ax.tick_params(axis="y", length=0, pad=0)
    ax.spines["left"].set_visible(False)
    style_axis(ax, axis_label, top, shares)
    return middles


def _rows(bars: Sequence[Bar], across: float) -> tuple[list[str], np.ndarray]:
    """Each bar's label, and the line at which its row ends."""
    labels = [wrap(bar.label, letters_across(across), _MOST_LINES) for bar in bars]
    return labels, np.cumsum([label.count("\n") + 1 + _BAR for label in labels])
