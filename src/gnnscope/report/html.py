"""Fills the templates: the self-contained page, and a result's view in a notebook."""

from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from gnnscope import __version__
from gnnscope.graphs.results import Boundary, Motifs, Prototypes, Shortcuts
from gnnscope.overview.result import Report
from gnnscope.paths.results import Baseline, Comparison, LocalSets, PathSets, Ranking
from gnnscope.report import graph_captions, path_diagrams, svg, tables, text
from gnnscope.report.chapter import Chapter, notes_of
from gnnscope.report.path_names import PathNames
from gnnscope.report.plots import as_svg, plot_of
from gnnscope.results import Result
from gnnscope.shares import percent

MOST_BYTES = 4_800_000
_GALLERY = 6  # graphs in a row of a gallery
_TITLES = {
    Baseline: "Coarser cuts than paths",
    Comparison: "The paths that several models rely on",
    Boundary: "Where the model hesitates",
    LocalSets: "What changes one prediction",
    Motifs: "The patterns that the model relies on",
    PathSets: "The sets of paths that the model relies on",
    Prototypes: "Typical graphs, as the model sees them",
    Ranking: "The paths that the model relies on",
    Shortcuts: "Does the model take shortcuts?",
}


def page(result: Result) -> str:
    """One HTML document that needs no other file and no network."""
    if not isinstance(result, Report):
        title = _TITLES.get(type(result), type(result).__name__)
        gallery, result = 3 * _GALLERY, Report(title, "", (result,))
    else:
        gallery = _GALLERY
    parts = result.of(Report)
    while True:
        chapters = [
            Chapter(part, f"part{index + 1}-" if parts else "", gallery)
            for index, part in enumerate(parts or [result])
        ]
        document = _render("page.html", report=result, chapters=chapters, has_parts=bool(parts))
        size = len(document.encode())
        if size <= MOST_BYTES or gallery == 0:
            return document
        gallery = int(gallery * 0.9 * MOST_BYTES / size)  # very large graphs: show fewer


def notebook_view(result: Result) -> str:
    """The head of the result's table with its picture; for a report, its findings and page."""
    with svg.page_style():
        found = plot_of(result)
    values = {"name": type(result).__name__, "plot": found, "notes": notes_of(result)}
    if isinstance(result, Report):
        return _render("notebook.html", **values, report=result, page=page(result))
    return _render(
        "notebook.html", **values, report=None, table=tables.plain(result.to_frame(), 10)
    )


def _render(template: str, **values: Any) -> str:
    with svg.page_style():
        return _environment().get_template(template).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gnnscope.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else text.printable(value),
    )
    environment.filters |= {
        "percent": percent,
        "number": text.number,
        "of": text.count,
        "labelled": text.labelled,
        "quoted": text.quoted,
    }
    environment.globals |= {
        "PathNames": PathNames,
        "as_svg": as_svg,
        "diagrams": path_diagrams,
        "captions": graph_captions,
        "plot_of": plot_of,
        "tables": tables,
        "version": __version__,
    }
    return environment
