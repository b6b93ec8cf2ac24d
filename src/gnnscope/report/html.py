"""Fills the templates: the self-contained page, and a result's view in a notebook."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from gnnscope import __version__
from gnnscope.graphs import chem
from gnnscope.graphs.results import Boundary, GraphTable, Motifs, Prototypes, Shortcuts
from gnnscope.overview.result import Report, path_facts
from gnnscope.paths.results import Baseline, LocalSets, PathSets, Ranking
from gnnscope.report import graph_plots, path_diagrams, path_plots, svg, tables, text
from gnnscope.report.findings import findings, of_kind
from gnnscope.report.path_names import PathNames
from gnnscope.report.pictures import Pictures
from gnnscope.report.plots import as_svg, plot_of
from gnnscope.results import Result

MOST_BYTES = 4_800_000
_GALLERY = 6  # graphs in a row of a gallery
_SECTIONS = (Motifs, Prototypes, Boundary, Shortcuts, Ranking, PathSets, LocalSets)
_TITLES = {
    Boundary: "Where the model hesitates",
    LocalSets: "What changes one prediction",
    Motifs: "The patterns that the model relies on",
    PathSets: "The sets of paths that the model relies on",
    Prototypes: "Typical graphs, as the model sees them",
    Ranking: "The paths that the model relies on",
    Shortcuts: "Does the model take shortcuts?",
}


@dataclass(frozen=True)
class Chapter:
    """What the templates need to show one model."""

    report: Report
    anchor: str
    gallery: int

    def __getitem__(self, kind: str) -> list[Any]:
        return of_kind(self.report.results, {k.__name__: k for k in _SECTIONS}[kind])

    def others(self) -> list[Result]:
        return [result for result in self.report.results if not isinstance(result, _SECTIONS)]

    def pictures(self) -> Pictures | None:
        results = of_kind(self.report.results, GraphTable)
        return Pictures(results) if results else None

    def run(self) -> dict[str, Any] | None:
        """How the paths were cut; None for a graph classifier."""
        kinds = Ranking, PathSets, LocalSets, Baseline
        return next((r.run for r in self.report.results if isinstance(r, kinds)), None)

    def example_path(self) -> str:
        named = next((r for r in self.report.results if hasattr(r, "edge_types")), None)
        return PathNames(self.run() or {}, getattr(named, "edge_types", {})).example()

    def facts(self) -> dict[str, str]:
        """The report's own, or for a lone result, what it says of itself."""
        if self.report.facts:
            return self.report.facts
        if run := self.run():
            return path_facts(run)
        shown = {"Seed": "seed", "Generator": "method"}
        result = self.report.results[0]
        return {name: getattr(result, key) for name, key in shown.items() if hasattr(result, key)}

    def notes(self) -> list[str]:
        """Each result's notes, under its name unless all results share them."""
        owners: dict[str, list[str]] = {note: [] for note in self.report.notes}
        for result in self.report.results:
            run = getattr(result, "run", {})
            for note in getattr(result, "notes", run.get("notes", ())):
                if note not in self.report.notes:
                    owners.setdefault(note, []).extend(_subject(result))
        notes = [f"{who[0]}: {note}" if len(who) == 1 else note for note, who in owners.items()]
        legends = [result.legend for result in of_kind(self.report.results, GraphTable)]
        if any(legend.atoms for legend in legends) and not chem.is_available():
            notes.append("Molecules are drawn as plain graphs, because RDKit is not installed.")
        return notes


def page(result: Result) -> str:
    """One HTML document that needs no other file and no network."""
    if not isinstance(result, Report):
        title = _TITLES.get(type(result), type(result).__name__)
        gallery, result = 3 * _GALLERY, Report(title, "", (result,))
    else:
        gallery = _GALLERY
    parts = of_kind(result.results, Report)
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
    """The head of the result's table with its picture; for a report, also the whole page."""
    notes = getattr(result, "notes", getattr(result, "run", {}).get("notes", ()))
    with svg.page_style():
        found = plot_of(result)
    return _render(
        "notebook.html",
        name=type(result).__name__,
        table=tables.plain(result.to_frame(), 10),
        plot=found,
        notes=notes,
        page=page(result) if isinstance(result, Report) else None,
    )


def _subject(result: Result) -> list[str]:
    if isinstance(result, Boundary):
        return ["Boundary of {} and {}".format(*map(text.quoted, result.classes))]
    if isinstance(result, Motifs | Prototypes):
        return [f"{type(result).__name__} of {text.quoted(result.target)}"]
    return []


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
        "percent": text.percent,
        "number": text.number,
        "of": text.count,
        "labelled": text.labelled,
        "quoted": text.quoted,
    }
    environment.globals |= {
        "PathNames": PathNames,
        "as_svg": as_svg,
        "diagrams": path_diagrams,
        "findings": findings,
        "graph_plots": graph_plots,
        "path_plots": path_plots,
        "plot_of": plot_of,
        "tables": tables,
        "version": __version__,
    }
    return environment
