"""Colours and sizes. The hues are Okabe and Ito's, which colour-blind readers can tell apart."""

from collections.abc import Iterable
from typing import Any

from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D

BLUE, ORANGE, GREEN, PINK = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
SKY, RED, YELLOW = "#56b4e9", "#d55e00", "#f0e442"
INK, MUTED, FAINT, RULE = "#1d2733", "#566270", "#aab3bd", "#e2e6ea"
HIGHLIGHT = "#ffd966"
IMPORTANCE = LinearSegmentedColormap.from_list("importance", ["#f4f8fb", "#7fb8dc", "#004c7a"])

WIDTH = 4.7  # inches: one column of a paper, half of the page, or all of a phone
FONT = 10.0

_HUES = (BLUE, ORANGE, GREEN, PINK, SKY, RED, INK)
# Lengths share no factor with that of the hues, so that each pair of hue and shape occurs once.
_MARKERS = ("o", "s", "^", "D", "v")
_DASHES = ("-", (0, (2.5, 1)), (0, (1, 1)), (0, (4, 1, 1, 1)))
# A type that is called "red" would confuse in blue.
_NAMED = {"red": RED, "green": GREEN, "blue": BLUE, "orange": ORANGE, "pink": PINK, "black": INK}
_NAMED |= {"yellow": YELLOW, "purple": PINK, "grey": FAINT, "gray": FAINT}
MOST_TYPES = 20


class TypeStyles:
    """A colour and a shape or dash for each type, so that neither has to work alone."""

    def __init__(self, names: dict[int, str], of_edges: bool = False) -> None:
        """`names` holds the types to tell apart, commonest first. Any other is drawn grey."""
        self.names = dict(sorted(list(names.items())[:MOST_TYPES]))
        self.has_others = len(names) > MOST_TYPES
        self._of_edges = of_edges
        self._ranks = {kind: rank for rank, kind in enumerate(self.names)}
        self._by_name = all(name.lower() in _NAMED for name in self.names.values())

    def __call__(self, kind: int | None) -> dict[str, Any]:
        """Keywords for a `Line2D`."""
        rank = None if kind is None else self._ranks.get(kind)
        if kind is None or rank is None:
            color = FAINT
        elif self._by_name:
            color = _NAMED[self.names[kind].lower()]
        else:
            color = MUTED if self._of_edges and len(self.names) == 1 else _HUES[rank % len(_HUES)]
        if self._of_edges:
            return {"color": color, "linestyle": _DASHES[(rank or 0) % len(_DASHES)]}
        marker = _MARKERS[(rank or 0) % len(_MARKERS)]
        return {"color": color, "marker": marker, "linestyle": "none", "markeredgecolor": "white"}

    def entries(self, shown: Iterable[int]) -> list[tuple[Line2D, str]]:
        """Legend entries for the types that are shown."""
        shown = set(shown)
        kinds: list[tuple[int | None, str]] = [p for p in self.names.items() if p[0] in shown]
        if shown - set(self.names):
            kinds.append((None, "other types" if self.has_others else "any type"))
        return [(Line2D([], [], markersize=9, lw=2, **self(k)), name) for k, name in kinds]
