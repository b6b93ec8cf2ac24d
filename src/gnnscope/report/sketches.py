"""Draws one typed graph, and galleries of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gnnscope.graphs.results import ANY, Legend, Sketch
from gnnscope.report import molecules
from gnnscope.report.axes import inches, legend_below, letters_across
from gnnscope.report.fonts import write
from gnnscope.report.layout import ASPECT, Cell, positions, turned_like
from gnnscope.report.style import FONT, HIGHLIGHT, TypeStyles
from gnnscope.report.text import labelled, wrap

_MOST_VECTOR = 500  # nodes and edges; a larger graph is smaller as pixels


class Painter:
    """Draws graphs of one dataset, so that a type looks the same in all of them."""

    def __init__(self, legend: Legend, sketches: Iterable[Sketch]) -> None:
        self.legend = legend
        self._sketches = list(sketches)
        node_types = [sketch.node_types for sketch in self._sketches]
        edge_types = [sketch.edge_types for sketch in self._sketches]
        # Where there are more types than styles, those of a motif must be among the styled.
        examples = [sketch for sketch in self._sketches if sketch.edit is None]
        in_nodes = [sketch.node_types[list(sketch.marked_nodes)] for sketch in examples]
        in_edges = [sketch.edge_types[list(sketch.marked_edges)] for sketch in examples]
        self.nodes = TypeStyles(_names(in_nodes, node_types, legend.node_names, "node type"))
        self.edges = TypeStyles(
            _names(in_edges, edge_types, legend.edge_names, "edge type"), of_edges=True
        )

    def legend_entries(self) -> list[tuple[Line2D, str]]:
        drawn = [s for s in self._sketches if not molecules.can_draw(self.legend, s)]
        entries = []
        if len(self.legend.node_names) > 1:
            entries += self.nodes.entries(kind for s in drawn for kind in s.node_types.tolist())
        if len(self.legend.edge_names) > 1:
            entries += self.edges.entries(kind for s in drawn for kind in s.edge_types.tolist())
        return entries

    def draw(self, ax: Axes, cell: Cell, corner: tuple[float, float], points: float) -> None:
        """Into the box of 1 by `ASPECT` at `corner`, which is `points` wide on paper."""
        (x, y), sketch = corner, cell.sketch
        if sketch is None or len(sketch.node_types) == 0:
            return
        if molecules.can_draw(self.legend, sketch):
            ax.imshow(molecules.as_pixels(cell, self.legend), extent=(x, x + 1, y, y + ASPECT))
            return
        placed = positions(len(sketch.node_types), sketch.edges)
        if cell.like is not None:
            placed = turned_like(placed, positions(len(cell.like.node_types), cell.like.edges))
        self._draw_network(ax, sketch, placed, complex(x + 0.5, y + ASPECT / 2), points)

    def _draw_network(
        self, ax: Axes, sketch: Sketch, placed: np.ndarray, centre: complex, points: float
    ) -> None:
        placed -= (placed.max(0) + placed.min(0)) / 2
        scale = np.min(np.array([0.84, ASPECT - 0.16]) / np.maximum(np.ptp(placed, axis=0), 1e-9))
        scale = min(scale, 0.42)
        at = centre + scale * (placed[:, 0] + 1j * placed[:, 1])
        spacing = min(scale, 0.62 / np.sqrt(len(at)))
        size = float(np.clip(0.52 * spacing * points, 2, 9.5))
        thickness = float(
            np.clip(size / 5.5 * min(1, 3 * len(at) / (len(sketch.edges) + 1)), 0.3, 2)
        )
        strokes = _strokes(at, sketch.edges, self.legend.directed, size / points)
        is_large = len(at) + len(sketch.edges) > _MOST_VECTOR

        def add(where: np.ndarray, **style: Any) -> None:
            where = where.ravel()
            line = Line2D(where.real, where.imag, clip_on=False, rasterized=is_large, **style)
            ax.add_artist(line)

        if sketch.marked_edges:
            marked = strokes[list(sketch.marked_edges)]
            add(marked, color=HIGHLIGHT, linewidth=0.9 * size + 2, solid_capstyle="round")
        if sketch.marked_nodes:
            marked = at[list(sketch.marked_nodes)]
            add(marked, color=HIGHLIGHT, marker="o", markersize=1.1 * size + 6, linestyle="none")
        for rows, style in _by_style(sketch.edge_types, self.edges):
            add(strokes[rows], linewidth=thickness, **style)
        for rows, style in _by_style(sketch.node_types, self.nodes):
            add(at[rows], markersize=size, markeredgewidth=size / 14, **style)


def gallery(ax: Axes, legend: Legend, cells: Sequence[Cell], columns: int) -> None:
    """A grid of captioned graphs on one pair of axes, with a legend below."""
    rows = -(-len(cells) // columns)
    across, down = inches(ax)
    size = min(FONT - 1, max(6.0, 7.5 * across / columns))
    letters = letters_across(across / columns, size)
    captions = ["\n".join(wrap(line, letters) for line in c.caption.split("\n")) for c in cells]
    lines = max(caption.count("\n") + 1 for caption in captions)
    caption_inches = (1.25 * lines + 0.6) * size / 72
    side = max(0.3, min(across / columns, (down / rows - caption_inches) / ASPECT))
    pitch, stride = ASPECT + caption_inches / side, max(1, across / columns / side)
    painter = Painter(legend, (cell.sketch for cell in cells if cell.sketch is not None))
    for index, cell in enumerate(cells):
        x, y = (index % columns + 0.5) * stride - 0.5, -(index // columns) * pitch - ASPECT
        painter.draw(ax, cell, (x, y), 72 * side)
        write(ax, x + 0.5, y, captions[index], ha="center", va="top", size=size)
    ax.set(xlim=(0, columns * stride), ylim=(-rows * pitch, 0), aspect="equal")
    ax.set_axis_off()
    legend_below(ax, painter.legend_entries())


def _names(
    marked: list[np.ndarray], shown: list[np.ndarray], names: Sequence[str], noun: str
) -> dict[int, str]:
    names = [labelled(name, noun) for name in names]
    if len(names) <= 7:
        return dict(enumerate(names))  # the same colours, whichever graphs are shown
    counts = Counter(kind for kinds in shown for kind in kinds.tolist() if kind != ANY)
    first = [kind for kinds in marked for kind in kinds.tolist()]
    return {kind: names[kind] for kind in [*first, *dict(counts.most_common())]}


def _by_style(
    kinds: np.ndarray, styles: Callable[[int], dict[str, Any]]
) -> Iterable[tuple[np.ndarray, dict[str, Any]]]:
    groups: dict[str, tuple[list[int], dict[str, Any]]] = {}
    for kind in np.unique(kinds).tolist():
        style = styles(kind)
        groups.setdefault(str(style), ([], style))[0].append(kind)
    return [(np.isin(kinds, members), style) for members, style in groups.values()]


def _strokes(at: np.ndarray, edges: np.ndarray, directed: bool, size: float) -> np.ndarray:
    """For each edge, the complex points of its line, loop and arrowhead, with NaN for a gap."""
    start, end = at[edges[:, 0]], at[edges[:, 1]]
    along = (end - start) / (np.abs(end - start) + 1e-12)
    # Edges between the same two nodes run side by side.
    pairs = edges.min(1, initial=len(at)) * len(at) + edges.max(1, initial=0)
    order = np.argsort(pairs, kind="stable")
    first, last = (np.searchsorted(pairs[order], pairs, side) for side in ("left", "right"))
    lane = np.argsort(order) - (first + last - 1) / 2
    shift = 1j * along * np.where(edges[:, 0] < edges[:, 1], 1, -1) * lane * 0.45 * size
    start, end = start + shift, end + shift
    is_loop = edges[:, 0] == edges[:, 1]
    strokes = np.full((len(edges), 13 if is_loop.any() else 7), complex(np.nan, np.nan))
    strokes[:, 0], strokes[:, 1] = start, end
    if directed:
        tip = end - 0.6 * size * along
        barbs = np.array([-0.55 + 0.35j, 0, -0.55 - 0.35j])
        strokes[:, 3:6] = tip[:, None] + size * along[:, None] * barbs
    if is_loop.any():
        circle = 0.6j * size * (1 - np.exp(np.linspace(0, 2j * np.pi, 12)))
        strokes[is_loop, :12] = start[is_loop, None] + circle
    return strokes
