"""The page's small pictures of single graphs, which the browser arranges to fit its width."""

from collections.abc import Sequence

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gnnscope.graphs.results import Boundary, GraphTable, Motifs, Prototypes, Sketch
from gnnscope.report import molecules, svg
from gnnscope.report.layout import ASPECT, Cell
from gnnscope.report.sketches import Painter
from gnnscope.report.text import count

_POINTS = 130  # a picture's width


class Pictures:
    """Pictures of the graphs in results that share one dataset. Use within `page_style()`."""

    def __init__(self, results: Sequence[GraphTable]) -> None:
        self._legend = results[0].legend
        self._painter = Painter(self._legend, (s for result in results for s in _sketches(result)))
        # Making axes costs more than drawing a graph, so all pictures share one pair.
        self._ax = _blank_axes(_POINTS, ASPECT * _POINTS, ASPECT)
        self._key: list[tuple[Markup, str]] | None = None

    def __call__(self, cell: Cell) -> Markup:
        sketch = cell.sketch
        assert sketch is not None
        size = f"{count(len(sketch.node_types), 'node')} and {count(len(sketch.edges), 'edge')}"
        description = (
            f"The molecule {sketch.smiles}"
            if sketch.smiles and not cell.is_motif
            else f"A graph of {size}"
        )
        if molecules.can_draw(self._legend, sketch):
            return svg.inline(molecules.as_svg(cell, self._legend), description)
        self._painter.draw(self._ax, cell, (0, 0), _POINTS)
        return _take_picture(self._ax, description)

    def motif(self, sketch: Sketch) -> Markup:
        return self(Cell(sketch, "", is_motif=True))

    def key(self) -> list[tuple[Markup, str]]:
        """A swatch and a name for each type of node and edge."""
        if self._key is None:
            ax, self._key = _blank_axes(20, 12, 1), []
            for handle, name in self._painter.legend_entries():
                swatch = (
                    Line2D([0.5], [0.5])
                    if handle.get_marker() != "None"
                    else Line2D([0, 1], [0.5] * 2)
                )
                swatch.update_from(handle)
                swatch.set_transform(ax.transData)
                ax.add_artist(swatch)
                self._key.append((_take_picture(ax, "symbol"), name))
        return self._key


def _blank_axes(width: float, height: float, top: float) -> Axes:
    ax = Figure((width / 72, height / 72)).add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(0, top))
    ax.set_axis_off()
    return ax


def _take_picture(ax: Axes, description: str) -> Markup:
    assert isinstance(ax.figure, Figure)
    picture = svg.from_figure(ax.figure, description)
    for line in list(ax.lines):
        line.remove()
    return picture


def _sketches(result: GraphTable) -> list[Sketch]:
    if isinstance(result, Prototypes):
        return [*result.sketches, *result.real]
    if isinstance(result, Motifs):
        return [*result.sketches, *result.examples]
    sides = result.neighbour_sketches if isinstance(result, Boundary) else []
    return [*result.sketches, *(side for pair in sides for side in pair if side is not None)]
