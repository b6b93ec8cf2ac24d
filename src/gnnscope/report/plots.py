"""Which plot belongs to which result."""

from collections.abc import Callable
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gnnscope.errors import InputError
from gnnscope.graphs.results import Boundary, Motifs, Prototypes, Shortcuts
from gnnscope.overview.result import Report
from gnnscope.paths.results import Baseline, Comparison, LocalSets, PathSets, Ranking
from gnnscope.report import graph_plots, path_diagrams, path_plots, svg
from gnnscope.report.axes import Plot
from gnnscope.results import Result

_PLOTS: dict[type, Callable[[Any], Plot]] = {
    Baseline: path_plots.baseline,
    Boundary: graph_plots.boundary,
    Comparison: path_plots.comparison,
    LocalSets: path_diagrams.ego,
    Motifs: graph_plots.motifs,
    PathSets: path_plots.frontier,
    Prototypes: graph_plots.prototypes,
    Ranking: path_plots.ranking,
    Shortcuts: graph_plots.shortcuts,
}


def plot_of(result: Result) -> Plot | None:
    """None for the parts of a result, such as a legend. A report has that of its first result."""
    if isinstance(result, Report):
        filled = [part for part in result.results if len(part.to_frame())] or list(result.results)
        return plot_of(filled[0]) if filled else None
    return _PLOTS[type(result)](result) if type(result) in _PLOTS else None


def plot(result: Result, ax: Axes | None = None) -> Axes:
    """Draw `result` on `ax`, or on a new figure that suits it. The figure is left open."""
    found = plot_of(result)
    if found is None:
        raise InputError(f"A {type(result).__name__} has no plot. Plot the result that holds it.")
    return _draw(found, ax)


def plot_tree(ranking: Ranking, ax: Axes | None = None) -> Axes:
    """The tree of paths, coloured by the share of predictions that each cut changes."""
    return _draw(path_diagrams.tree(ranking), ax)


def plot_schema(result: Ranking | PathSets | LocalSets, ax: Axes | None = None) -> Axes:
    """The node types of the graph that was explained, and the relations between them."""
    return _draw(path_diagrams.schema(result.run), ax)


def as_svg(found: Plot, description: str) -> Markup:
    """Call within `svg.page_style()`."""
    figure = Figure(found.size, layout="constrained")
    found.draw(_subplot(figure))
    return svg.from_figure(figure, description)


def _draw(found: Plot, ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = _subplot(pyplot.figure(figsize=found.size, layout="constrained"))
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be one Matplotlib Axes, not a {type(ax).__name__}.")
    found.draw(ax)
    return ax


def _subplot(figure: Figure) -> Axes:
    """Axes that start at about their final size, since a plot fits its text to them."""
    top, bottom = (min(0.4, margin / figure.get_figheight()) for margin in (0.3, 0.55))
    grid = figure.add_gridspec(left=0.03, right=0.97, bottom=bottom, top=1 - top)
    return figure.add_subplot(grid[0])
